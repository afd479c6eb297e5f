//! What a new leader does before it runs any rule, so that no two layouts of shards ever run at once.
//!
//! If its number of shards is not that of the last leader, taking the Lease withdraws the layout. It then waits until
//! each shard has been given up or has lapsed. A replica reads the layout again after it has taken a shard, so one that
//! this wait misses does not run.

use std::time::Duration;

use tokio::time::sleep;
use wasmcontroller_core::{
    shard::{Shard, layout::Layout},
    text::one_line,
};

use crate::{
    client::Api,
    lease::{
        Election, Term, new_identity,
        observer::{LeaseObserver, POLL_INTERVAL},
    },
    settings::Settings,
};

const RETRY_DELAY: Duration = Duration::from_secs(2);

/// Makes the write that wins the Lease keep the layout if that has `count` shards, so that they run on without a pause.
pub fn keep_if_it_has(election: &mut Election, count: Option<u8>) {
    election.annotate_with(move |read, renewed| {
        if let Some(layout) = Layout::of(read).filter(|layout| Some(layout.shards) == count) {
            Layout::publish(Some(&layout), renewed);
        }
    });
}

/// Returns this leader's layout, which each renewal publishes from then on. It returns early if the term ends.
pub async fn settle(api: &Api, settings: &Settings, election: &mut Election, term: &Term) -> Option<Layout> {
    let count = settings.operations.shards;
    let mut layout = Layout::of(election.last_written()).filter(|layout| Some(layout.shards) == count);
    if count.is_none() && !Layout::may_have_shards(election.last_written()) {
        return None;
    }
    if layout.is_none() {
        tokio::select! {
            () = election.keep(term) => return None,
            () = wait_until_no_shard_is_held(api, &settings.namespace) => {}
        }
        layout = count.map(|shards| Layout { shards, id: format!("{:016x}", rand::random::<u64>()) });
    }
    let published = layout.clone();
    election.annotate_with(move |_, renewed| Layout::publish(published.as_ref(), renewed));
    layout
}

async fn wait_until_no_shard_is_held(api: &Api, namespace: &str) {
    let mut leases = LeaseObserver::new(api, namespace);
    let mut has_logged = false;
    loop {
        match leases.refresh().await {
            Ok(()) if !leases.has_held_shard() => break,
            Ok(()) => {
                if !std::mem::replace(&mut has_logged, true) {
                    tracing::info!("waiting for the last leader's shards to stop");
                }
                sleep(POLL_INTERVAL).await;
            }
            Err(error) => {
                tracing::warn!("cannot tell whether shards are running: {}", one_line(&error.to_string()));
                sleep(RETRY_DELAY).await;
            }
        }
    }
    // A Lease that lapsed and still names its holder would make each later leader wait for it again.
    for (name, _) in leases.starting_with(Shard::LEASE_PREFIX).filter(|(_, lease)| !lease.holder().is_empty()) {
        let mut election = leases.election(name, &new_identity());
        if let Some(term) = election.try_to_win().await {
            election.resign(&term).await;
        }
    }
}
