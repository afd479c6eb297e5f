//! One rule's work queue of parents to sync.
//!
//! A parent is queued at most once, and is never synced twice at the same time. Changes go ahead of routine work.
//!
//! All rules share one pool of workers, first come first served. Each rule also has one reserved worker for each
//! priority, so a slow rule that occupies the whole pool cannot stop another.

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// The parent, a child or something that the hook looked up has changed.
    Change,
    /// Resyncs, retries, and the first sync of each parent that existed when the revision started.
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
    running: HashMap<K, Priority>,
    /// The timers, soonest first. `timer_by_key` has the same ones.
    timers: BTreeSet<(Instant, K)>,
    timer_by_key: HashMap<K, Instant>,
}

struct Waiting {
    priority: Priority,
    since: Instant,
}

/// A key that has been taken from the queue. The key counts as running, and occupies a worker, until this is dropped.
pub struct WorkItem<K: Clone + Ord + Hash> {
    pub key: K,
    pub priority: Priority,
    /// How long the key was in the queue.
    pub waited: Duration,
    queue: Arc<Queue<K>>,
    _shared_worker: Option<OwnedSemaphorePermit>,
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
            timers: BTreeSet::new(),
            timer_by_key: HashMap::new(),
        };
        Arc::new(Self { state: Mutex::new(state), shared_workers, changed: Notify::new() })
    }

    /// Queues the key. If it is already queued, it keeps the more urgent of the two priorities.
    pub fn add(&self, key: K, priority: Priority) {
        self.state.lock().add(key, priority);
        self.changed.notify_one();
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
            let _shared_worker = match state.worker_for_next_key(priority) {
                Some(WorkerKind::Reserved) => None,
                Some(WorkerKind::Shared) if shared_worker.is_some() => shared_worker,
                Some(WorkerKind::Shared) => {
                    needs_shared_worker = true;
                    continue;
                }
                None => continue,
            };
            let (key, waited) = state.start_next_key(priority);
            return Ok(WorkItem { key, priority, waited, queue: self.clone(), _shared_worker });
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
        if !self.running.contains_key(&key) {
            self.order[priority as usize].push_back(key);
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
        match self.running.values().filter(|running| **running == priority).count() {
            0 => Some(WorkerKind::Reserved),
            1..MAX_RUNNING_PER_PRIORITY => Some(WorkerKind::Shared),
            _ => None,
        }
    }

    /// Moves this priority's first key from waiting to running. Returns it, and how long it waited.
    fn start_next_key(&mut self, priority: Priority) -> (K, Duration) {
        let key = self.order[priority as usize].pop_front().expect("the caller found a waiting key");
        let waited = self.waiting.remove(&key).map(|waiting| waiting.since.elapsed()).unwrap_or_default();
        self.running.insert(key.clone(), priority);
        (key, waited)
    }
}

impl<K: Clone + Ord + Hash> Drop for WorkItem<K> {
    fn drop(&mut self) {
        let mut state = self.queue.state.lock();
        state.running.remove(&self.key);
        // The key may have been queued again while it ran.
        if let Some(priority) = state.waiting.get(&self.key).map(|waiting| waiting.priority) {
            state.order[priority as usize].push_back(self.key.clone());
        }
        self.queue.changed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use Priority::*;
    use futures::FutureExt;

    use super::*;

    fn queue(workers: usize) -> Arc<Queue<u32>> {
        Queue::new(Arc::new(Semaphore::new(workers)))
    }

    fn take(queue: &Arc<Queue<u32>>) -> Option<WorkItem<u32>> {
        queue.next().now_or_never()
    }

    /// Runs the waiting keys one after another, and returns their order.
    fn drain(queue: &Arc<Queue<u32>>) -> Vec<u32> {
        let mut keys = Vec::new();
        while let Some(item) = take(queue) {
            keys.push(item.key);
        }
        keys
    }

    #[tokio::test]
    async fn a_change_goes_ahead_of_resyncs_and_runs_once() {
        let queue = queue(4);
        (1..=3).for_each(|key| queue.add(key, Routine));
        queue.add(3, Change);
        queue.add(3, Routine);
        assert_eq!(drain(&queue), [3, 1, 2]);
    }

    #[tokio::test]
    async fn a_key_that_changes_while_it_runs_runs_again_afterwards() {
        let queue = queue(4);
        queue.add(1, Change);
        let running = take(&queue).unwrap();
        queue.add(1, Change);
        assert!(take(&queue).is_none());
        drop(running);
        assert_eq!(take(&queue).unwrap().key, 1);
    }

    #[tokio::test]
    async fn a_demoted_key_goes_to_the_back_unless_it_changes_again() {
        for (changes_again, order) in [(false, [2, 1]), (true, [1, 2])] {
            let queue = queue(4);
            (1..=2).for_each(|key| queue.add(key, Routine));
            let running = take(&queue);
            queue.add(1, Change);
            queue.demote(&1);
            if changes_again {
                queue.add(1, Change);
            }
            drop(running);
            assert_eq!(drain(&queue), order);
        }
    }

    #[tokio::test]
    async fn a_rule_that_occupies_every_worker_does_not_stop_another() {
        let slow = queue(2);
        let other = Queue::new(slow.shared_workers.clone());
        (0..100).for_each(|key| slow.add(key, Change));
        let running: Vec<_> = std::iter::from_fn(|| take(&slow)).collect();
        assert_eq!(running.len(), 3, "its reserved worker and both shared ones");
        other.add(7, Change);
        assert_eq!(take(&other).unwrap().key, 7);
    }

    #[tokio::test]
    async fn a_freed_worker_goes_to_the_rule_that_has_waited_longest() {
        let first = queue(1);
        let second = Queue::new(first.shared_workers.clone());
        for key in 0..9 {
            first.add(key, Change);
            second.add(key, Change);
        }
        let (_reserved, shared, _also_reserved) = (take(&first), take(&first), take(&second));
        let mut waiting = Box::pin(second.next());
        assert!((&mut waiting).now_or_never().is_none());
        drop(shared);
        assert!(take(&first).is_none());
        assert_eq!(waiting.await.key, 1);
    }

    #[tokio::test(start_paused = true)]
    async fn a_new_timer_replaces_the_old_one() {
        let (queue, start) = (queue(1), Instant::now());
        queue.set_timer(&1, Some(Duration::from_secs(5)));
        queue.set_timer(&1, Some(Duration::from_secs(60)));
        queue.set_timer(&2, Some(Duration::from_secs(1)));
        queue.set_timer(&2, None);
        assert_eq!((queue.next().await.key, start.elapsed()), (1, Duration::from_secs(60)));
    }
}
