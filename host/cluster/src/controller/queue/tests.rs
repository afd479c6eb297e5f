//! Tests of the order in which keys start, and of the workers that they get.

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

#[tokio::test]
async fn a_key_that_has_released_its_worker_lets_another_start_but_is_not_started_twice() {
    let queue = queue(0);
    (1..=2).for_each(|key| queue.add(key, Routine));
    let first = take(&queue).unwrap();
    assert!(take(&queue).is_none());
    first.release_worker();
    let mut overtaken = Box::pin(first.is_overtaken());
    queue.add(1, Routine);
    assert!((&mut overtaken).now_or_never().is_none());
    queue.add(1, Change);
    assert!(overtaken.now_or_never().is_some());
    assert_eq!(drain(&queue), [2]);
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
