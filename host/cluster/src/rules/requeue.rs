//! How long a rule's reconcile loop waits for its next pass, unless an event comes first.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

pub const MAX_REQUEUE_DELAY: Duration = Duration::from_secs(5);
/// The delay while nothing is pending.
const RESYNC_INTERVAL: Duration = Duration::from_secs(60);

/// Make a new one after any event.
pub struct Requeue(ExponentialBackoff);

impl Default for Requeue {
    fn default() -> Self {
        let delays = ExponentialBuilder::new().with_min_delay(Duration::from_millis(200));
        Self(delays.with_max_delay(MAX_REQUEUE_DELAY).without_max_times().build())
    }
}

impl Requeue {
    /// `is_pending` says that something may change without an event.
    pub fn next_delay(&mut self, is_pending: bool) -> Duration {
        let backoff = self.0.next().unwrap_or(MAX_REQUEUE_DELAY);
        if is_pending { backoff } else { RESYNC_INTERVAL }
    }
}
