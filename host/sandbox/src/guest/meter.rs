//! The deadline. It counts the CPU time that the guest used and the time that it asked to sleep.
//! Waiting for a thread, the pool or a lookup is free, so a busy host times out no innocent call.

use std::{future::poll_fn, pin::pin, sync::Arc, task::Poll, time::Duration};

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmcontroller_core::rule::Period;
use wasmtime::{Result, UpdateDeadline};

use super::{Fault, clock::Monotonic};
use crate::scheduler::Scheduler;

/// A call that has run for longer takes its turns in the slow lane.
const QUICK: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub struct Meter(Arc<Inner>);

struct Inner {
    timeout: Period,
    clock: Monotonic,
    busy: Mutex<Duration>,
    /// Shared by a rule's calls. However many of them spin, only a few queue ahead of other rules.
    slow_lane: Arc<Semaphore>,
    turn: Mutex<Option<OwnedSemaphorePermit>>,
}

impl Meter {
    pub fn new(timeout: Period, slow_lane: Arc<Semaphore>) -> Self {
        let (clock, busy, turn) = Default::default();
        Self(Arc::new(Inner { timeout, clock, busy, slow_lane, turn }))
    }

    pub fn clock(&self) -> &Monotonic {
        &self.0.clock
    }

    /// Drives the guest until it ends or its time is up.
    pub async fn run<T>(&self, scheduler: &Scheduler, guest: impl Future<Output = Result<T>>) -> Result<T> {
        let mut guest = pin!(guest);
        let result = poll_fn(|context| {
            let started = thread_cpu_time();
            let progress = scheduler.ticking(|| guest.as_mut().poll(context));
            if progress.is_ready() {
                return progress;
            }
            *self.0.busy.lock() += thread_cpu_time().saturating_sub(started);
            if self.0.clock.skip_sleep() {
                context.waker().wake_by_ref();
            }
            self.overrun().map_or(Poll::Pending, |fault| Poll::Ready(Err(fault.into())))
        })
        .await;
        self.leave_slow_lane();
        result
    }

    /// What a running guest does on each tick of the epoch.
    pub fn end_turn(&self) -> UpdateDeadline {
        let meter = self.clone();
        let wait = async move {
            meter.leave_slow_lane();
            if *meter.0.busy.lock() > QUICK {
                let turn = meter.0.slow_lane.clone().acquire_owned().await;
                *meter.0.turn.lock() = turn.ok();
            }
            tokio::task::yield_now().await;
        };
        UpdateDeadline::YieldCustom(1, Box::pin(wait))
    }

    pub fn leave_slow_lane(&self) {
        self.0.turn.lock().take();
    }

    fn overrun(&self) -> Option<Fault> {
        let (busy, slept, timeout) = (*self.0.busy.lock(), self.0.clock.slept(), self.0.timeout);
        (busy + slept > timeout.0).then_some(if slept > busy { Fault::Slept(timeout) } else { Fault::Spun(timeout) })
    }
}

fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
