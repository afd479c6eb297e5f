//! What is remembered of a parent between syncs: how long to back off, and what it has been told.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use serde_json::Value;
use tokio::time::Instant;
use wasmcontroller_core::{
    hook::response::Event,
    json,
    k8s::{kind::Address, object::Object},
    limits,
    sync::{
        driver::Report,
        problem::{Problem, Retry},
    },
};

use super::pace::Pace;

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_POLL: Duration = Duration::from_secs(10);
const FIRST_SLOW_RETRY: Duration = Duration::from_secs(60);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
/// Events expire after an hour, so a failure that lasts is told again.
const RETELL_FAILURE: Duration = Duration::from_secs(1800);

#[derive(Default)]
pub struct Memory {
    uid: String,
    /// Objects that the caches may be wrong about.
    pub doubts: BTreeSet<Address>,
    /// The parent and what its hook read, which a cache of metadata keeps whole only while they are held.
    pub held: Vec<Arc<Object>>,
    pub pace: Pace,
    failures: u32,
    /// The last sync's events. None before the first sync.
    events: Option<Vec<Event>>,
    told_failures: Vec<(Event, Instant)>,
}

impl Memory {
    /// Starts afresh for a new parent that has an old one's name.
    pub fn of(&mut self, parent: &Object) -> &mut Self {
        if self.uid != parent.meta.uid {
            *self = Self { uid: parent.meta.uid.clone(), doubts: std::mem::take(&mut self.doubts), ..Self::default() };
        }
        self
    }

    /// Counts a failure, and gives the wait before the next try.
    pub fn back_off(&mut self) -> Duration {
        self.failures += 1;
        (FIRST_RETRY * 2u32.pow((self.failures - 1).min(16))).min(LONGEST_RETRY)
    }

    pub fn retry_after(&mut self, problems: &[Problem]) -> Option<Duration> {
        let delay = match problems.iter().map(|problem| problem.retry).min() {
            Some(Retry::Poll) => {
                let delay = self.back_off();
                // Polling can go on for days, and must not make the wait after a passing failure a long one.
                self.failures -= u32::from(delay > LONGEST_POLL);
                delay.min(LONGEST_POLL)
            }
            Some(Retry::Backoff) => self.back_off(),
            Some(Retry::Slowly) => self.back_off().max(FIRST_SLOW_RETRY),
            Some(Retry::OnChange) | None => {
                self.failures = 0;
                return None;
            }
        };
        Some(delay.mul_f64(rand::random_range(1.0..1.2)))
    }

    /// The events worth recording: a hook returns its own in every sync, and a resync must write nothing.
    ///
    /// With `quiet`, those of the first sync are taken to have been recorded before a restart.
    pub fn news(&mut self, report: &Report, quiet: bool, now: Instant) -> Vec<Event> {
        let is_new = |event: &&Event| self.events.as_ref().map_or(!quiet, |earlier| !earlier.contains(event));
        let mut news: Vec<Event> = report.events.iter().filter(is_new).cloned().collect();
        if report.problems.is_empty() || !report.events.is_empty() {
            self.events = Some(report.events.clone());
        }

        let failures = report
            .problems
            .iter()
            .take(limits::EVENTS)
            .map(|problem| Event::warning(problem.reason.as_str(), problem.message.clone()));
        let told = std::mem::take(&mut self.told_failures);
        // If the status needed no write and shows a failure, that was told before the restart.
        let shows_failure = || {
            let synced = |condition: &Value| condition["type"] == "Synced" && condition["status"] == "False";
            json::items(&report.observed.parent.status()["conditions"]).iter().any(synced)
        };
        let is_old_news = quiet && told.is_empty() && !report.problems.is_empty() && shows_failure();
        for failure in failures {
            let recent = told.iter().find(|(earlier, when)| *earlier == failure && now < *when + RETELL_FAILURE);
            news.extend((recent.is_none() && !is_old_news).then(|| failure.clone()));
            self.told_failures.push((failure, recent.map_or(now, |(_, when)| *when)));
        }
        news
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits(retry: Retry) -> Vec<Option<u64>> {
        let (mut memory, problem) = (
            Memory::default(),
            Problem { reason: wasmcontroller_core::sync::problem::Reason::HookFailed, message: String::new(), retry },
        );
        (0..40).map(|_| memory.retry_after(std::slice::from_ref(&problem)).map(|wait| wait.as_secs())).collect()
    }

    #[test]
    fn each_kind_of_failure_waits_within_its_own_bounds() {
        for (retry, first, last) in
            [(Retry::Backoff, 0..1, 300..360), (Retry::Poll, 0..1, 10..12), (Retry::Slowly, 60..72, 300..360)]
        {
            let waits = waits(retry);
            assert!(first.contains(&waits[0].unwrap()) && last.contains(&waits[39].unwrap()), "{retry:?}: {waits:?}");
        }
        assert_eq!(waits(Retry::OnChange)[0], None);
    }

    #[test]
    fn a_long_poll_does_not_lengthen_the_wait_after_a_failure() {
        let (mut memory, problem) = (
            Memory::default(),
            Problem {
                reason: wasmcontroller_core::sync::problem::Reason::HookFailed,
                message: String::new(),
                retry: Retry::Poll,
            },
        );
        for _ in 0..40 {
            memory.retry_after(std::slice::from_ref(&problem));
        }
        assert!(memory.back_off() < 2 * LONGEST_POLL);
    }
}
