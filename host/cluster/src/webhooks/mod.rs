//! Answers the API server, on every replica: admission reviews, conversion reviews and the requests for served kinds.
//!
//! `follower` keeps each rule's modules in a `table`, and `authority` keeps the certificate fresh. `server` passes each
//! request to `admission`, `conversion` or `api`. The leader registers them: see `lifecycle/registrations`.

mod admission;
mod api;
mod authority;
mod certificates;
mod conversion;
mod follower;
mod front_proxy;
mod report;
mod server;
mod table;
mod tls;
mod workers;

use std::{
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering},
    },
    thread::available_parallelism,
    time::Duration,
};

use tokio::{
    runtime::Runtime,
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};
use wasmcontroller_core::webhook::registration::Target;

use self::{authority::Identity, front_proxy::FrontProxy, workers::Workers};
pub use self::{
    authority::secret_address,
    table::{Offer, Served, Table},
};
use crate::{client::Api, server::Monitor, settings::Settings, shared::Shared};

/// How long a replica goes on answering once it is unready, for the Service to stop sending it requests.
const DRAIN: Duration = Duration::from_secs(5);
/// How long the requests that are then under way get to finish. Kubernetes kills a Pod 30 s after SIGTERM.
const LAST_REQUESTS: Duration = Duration::from_secs(20);

/// The requests have threads of their own, so that no number of syncs delays them.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let threads = available_parallelism().map_or(2, |cores| cores.get().clamp(2, 8));
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(threads).thread_name("webhook").enable_all().build();
    runtime.expect("a thread can be started")
});

/// It lasts for as long as the process, whether this replica leads or stands by.
pub struct Webhooks {
    /// Has the host's own permissions.
    api: Api,
    settings: Arc<Settings>,
    pub table: Arc<Table>,
    /// Until the certificate authority has been read, why it has not. That is empty before the first attempt.
    identity: watch::Sender<Result<Identity, String>>,
    /// Its readiness says whether the modules have been compiled. Nothing else of it is used.
    loading: Arc<Monitor>,
    has_been_ready: AtomicBool,
    workers: Workers,
    front_proxy: FrontProxy,
    draining: CancellationToken,
    closing: CancellationToken,
    connections: TaskTracker,
}

/// Dropping it stops the server.
pub struct Running {
    pub webhooks: Arc<Webhooks>,
    _tasks: [AbortOnDropHandle<()>; 3],
}

impl Webhooks {
    pub fn start(api: &Api, settings: &Arc<Settings>, listener: std::net::TcpListener) -> Running {
        let webhooks = Arc::new(Self {
            api: api.clone(),
            settings: settings.clone(),
            table: Arc::default(),
            identity: watch::Sender::new(Err(String::new())),
            loading: Arc::new(Monitor::new(settings.call_memory.clone(), None)),
            has_been_ready: AtomicBool::new(false),
            workers: Workers::new(settings),
            front_proxy: FrontProxy::new(api),
            draining: CancellationToken::new(),
            closing: CancellationToken::new(),
            connections: TaskTracker::new(),
        });
        let shared = Shared::new(api.clone(), settings, &webhooks.loading);
        let tasks = [
            tokio::spawn(follower::follow_rules(shared, webhooks.table.clone())),
            tokio::spawn(authority::keep_identity(webhooks.clone())),
            RUNTIME.spawn(server::serve(listener, webhooks.clone())),
        ];
        Running { webhooks, _tasks: tasks.map(AbortOnDropHandle::new) }
    }

    /// Once ready, it stays so until it drains. A watch that fails does so on all replicas, which can still answer.
    pub fn is_ready(&self, rules_are_ready: bool) -> bool {
        let is_ready_now =
            rules_are_ready && self.identity.borrow().is_ok() && self.loading.readiness.lock().is_ready();
        let was_ready = self.has_been_ready.fetch_or(is_ready_now, Ordering::Relaxed);
        (is_ready_now || was_ready) && !self.draining.is_cancelled()
    }

    /// What the registrations must say. The error is empty while the host is only starting.
    pub fn target(&self) -> Result<Target, String> {
        let authorities = self.identity.borrow().as_ref().map_err(String::clone)?.authorities.clone();
        let url = self.settings.operations.webhooks.as_ref().and_then(|webhooks| webhooks.url.clone());
        Ok(Target { host_namespace: self.settings.namespace.clone(), url, authorities })
    }

    /// Waits until [`Self::target`] may differ from `known`.
    pub async fn target_changed(&self, known: Option<&Target>) {
        let known = known.map(|target| &target.authorities);
        let mut identity = self.identity.subscribe();
        let _ = identity.wait_for(|identity| identity.as_ref().ok().map(|it| &it.authorities) != known).await;
    }

    /// Why no request for a served kind could be authenticated, if that is so.
    pub async fn check_front_proxy(&self) -> Result<(), String> {
        self.front_proxy.check().await
    }

    /// Makes the replica unready, and asks each client to connect anew. Returns once the server may stop.
    pub async fn drain(&self) {
        self.draining.cancel();
        sleep(DRAIN).await;
    }

    /// Closes each connection once the request on it, if any, has been answered.
    pub async fn close(&self) {
        self.closing.cancel();
        self.connections.close();
        let _ = timeout(LAST_REQUESTS, self.connections.wait()).await;
    }
}
