//! What the host keeps for each tenant. [`wasmcontroller_core::tenant`] says what one is, and what it may do.
//!
//! A tenant's rules go through the same code as the administrator's, with a [`Shared`](crate::shared::Shared) of their
//! own. [`for_each`] makes one for each Namespace that matches `--tenant-namespaces`.

mod namespaces;

use std::{
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

pub use namespaces::{for_each, possibly_former, with_statuses};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit, watch};
use tracing::Instrument;
use wasmcontroller_core::{
    endpoint::allow::AllowList,
    rate::{Rate, TokenBucket},
    tenant::limits,
};
use wasmcontroller_sandbox::{BackgroundThreads, Sandbox};

use crate::{endpoints::EndpointClient, rate_limit::RateLimit};

/// How often the log says that it has left lines out.
const LEFT_OUT_NOTICES: Rate = Rate { interval: Duration::from_secs(10), burst: 1 };

static SYNCS_OF_ALL: Semaphore = Semaphore::const_new(limits::CONCURRENT_SYNCS_OF_ALL);
static THREADS: LazyLock<BackgroundThreads> =
    LazyLock::new(|| BackgroundThreads::start("tenant-rules").expect("a thread can be started"));

pub struct Tenant {
    pub namespace: String,
    state: watch::Receiver<NamespaceState>,
    pub sandbox: Sandbox,
    /// It shares no connection, token or `Retry-After` with anybody else's.
    pub endpoint_client: Arc<EndpointClient>,
    pub loading: tokio::sync::Mutex<()>,
    syncs: Semaphore,
    sync_rate: RateLimit,
    log: Mutex<LogLimit>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct NamespaceState {
    /// Once this is false, the tenant's rules are stopped and retired.
    pub is_selected: bool,
    pub is_terminating: bool,
}

struct LogLimit {
    lines: TokenBucket,
    notices: TokenBucket,
}

impl Tenant {
    fn new(namespace: &str, state: watch::Receiver<NamespaceState>, sandbox: &Sandbox, allowed: &AllowList) -> Self {
        let log = LogLimit { lines: TokenBucket::new(limits::LOG_LINES), notices: TokenBucket::new(LEFT_OUT_NOTICES) };
        Self {
            namespace: namespace.to_owned(),
            state,
            sandbox: sandbox.for_tenant(),
            endpoint_client: Arc::new(EndpointClient::new(allowed.clone())),
            loading: tokio::sync::Mutex::default(),
            syncs: Semaphore::new(limits::CONCURRENT_SYNCS),
            sync_rate: RateLimit::new(limits::SYNCS),
            log: Mutex::new(log),
        }
    }

    pub fn state(&self) -> watch::Receiver<NamespaceState> {
        self.state.clone()
    }

    /// Waits until one more of its syncs may run. Keep the result until that has ended.
    pub async fn turn_to_sync(&self) -> [SemaphorePermit<'_>; 2] {
        let own = self.syncs.acquire().await.expect("it is never closed");
        self.sync_rate.wait().await;
        [own, SYNCS_OF_ALL.acquire().await.expect("it is never closed")]
    }

    /// Whether one more line about its syncs may be logged.
    pub fn may_log(&self) -> bool {
        let (mut log, now) = (self.log.lock(), Instant::now());
        let has_room = log.lines.take(now).is_ok();
        if !has_room && log.notices.take(now).is_ok() {
            tracing::warn!("the tenant logs too much, so some of its lines are left out");
        }
        has_room
    }
}

/// Runs work on a tenant's rules at a low priority, with its name in the log. Reading a contrived rule.yaml takes long
/// enough to hold up every sync on the async runtime's threads.
pub async fn in_background<T: Send + 'static>(namespace: &str, work: impl Future<Output = T> + Send + 'static) -> T {
    let span = tracing::error_span!(parent: None, "rules", tenant = %namespace);
    THREADS.take_over_when(|| true, work.instrument(span)).await
}
