//! What a rule keeps in memory from one revision to the next. A restart may lose all of it.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, atomic::AtomicU64},
};

use parking_lot::Mutex;
use tokio::sync::Notify;
use wasmcontroller_core::{
    explain::parent_state::{FailingParents, ParentState, ParentSummary},
    guard::window_writer::SharedWindow,
    k8s::kind::Address,
};

use super::{known_parent::KnownParent, queue::Queue, subscriptions::Subscriptions, turns::Turns};
use crate::{server::RuleMetrics, shared::Shared};

pub struct SyncState {
    pub queue: Arc<Queue<Address>>,
    pub metrics: Arc<RuleMetrics>,
    pub(super) turns: Arc<Turns>,
    pub(super) subscriptions: Mutex<Subscriptions>,
    /// Goes up each time the workers are suspended, the controller is replaced or a hold ends.
    pub(super) controller_changes: AtomicU64,
    pub delete_window: SharedWindow,
    /// Notified when a sync has set the window's hold.
    pub(super) window_held: Notify,
    failures: Mutex<HashMap<Address, ParentSummary>>,
    pub(super) failures_changed: Notify,
    parents: Mutex<HashMap<Address, KnownParent>>,
}

impl SyncState {
    pub(super) fn new(shared: &Shared, rule: &str) -> Self {
        Self {
            queue: Queue::new(shared.workers.clone()),
            turns: Turns::new(shared.endpoint_turns.clone()),
            metrics: shared.metrics_of(rule),
            subscriptions: Mutex::default(),
            controller_changes: AtomicU64::default(),
            delete_window: SharedWindow::default(),
            window_held: Notify::new(),
            failures: Mutex::default(),
            failures_changed: Notify::new(),
            parents: Mutex::default(),
        }
    }

    /// Runs `action` on the parent's state, which is created if there is none. All parents are locked meanwhile.
    pub(super) fn with_parent<T>(&self, parent: &Address, action: impl FnOnce(&mut KnownParent) -> T) -> T {
        let mut parents = self.parents.lock();
        match parents.get_mut(parent) {
            Some(known) => action(known),
            None => action(parents.entry(parent.clone()).or_default()),
        }
    }

    /// Whether the hook has yet to see what became of this parent's requests.
    pub(super) fn has_new_replies(&self, parent: &Address) -> bool {
        self.parents.lock().get(parent).is_some_and(KnownParent::has_new_replies)
    }

    /// The parents that have any state.
    pub(super) fn known_parents(&self) -> Vec<Address> {
        self.parents.lock().keys().cloned().collect()
    }

    /// Keeps why a parent that has no conditions is failing, or that it no longer is.
    pub(super) fn set_failure(&self, parent: &Address, failure: Option<ParentSummary>) {
        let mut failures = self.failures.lock();
        // Only the reason is compared, since a message that differs each time would rewrite the status for ever.
        if failures.get(parent).map(|it| &it.reason) == failure.as_ref().map(|it| &it.reason) {
            return;
        }
        match failure {
            Some(failure) => failures.insert(parent.clone(), failure),
            None => failures.remove(parent),
        };
        self.failures_changed.notify_one();
    }

    pub(super) fn failing_parents(&self) -> Option<FailingParents> {
        FailingParents::of(self.failures.lock().values().collect())
    }

    /// How many parents were in each state after their last sync.
    pub fn count_parents(&self) -> BTreeMap<ParentState, usize> {
        let mut counts = BTreeMap::new();
        for outcome in self.parents.lock().values().filter_map(|known| known.outcome) {
            *counts.entry(outcome).or_default() += 1;
        }
        counts
    }

    /// Makes the parent's next sync read this object, and the parent too, from the API server.
    pub(super) fn reread_in_next_sync(&self, parent: &Address, object: Address) {
        self.with_parent(parent, |state| state.possibly_stale.extend([object, parent.clone()]));
    }

    /// Drops the state, subscriptions and timer of a parent that is gone, or that the rule no longer handles.
    pub(super) fn forget(&self, parent: &Address) {
        self.parents.lock().remove(parent);
        self.subscriptions.lock().retain(parent, &HashSet::new());
        self.set_failure(parent, None);
        self.delete_window.lock().forget(parent);
        self.queue.set_timer(parent, None);
    }
}
