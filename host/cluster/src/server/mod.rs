//! The host's HTTP server, for liveness and readiness probes and for Prometheus.

mod exposition;
mod metrics;
mod routes;

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak, atomic::AtomicBool},
};

pub use metrics::{RuleMetrics, ShardMetrics, TimedHook, WebhookMetrics};
use parking_lot::Mutex;
pub use routes::serve;
use wasmcontroller_core::{budget::Budget, lifecycle::readiness::Readiness};

use crate::{cache::Watches, webhooks::Webhooks};

/// The state that the server reports. It keeps only weak references, so a rule's metrics disappear with the rule.
pub struct Monitor {
    pub readiness: Mutex<Readiness>,
    pub leading: AtomicBool,
    pub webhooks: Option<Arc<Webhooks>>,
    pub shards: Mutex<ShardMetrics>,
    rules: Mutex<BTreeMap<String, Weak<RuleMetrics>>>,
    watches: Mutex<Vec<Weak<Watches>>>,
    call_memory: Budget,
}

impl Monitor {
    pub fn new(call_memory: Budget, webhooks: Option<Arc<Webhooks>>) -> Self {
        let (readiness, leading, shards, rules, watches) = Default::default();
        Self { readiness, leading, webhooks, shards, rules, watches, call_memory }
    }

    pub fn is_ready(&self) -> bool {
        let rules_are_ready = self.readiness.lock().is_ready();
        self.webhooks.as_ref().map_or(rules_are_ready, |webhooks| webhooks.is_ready(rules_are_ready))
    }

    /// They are reported for as long as anything keeps them.
    pub fn metrics_of(&self, rule: &str) -> Arc<RuleMetrics> {
        let mut rules = self.rules.lock();
        rules.retain(|_, metrics| metrics.strong_count() > 0);
        let metrics = rules.get(rule).and_then(Weak::upgrade).unwrap_or_default();
        rules.insert(rule.to_owned(), Arc::downgrade(&metrics));
        metrics
    }

    /// Reports the sizes of these caches for as long as they exist.
    pub fn follow_watches(&self, watches: &Arc<Watches>) {
        let mut followed = self.watches.lock();
        followed.retain(|watches| watches.strong_count() > 0);
        followed.push(Arc::downgrade(watches));
    }
}
