//! The clocks that a guest sees. They are virtual, so that a call can be replayed exactly.
//!
//! The wall clock does not move during a call. A sleep takes no real time: it moves the monotonic clock forward, and
//! counts towards the call's deadline.

use std::{collections::BTreeMap, future::poll_fn, sync::Arc, task::Poll, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, p2::Pollable};

/// Where the monotonic clock starts. Go's runtime treats a reading of zero as a broken clock.
const START_NANOS: u64 = 1_000_000_000;
/// Each reading advances the monotonic clock by this much, so that a loop that waits for time to pass ends.
const NANOS_PER_READING: u64 = 1_000;

pub struct WallClock {
    pub unix_millis: u64,
}

impl HostWallClock for WallClock {
    fn resolution(&self) -> Duration {
        Duration::from_millis(1)
    }

    fn now(&self) -> Duration {
        Duration::from_millis(self.unix_millis)
    }
}

/// Counts nanoseconds. Clones share their state.
#[derive(Clone, Default)]
pub struct MonotonicClock(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    readings: u64,
    slept_nanos: u64,
    /// For each due time, how many timers the guest is blocked on.
    pending_timers: BTreeMap<u64, usize>,
}

impl MonotonicClock {
    /// Reads the clock without advancing it.
    pub fn peek(&self) -> u64 {
        let state = self.0.lock();
        (START_NANOS + state.readings * NANOS_PER_READING).saturating_add(state.slept_nanos)
    }

    pub fn slept(&self) -> Duration {
        Duration::from_nanos(self.0.lock().slept_nanos)
    }

    pub fn timer(&self, due: u64) -> Timer {
        Timer { clock: self.clone(), due }
    }

    /// Advances the clock to the earliest timer that the guest is blocked on. Returns whether the clock moved.
    pub fn skip_to_next_timer(&self) -> bool {
        let now = self.peek();
        let mut state = self.0.lock();
        let Some(&due) = state.pending_timers.keys().next() else { return false };
        if due <= now {
            return false;
        }
        state.slept_nanos = state.slept_nanos.saturating_add(due - now);
        true
    }
}

impl HostMonotonicClock for MonotonicClock {
    fn resolution(&self) -> u64 {
        NANOS_PER_READING
    }

    fn now(&self) -> u64 {
        self.0.lock().readings += 1;
        self.peek()
    }
}

pub struct Timer {
    clock: MonotonicClock,
    due: u64,
}

#[async_trait]
impl Pollable for Timer {
    async fn ready(&mut self) {
        let _pending = PendingTimer::register(self);
        // No waker is needed: `Deadline::enforce` advances the clock and polls the guest again.
        poll_fn(|_| if self.clock.peek() >= self.due { Poll::Ready(()) } else { Poll::Pending }).await;
    }
}

/// Counts a timer in its clock's `pending_timers` until this is dropped.
struct PendingTimer<'a>(&'a Timer);

impl<'a> PendingTimer<'a> {
    fn register(timer: &'a Timer) -> Self {
        *timer.clock.0.lock().pending_timers.entry(timer.due).or_default() += 1;
        Self(timer)
    }
}

impl Drop for PendingTimer<'_> {
    fn drop(&mut self) {
        let Timer { clock, due } = self.0;
        let mut state = clock.0.lock();
        let Some(count) = state.pending_timers.get_mut(due) else { return };
        *count -= 1;
        if *count == 0 {
            state.pending_timers.remove(due);
        }
    }
}
