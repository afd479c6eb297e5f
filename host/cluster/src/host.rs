//! The host's main loop: it starts the server, switches between standby and leader, and shuts down.

use std::{
    pin::pin,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures::future::OptionFuture;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    client::Api,
    lease::{Election, heartbeat, lease_address, new_identity},
    lifecycle::{self, layout},
    rules::Standby,
    server::{self, Monitor},
    settings::Settings,
    shards,
    shared::Shared,
    webhooks::Webhooks,
};

/// How long running syncs get to finish at shutdown. Kubernetes kills a Pod 30 s after SIGTERM.
pub const SHUTDOWN_GRACE: Duration = Duration::from_secs(25);

/// Runs the host until `stop` resolves, then lets the running syncs finish.
pub async fn run(api: Api, mut settings: Settings, stop: impl Future<Output = ()>) {
    let listener = settings.operations.listener.take();
    let webhook_listener = settings.operations.webhooks.as_mut().and_then(|webhooks| webhooks.listener.take());
    let settings = Arc::new(settings);
    let webhook_server = webhook_listener.map(|listener| Webhooks::start(&api, &settings, listener));
    let webhooks = webhook_server.as_ref().map(|server| server.webhooks.clone());
    let monitor = Arc::new(Monitor::new(settings.call_memory.clone(), webhooks.clone()));
    let _server =
        listener.map(|listener| AbortOnDropHandle::new(tokio::spawn(server::serve(listener, monitor.clone()))));

    // The webhooks are answered until the last sync has ended too, because its writes may need them.
    let stopping = CancellationToken::new();
    let drain_webhooks = async {
        stop.await;
        stopping.cancel();
        OptionFuture::from(webhooks.as_ref().map(|webhooks| webhooks.drain())).await;
    };
    let run_shards = settings.operations.shards.map(|count| shards::run(&api, &settings, &monitor, count, &stopping));
    tokio::join!(
        drain_webhooks,
        run_rules(&api, &settings, &monitor, stopping.cancelled()),
        OptionFuture::from(run_shards)
    );
    OptionFuture::from(webhooks.as_ref().map(|webhooks| webhooks.close())).await;
}

async fn run_rules(api: &Api, settings: &Arc<Settings>, monitor: &Arc<Monitor>, stop: impl Future<Output = ()>) {
    if settings.operations.leader_elect {
        return run_with_leader_election(api, settings, monitor, stop).await;
    }
    let shared = Shared::new(api.clone(), settings, monitor);
    tokio::select! {
        () = lead(&shared, stop) => heartbeat::end(api, &settings.namespace).await,
        never = heartbeat::keep(api, &settings.namespace) => match never {},
    }
}

/// Stands by until this replica wins the Lease, leads until it loses it, and repeats that until `stop` resolves.
async fn run_with_leader_election(
    api: &Api,
    settings: &Arc<Settings>,
    monitor: &Arc<Monitor>,
    stop: impl Future<Output = ()>,
) {
    let mut election = Election::new(api, lease_address(&settings.namespace), &new_identity());
    let shard_count = settings.operations.shards;
    // It is kept while this replica leads too, so that the leader finds every module already compiled.
    let mut standby = Standby::default();
    let mut stop = pin!(stop);
    let mut stop_requested = false;

    while !stop_requested {
        tracing::info!("standing by");
        layout::keep_if_it_has(&mut election, shard_count);
        // A replica that runs shards keeps the modules compiled anyway.
        let as_standby = shard_count.is_none().then(|| Shared::new(api.clone(), settings, monitor));
        let keep_modules_compiled = as_standby.as_ref().map(|shared| standby.keep_modules_compiled(shared));
        let term = tokio::select! {
            term = election.win() => term,
            Some(()) = OptionFuture::from(keep_modules_compiled) => continue,
            () = &mut stop => return,
        };
        drop(as_standby);

        tracing::info!("leading");
        let layout = tokio::select! {
            layout = layout::settle(api, settings, &mut election, &term) => layout,
            () = &mut stop => return election.resign(&term).await,
        };
        let as_leader = Shared::for_leader(api.during(&term), settings, monitor, layout);
        let wait_for_stop = async {
            (&mut stop).await;
            stop_requested = true;
        };
        tokio::select! {
            biased;
            () = election.keep(&term) => tracing::warn!("lost the lease"),
            () = lead(&as_leader, wait_for_stop) => {}
        }
        as_leader.stopping.cancel();
        monitor.leading.store(false, Ordering::Relaxed);

        // If a sync is still running, the Lease is left to expire, so that its write lands before another host leads.
        if stop_requested && as_leader.syncs.is_empty() {
            election.resign(&term).await;
        }
    }
}

/// Runs every rule until `stop` resolves, then waits for the running syncs.
async fn lead(shared: &Arc<Shared>, stop: impl Future<Output = ()>) {
    shared.monitor.leading.store(true, Ordering::Relaxed);
    tracing::info!(namespace = %shared.settings.namespace, "watching for rules");
    tokio::select! {
        () = lifecycle::supervise(shared) => {}
        () = stop => {}
    }

    tracing::info!(syncs = shared.syncs.len(), "stopping");
    shared.monitor.readiness.lock().rules_unreadable();
    shared.stopping.cancel();
    shared.syncs.close();
    if tokio::time::timeout(SHUTDOWN_GRACE, shared.syncs.wait()).await.is_err() {
        tracing::warn!(syncs = shared.syncs.len(), "stopped with syncs under way; the next start finishes them");
    }
}
