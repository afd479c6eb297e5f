//! An idiomatic kube-rs controller. It watches only the metadata of its own children, and caches none of them.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    Client,
    runtime::{
        Controller,
        controller::{Action, Config},
        watcher,
    },
};
use wasmcontroller_bench::{CONCURRENCY, GROUP, LABEL, Site, Writer, sites};

async fn reconcile(site: Arc<Site>, writer: Arc<Writer>) -> kube::Result<Action> {
    writer.write(&site).await.map(|()| Action::await_change())
}

fn retry(_: Arc<Site>, error: &kube::Error, _: Arc<Writer>) -> Action {
    eprintln!("{error}");
    Action::requeue(Duration::from_secs(1))
}

#[tokio::main]
async fn main() -> kube::Result<()> {
    let writer = Arc::new(Writer::new(&Client::try_default().await?));
    let own = watcher::Config::default().labels(LABEL);
    Controller::new_with(writer.sites.clone(), watcher::Config::default(), sites(GROUP))
        .owns(writer.config_maps.clone(), own.clone())
        .owns(writer.deployments.clone(), own.clone())
        .owns(writer.services.clone(), own)
        .with_config(Config::default().concurrency(CONCURRENCY))
        .run(reconcile, retry, writer)
        .for_each(async |_| ())
        .await;
    Ok(())
}
