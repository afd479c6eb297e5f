//! What the host shows to probes and to Prometheus.

mod metrics;
mod routes;

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak, atomic::AtomicBool},
};

pub use metrics::{RuleMetrics, Timed};
use parking_lot::Mutex;
pub use routes::serve;

use crate::{cache::Watches, controller::SyncState};

/// It holds nothing alive, so a rule's series go with the rule.
#[derive(Default)]
pub struct Monitor {
    /// The host has read its rules, and can still reach the API server.
    pub ready: AtomicBool,
    pub leading: AtomicBool,
    rules: Mutex<BTreeMap<String, Weak<SyncState>>>,
    watches: Mutex<Weak<Watches>>,
}

impl Monitor {
    pub fn follow_rule(&self, name: &str, desk: &Arc<SyncState>) {
        let mut rules = self.rules.lock();
        rules.retain(|_, desk| desk.strong_count() > 0);
        rules.insert(name.to_owned(), Arc::downgrade(desk));
    }

    pub fn follow_watches(&self, watches: &Arc<Watches>) {
        *self.watches.lock() = Arc::downgrade(watches);
    }
}
