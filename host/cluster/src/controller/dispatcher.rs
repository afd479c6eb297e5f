//! Takes parents from a rule's queue and starts their syncs, with whichever revision is current.

use std::sync::{Arc, atomic::Ordering};

use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use wasmcontroller_core::guard::has_unseen_edit;

use super::{Controller, SyncState, attempts::Attempts, queue::Priority, turns::Job};
use crate::shared::Shared;

/// Each rule has one. It lasts from one revision to the next, so two revisions never sync the same parent at once.
pub struct Dispatcher {
    pub state: Arc<SyncState>,
    /// `None` while the workers are suspended.
    current: watch::Sender<Option<Arc<Controller>>>,
    _task: AbortOnDropHandle<()>,
}

impl Dispatcher {
    /// It is suspended until [`Self::run`] gives it a controller.
    pub fn start(shared: &Arc<Shared>, rule: &str) -> Self {
        let state = Arc::new(SyncState::new(shared, rule));
        state.metrics.follow(&state);
        let (current, receiver) = watch::channel(None);
        let dispatcher = tokio::spawn(dispatch(shared.clone(), state.clone(), receiver));
        Self { state, current, _task: AbortOnDropHandle::new(dispatcher) }
    }

    /// Switches to this controller, whose caches must be synced, and queues every parent. `None` suspends it.
    ///
    /// Does nothing if the controller is already the current one. Syncs that have begun to write run to their end, and
    /// the others are cancelled.
    pub fn run(&self, controller: Option<&Arc<Controller>>) {
        if self.current.borrow().as_ref().map(Arc::as_ptr) == controller.map(Arc::as_ptr) {
            return;
        }
        self.state.controller_changes.fetch_add(1, Ordering::Relaxed);
        self.current.send_replace(controller.cloned());
        let Some(controller) = controller else { return };

        let known_parents = self.state.known_parents();
        for parent in controller.parents_where(|parent| controller.handles(parent)) {
            // Somebody is waiting for an edit that was made while no host ran, or while its shard moved.
            let is_edited = has_unseen_edit(&controller.rule, &parent);
            self.state.queue.add(parent.address.clone(), if is_edited { Priority::Change } else { Priority::Routine });
        }
        // Parents that only an earlier revision selected are queued too, so that their sync drops their state.
        for parent in known_parents {
            self.state.queue.add(parent, Priority::Routine);
        }
    }

    pub fn is_syncing(&self) -> bool {
        self.state.queue.is_running_any()
    }
}

/// Spawns a sync for each item of the queue, until the host stops or the [`Dispatcher`] is dropped.
async fn dispatch(shared: Arc<Shared>, state: Arc<SyncState>, mut current: watch::Receiver<Option<Arc<Controller>>>) {
    loop {
        let is_suspended = current.borrow_and_update().is_none();
        let item = tokio::select! {
            biased;
            () = shared.stopping.cancelled() => return,
            changed = current.changed() => match changed {
                Ok(()) => continue,
                Err(_) => return,
            },
            item = state.queue.next(), if !is_suspended => item,
        };

        // The workers may have been suspended, or the revision replaced, while the item was being taken.
        let Some(controller) = current.borrow().clone() else {
            state.queue.add(item.key.clone(), item.priority);
            continue;
        };
        state.metrics.queue_wait.observe(item.waited.as_secs_f64());
        let job = Job::new(item, &state.turns);
        let attempts =
            Attempts { shared: shared.clone(), state: state.clone(), controller, job, current: current.clone() };
        shared.syncs.spawn(attempts.run());
    }
}
