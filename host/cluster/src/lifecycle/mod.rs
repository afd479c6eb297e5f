//! The life cycle of rules: which exist, and one supervisor for each.

pub mod crds;
mod finalizer;
mod guard;
pub mod listing;
mod reach;
pub mod release;
mod reporter;
pub mod status;
mod supervisor;
pub mod uninstall;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

pub(crate) use finalizer::{RULE_FINALIZER, set_finalizer};
use tokio::{sync::watch, task::JoinSet};
use wasmcontroller_core::text::one_line;

use crate::{
    host::Shared,
    rules::sources::{Offers, Sources},
};

const RETRY: Duration = Duration::from_secs(2);

/// Never returns. Dropping the future stops every supervisor.
pub async fn supervise(shared: &Arc<Shared>) {
    let mut sources = Sources::open(shared).await;
    let mut supervised: BTreeMap<String, watch::Sender<Offers>> = BTreeMap::new();
    let (mut supervisors, mut names) = (JoinSet::new(), HashMap::new());
    loop {
        match sources.offers().await {
            Ok(mut by_name) => {
                for (name, sender) in &supervised {
                    let offers = by_name.remove(name).unwrap_or_default();
                    sender.send_if_modified(|known| std::mem::replace(known, offers.clone()) != offers);
                }
                for (name, offers) in by_name {
                    let (sender, receiver) = watch::channel(offers);
                    names.insert(
                        supervisors.spawn(supervisor::run(shared.clone(), name.clone(), receiver)).id(),
                        name.clone(),
                    );
                    supervised.insert(name, sender);
                }
            }
            Err(error) => {
                tracing::warn!("could not read the rules' ConfigMaps: {}", one_line(&error.to_string()));
                tokio::time::sleep(RETRY).await;
                continue;
            }
        }
        tokio::select! {
            () = sources.changed() => {}
            Some(ended) = supervisors.join_next_with_id() => {
                let id = ended.as_ref().map_or_else(|crash| crash.id(), |(id, ())| *id);
                // If the rule is still wanted, the next round starts it afresh.
                supervised.remove(&names.remove(&id).unwrap_or_default());
                if ended.is_err() {
                    tokio::time::sleep(RETRY).await;
                }
            }
        }
    }
}
