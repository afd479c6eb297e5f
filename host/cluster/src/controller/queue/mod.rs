//! One rule's work queue of parents to sync.
//!
//! A parent is queued at most once, and is never synced twice at the same time. Changes go ahead of routine work.
//!
//! All rules share one pool of workers, first come first served. Each rule also has one reserved worker for each
//! priority, so a slow rule that occupies the whole pool cannot stop another. A sync that waits for an endpoint gives its
//! worker back: see `turns.rs`.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    hash::Hash,
    sync::Arc,
    time::Duration,
};

use futures::future::{BoxFuture, OptionFuture};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep_until},
};

/// The most urgent comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Priority {
    /// The parent, a child or something that the hook looked up has changed.
    Change,
    /// Resyncs, retries, and the first sync of each unedited parent that existed when the revision started.
    Routine,
}

/// How many syncs a rule may run at once. Each priority is counted separately, so routine work never blocks a change.
const MAX_RUNNING_PER_PRIORITY: usize = 8;

pub struct Queue<K> {
    state: Mutex<State<K>>,
    shared_workers: Arc<Semaphore>,
    /// Wakes [`Self::next`].
    changed: Notify,
}

struct State<K> {
    /// The order of the waiting keys, for each priority. A key whose priority is raised leaves a stale entry in its old
    /// list, which is dropped when it reaches the front.
    order: [VecDeque<K>; 2],
    /// A key that is also running joins `order` only when that run ends.
    waiting: HashMap<K, Waiting>,
    running: HashMap<K, Running>,
    /// How many of the running keys occupy a worker, for each priority.
    workers_in_use: [usize; 2],
    /// The timers, soonest first. `timer_by_key` has the same ones.
    timers: BTreeSet<(Instant, K)>,
    timer_by_key: HashMap<K, Instant>,
}

struct Waiting {
    priority: Priority,
    since: Instant,
}

struct Running {
    /// `None` once it has been given back.
    worker: Option<Worker>,
    /// Notified when the key is queued again as a change.
    on_change: Option<Arc<Notify>>,
}

struct Worker {
    priority: Priority,
    _shared: Option<OwnedSemaphorePermit>,
}

/// A key that has been taken from the queue. The key counts as running until this is dropped.
pub struct WorkItem<K: Clone + Ord + Hash> {
    pub key: K,
    pub priority: Priority,
    /// How long the key was in the queue.
    pub waited: Duration,
    queue: Arc<Queue<K>>,
}

#[derive(Clone, Copy)]
enum WorkerKind {
    Reserved,
    Shared,
}

/// What the queue is waiting for when no key can start.
struct Blocked {
    /// A key could start if it had a shared worker.
    needs_shared_worker: bool,
    next_timer: Option<Instant>,
}

impl<K: Clone + Ord + Hash> Queue<K> {
    pub fn new(shared_workers: Arc<Semaphore>) -> Arc<Self> {
        let state = State {
            order: Default::default(),
            waiting: HashMap::new(),
            running: HashMap::new(),
            workers_in_use: [0; 2],
            timers: BTreeSet::new(),
            timer_by_key: HashMap::new(),
        };
        Arc::new(Self { state: Mutex::new(state), shared_workers, changed: Notify::new() })
    }

    /// Queues the key. If it is already queued, it keeps the more urgent of the two priorities.
    pub fn add(&self, key: K, priority: Priority) {
        let mut state = self.state.lock();
        // Each of a sync's own writes queues its key again, and that cannot start until the sync has ended.
        let may_start = !state.running.contains_key(&key);
        state.add(key, priority);
        drop(state);
        if may_start {
            self.changed.notify_one();
        }
    }

    /// If the key is running and is also queued to run again, lowers the priority of that next run to routine.
    pub fn demote(&self, key: &K) {
        let mut state = self.state.lock();
        if state.running.contains_key(key)
            && let Some(waiting) = state.waiting.get_mut(key)
        {
            waiting.priority = Priority::Routine;
        }
    }

    /// Queues the key as routine work after `delay`. This replaces the key's earlier timer, and `None` only cancels it.
    pub fn set_timer(&self, key: &K, delay: Option<Duration>) {
        let mut state = self.state.lock();
        if let Some(earlier) = state.timer_by_key.remove(key) {
            state.timers.remove(&(earlier, key.clone()));
        }
        if let Some(delay) = delay {
            let due = Instant::now() + delay;
            state.timers.insert((due, key.clone()));
            state.timer_by_key.insert(key.clone(), due);
            self.changed.notify_one();
        }
    }

    /// How many keys are waiting, not counting timers.
    pub fn depth(&self) -> usize {
        self.state.lock().waiting.len()
    }

    pub fn is_running_any(&self) -> bool {
        !self.state.lock().running.is_empty()
    }

    /// Waits until a key can start and has a worker. Only one caller may wait at a time. This is cancel safe.
    pub async fn next(self: &Arc<Self>) -> WorkItem<K> {
        let mut shared_worker = None;
        // The request lasts from one wake-up to the next, so that it keeps its position among those of other rules.
        let mut worker_request: Option<BoxFuture<'static, _>> = None;
        loop {
            let blocked = match self.try_start(shared_worker.take()) {
                Ok(item) => return item,
                Err(blocked) => blocked,
            };
            if !blocked.needs_shared_worker {
                worker_request = None;
            } else if worker_request.is_none() {
                worker_request = Some(Box::pin(self.shared_workers.clone().acquire_owned()));
            }
            tokio::select! {
                () = self.changed.notified() => {}
                Some(()) = OptionFuture::from(blocked.next_timer.map(sleep_until)) => {}
                Some(permit) = OptionFuture::from(worker_request.as_mut()) => {
                    shared_worker = permit.ok();
                    worker_request = None;
                }
            }
        }
    }

    /// Starts the most urgent key that has a worker. `shared_worker` goes back to the pool if it is not needed.
    fn try_start(self: &Arc<Self>, shared_worker: Option<OwnedSemaphorePermit>) -> Result<WorkItem<K>, Blocked> {
        let mut state = self.state.lock();
        state.fire_timers();
        let mut needs_shared_worker = false;
        for priority in [Priority::Change, Priority::Routine] {
            state.drop_stale_entries(priority);
            let _shared = match state.worker_for_next_key(priority) {
                Some(WorkerKind::Reserved) => None,
                Some(WorkerKind::Shared) if shared_worker.is_some() => shared_worker,
                Some(WorkerKind::Shared) => {
                    needs_shared_worker = true;
                    continue;
                }
                None => continue,
            };
            let (key, waited) = state.start_next_key(Worker { priority, _shared });
            return Ok(WorkItem { key, priority, waited, queue: self.clone() });
        }
        Err(Blocked { needs_shared_worker, next_timer: state.timers.first().map(|(due, _)| *due) })
    }
}

impl<K: Clone + Ord + Hash> State<K> {
    fn add(&mut self, key: K, priority: Priority) {
        let since = match self.waiting.get(&key) {
            Some(waiting) if waiting.priority <= priority => return,
            Some(waiting) => waiting.since,
            None => Instant::now(),
        };
        self.waiting.insert(key.clone(), Waiting { priority, since });
        match self.running.get(&key) {
            None => self.order[priority as usize].push_back(key),
            Some(Running { on_change: Some(on_change), .. }) if priority == Priority::Change => on_change.notify_one(),
            Some(_) => {}
        }
    }

    fn fire_timers(&mut self) {
        while let Some((due, key)) = self.timers.first()
            && *due <= Instant::now()
        {
            let key = key.clone();
            self.timers.pop_first();
            self.timer_by_key.remove(&key);
            self.add(key, Priority::Routine);
        }
    }

    /// Drops entries from the front of this priority's list, until the first is a key that can start at this priority.
    fn drop_stale_entries(&mut self, priority: Priority) {
        let order = &mut self.order[priority as usize];
        while let Some(key) = order.front() {
            let is_waiting = self.waiting.get(key).is_some_and(|waiting| waiting.priority == priority);
            if is_waiting && !self.running.contains_key(key) {
                return;
            }
            order.pop_front();
        }
    }

    /// The worker that this priority's first key would run on. `None` if there is no key, or too many are running.
    fn worker_for_next_key(&self, priority: Priority) -> Option<WorkerKind> {
        if self.order[priority as usize].is_empty() {
            return None;
        }
        match self.workers_in_use[priority as usize] {
            0 => Some(WorkerKind::Reserved),
            1..MAX_RUNNING_PER_PRIORITY => Some(WorkerKind::Shared),
            _ => None,
        }
    }

    /// Moves the first key of the worker's priority from waiting to running. Returns it, and how long it waited.
    fn start_next_key(&mut self, worker: Worker) -> (K, Duration) {
        let priority = worker.priority;
        let key = self.order[priority as usize].pop_front().expect("the caller found a waiting key");
        let waited = self.waiting.remove(&key).map(|waiting| waiting.since.elapsed()).unwrap_or_default();
        self.workers_in_use[priority as usize] += 1;
        self.running.insert(key.clone(), Running { worker: Some(worker), on_change: None });
        (key, waited)
    }

    fn release_worker(&mut self, key: &K) {
        if let Some(worker) = self.running.get_mut(key).and_then(|running| running.worker.take()) {
            self.workers_in_use[worker.priority as usize] -= 1;
        }
    }
}

impl<K: Clone + Ord + Hash> WorkItem<K> {
    /// Lets another key have this one's worker. This one still counts as running.
    pub fn release_worker(&self) {
        self.queue.state.lock().release_worker(&self.key);
        self.queue.changed.notify_one();
    }

    /// Waits until the key, taken as routine work, has been queued again as a change.
    pub async fn is_overtaken(&self) {
        let on_change = Arc::new(Notify::new());
        if self.priority == Priority::Routine {
            let mut state = self.queue.state.lock();
            if state.waiting.get(&self.key).is_some_and(|waiting| waiting.priority == Priority::Change) {
                return;
            }
            state.running.entry(self.key.clone()).and_modify(|running| running.on_change = Some(on_change.clone()));
        }
        on_change.notified().await;
    }
}

impl<K: Clone + Ord + Hash> Drop for WorkItem<K> {
    fn drop(&mut self) {
        let mut state = self.queue.state.lock();
        state.release_worker(&self.key);
        state.running.remove(&self.key);
        // The key may have been queued again while it ran.
        if let Some(priority) = state.waiting.get(&self.key).map(|waiting| waiting.priority) {
            state.order[priority as usize].push_back(self.key.clone());
        }
        self.queue.changed.notify_one();
    }
}

#[cfg(test)]
mod tests;
