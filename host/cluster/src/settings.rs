//! The host's configuration, which the commands `run` and `dev` fill in from their flags.

use std::sync::Arc;

use tokio::{net::TcpListener, sync::watch};
use wasmcontroller_bundle::{Bundle, Loader, Snapshot};
use wasmcontroller_core::{budget::Budget, hook::call::Hook, rule::Limits};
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
    pub accounts: Accounts,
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
