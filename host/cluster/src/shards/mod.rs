//! What each replica does with `--shards`. [`wasmcontroller_core::shard`] has the terms and the decisions.
//!
//! `holder` takes this replica's share of the shards' Leases. `follower` keeps a task for each rule, in which `revision`
//! loads what the leader has accepted, and one `worker` runs it for each shard. The leader's side is in `lifecycle`.

mod follower;
mod holder;
mod revision;
mod status;
mod worker;

use std::sync::Arc;

pub use status::StatusAnnotations;
use tokio::sync::watch;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use wasmcontroller_core::shard::layout::Layout;

use crate::{cache::ShardKey, client::Api, lease::Term, server::Monitor, settings::Settings, shared::Shared};

/// One shard, for one term of its Lease.
pub struct HeldShard {
    pub key: ShardKey,
    layout: Layout,
    pub term: Arc<Term>,
    /// Cancelled when the shard is to be given up, or has been lost.
    pub stopping: CancellationToken,
    /// Its workers and syncs. The Lease is given up only once they have ended.
    pub work: TaskTracker,
}

type HeldShards = watch::Receiver<Vec<Arc<HeldShard>>>;

/// Returns once `stop` has been cancelled, and each shard has been given up.
pub async fn run(api: &Api, settings: &Arc<Settings>, monitor: &Arc<Monitor>, count: u8, stop: &CancellationToken) {
    let shared = Shared::new(api.clone(), settings, monitor);
    let (sender, held) = watch::channel(Vec::new());
    tokio::select! {
        () = holder::hold_fair_share(&shared, count, sender, stop) => {}
        () = follower::follow(&shared, held) => {}
    }
}
