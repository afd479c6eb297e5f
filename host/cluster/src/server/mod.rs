//! The host's HTTP server, for liveness and readiness probes and for Prometheus.

mod exposition;
mod metrics;
mod routes;

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak, atomic::AtomicBool},
};

pub use metrics::{RuleMetrics, TimedHook, WebhookMetrics};
use parking_lot::Mutex;
pub use routes::serve;
use wasmcontroller_core::{budget::Budget, lifecycle::readiness::Readiness};

use crate::{cache::Watches, controller::SyncState, webhooks::Webhooks};

/// The state that the server reports. It keeps only weak references, so a rule's metrics disappear with the rule.
pub struct Monitor {
    pub readiness: Mutex<Readiness>,
    pub leading: AtomicBool,
    pub webhooks: Option<Arc<Webhooks>>,
    rules: Mutex<BTreeMap<String, Weak<SyncState>>>,
    watches: Mutex<Vec<Weak<Watches>>>,
    call_memory: Budget,
}

impl Monitor {
    pub fn new(call_memory: Budget, webhooks: Option<Arc<Webhooks>>) -> Self {
        let (readiness, leading, rules, watches) = Default::default();
        Self { readiness, leading, webhooks, rules, watches, call_memory }
    }

    pub fn is_ready(&self) -> bool {
        let rules_are_ready = self.readiness.lock().is_ready();
        self.webhooks.as_ref().map_or(rules_are_ready, |webhooks| webhooks.is_ready(rules_are_ready))
    }

    /// Reports this rule's metrics for as long as its state exists.
    pub fn follow_rule(&self, name: &str, state: &Arc<SyncState>) {
        let mut rules = self.rules.lock();
        rules.retain(|_, state| state.strong_count() > 0);
        rules.insert(name.to_owned(), Arc::downgrade(state));
    }

    /// Reports the sizes of these caches for as long as they exist.
    pub fn follow_watches(&self, watches: &Arc<Watches>) {
        let mut followed = self.watches.lock();
        followed.retain(|watches| watches.strong_count() > 0);
        followed.push(Arc::downgrade(watches));
    }
}
