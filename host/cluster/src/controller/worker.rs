//! Runs a rule's syncs, on whichever revision is current.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use wasmcontroller_core::{k8s::kind::Address, rule::resolved::Mode};

use super::{Controller, memory::Memory, subscriptions::Subscriptions};
use crate::{
    controller::queue::{Priority, Queue},
    host::Shared,
    server::RuleMetrics,
};

/// A rule's state that outlives its revisions. None of it is needed after a restart.
pub struct SyncState {
    pub queue: Arc<Queue<Address>>,
    pub metrics: RuleMetrics,
    pub(super) subscriptions: Mutex<Subscriptions>,
    memory: Mutex<HashMap<Address, Memory>>,
}

impl SyncState {
    pub(super) fn remember<T>(&self, parent: &Address, with: impl FnOnce(&mut Memory) -> T) -> T {
        with(self.memory.lock().entry(parent.clone()).or_default())
    }

    /// Has the parent's next sync read this object live, and the parent too.
    pub(super) fn doubt(&self, parent: &Address, object: Address) {
        self.remember(parent, |memory| memory.doubts.extend([object, parent.clone()]));
    }

    pub(super) fn forget(&self, parent: &Address) {
        self.memory.lock().remove(parent);
        self.subscriptions.lock().replace(parent, Default::default());
        self.queue.add_after(parent, None);
    }
}

pub struct Worker {
    pub desk: Arc<SyncState>,
    current: watch::Sender<Option<Arc<Controller>>>,
    _dispatcher: AbortOnDropHandle<()>,
}

impl Worker {
    pub fn start(shared: &Arc<Shared>, rule: &str) -> Self {
        let queue = Queue::new(shared.workers.clone());
        let (metrics, subscriptions, memory) = Default::default();
        let desk = Arc::new(SyncState { queue, metrics, subscriptions, memory });
        shared.monitor.follow_rule(rule, &desk);
        let (current, receiver) = watch::channel(None);
        let dispatcher = tokio::spawn(dispatch(shared.clone(), desk.clone(), receiver));
        Self { desk, current, _dispatcher: AbortOnDropHandle::new(dispatcher) }
    }

    /// Syncs every parent with a controller whose caches are synced, unless it is running already. None pauses the rule.
    pub fn run(&self, controller: Option<&Arc<Controller>>) {
        if self.current.borrow().as_ref().map(Arc::as_ptr) == controller.map(Arc::as_ptr) {
            return;
        }
        self.current.send_replace(controller.cloned());
        let Some(controller) = controller else { return };
        // Those that only an earlier revision selected are queued too, so that they are forgotten.
        let remembered: Vec<Address> = self.desk.memory.lock().keys().cloned().collect();
        let parents = controller.parents_where(|parent| controller.rule.mode(parent) != Mode::Ignore);
        parents
            .map(|parent| parent.address.clone())
            .chain(remembered)
            .for_each(|parent| self.desk.queue.add(parent, Priority::Routine));
    }

    pub fn is_syncing(&self) -> bool {
        self.desk.queue.is_running_any()
    }
}

async fn dispatch(shared: Arc<Shared>, desk: Arc<SyncState>, mut current: watch::Receiver<Option<Arc<Controller>>>) {
    loop {
        let controller = current.borrow_and_update().clone();
        tokio::select! {
            biased;
            () = shared.stopping.cancelled() => return,
            changed = current.changed() => if changed.is_err() { return },
            ticket = desk.queue.next(), if controller.is_some() => {
                // The revision may have been replaced while the ticket was being taken.
                let Some(controller) = current.borrow().clone() else {
                    desk.queue.add(ticket.key.clone(), ticket.priority);
                    continue;
                };
                desk.metrics.queue_wait.observe(ticket.waited.as_secs_f64());
                let desk = desk.clone();
                shared.syncs.spawn(async move {
                    controller.sync(&desk, &ticket.key, ticket.priority).await;
                    drop(ticket);
                });
            }
        }
    }
}
