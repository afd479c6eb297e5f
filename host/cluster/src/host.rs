//! Starting and stopping the host, and its spells as leader.

use std::{
    pin::pin,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use tokio::{
    net::TcpListener,
    sync::{Semaphore, watch},
};
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};
use wasmcontroller_bundle::{Bundle, Loader, Snapshot};
use wasmcontroller_core::{hook::call::Hook, k8s::kind::Kind, rule::Limits};
use wasmcontroller_sandbox::Sandbox;

use crate::{
    cache::{Store, View, Watches},
    client::Api,
    lease::Election,
    lifecycle,
    rules::Standby,
    server::{self, Monitor},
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
    pub operations: Operations,
}

/// What a host in production needs, and one on a laptop does not.
#[derive(Default)]
pub struct Operations {
    /// For /healthz, /readyz and /metrics.
    pub listener: Option<TcpListener>,
    pub leader_elect: bool,
    pub accounts: Accounts,
}

/// What becomes of a rule's `serviceAccount`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Accounts {
    #[default]
    Optional,
    Required,
    /// For a throwaway cluster, which has none of the rule's RBAC.
    Ignored,
}

/// What all rules share. Each spell as leader, or as standby, starts afresh.
pub(crate) struct Shared {
    pub api: Api,
    pub settings: Arc<Settings>,
    pub monitor: Arc<Monitor>,
    pub watches: Arc<Watches>,
    /// Tells rules early that their kinds changed. They also poll, so the host may lack the right to it.
    pub crds: Arc<Store>,
    pub workers: Arc<Semaphore>,
    pub syncs: TaskTracker,
    pub stopping: CancellationToken,
}

/// Runs until `stop` resolves, then lets the syncs under way finish.
pub async fn run(api: Api, mut settings: Settings, stop: impl Future<Output = ()>) {
    let monitor = Arc::new(Monitor::default());
    let serve = |listener| AbortOnDropHandle::new(tokio::spawn(server::serve(listener, monitor.clone())));
    let _server = settings.operations.listener.take().map(serve);
    let settings = Arc::new(settings);
    if !settings.operations.leader_elect {
        return Shared::new(api, &settings, &monitor).lead(stop).await;
    }

    let (mut election, mut stop) = (Election::new(&api, &settings.namespace), pin!(stop));
    let (mut standby, mut stopped) = (Standby::default(), false);
    while !stopped {
        tracing::info!("standing by");
        let waiting = Shared::new(api.clone(), &settings, &monitor);
        let term = tokio::select! {
            term = election.win() => term,
            () = standby.keep_modules_compiled(&waiting) => continue,
            () = &mut stop => return,
        };
        drop(waiting);

        tracing::info!("leading");
        let shared = Shared::new(api.during(&term), &settings, &monitor);
        let lead = shared.lead(async {
            (&mut stop).await;
            stopped = true;
        });
        tokio::select! {
            biased;
            () = election.keep(&term) => tracing::warn!("lost the lease"),
            () = lead => {}
        }
        shared.stopping.cancel();
        monitor.leading.store(false, Ordering::Relaxed);
        // A write that is still on its way is given the rest of the lease to land in.
        if stopped && shared.syncs.is_empty() {
            election.resign(&term).await;
        }
    }
}

impl Shared {
    fn new(api: Api, settings: &Arc<Settings>, monitor: &Arc<Monitor>) -> Arc<Self> {
        let watches = Arc::new(Watches::default());
        monitor.follow_watches(&watches);
        Arc::new(Self {
            crds: watches.open(&api, &Kind::crd(), None, View::Metadata),
            api,
            settings: settings.clone(),
            monitor: monitor.clone(),
            watches,
            workers: Arc::new(Semaphore::new(SHARED_WORKERS)),
            syncs: TaskTracker::new(),
            stopping: CancellationToken::new(),
        })
    }

    async fn lead(self: &Arc<Self>, stop: impl Future<Output = ()>) {
        self.monitor.leading.store(true, Ordering::Relaxed);
        tracing::info!(namespace = %self.settings.namespace, "watching for rules");
        tokio::select! {
            () = lifecycle::supervise(self) => {}
            () = stop => {}
        }
        tracing::info!(syncs = self.syncs.len(), "stopping");
        self.monitor.ready.store(false, Ordering::Relaxed);
        self.stopping.cancel();
        self.syncs.close();
        if tokio::time::timeout(SHUTDOWN_GRACE, self.syncs.wait()).await.is_err() {
            tracing::warn!(syncs = self.syncs.len(), "stopped with syncs under way; the next start finishes them");
        }
    }
}
