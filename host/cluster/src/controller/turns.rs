//! Gives syncs turns at the servers behind endpoints, so that a slow server delays only the parents that use it.
//!
//! - A sync that has a turn gives back its worker, since it mostly waits. The turns limit how many such syncs run.
//! - If a server has no turn free, the sync is cancelled, and starts again once it has one. Meanwhile it has no worker
//!   and no memory, so any number may wait. That is safe, because it has written nothing yet.
//! - A sync has one turn at a time. When it goes on to another server, it changes it for one there.

use std::{
    collections::HashMap,
    future,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use wasmcontroller_core::{endpoint::request::HttpRequest, k8s::kind::Address};

use super::{
    cancellation::Cancellation,
    queue::{Priority, WorkItem},
};

/// For each priority, so that a resync of every parent does not hold up a change.
const TURNS_PER_SERVER: usize = 16;
/// How many of a rule's syncs may run without a worker, for each priority. Any further ones keep theirs.
const DETACHED_PER_RULE: usize = 48;
/// The same for all rules. Each may have an instance, and the sandbox's pool must have room for the workers' too.
pub const DETACHED_PER_HOST: usize = 160;

/// The turns of one rule.
pub struct Turns {
    /// An entry lives for as long as a sync has or awaits one of its turns.
    by_server: Mutex<HashMap<(String, Priority), Weak<Semaphore>>>,
    detached: [Arc<Semaphore>; 2],
    detached_on_host: Arc<Semaphore>,
}

impl Turns {
    pub fn new(detached_on_host: Arc<Semaphore>) -> Arc<Self> {
        let detached = [(); 2].map(|()| Arc::new(Semaphore::new(DETACHED_PER_RULE)));
        Arc::new(Self { by_server: Mutex::default(), detached, detached_on_host })
    }

    fn at(&self, server: &str, priority: Priority) -> Arc<Semaphore> {
        let (mut by_server, key) = (self.by_server.lock(), (server.to_owned(), priority));
        by_server.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            by_server.retain(|_, turns| turns.strong_count() > 0);
            let turns = Arc::new(Semaphore::new(TURNS_PER_SERVER));
            by_server.insert(key, Arc::downgrade(&turns));
            turns
        })
    }
}

/// One item of the queue with its turn, which lasts through all of the item's attempts.
pub struct Job {
    pub item: WorkItem<Address>,
    turns: Arc<Turns>,
    state: Mutex<State>,
    was_cancelled: Notify,
}

#[derive(Default)]
struct State {
    turn: Option<Turn>,
    /// The rule's and the host's permission to run without a worker.
    detached: Option<[OwnedSemaphorePermit; 2]>,
    /// It waits for no server twice. Otherwise a sync that needs two busy servers could go back and forth for ever.
    has_waited_for: Vec<String>,
    awaited: Option<BusyServer>,
}

struct Turn {
    server: String,
    /// Until the attempt has come to this server, it keeps the turn, and needs none at others.
    is_reached: bool,
    _permit: OwnedSemaphorePermit,
}

/// A server that had no turn free.
pub struct BusyServer {
    pub endpoint: String,
    server: String,
}

impl Job {
    pub fn new(item: WorkItem<Address>, turns: &Arc<Turns>) -> Arc<Self> {
        Arc::new(Self { item, turns: turns.clone(), state: Mutex::default(), was_cancelled: Notify::new() })
    }

    pub fn begin_attempt(&self) {
        if let Some(turn) = &mut self.state.lock().turn {
            turn.is_reached = false;
        }
    }

    /// Call this before each read or request. It never returns if it has to cancel the attempt.
    pub async fn take_turn(&self, request: &HttpRequest, cancellation: &Cancellation) {
        if !self.may_go_ahead(&request.endpoint, request.server(), cancellation) {
            self.was_cancelled.notify_one();
            future::pending::<()>().await;
        }
    }

    fn may_go_ahead(&self, endpoint: &str, server: String, cancellation: &Cancellation) -> bool {
        let mut state = self.state.lock();
        if let Some(turn) = state.turn.as_mut().filter(|turn| turn.server == server || !turn.is_reached) {
            turn.is_reached = turn.server == server;
            return true;
        }
        if let Ok(_permit) = self.turns.at(&server, self.item.priority).try_acquire_owned() {
            state.turn = Some(Turn { server, is_reached: true, _permit });
            if state.detached.is_none() {
                state.detached = self.try_detach();
            }
            return true;
        }
        if state.has_waited_for.contains(&server) || !cancellation.cancel() {
            return true;
        }
        state.awaited = Some(BusyServer { endpoint: endpoint.to_owned(), server });
        false
    }

    fn try_detach(&self) -> Option<[OwnedSemaphorePermit; 2]> {
        let of_rule = self.turns.detached[self.item.priority as usize].clone().try_acquire_owned().ok()?;
        let of_host = self.turns.detached_on_host.clone().try_acquire_owned().ok()?;
        self.item.release_worker();
        Some([of_rule, of_host])
    }

    /// Waits until [`Self::take_turn`] has cancelled the attempt. The caller must then drop that.
    pub async fn meets_busy_server(&self) -> BusyServer {
        self.was_cancelled.notified().await;
        self.state.lock().awaited.take().expect("it is set before the notification")
    }

    /// Gives up all that the job has, and then waits.
    pub async fn wait_for_turn(&self, BusyServer { server, .. }: BusyServer) {
        let mut has_waited_for = std::mem::take(&mut *self.state.lock()).has_waited_for;
        self.item.release_worker();

        let acquire = async |permits: Arc<Semaphore>| permits.acquire_owned().await.expect("it is never closed");
        let _permit = acquire(self.turns.at(&server, self.item.priority)).await;
        let of_rule = acquire(self.turns.detached[self.item.priority as usize].clone()).await;
        let of_host = acquire(self.turns.detached_on_host.clone()).await;

        has_waited_for.push(server.clone());
        let turn = Some(Turn { server, is_reached: false, _permit });
        *self.state.lock() = State { turn, detached: Some([of_rule, of_host]), has_waited_for, awaited: None };
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use wasmcontroller_core::k8s::kind::Kind;

    use super::*;
    use crate::controller::queue::Queue;

    /// It has only its reserved worker, so a job starts only if all earlier ones have given that back.
    struct Rule(Arc<Queue<Address>>, Arc<Turns>);

    impl Rule {
        fn new() -> Self {
            Self(Queue::new(Arc::new(Semaphore::new(0))), Turns::new(Arc::new(Semaphore::new(DETACHED_PER_HOST))))
        }

        fn start(&self) -> Option<Arc<Job>> {
            self.0.add(Address::new(&Kind::crd(), None, &rand::random::<u64>().to_string()), Priority::Change);
            Some(Job::new(self.0.next().now_or_never()?, &self.1))
        }

        fn fill(&self, server: &str) -> Vec<Arc<Job>> {
            (0..TURNS_PER_SERVER).map(|_| self.start().filter(|job| goes_to(job, server)).unwrap()).collect()
        }
    }

    fn goes_to(job: &Job, server: &str) -> bool {
        job.may_go_ahead("dns", server.into(), &Cancellation::default())
    }

    async fn wait(job: &Job) {
        let busy = job.state.lock().awaited.take().unwrap();
        job.wait_for_turn(busy).await;
    }

    #[tokio::test]
    async fn a_busy_server_delays_only_its_own_callers() {
        let rule = Rule::new();
        let mut running = rule.fill("slow");
        let late = rule.start().unwrap();
        assert!(goes_to(&late, "fast") && !goes_to(&late, "slow"));
        let mut waiting = Box::pin(wait(&late));
        assert!((&mut waiting).now_or_never().is_none());

        assert_eq!(rule.fill("fast").len(), TURNS_PER_SERVER);
        running.pop();
        assert!(waiting.now_or_never().is_some());
    }

    #[tokio::test]
    async fn a_sync_that_needs_two_busy_servers_waits_once_for_each() {
        let rule = Rule::new();
        let (mut first, mut second) = (rule.fill("first"), rule.fill("second"));
        let job = rule.start().unwrap();
        assert!(!goes_to(&job, "first"));
        first.pop();
        wait(&job).await;
        assert!(goes_to(&job, "first") && !goes_to(&job, "second"));
        second.pop();
        wait(&job).await;

        let successor = rule.start().unwrap();
        assert!(goes_to(&successor, "first"), "the job has given up its turn there");
        assert!(goes_to(&job, "first") && goes_to(&job, "second") && goes_to(&job, "first"));
    }

    #[tokio::test]
    async fn a_sync_that_has_written_is_not_cancelled_and_keeps_its_worker() {
        let rule = Rule::new();
        let _running = rule.fill("slow");
        let (job, cancellation) = (rule.start().unwrap(), Cancellation::default());
        cancellation.rule_out().await;
        assert!(job.may_go_ahead("dns", "slow".into(), &cancellation));
        assert!(rule.start().is_none());
    }

    #[tokio::test]
    async fn only_so_many_of_a_rules_syncs_run_without_a_worker() {
        let rule = Rule::new();
        let started = (0..).map_while(|index| rule.start().filter(|job| goes_to(job, &index.to_string())));
        assert_eq!(started.collect::<Vec<_>>().len(), DETACHED_PER_RULE + 1);
    }
}
