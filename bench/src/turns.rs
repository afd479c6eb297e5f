//! Runs contenders side by side, so that a slow spell of the machine falls on all of them alike.
//!
//! Each has a control plane of its own. One at a time has the machine for a short turn, while all the others' processes
//! are paused.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use anyhow::Result;
use tokio::time::{sleep, timeout};
use wasmcontroller_control_plane::PauseSwitch;

/// Long enough for refilling the CPU's caches not to matter. A wait for all the others' turns must stay well under the
/// 5 s after which the host takes a watch to have stalled.
const TURN: Duration = Duration::from_millis(200);

/// Pauses a control plane and its contender, and tells for how long they have run. Clones share their state.
#[derive(Clone)]
pub struct Clock {
    processes: PauseSwitch,
    state: Arc<Mutex<State>>,
}

struct State {
    /// How long they had run when they were last paused.
    earlier: Duration,
    /// `None` while they are paused.
    running_since: Option<Instant>,
}

impl Clock {
    pub fn start(processes: PauseSwitch) -> Self {
        let state = State { earlier: Duration::ZERO, running_since: Some(Instant::now()) };
        Self { processes, state: Arc::new(Mutex::new(state)) }
    }

    /// The time since the start, without the pauses.
    pub fn now(&self) -> Duration {
        let state = self.state();
        state.earlier + state.running_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Waits until the processes have run for this much longer.
    pub async fn sleep(&self, duration: Duration) {
        let end = self.now() + duration;
        while self.now() < end {
            sleep(end.saturating_sub(self.now())).await;
        }
    }

    pub fn pause(&self) -> Result<()> {
        self.processes.pause()?;
        let earlier = self.now();
        *self.state() = State { earlier, running_since: None };
        Ok(())
    }

    pub fn resume(&self) -> Result<()> {
        self.state().running_since.get_or_insert_with(Instant::now);
        Ok(self.processes.resume()?)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics while it has the lock")
    }
}

/// Runs each piece of work to its end, and returns their results in the same order.
///
/// The clocks must be paused, and are left so. Each runs only during the turns of its work.
pub async fn take_turns<T>(work: impl Iterator<Item = (Clock, impl Future<Output = Result<T>>)>) -> Result<Vec<T>> {
    let mut waiting: VecDeque<_> =
        work.enumerate().map(|(index, (clock, work))| (index, clock, Box::pin(work))).collect();
    let mut results = Vec::new();
    while let Some((index, clock, mut work)) = waiting.pop_front() {
        clock.resume()?;
        let ended = timeout(TURN, &mut work).await;
        clock.pause()?;
        match ended {
            Ok(result) => results.push((index, result?)),
            Err(_turn_is_over) => waiting.push_back((index, clock, work)),
        }
    }
    results.sort_by_key(|(index, _)| *index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

#[cfg(test)]
mod tests {
    use wasmcontroller_control_plane::ProcessGroup;

    use super::*;

    #[tokio::test]
    async fn the_turns_of_others_do_not_count_as_time_run() {
        let groups = [ProcessGroup::new().unwrap(), ProcessGroup::new().unwrap()];
        let clocks = groups.each_ref().map(|group| Clock::start(group.pause_switch()));
        clocks.iter().for_each(|clock| clock.pause().unwrap());
        let run_for = async |clock: &Clock, turns: u32| {
            clock.sleep(turns * TURN).await;
            Ok(turns)
        };

        let started = Instant::now();
        let work = clocks.iter().zip([3, 2]).map(|(clock, turns)| (clock.clone(), run_for(clock, turns)));
        assert_eq!(take_turns(work).await.unwrap(), [3, 2]);

        assert!(started.elapsed() >= 5 * TURN);
    }
}
