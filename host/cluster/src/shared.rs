//! What all rules of one replica share: the client, the watches and the pool of workers.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use wasmcontroller_core::k8s::kind::Kind;

use crate::{
    cache::{Store, View, Watches},
    client::Api,
    controller::TURNS_PER_HOST,
    server::Monitor,
    settings::Settings,
    webhooks::Webhooks,
};

/// How many syncs may run at once for all rules together, besides the two that each rule may always run.
const SHARED_WORKERS: usize = 32;

/// A replica makes a new one each time it becomes leader or standby, so no cache outlives a term as leader.
pub struct Shared {
    /// Has the host's own permissions.
    pub api: Api,
    pub settings: Arc<Settings>,
    pub monitor: Arc<Monitor>,
    pub watches: Arc<Watches>,
    /// The metadata of all CRDs, which tells a rule at once that one of its kinds changed. Rules also poll discovery,
    /// so the host works without permission to watch CRDs.
    pub crds: Arc<Store>,
    /// One permit for each shared worker.
    pub workers: Arc<Semaphore>,
    /// One permit for each sync that may wait for an endpoint without a worker.
    pub endpoint_turns: Arc<Semaphore>,
    /// The syncs that are running. Shutdown waits for them.
    pub syncs: TaskTracker,
    /// Once this is cancelled, no new sync starts.
    pub stopping: CancellationToken,
}

impl Shared {
    /// `None` on a host without `--webhook-listen`.
    pub fn webhooks(&self) -> Option<&Arc<Webhooks>> {
        self.monitor.webhooks.as_ref()
    }

    pub fn new(api: Api, settings: &Arc<Settings>, monitor: &Arc<Monitor>) -> Arc<Self> {
        let watches = Arc::new(Watches::default());
        monitor.follow_watches(&watches);
        Arc::new(Self {
            crds: watches.open(&api, &Kind::crd(), None, View::Metadata),
            api,
            settings: settings.clone(),
            monitor: monitor.clone(),
            watches,
            workers: Arc::new(Semaphore::new(SHARED_WORKERS)),
            endpoint_turns: Arc::new(Semaphore::new(TURNS_PER_HOST)),
            syncs: TaskTracker::new(),
            stopping: CancellationToken::new(),
        })
    }
}
