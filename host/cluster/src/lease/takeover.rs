//! Decides when a Lease may be taken over from another host.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::LEASE_DURATION;

/// Measures, on this host's own clock, how long another host has left the Lease unchanged.
#[derive(Clone, Default)]
pub struct TakeoverTimer {
    last_change: Option<Change>,
}

#[derive(Clone)]
struct Change {
    /// `None` if the Lease was deleted.
    resource_version: Option<String>,
    seen_at: Instant,
}

impl TakeoverTimer {
    /// Whether this host may take a Lease that is not its own. `lease` is `None` if there is no such object.
    pub fn may_take(&mut self, lease: Option<&Value>, now: Instant) -> bool {
        match lease {
            // The last holder resigned.
            Some(lease) if super::holder(lease).is_empty() => true,
            Some(lease) => {
                let seconds = lease["spec"]["leaseDurationSeconds"].as_u64();
                let duration = seconds.map_or(LEASE_DURATION, Duration::from_secs);
                self.unchanged_for(lease["metadata"]["resourceVersion"].as_str(), now) >= duration
            }
            // Deleting the Lease does not stop its holder from writing, so the holder's term must run out first.
            None if self.last_change.is_some() => self.unchanged_for(None, now) >= LEASE_DURATION,
            None => true,
        }
    }

    fn unchanged_for(&mut self, resource_version: Option<&str>, now: Instant) -> Duration {
        if let Some(change) = &self.last_change
            && change.resource_version.as_deref() == resource_version
        {
            return now - change.seen_at;
        }
        self.last_change = Some(Change { resource_version: resource_version.map(str::to_owned), seen_at: now });
        Duration::ZERO
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lease(holder: &str, resource_version: &str) -> Option<Value> {
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 20});
        Some(json!({"metadata": {"resourceVersion": resource_version}, "spec": spec}))
    }

    /// Shows a new timer each Lease at its time in seconds, and returns the answers.
    fn may_take<const N: usize>(reads: [(u64, Option<Value>); N]) -> [bool; N] {
        let (mut timer, start) = (TakeoverTimer::default(), Instant::now());
        reads.map(|(seconds, lease)| timer.may_take(lease.as_ref(), start + Duration::from_secs(seconds)))
    }

    #[test]
    fn a_lease_that_never_existed_or_was_given_up_is_taken_at_once() {
        assert_eq!(may_take([(0, None)]), [true]);
        assert_eq!(may_take([(0, lease("other", "1")), (1, lease("", "2"))]), [false, true]);
    }

    #[test]
    fn a_lease_is_taken_once_it_has_been_unchanged_for_its_own_duration() {
        let reads = [(0, "1"), (19, "2"), (38, "2"), (39, "2")].map(|(at, version)| (at, lease("other", version)));
        assert_eq!(may_take(reads), [false, false, false, true]);
    }

    #[test]
    fn a_lease_that_is_deleted_under_its_holder_is_taken_only_after_a_whole_duration() {
        assert_eq!(
            may_take([(0, lease("other", "1")), (5, None), (19, None), (20, None)]),
            [false, false, false, true]
        );
    }
}
