//! Tells from a module's last calls whether its next one will be short.
//!
//! Handing a call to another thread and back costs as much as a short call does. So such a call starts on its caller's
//! thread. That thread also serves watches and Leases, and must not be kept for long by a module that is only sometimes short.

use std::{
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

/// The most CPU time that a short call takes. A debug build is slower, and its tests must have short calls too.
const SHORT_CALL: Duration = Duration::from_millis(if cfg!(debug_assertions) { 4 } else { 2 });
/// How many calls in a row must have been short.
const SHORT_CALLS_NEEDED: u32 = 16;

#[derive(Default)]
pub struct CallHistory {
    short_calls_in_a_row: AtomicU32,
}

impl CallHistory {
    pub fn predicts_short_call(&self) -> bool {
        self.short_calls_in_a_row.load(Ordering::Relaxed) >= SHORT_CALLS_NEEDED
    }

    /// Takes the CPU time of a call that is still running.
    pub fn record_unfinished(&self, cpu_time: Duration) {
        if cpu_time > SHORT_CALL {
            self.short_calls_in_a_row.store(0, Ordering::Relaxed);
        }
    }

    pub fn record_finished(&self, cpu_time: Duration) {
        if !self.predicts_short_call() {
            self.short_calls_in_a_row.fetch_add(1, Ordering::Relaxed);
        }
        self.record_unfinished(cpu_time);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn short_calls_until_predicted(history: &CallHistory) -> u32 {
        let mut calls = 0;
        while !history.predicts_short_call() {
            history.record_finished(SHORT_CALL);
            calls += 1;
        }
        calls
    }

    #[test]
    fn one_long_call_undoes_any_number_of_short_ones_even_before_it_ends() {
        let history = CallHistory::default();
        assert_eq!(short_calls_until_predicted(&history), SHORT_CALLS_NEEDED);
        history.record_unfinished(SHORT_CALL);
        assert!(history.predicts_short_call());

        for record in [CallHistory::record_unfinished, CallHistory::record_finished] {
            (0..100).for_each(|_| history.record_finished(SHORT_CALL));
            record(&history, 2 * SHORT_CALL);
            assert_eq!(short_calls_until_predicted(&history), SHORT_CALLS_NEEDED);
        }
    }
}
