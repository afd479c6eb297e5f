//! Tells from a module's last calls whether its next one will be short.
//!
//! Handing a call to another thread and back costs as much as a short call does. So such a call starts on its caller's
//! thread. That thread also serves watches and Leases, and must not be kept for long by a module that is only sometimes short.

use std::{
    sync::atomic::{AtomicBool, AtomicU32, Ordering},
    time::Duration,
};

/// The most CPU time that a short call takes. A debug build is slower, and its tests must have short calls too.
const SHORT_CALL: Duration = Duration::from_millis(if cfg!(debug_assertions) { 4 } else { 2 });
/// How many calls in a row must have been short.
const SHORT_CALLS_NEEDED: u32 = 16;
/// Several time slices. A guest can overrun its slice in one instruction, such as one that fills all of its memory.
const OVERRUN: Duration = Duration::from_millis(25);

#[derive(Default)]
pub struct CallHistory {
    short_calls_in_a_row: AtomicU32,
    /// A call has overrun on its caller's thread. The module never gets that thread again.
    has_overrun: AtomicBool,
}

impl CallHistory {
    pub fn never_short() -> Self {
        Self { has_overrun: AtomicBool::new(true), ..Self::default() }
    }

    pub fn predicts_short_call(&self) -> bool {
        self.short_calls_in_a_row.load(Ordering::Relaxed) >= SHORT_CALLS_NEEDED
            && !self.has_overrun.load(Ordering::Relaxed)
    }

    /// Takes the CPU time that a call has used on its caller's thread, whether or not it has ended there.
    pub fn record_start(&self, cpu_time: Duration) {
        if cpu_time > SHORT_CALL {
            self.short_calls_in_a_row.store(0, Ordering::Relaxed);
        }
        if cpu_time > OVERRUN {
            self.has_overrun.store(true, Ordering::Relaxed);
        }
    }

    /// Takes all the CPU time of a call that has ended on the sandbox's threads.
    pub fn record_end(&self, cpu_time: Duration) {
        let count = |calls: u32| if cpu_time > SHORT_CALL { 0 } else { calls.saturating_add(1) };
        self.short_calls_in_a_row.update(Ordering::Relaxed, Ordering::Relaxed, count);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn short_calls_until_predicted(history: &CallHistory) -> u32 {
        let mut calls = 0;
        while !history.predicts_short_call() {
            history.record_end(SHORT_CALL);
            calls += 1;
        }
        calls
    }

    #[test]
    fn an_overrun_on_the_callers_thread_is_never_forgotten() {
        let history = CallHistory::default();
        history.record_end(100 * OVERRUN);
        assert_eq!(short_calls_until_predicted(&history), SHORT_CALLS_NEEDED);

        history.record_start(2 * OVERRUN);
        (0..1000).for_each(|_| history.record_end(SHORT_CALL));

        assert!(!history.predicts_short_call());
    }

    #[test]
    fn one_long_call_undoes_any_number_of_short_ones_even_before_it_ends() {
        let history = CallHistory::default();
        assert_eq!(short_calls_until_predicted(&history), SHORT_CALLS_NEEDED);
        history.record_start(SHORT_CALL);
        assert!(history.predicts_short_call());

        for record in [CallHistory::record_start, CallHistory::record_end] {
            (0..100).for_each(|_| history.record_end(SHORT_CALL));
            record(&history, 2 * SHORT_CALL);
            assert_eq!(short_calls_until_predicted(&history), SHORT_CALLS_NEEDED);
        }
    }
}
