//! One rule's queue of parents to sync.
//!
//! A parent is queued at most once, and is never synced twice at a time. Real changes go ahead of routine work.
//! Rules draw on one pool of workers, first come first served, but each may always run one sync of either
//! priority, so no rule waits for another however slow that one is.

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Change,
    /// Resyncs, retries, and the first sync of what existed at the start.
    Routine,
}

/// A rule's syncs at one time, by priority. They are counted apart so that routine work never fills a change's place.
const CONCURRENT: [usize; 2] = [8, 8];

pub struct Queue<K> {
    state: Mutex<State<K>>,
    workers: Arc<Semaphore>,
    changed: Notify,
}

struct State<K> {
    /// By priority. A key that was promoted stays in its old lane, and is passed over there.
    lanes: [VecDeque<K>; 2],
    /// With when each began to wait.
    waiting: HashMap<K, (Priority, Instant)>,
    running: HashMap<K, Priority>,
    timers: BTreeSet<(Instant, K)>,
    timer_of: HashMap<K, Instant>,
}

/// The right to sync a key, until it is dropped.
pub struct Ticket<K: Clone + Ord + Hash> {
    pub key: K,
    pub priority: Priority,
    pub waited: Duration,
    queue: Arc<Queue<K>>,
    _worker: Option<OwnedSemaphorePermit>,
}

impl<K: Clone + Ord + Hash> Queue<K> {
    pub fn new(workers: Arc<Semaphore>) -> Arc<Self> {
        let (lanes, waiting, running, timers, timer_of) = Default::default();
        Arc::new(Self {
            state: Mutex::new(State { lanes, waiting, running, timers, timer_of }),
            workers,
            changed: Notify::new(),
        })
    }

    pub fn add(&self, key: K, priority: Priority) {
        self.state.lock().add(key, priority);
        self.changed.notify_one();
    }

    /// Makes routine work of the sync that is queued to follow this key's running one.
    pub fn demote(&self, key: &K) {
        let mut state = self.state.lock();
        if state.running.contains_key(key)
            && let Some((priority, _)) = state.waiting.get_mut(key)
        {
            *priority = Priority::Routine;
        }
    }

    /// Replaces the key's timer.
    pub fn add_after(&self, key: &K, delay: Option<Duration>) {
        let mut state = self.state.lock();
        if let Some(earlier) = state.timer_of.remove(key) {
            state.timers.remove(&(earlier, key.clone()));
        }
        if let Some(due) = delay.map(|delay| Instant::now() + delay) {
            state.timers.insert((due, key.clone()));
            state.timer_of.insert(key.clone(), due);
            self.changed.notify_one();
        }
    }

    pub fn depth(&self) -> usize {
        self.state.lock().waiting.len()
    }

    pub fn is_running_any(&self) -> bool {
        !self.state.lock().running.is_empty()
    }

    /// Waits for work and a worker. There is one caller at a time, and dropping the future loses nothing.
    pub async fn next(self: &Arc<Self>) -> Ticket<K> {
        let mut worker: Option<OwnedSemaphorePermit> = None;
        // Kept across wake-ups, so as to keep its place in the line for a worker.
        let mut in_line: Option<BoxFuture<'static, _>> = None;
        loop {
            let (needs_worker, next_timer) = {
                let mut state = self.state.lock();
                state.fire_timers();
                let ready = [Priority::Change, Priority::Routine].map(|priority| (priority, state.room_for(priority)));
                for (priority, room) in ready {
                    if room == Some(Room::Reserved) || (room.is_some() && worker.is_some()) {
                        let _worker = worker.filter(|_| room == Some(Room::Shared));
                        let (key, waited) = state.start(priority);
                        return Ticket { key, priority, waited, queue: self.clone(), _worker };
                    }
                }
                (ready.iter().any(|(_, room)| room.is_some()), state.timers.first().map(|(due, _)| *due))
            };
            worker = None;
            in_line = in_line.or_else(|| Some(Box::pin(self.workers.clone().acquire_owned()))).filter(|_| needs_worker);
            tokio::select! {
                () = self.changed.notified() => {}
                Some(()) = OptionFuture::from(next_timer.map(sleep_until)) => {}
                Some(permit) = OptionFuture::from(in_line.as_mut()) => (worker, in_line) = (permit.ok(), None),
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Room {
    Reserved,
    Shared,
}

impl<K: Clone + Ord + Hash> State<K> {
    fn add(&mut self, key: K, priority: Priority) {
        let since = match self.waiting.get(&key) {
            Some((queued, _)) if *queued <= priority => return,
            Some((_, since)) => *since,
            None => Instant::now(),
        };
        self.waiting.insert(key.clone(), (priority, since));
        if !self.running.contains_key(&key) {
            self.lanes[priority as usize].push_back(key);
        }
    }

    fn fire_timers(&mut self) {
        while let Some((_, key)) = self.timers.first().filter(|(due, _)| *due <= Instant::now()).cloned() {
            self.timers.pop_first();
            self.timer_of.remove(&key);
            self.add(key, Priority::Routine);
        }
    }

    /// Whether a key of this priority is waiting and may start, and on which worker.
    fn room_for(&mut self, priority: Priority) -> Option<Room> {
        let lane = &mut self.lanes[priority as usize];
        while lane
            .pop_front_if(|key| {
                self.waiting.get(key).is_none_or(|it| it.0 != priority) || self.running.contains_key(key)
            })
            .is_some()
        {}
        lane.front()?;
        match self.running.values().filter(|running| **running == priority).count() {
            0 => Some(Room::Reserved),
            running => (running < CONCURRENT[priority as usize]).then_some(Room::Shared),
        }
    }

    fn start(&mut self, priority: Priority) -> (K, Duration) {
        let key = self.lanes[priority as usize].pop_front().expect("there was room for a waiting key");
        let waited = self.waiting.remove(&key).map(|(_, since)| since.elapsed()).unwrap_or_default();
        self.running.insert(key.clone(), priority);
        (key, waited)
    }
}

impl<K: Clone + Ord + Hash> Drop for Ticket<K> {
    fn drop(&mut self) {
        let mut state = self.queue.state.lock();
        state.running.remove(&self.key);
        if let Some((priority, _)) = state.waiting.get(&self.key).copied() {
            state.lanes[priority as usize].push_back(self.key.clone());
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

    fn take(queue: &Arc<Queue<u32>>) -> Option<Ticket<u32>> {
        queue.next().now_or_never()
    }

    #[tokio::test]
    async fn a_change_goes_ahead_of_resyncs_and_runs_once() {
        let queue = queue(4);
        (1..=3).for_each(|key| queue.add(key, Routine));
        queue.add(3, Change);
        queue.add(3, Routine);
        assert_eq!(std::iter::from_fn(|| Some(take(&queue)?.key)).collect::<Vec<_>>(), [3, 1, 2]);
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
            assert_eq!(std::iter::from_fn(|| Some(take(&queue)?.key)).collect::<Vec<_>>(), order);
        }
    }

    #[tokio::test]
    async fn a_rule_that_holds_every_worker_does_not_stop_another() {
        let slow = queue(2);
        let other = Queue::new(slow.workers.clone());
        (0..100).for_each(|key| slow.add(key, Change));
        let held: Vec<_> = std::iter::from_fn(|| take(&slow)).collect();
        assert_eq!(held.len(), 3);
        other.add(7, Change);
        assert_eq!(take(&other).unwrap().key, 7);
    }

    #[tokio::test]
    async fn a_freed_worker_goes_to_the_rule_that_has_waited_longest() {
        let first = queue(1);
        let second = Queue::new(first.workers.clone());
        (0..9).for_each(|key| [&first, &second].into_iter().for_each(|queue| queue.add(key, Change)));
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
        queue.add_after(&1, Some(Duration::from_secs(5)));
        queue.add_after(&1, Some(Duration::from_secs(60)));
        queue.add_after(&2, Some(Duration::from_secs(1)));
        queue.add_after(&2, None);
        assert_eq!((queue.next().await.key, start.elapsed()), (1, Duration::from_secs(60)));
    }
}
