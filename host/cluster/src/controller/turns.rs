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

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore},
    task::unconstrained,
};
use wasmcontroller_core::{endpoint::request::HttpRequest, k8s::kind::Address};

use super::{
    cancellation::Cancellation,
    queue::{Priority, WorkItem},
};

// A rule has these for each priority, so that a resync of every parent does not hold up a change.
const TURNS_PER_SERVER: usize = 16;
/// An endpoint has many servers if its URL has a placeholder.
const TURNS_PER_ENDPOINT: usize = 32;
/// For all rules together. Each sync may have an instance, and the sandbox's pool must have room for the workers' too.
pub const TURNS_PER_HOST: usize = 160;
/// Every endpoint has these besides, so that other endpoints cannot stop it by taking all of the host's.
const RESERVED_PER_ENDPOINT: usize = 1;

/// The turns of one rule.
pub struct Turns {
    /// An entry lives for as long as a sync has or awaits one of its permits.
    pools: Mutex<HashMap<(Pool, Priority), Weak<Semaphore>>>,
    of_host: Arc<Semaphore>,
}

#[derive(PartialEq, Eq, Hash)]
enum Pool {
    Server(String),
    Endpoint(String),
    Reserved(String),
}

/// The server's, the endpoint's, and the host's or a reserved one.
type Permits = [OwnedSemaphorePermit; 3];

impl Turns {
    pub fn new(of_host: Arc<Semaphore>) -> Arc<Self> {
        Arc::new(Self { pools: Mutex::default(), of_host })
    }

    fn pool(&self, pool: Pool, priority: Priority) -> Arc<Semaphore> {
        let size = match pool {
            Pool::Server(_) => TURNS_PER_SERVER,
            Pool::Endpoint(_) => TURNS_PER_ENDPOINT,
            Pool::Reserved(_) => RESERVED_PER_ENDPOINT,
        };
        let (mut pools, key) = (self.pools.lock(), (pool, priority));
        pools.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            // Clearing out only before the map would grow keeps this cheap while thousands of syncs wait.
            if pools.len() == pools.capacity() {
                pools.retain(|_, permits| permits.strong_count() > 0);
            }
            let permits = Arc::new(Semaphore::new(size));
            pools.insert(key, Arc::downgrade(&permits));
            permits
        })
    }

    /// Every sync takes them in this order, so none waits for another that waits for it.
    async fn acquire(&self, Server { endpoint, name }: &Server, priority: Priority) -> Permits {
        let acquire = async |permits: Arc<Semaphore>| permits.acquire_owned().await.expect("it is never closed");
        let of_server = acquire(self.pool(Pool::Server(name.clone()), priority)).await;
        let of_endpoint = acquire(self.pool(Pool::Endpoint(endpoint.clone()), priority)).await;
        let of_host = tokio::select! {
            biased;
            reserved = acquire(self.pool(Pool::Reserved(endpoint.clone()), priority)) => reserved,
            shared = acquire(self.of_host.clone()) => shared,
        };
        [of_server, of_endpoint, of_host]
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
    /// It waits for no server twice. Otherwise a sync that needs two busy servers could go back and forth for ever.
    has_waited_for: Vec<Server>,
    awaited: Option<Server>,
}

struct Turn {
    server: Server,
    /// Until the attempt has come to this server, it keeps the turn, and needs none at others.
    is_reached: bool,
    _permits: Permits,
}

#[derive(Clone, PartialEq)]
pub struct Server {
    pub endpoint: String,
    name: String,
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
        if !self.may_go_ahead(Server { endpoint: request.endpoint.clone(), name: request.server() }, cancellation) {
            self.was_cancelled.notify_one();
            future::pending::<()>().await;
        }
    }

    fn may_go_ahead(&self, server: Server, cancellation: &Cancellation) -> bool {
        let mut state = self.state.lock();
        if let Some(turn) = state.turn.as_mut().filter(|turn| turn.server == server || !turn.is_reached) {
            turn.is_reached = turn.server == server;
            return true;
        }
        // Without `unconstrained`, tokio may have a free permit wait only so that other tasks can run.
        if let Some(_permits) = unconstrained(self.turns.acquire(&server, self.item.priority)).now_or_never() {
            state.turn = Some(Turn { server, is_reached: true, _permits });
            self.item.release_worker();
            return true;
        }
        if state.has_waited_for.contains(&server) || !cancellation.cancel() {
            return true;
        }
        state.awaited = Some(server);
        false
    }

    /// Waits until [`Self::take_turn`] has cancelled the attempt. The caller must then drop that.
    pub async fn meets_busy_server(&self) -> Server {
        self.was_cancelled.notified().await;
        self.state.lock().awaited.take().expect("it is set before the notification")
    }

    /// Gives up all that the job has, and then waits.
    pub async fn wait_for_turn(&self, server: Server) {
        self.state.lock().turn = None;
        self.item.release_worker();
        let _permits = self.turns.acquire(&server, self.item.priority).await;
        let mut state = self.state.lock();
        state.has_waited_for.push(server.clone());
        state.turn = Some(Turn { server, is_reached: false, _permits });
    }
}

#[cfg(test)]
mod tests {
    use wasmcontroller_core::k8s::kind::Kind;

    use super::*;
    use crate::controller::queue::Queue;

    /// It has only its reserved worker, so a job starts only if all earlier ones have given that back.
    struct Rule(Arc<Queue<Address>>, Arc<Turns>);

    impl Rule {
        fn new() -> Self {
            Self(Queue::new(Arc::new(Semaphore::new(0))), Turns::new(Arc::new(Semaphore::new(TURNS_PER_HOST))))
        }

        fn start(&self) -> Option<Arc<Job>> {
            self.0.add(Address::new(&Kind::crd(), None, &rand::random::<u64>().to_string()), Priority::Change);
            Some(Job::new(self.0.next().now_or_never()?, &self.1))
        }

        fn fill(&self, server: &str) -> Vec<Arc<Job>> {
            (0..TURNS_PER_SERVER).map(|_| self.start().filter(|job| goes_to(job, server)).unwrap()).collect()
        }
    }

    /// Its endpoint is what comes before a slash in the name.
    fn server(name: &str) -> Server {
        Server { endpoint: name.split('/').next().unwrap().into(), name: name.into() }
    }

    fn goes_to(job: &Job, name: &str) -> bool {
        job.may_go_ahead(server(name), &Cancellation::default())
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
        assert!(job.may_go_ahead(server("slow"), &cancellation));
        assert!(rule.start().is_none());
    }

    #[tokio::test]
    async fn endpoints_with_many_busy_servers_take_all_of_the_hosts_turns_and_still_stop_no_other() {
        let rule = Rule::new();
        let start_at = |name: String| rule.start().filter(|job| goes_to(job, &name));
        let fill = |endpoint| (0..).map_while(|index| start_at(format!("{endpoint}/{index}"))).collect::<Vec<_>>();
        let running: Vec<_> = (0..8).map(fill).collect();
        assert_eq!(Vec::from_iter(running.iter().map(Vec::len)), [32, 32, 32, 32, 32, 6, 1, 1]);
    }
}
