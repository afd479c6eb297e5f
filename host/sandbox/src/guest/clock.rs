//! Virtual time. The wall clock stands still. A sleep takes no real time: it moves the monotonic
//! clock forward, and counts against the deadline.

use std::{collections::BTreeMap, future::poll_fn, sync::Arc, task::Poll, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, p2::Pollable};

/// Not zero, which Go's runtime takes for a broken clock.
const START_NANOS: u64 = 1_000_000_000;
/// Each reading moves the clock, so that a loop that waits for it ends.
const READING_NANOS: u64 = 1_000;

/// Unix milliseconds.
pub struct Wall(pub u64);

impl HostWallClock for Wall {
    fn resolution(&self) -> Duration {
        Duration::from_millis(1)
    }

    fn now(&self) -> Duration {
        Duration::from_millis(self.0)
    }
}

#[derive(Clone, Default)]
pub struct Monotonic(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    readings: u64,
    slept: u64,
    /// How many timers the guest is blocked on, by when they are due.
    awaited: BTreeMap<u64, usize>,
}

impl Monotonic {
    /// The time, without moving it.
    pub fn peek(&self) -> u64 {
        let state = self.0.lock();
        (START_NANOS + state.readings * READING_NANOS).saturating_add(state.slept)
    }

    pub fn slept(&self) -> Duration {
        Duration::from_nanos(self.0.lock().slept)
    }

    pub fn timer(&self, due: u64) -> Timer {
        Timer { clock: self.clone(), due }
    }

    /// Jumps to the first timer that the guest is blocked on, if there is one.
    pub fn skip_sleep(&self) -> bool {
        let now = self.peek();
        let mut state = self.0.lock();
        let Some(&due) = state.awaited.keys().next().filter(|&&due| due > now) else { return false };
        state.slept = state.slept.saturating_add(due - now);
        true
    }
}

impl HostMonotonicClock for Monotonic {
    fn resolution(&self) -> u64 {
        READING_NANOS
    }

    fn now(&self) -> u64 {
        self.0.lock().readings += 1;
        self.peek()
    }
}

pub struct Timer {
    clock: Monotonic,
    due: u64,
}

#[async_trait]
impl Pollable for Timer {
    async fn ready(&mut self) {
        struct Awaited<'a>(&'a Timer);
        impl Drop for Awaited<'_> {
            fn drop(&mut self) {
                let awaited = &mut self.0.clock.0.lock().awaited;
                awaited.entry(self.0.due).and_modify(|count| *count -= 1);
                if awaited.get(&self.0.due) == Some(&0) {
                    awaited.remove(&self.0.due);
                }
            }
        }

        *self.clock.0.lock().awaited.entry(self.due).or_default() += 1;
        let _awaited = Awaited(self);
        // Needs no waker: the meter skips the sleep and polls again.
        poll_fn(|_| if self.clock.peek() >= self.due { Poll::Ready(()) } else { Poll::Pending }).await;
    }
}
