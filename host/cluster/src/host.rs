//! Starting and stopping the host.

use std::{sync::Arc, time::Duration};

use tokio::sync::{Semaphore, watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use wasmcontroller_bundle::{Bundle, Loader, Snapshot};
use wasmcontroller_core::{call::Hook, kind::Kind, rule::Limits};
use wasmcontroller_sandbox::Sandbox;

use crate::{
    api::Api,
    cache::{Store, View, Watches},
    rules,
};

/// Syncs at one time for all rules together, besides the two that each rule may always run.
const SHARED_WORKERS: usize = 32;
/// Kubernetes kills a Pod 30 s after SIGTERM.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(25);

/// Stands between the host and a loaded hook, which has the given limits.
pub type HookWrapper = Box<dyn Fn(&Bundle, Limits, Arc<dyn Hook>) -> Arc<dyn Hook> + Send + Sync>;

pub struct Settings {
    /// Where the rules' ConfigMaps and statuses are.
    pub namespace: String,
    /// The contents of the controllers folder.
    pub folder: Option<watch::Receiver<Arc<Snapshot>>>,
    pub loader: Loader,
    pub sandbox: Sandbox,
    /// The most that a rule's `limits` get.
    pub caps: Limits,
    pub wrap_hook: Option<HookWrapper>,
}

/// What all rules share.
pub(crate) struct Shared {
    pub api: Api,
    pub settings: Settings,
    pub watches: Arc<Watches>,
    /// Tells rules early that their kinds changed. They also poll, so the host may lack the right to it.
    pub crds: Arc<Store>,
    pub workers: Arc<Semaphore>,
    pub syncs: TaskTracker,
    pub stopping: CancellationToken,
}

/// Runs until `stop` resolves, then lets the syncs under way finish.
pub async fn run(api: Api, settings: Settings, stop: impl Future<Output = ()>) {
    let watches = Arc::new(Watches::default());
    let shared = Arc::new(Shared {
        crds: watches.open(&api, &Kind::crd(), None, View::Metadata),
        api,
        settings,
        watches,
        workers: Arc::new(Semaphore::new(SHARED_WORKERS)),
        syncs: TaskTracker::new(),
        stopping: CancellationToken::new(),
    });
    tracing::info!(namespace = %shared.settings.namespace, "watching for rules");
    tokio::select! {
        () = rules::supervise(&shared) => {}
        () = stop => {}
    }
    tracing::info!(syncs = shared.syncs.len(), "stopping");
    shared.stopping.cancel();
    shared.syncs.close();
    if tokio::time::timeout(SHUTDOWN_GRACE, shared.syncs.wait()).await.is_err() {
        tracing::warn!(syncs = shared.syncs.len(), "stopped with syncs under way; the next start finishes them");
    }
}
