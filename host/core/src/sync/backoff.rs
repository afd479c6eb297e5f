//! Decides how long a parent waits before a failed sync is retried.
//!
//! A change to the parent, to a child or to something that the hook looked up starts a sync at once, whatever the
//! delay.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use crate::sync::problem::{Problem, Retry};

const MIN_DELAY: Duration = Duration::from_millis(500);
const MAX_DELAY: Duration = Duration::from_secs(300);
const DELAYS: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(MIN_DELAY).with_max_delay(MAX_DELAY).without_max_times();

/// The longest delay for [`Retry::Poll`].
const MAX_POLL_DELAY: Duration = Duration::from_secs(10);
/// The shortest delay for [`Retry::Slowly`].
const MIN_SLOW_DELAY: Duration = Duration::from_secs(60);
/// The largest fraction that is added to a delay, so that parents which failed together are not retried together.
/// backon's own jitter cannot be limited, and adds up to the whole delay.
const MAX_JITTER: f64 = 0.2;

/// The exponential backoff of one parent.
#[derive(Default)]
pub struct RetryBackoff {
    /// The position in [`DELAYS`]. Every parent has a backoff, and a number is much smaller than backon's iterator.
    position: usize,
}

impl RetryBackoff {
    /// The delay before the next sync, or `None` if this one needs no retry, which also resets the backoff.
    ///
    /// The problem that asks for the soonest retry decides. `random` is between 0 and 1, and sets the jitter.
    pub fn after_sync(&mut self, problems: &[Problem], random: f64) -> Option<Duration> {
        let delay = match problems.iter().map(|problem| problem.retry).min() {
            Some(Retry::Poll) => self.next_poll_delay(),
            Some(Retry::Backoff) => self.next_delay(),
            Some(Retry::Slowly) => self.next_delay().max(MIN_SLOW_DELAY),
            Some(Retry::OnChange) | None => {
                self.position = 0;
                return None;
            }
        };
        Some(delay.mul_f64(1.0 + MAX_JITTER * random))
    }

    /// Counts a failure, and returns the delay before the retry, without jitter.
    pub fn next_delay(&mut self) -> Duration {
        let delay = self.current_delay();
        if delay < MAX_DELAY {
            self.position += 1;
        }
        delay
    }

    /// Polling can go on for days. It stops advancing the backoff at its own limit, so that a transient failure
    /// afterwards is still retried soon.
    fn next_poll_delay(&mut self) -> Duration {
        if self.current_delay() > MAX_POLL_DELAY {
            return MAX_POLL_DELAY;
        }
        self.next_delay()
    }

    fn current_delay(&self) -> Duration {
        delay_after(self.position)
    }
}

/// The delay that follows this many earlier ones, without jitter.
pub(crate) fn delay_after(earlier: usize) -> Duration {
    DELAYS.build().take_while(|delay| *delay < MAX_DELAY).nth(earlier).unwrap_or(MAX_DELAY)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sync::problem::Reason;

    fn problem(retry: Retry) -> Problem {
        Problem { reason: Reason::HookFailed, message: String::new(), retry }
    }

    /// The delays in seconds, without jitter, after `count` syncs that fail in the same way.
    fn fail(backoff: &mut RetryBackoff, retry: Retry, count: usize) -> Vec<f64> {
        (0..count).map(|_| backoff.after_sync(&[problem(retry)], 0.0).unwrap().as_secs_f64()).collect()
    }

    #[test]
    fn the_delay_doubles_from_half_a_second_to_five_minutes_and_stays_there() {
        let mut backoff = RetryBackoff::default();
        assert_eq!(fail(&mut backoff, Retry::Backoff, 10), [0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 256.0]);
        assert_eq!(fail(&mut backoff, Retry::Backoff, 100), [300.0; 100]);
    }

    #[test]
    fn polling_slows_down_to_ten_seconds() {
        let mut backoff = RetryBackoff::default();
        assert_eq!(fail(&mut backoff, Retry::Poll, 5), [0.5, 1.0, 2.0, 4.0, 8.0]);
        assert_eq!(fail(&mut backoff, Retry::Poll, 100), [10.0; 100]);
    }

    #[test]
    fn a_slow_retry_waits_from_one_minute_to_five() {
        let mut backoff = RetryBackoff::default();
        assert_eq!(fail(&mut backoff, Retry::Slowly, 7), [60.0; 7]);
        assert_eq!(fail(&mut backoff, Retry::Slowly, 5), [64.0, 128.0, 256.0, 300.0, 300.0]);
    }

    #[test]
    fn a_long_poll_does_not_lengthen_the_delay_after_a_failure() {
        let mut backoff = RetryBackoff::default();
        fail(&mut backoff, Retry::Poll, 40);
        assert_eq!(backoff.next_delay(), Duration::from_secs(16));
    }

    #[test]
    fn a_sync_that_needs_no_retry_resets_the_backoff() {
        for problems in [vec![], vec![problem(Retry::OnChange)]] {
            let mut backoff = RetryBackoff::default();
            fail(&mut backoff, Retry::Backoff, 5);
            assert_eq!(backoff.after_sync(&problems, 0.0), None);
            assert_eq!(fail(&mut backoff, Retry::Backoff, 1), [0.5]);
        }
    }

    #[test]
    fn the_problem_that_asks_for_the_soonest_retry_decides() {
        let problems = [Retry::OnChange, Retry::Backoff, Retry::Slowly].map(problem);
        assert_eq!(RetryBackoff::default().after_sync(&problems, 0.0), Some(Duration::from_millis(500)));
    }

    #[test]
    fn jitter_adds_at_most_a_fifth() {
        let delay = RetryBackoff::default().after_sync(&[problem(Retry::Slowly)], 1.0);
        assert_eq!(delay, Some(Duration::from_secs(72)));
    }
}
