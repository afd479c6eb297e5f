//! Starts, replaces and stops the controller and the workers of one rule.
//!
//! The caller decides which revision runs and when. Nothing here needs the replica to be the leader.

use std::{sync::Arc, time::Duration};

use futures::future::OptionFuture;
use tokio::time::sleep;
use wasmcontroller_core::{
    explain::parent_state::FailingParents,
    guard::window_writer::SharedWindow,
    lifecycle::{retire::ControllerProgress, workers::WorkerCommand},
    rule::resolved::ResolvedRule,
    sync::pause::Pausing,
};

use super::{Controller, Dispatcher, WatchHealth};
use crate::{cache::Health, rules::Revision, shared::Shared};

/// Many parents may fail at once, and the rule's status is not written for each.
const FAILURES_REPORTED_EVERY: Duration = Duration::from_secs(2);

/// Dropping it closes the rule's watches and starts no further sync. Syncs that are running finish.
pub struct Runner {
    shared: Arc<Shared>,
    dispatcher: Dispatcher,
    current: Option<Current>,
}

struct Current {
    controller: Arc<Controller>,
    health: WatchHealth,
}

impl Runner {
    /// It has no controller yet, and its workers are suspended.
    pub fn new(shared: &Arc<Shared>, rule: &str) -> Self {
        Self { shared: shared.clone(), dispatcher: Dispatcher::start(shared, rule), current: None }
    }

    /// Makes sure that the controller is one for `revision`, with its kinds as in `rule`.
    ///
    /// A new controller opens its watches at once, but the workers stay suspended until [`Self::command_workers`].
    /// `resumed` says that this revision already ran before the host started.
    pub fn ensure_controller(&mut self, revision: &Revision, rule: &ResolvedRule, resumed: bool) {
        if self.current.as_ref().is_some_and(|current| current.controller.runs(rule, &revision.hook)) {
            return;
        }
        self.dispatcher.run(None);
        let controller = Controller::start(&self.shared, &self.dispatcher.state, rule.clone(), revision, resumed);
        // The old controller is dropped only now, so the watches that both use stay open and are not listed again.
        self.current = Some(Current { health: controller.watch_health(), controller: Arc::new(controller) });
    }

    pub fn has_controller(&self) -> bool {
        self.current.is_some()
    }

    /// Suspends the workers and drops the controller. Syncs that are running finish.
    pub fn stop(&mut self) {
        self.dispatcher.run(None);
        self.current = None;
    }

    /// Runs or suspends the workers. When they start to run, every parent is queued.
    pub fn command_workers(&self, command: WorkerCommand) {
        let Some(current) = &self.current else { return };
        match command {
            WorkerCommand::Run => self.dispatcher.run(Some(&current.controller)),
            WorkerCommand::Suspend => self.dispatcher.run(None),
            WorkerCommand::Leave => {}
        }
    }

    /// Whether any sync is running, of this revision or an earlier one.
    pub fn is_syncing(&self) -> bool {
        self.dispatcher.is_syncing()
    }

    /// Whether there is a controller, and all of its watches are synced.
    pub fn watches_synced(&self) -> bool {
        self.current.as_ref().is_some_and(|current| current.health.peek() == Health::Synced)
    }

    /// The worst health among the controller's watches, which [`Self::changed`] then counts as seen.
    pub fn observe_health(&mut self) -> Option<Health> {
        self.current.as_mut().map(|current| current.health.now())
    }

    /// Waits for a change of health since [`Self::observe_health`], or for a sync to have news for the rule's status.
    pub async fn changed(&mut self) {
        let health_changed = OptionFuture::from(self.current.as_mut().map(|current| current.health.changed()));
        tokio::select! {
            Some(()) = health_changed => {}
            () = self.dispatcher.state.window_held.notified() => {}
            () = self.dispatcher.state.failures_changed.notified() => sleep(FAILURES_REPORTED_EVERY).await,
        }
    }

    pub fn failing_parents(&self) -> Option<FailingParents> {
        self.dispatcher.state.failing_parents()
    }

    pub fn delete_window(&self) -> &SharedWindow {
        &self.dispatcher.state.delete_window
    }

    /// Gives this shard's hold, if it has one, the id that the rule's status shows.
    pub fn rename_window_hold(&self, id: &str) {
        if let Some(current) = &self.current {
            self.delete_window().lock().rename_hold(id, &current.controller.rule.spec.delete_guard);
        }
    }

    /// Ends the hold of `deleteGuard.window`, if there is one and it can end.
    pub fn review_window_hold(&self) {
        // A cache that is still being filled would show no parent with a held delete.
        if let Some(current) = self.current.as_ref().filter(|_| self.watches_synced()) {
            current.controller.review_window_hold(&self.dispatcher.state);
        }
    }

    /// Whether the controller is one that would sync parents which are not annotated as paused.
    pub fn is_unpaused(&self) -> bool {
        self.current.as_ref().is_some_and(|current| current.controller.rule.pausing != Pausing::AllParents)
    }

    /// How far the controller has got with releasing its parents, going by its cache.
    pub fn retirement_progress(&self) -> Option<ControllerProgress> {
        let controller = &self.current.as_ref()?.controller;
        Some(ControllerProgress {
            is_retiring: controller.rule.retiring,
            watches_synced: self.watches_synced(),
            finalizing_parents: controller.finalizing_parents(),
            parents_with_finalizer: controller.parents_with_finalizer(),
        })
    }
}
