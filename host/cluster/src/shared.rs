//! What the rules of one namespace share: the client, the watches and the pool of workers.

use std::sync::Arc;

use tokio::sync::{MutexGuard, Semaphore};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use wasmcontroller_core::{
    k8s::kind::Kind,
    lifecycle::readiness::Readiness,
    shard::layout::Layout,
    tenant::{RuleNamespace, limits::CONCURRENT_SYNCS},
};
use wasmcontroller_sandbox::Sandbox;

use crate::{
    cache::{ShardKey, Store, View, Watches},
    client::Api,
    controller::TURNS_PER_HOST,
    endpoints::EndpointClient,
    server::{Monitor, RuleMetrics},
    settings::Settings,
    shards::HeldShard,
    tenants::{self, Tenant},
    webhooks::Webhooks,
};

/// How many syncs may run at once for all rules together, besides the two that each rule may always run.
const SHARED_WORKERS: usize = 32;

/// A replica makes a new one each time it becomes leader or standby, so no cache outlives a term as leader.
#[derive(Clone)]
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
    /// Set if this is for the rules of a tenant, and not for those in the host's namespace.
    pub tenant: Option<Arc<Tenant>>,
    /// Set for a leader that leaves the syncs to shards.
    pub layout: Option<Layout>,
    /// Set if this is for the parents of one shard.
    pub shard: Option<ShardKey>,
}

impl Shared {
    pub fn new(api: Api, settings: &Arc<Settings>, monitor: &Arc<Monitor>) -> Arc<Self> {
        Self::for_leader(api, settings, monitor, None)
    }

    pub fn for_leader(api: Api, settings: &Arc<Settings>, monitor: &Arc<Monitor>, layout: Option<Layout>) -> Arc<Self> {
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
            tenant: None,
            layout,
            shard: None,
        })
    }

    /// A tenant has its own caches, workers and rate of requests.
    pub fn for_tenant(&self, tenant: Tenant) -> Arc<Self> {
        let watches = Arc::new(Watches::for_tenant());
        self.monitor.follow_watches(&watches);
        Arc::new(Self {
            api: self.api.for_tenant(),
            watches,
            workers: Arc::new(Semaphore::new(CONCURRENT_SYNCS)),
            endpoint_turns: Arc::new(Semaphore::new(CONCURRENT_SYNCS)),
            tenant: Some(Arc::new(tenant)),
            ..self.clone()
        })
    }

    /// A replica's shards share its workers, and the watches of the kinds that hooks look up.
    pub fn for_shard(&self, held: &HeldShard) -> Arc<Self> {
        Arc::new(Self {
            api: self.api.during(&held.term),
            syncs: held.work.clone(),
            stopping: held.stopping.clone(),
            shard: Some(held.key),
            ..self.clone()
        })
    }

    /// The metrics of one of its rules, which all of that rule's shards on this replica count in.
    pub fn metrics_of(&self, rule: &str) -> Arc<RuleMetrics> {
        match &self.tenant {
            Some(tenant) => self.monitor.metrics_of(&format!("{}/{rule}", tenant.namespace)),
            None => self.monitor.metrics_of(rule),
        }
    }

    /// Where the rules' ConfigMaps and statuses are.
    pub fn namespace(&self) -> &str {
        self.tenant.as_ref().map_or(&self.settings.namespace, |tenant| &tenant.namespace)
    }

    pub fn rule_namespace(&self) -> RuleNamespace<'_> {
        RuleNamespace { name: self.namespace(), is_tenant: self.tenant.is_some() }
    }

    /// `None` on a host without `--webhook-listen`, and for a tenant.
    pub fn webhooks(&self) -> Option<&Arc<Webhooks>> {
        self.monitor.webhooks.as_ref().filter(|_| self.tenant.is_none())
    }

    pub fn sandbox(&self) -> &Sandbox {
        self.tenant.as_ref().map_or(&self.settings.sandbox, |tenant| &tenant.sandbox)
    }

    pub fn endpoint_client(&self) -> &Arc<EndpointClient> {
        self.tenant.as_ref().map_or(&self.settings.endpoint_client, |tenant| &tenant.endpoint_client)
    }

    /// Tenants have no say in whether the replica is ready, or any of them could hold up an upgrade.
    pub fn update_readiness(&self, update: impl FnOnce(&mut Readiness)) {
        if self.tenant.is_none() {
            update(&mut self.monitor.readiness.lock());
        }
    }

    /// Wraps the task that loads or supervises one rule.
    pub fn run_for_rule<F: Future<Output = ()> + Send + 'static>(&self, work: F) -> impl Future<Output = ()> + use<F> {
        let tenant = self.tenant.as_ref().map(|tenant| tenant.namespace.clone());
        async move {
            match tenant {
                Some(namespace) => tenants::in_background(&namespace, work).await,
                None => work.await,
            }
        }
    }

    /// A tenant loads or rehearses one revision at a time. Keep the result until that is done.
    pub async fn turn_to_load(&self) -> Option<MutexGuard<'_, ()>> {
        Some(self.tenant.as_ref()?.loading.lock().await)
    }
}
