//! Enforces a call's timeout, and keeps one rule's long calls from starving other rules.
//!
//! The timeout counts the CPU time that the guest used and the time that it asked to sleep. Time spent waiting for a
//! thread, the instance pool, a lookup or an endpoint does not count, so a call never times out just because the host
//! is busy.
//!
//! Guests share the sandbox's threads in time slices. Once a call has used [`LONG_CALL`] of CPU time, it needs one of
//! its module's permits for each further slice. A module has one permit for each thread, so however many of its calls
//! are in an endless loop, only that many are queued ahead of another rule's call. After [`HEAVY_CALL`] it moves to
//! other threads, and is ahead of no short call at all.
//!
//! A call that is likely to be short has its first slice on its caller's thread: see call_history.rs.
//!
//! Webhooks share their caller's threads in the same way, with permits of their own. They never move to other threads.

use std::{future::poll_fn, pin::pin, sync::Arc, task::Poll, time::Duration};

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmcontroller_core::{budget::Reservation, rule::Period};
use wasmtime::{Result, UpdateDeadline};

use super::{GuestError, clock::MonotonicClock};
use crate::scheduler::Scheduler;

/// A call that has used more CPU time than this needs a permit to go on running.
const LONG_CALL: Duration = Duration::from_millis(10);
/// A call that has used more CPU time than this must leave the memory and the threads of short calls to them.
const HEAVY_CALL: Duration = Duration::from_millis(50);
/// Past this, a call may be stopped for another rule's turn at the memory. Stopping shorter ones would gain little.
const INTERRUPTIBLE_CALL: Duration = Duration::from_secs(1);

/// One call's deadline. Clones share their state.
#[derive(Clone)]
pub struct Deadline(Arc<State>);

struct State {
    timeout: Period,
    clock: MonotonicClock,
    cpu_time: Mutex<Duration>,
    memory: Reservation,
    /// Shared by all calls of one module in one lane.
    long_call_permits: Arc<Semaphore>,
    /// This call's permit for its current time slice, if it needed one.
    permit: Mutex<Option<OwnedSemaphorePermit>>,
}

impl Deadline {
    pub fn new(timeout: Period, memory: Reservation, long_call_permits: Arc<Semaphore>) -> Self {
        Self(Arc::new(State {
            timeout,
            clock: MonotonicClock::default(),
            cpu_time: Mutex::default(),
            memory,
            long_call_permits,
            permit: Mutex::default(),
        }))
    }

    /// The guest's clock, on which its sleeps are counted.
    pub fn clock(&self) -> &MonotonicClock {
        &self.0.clock
    }

    /// How much the guest has used so far.
    pub fn cpu_time(&self) -> Duration {
        *self.0.cpu_time.lock()
    }

    pub fn is_heavy(&self) -> bool {
        self.cpu_time() > HEAVY_CALL || self.0.memory.is_heavy()
    }

    /// Polls the guest until it finishes or its time is up.
    pub async fn enforce<T>(&self, scheduler: &Scheduler, guest: impl Future<Output = Result<T>>) -> Result<T> {
        let mut guest = pin!(guest);
        let result = poll_fn(|context| {
            let started = thread_cpu_time();
            let progress = scheduler.with_time_slices(|| guest.as_mut().poll(context));
            *self.0.cpu_time.lock() += thread_cpu_time().saturating_sub(started);
            if progress.is_ready() {
                return progress;
            }
            if self.0.clock.skip_to_next_timer() {
                context.waker().wake_by_ref();
            }
            match self.check() {
                Ok(()) => Poll::Pending,
                Err(stopped) => Poll::Ready(Err(stopped.into())),
            }
        })
        .await;
        self.release_permit();
        result
    }

    /// Called by wasmtime when the guest's time slice ends. Makes the guest yield its thread until the next one.
    pub fn end_time_slice(&self) -> UpdateDeadline {
        let deadline = self.clone();
        let wait_for_next_slice = async move {
            deadline.release_permit();
            if deadline.cpu_time() > LONG_CALL {
                let permit = deadline.0.long_call_permits.clone().acquire_owned().await;
                *deadline.0.permit.lock() = permit.ok();
            }
            tokio::task::yield_now().await;
        };
        UpdateDeadline::YieldCustom(1, Box::pin(wait_for_next_slice))
    }

    /// Lets another long call of the same module run. A guest does this before it waits for anything.
    pub fn release_permit(&self) {
        self.0.permit.lock().take();
    }

    /// Fails if the time is up, and blames running or sleeping, whichever took longer. Also fails if the call has become
    /// heavy and must wait its turn among those that are.
    fn check(&self) -> Result<(), GuestError> {
        let cpu_time = self.cpu_time();
        if cpu_time > HEAVY_CALL {
            self.0.memory.make_heavy()?;
        }
        if cpu_time > INTERRUPTIBLE_CALL {
            self.0.memory.give_way_if_due()?;
        }
        let slept = self.0.clock.slept();
        let timeout = self.0.timeout;
        if cpu_time + slept <= timeout.0 {
            Ok(())
        } else if slept > cpu_time {
            Err(GuestError::SleptPastDeadline(timeout))
        } else {
            Err(GuestError::RanPastDeadline(timeout))
        }
    }
}

fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
