//! The host's configuration, which the commands `run` and `dev` fill in from their flags.

use std::sync::Arc;

use tokio::{net::TcpListener, sync::watch};
use url::Url;
use wasmcontroller_bundle::{Bundle, Loader, Snapshot};
use wasmcontroller_core::{
    budget::Budget, endpoint::allow::AllowList, hook::call::Hook, k8s::selector::Selector, rule::Limits,
};
use wasmcontroller_sandbox::Sandbox;

use crate::EndpointClient;

/// Wraps each loaded hook, to record or print its calls. It is also given the limits that the hook runs with.
pub type HookWrapper = Box<dyn Fn(&Bundle, Limits, Arc<dyn Hook>) -> Arc<dyn Hook> + Send + Sync>;

pub struct Settings {
    /// The namespace of the rules' ConfigMaps and statuses, and of the Lease.
    pub namespace: String,
    /// The contents of the controllers folder, if the host has one.
    pub folder: Option<watch::Receiver<Arc<Snapshot>>>,
    /// Fetches a rule's module.
    pub loader: Loader,
    pub sandbox: Sandbox,
    pub endpoint_client: Arc<EndpointClient>,
    /// Upper bounds for every rule's `limits`.
    pub caps: Limits,
    /// The memory of all calls together.
    pub call_memory: Budget,
    pub wrap_hook: Option<HookWrapper>,
    pub operations: Operations,
}

/// The settings for production. The defaults suit a host on a developer's machine.
#[derive(Default)]
pub struct Operations {
    /// Where to serve /healthz, /readyz and /metrics.
    pub listener: Option<TcpListener>,
    /// Run the rules only while this replica is the holder of the Lease.
    pub leader_elect: bool,
    /// With this, the leader syncs only the parents of the shards that it holds, like any other replica.
    pub shards: Option<u8>,
    pub accounts: Accounts,
    /// Without this, a rule that answers the API server does not load.
    pub webhooks: Option<WebhookSettings>,
    /// The delete guard lets a CRD drop fields that objects have. This is for a throwaway cluster.
    pub may_drop_fields: bool,
    /// Without this, only the host's own namespace has rules.
    pub tenants: Option<TenantSettings>,
}

pub struct TenantSettings {
    /// The Namespaces that match it are tenants.
    pub selector: Selector,
    /// What their endpoints may reach.
    pub allowed_hosts: AllowList,
}

pub struct WebhookSettings {
    /// The host takes it when it starts.
    pub listener: Option<std::net::TcpListener>,
    /// Where the API server reaches a host outside the cluster. Without it, that is the chart's Service.
    pub url: Option<Url>,
    /// Whether a rule may have `api`.
    pub allow_api: bool,
}

impl Settings {
    pub(crate) fn allows_api(&self) -> bool {
        self.operations.webhooks.as_ref().is_some_and(|webhooks| webhooks.allow_api)
    }
}

impl WebhookSettings {
    /// For a host beside a throwaway control plane.
    pub fn on_loopback() -> std::io::Result<Self> {
        let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        let url = format!("https://{}", listener.local_addr()?).parse().expect("an address makes a URL");
        Ok(Self { listener: Some(listener), url: Some(url), allow_api: true })
    }
}

/// How the host treats a rule's `serviceAccount`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Accounts {
    /// A rule that names an account acts as it. Any other rule acts as the host.
    #[default]
    Optional,
    /// A rule that names no account does not load.
    Required,
    /// Every rule acts as the host. This is for a throwaway cluster, which has none of the rule's RBAC.
    Ignored,
}

impl Accounts {
    /// The account that the host impersonates for a rule that names `account`.
    pub(crate) fn to_act_as(self, account: Option<&str>) -> Option<&str> {
        account.filter(|_| self != Self::Ignored)
    }
}
