//! Runs one item of the queue. Its sync starts again if it must wait for memory or for an endpoint, or has replies.

use std::sync::Arc;

use futures::future::OptionFuture;
use tokio::sync::watch;
use wasmcontroller_core::budget::Need;

use super::{
    Controller, SyncState,
    cancellation::Cancellation,
    sync::Attempt,
    turns::{Job, Server},
};
use crate::{heavy, shared::Shared, tenants::Tenant};

/// Replies are only in memory, so the hook gets them at once, and not after a wait in the queue. After this many
/// rounds, the other parents have their turn first.
const MAX_FOLLOW_UPS: usize = 8;

/// How an attempt at a sync ended.
enum Ending {
    Finished,
    /// The hook must see what became of its requests.
    HasNewReplies,
    Postponed(Need),
    Cancelled(Server),
    Superseded,
}

/// The attempts at one item of the queue.
pub(super) struct Attempts {
    pub shared: Arc<Shared>,
    pub state: Arc<SyncState>,
    pub controller: Arc<Controller>,
    pub job: Arc<Job>,
    pub current: watch::Receiver<Option<Arc<Controller>>>,
}

impl Attempts {
    /// Makes attempts until one runs to its end and leaves no replies, or the controller is no longer the current one.
    pub async fn run(self) {
        let item = &self.job.item;
        let mut need = self.state.with_parent(&item.key, |known| known.memory_need);
        let mut follow_ups = 0;
        loop {
            // Boxed, so that a job is small while it waits for its turn.
            match Box::pin(self.attempt(need)).await {
                Ending::Finished => return,
                Ending::Postponed(more) => need = more,
                Ending::HasNewReplies if follow_ups < MAX_FOLLOW_UPS => follow_ups += 1,
                Ending::Cancelled(busy) => {
                    if !self.wait_for_turn(busy).await {
                        break;
                    }
                }
                Ending::HasNewReplies | Ending::Superseded => break,
            }
        }
        self.state.queue.add(item.key.clone(), item.priority);
    }

    async fn attempt(&self, need: Need) -> Ending {
        let Self { shared, state, controller, job, .. } = self;
        let cancellation = Arc::new(Cancellation::default());
        let is_cancelled = async {
            // When the dispatcher is dropped, as at shutdown, syncs may finish.
            self.wait_until_superseded().await && cancellation.cancel()
        };
        let attempt = async {
            let wait_for_room = async {
                let tenants_turn = OptionFuture::from(shared.tenant.as_deref().map(Tenant::turn_to_sync)).await;
                (tenants_turn, shared.settings.call_memory.reserve(&controller.rule.name, need).await)
            };
            let (_tenants_turn, memory) = tokio::select! {
                biased;
                room = wait_for_room => room,
                () = shared.stopping.cancelled() => return Ending::Finished,
            };
            job.begin_attempt();
            let attempt = Attempt {
                shared: shared.clone(),
                controller: controller.clone(),
                state: state.clone(),
                parent: job.item.key.clone(),
                job: job.clone(),
                memory: memory.clone(),
                cancellation: cancellation.clone(),
            };
            let has_run = heavy::run(&memory, Box::pin(attempt.run())).await;
            match memory.postponed_for() {
                Some(more) => Ending::Postponed(more),
                None if has_run && state.has_new_replies(&job.item.key) => Ending::HasNewReplies,
                None => Ending::Finished,
            }
        };
        tokio::select! {
            biased;
            true = is_cancelled => Ending::Superseded,
            busy = job.meets_busy_server() => Ending::Cancelled(busy),
            ending = attempt => ending,
        }
    }

    /// Returns false if the parent should go back to the queue instead.
    async fn wait_for_turn(&self, busy: Server) -> bool {
        let _waiting = self.state.metrics.endpoint(&busy.endpoint).count_as_waiting();
        tokio::select! {
            biased;
            () = self.shared.stopping.cancelled() => false,
            // A sync that has not started yet is not left to finish when its rule has gone.
            _ = self.wait_until_superseded() => false,
            () = self.job.item.is_overtaken() => false,
            () = self.job.wait_for_turn(busy) => true,
        }
    }

    /// Returns false if the dispatcher is dropped first.
    async fn wait_until_superseded(&self) -> bool {
        let is_other = |current: &Option<_>| !current.as_ref().is_some_and(|it| Arc::ptr_eq(it, &self.controller));
        self.current.clone().wait_for(is_other).await.is_ok()
    }
}
