//! Records the metrics of rules and shards. Their labels are the names of rules and endpoints, and fixed words, never the name of an object.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use parking_lot::Mutex;
use prometheus_client::metrics::{
    counter::Counter,
    gauge::Gauge,
    histogram::{Histogram, exponential_buckets},
};
use wasmcontroller_core::{
    hook::call::{Call, Check, Hook, HookName, Lookup, Outcome},
    lifecycle::status::State,
    rule::{endpoints::Method, resolved::ResolvedRule},
    sync::{action::Step, driver::Report, pause},
};

use crate::controller::SyncState;

/// A count for each value of one label.
pub(super) type CountsByLabel = Mutex<BTreeMap<&'static str, u64>>;

pub struct RuleMetrics {
    pub(super) syncs: Counter,
    /// In Unix seconds, and 0 before the first.
    pub(super) last_success: Gauge,
    pub(super) failures_by_reason: CountsByLabel,
    pub(super) writes_by_verb: CountsByLabel,
    pub(super) skipped_writes: Counter,
    pub(super) hook_duration: Histogram,
    pub queue_wait: Histogram,
    pub(super) endpoints: Mutex<BTreeMap<String, Arc<EndpointMetrics>>>,
    /// `None` until the rule's state is first reported, and on a replica that does not lead.
    pub state: Mutex<Option<State>>,
    /// One for each shard that this replica runs, or else just one.
    sync_states: Mutex<Vec<Weak<SyncState>>>,
}

impl Default for RuleMetrics {
    fn default() -> Self {
        Self {
            syncs: Counter::default(),
            last_success: Gauge::default(),
            failures_by_reason: Mutex::default(),
            writes_by_verb: Mutex::default(),
            skipped_writes: Counter::default(),
            hook_duration: seconds_histogram(),
            queue_wait: seconds_histogram(),
            endpoints: Mutex::default(),
            state: Mutex::default(),
            sync_states: Mutex::default(),
        }
    }
}

/// Its buckets range from a quarter of a millisecond to just over a minute.
fn seconds_histogram() -> Histogram {
    Histogram::new(exponential_buckets(0.00025, 4.0, 10))
}

/// The shards as this replica sees them.
#[derive(Clone, Default)]
pub struct ShardMetrics {
    /// What the leader has published, or 0.
    pub count: u8,
    pub without_holder: usize,
    /// The numbers of those that this replica holds.
    pub held: Vec<u8>,
}

/// For one webhook of one rule.
pub struct WebhookMetrics {
    pub(super) requests_by_result: CountsByLabel,
    pub(super) duration: Histogram,
}

impl Default for WebhookMetrics {
    fn default() -> Self {
        Self { requests_by_result: Mutex::default(), duration: seconds_histogram() }
    }
}

impl WebhookMetrics {
    pub fn count(&self, result: &'static str, duration: Duration) {
        *self.requests_by_result.lock().entry(result).or_default() += 1;
        self.duration.observe(duration.as_secs_f64());
    }
}

pub struct EndpointMetrics {
    /// By method and status. The status is `None` if there was no answer.
    pub(super) requests: Mutex<BTreeMap<(Method, Option<u16>), u64>>,
    pub(super) duration: Histogram,
    pub(super) waiting: Gauge,
}

/// Counts as one waiting sync until it is dropped.
pub struct Waiting(Gauge);

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl EndpointMetrics {
    pub fn count(&self, method: Method, status: Option<u16>, duration: Duration) {
        *self.requests.lock().entry((method, status)).or_default() += 1;
        self.duration.observe(duration.as_secs_f64());
    }

    pub fn count_as_waiting(&self) -> Waiting {
        self.waiting.inc();
        Waiting(self.waiting.clone())
    }
}

impl RuleMetrics {
    /// Counts its queue and its parents for as long as it exists.
    pub fn follow(&self, state: &Arc<SyncState>) {
        let mut states = self.sync_states.lock();
        states.retain(|state| state.strong_count() > 0);
        states.push(Arc::downgrade(state));
    }

    pub(super) fn sync_states(&self) -> Vec<Arc<SyncState>> {
        self.sync_states.lock().iter().filter_map(Weak::upgrade).collect()
    }

    pub fn endpoint(&self, name: &str) -> Arc<EndpointMetrics> {
        let new =
            || EndpointMetrics { requests: Mutex::default(), duration: seconds_histogram(), waiting: Gauge::default() };
        self.endpoints.lock().entry(name.to_owned()).or_insert_with(|| Arc::new(new())).clone()
    }

    /// A failed sync is counted under its first problem's reason. A successful one counts the children it left
    /// unwritten.
    pub fn count_sync(&self, rule: &ResolvedRule, report: &Report) {
        self.syncs.inc();
        if let Some(problem) = report.problems.first() {
            *self.failures_by_reason.lock().entry(problem.reason.as_str()).or_default() += 1;
            return;
        }
        if pause::is_paused(rule, &report.observed) {
            return;
        }
        self.last_success.set(jiff::Timestamp::now().as_second());
        let written: BTreeSet<_> = report.writes.iter().map(|write| &write.address).collect();
        let unwritten = report.observed.children(rule).filter(|child| !written.contains(&child.address));
        self.skipped_writes.inc_by(unwritten.count() as u64);
    }

    /// Counts a write that is about to be sent, whether or not the API server accepts it.
    pub fn count_write(&self, step: Step) {
        let verb = match step {
            Step::Read => return,
            Step::Create => "create",
            Step::Update | Step::Claim => "update",
            Step::Replace | Step::MakeRoom | Step::Delete => "delete",
            Step::AddFinalizer | Step::Release | Step::Patch => "patch",
            Step::AnnotateConditions
            | Step::AnnotateHosts
            | Step::AnnotateEntries(_)
            | Step::AnnotateEntriesAgain(_) => "patch",
            Step::Status | Step::SecondStatus => "status",
        };
        *self.writes_by_verb.lock().entry(verb).or_default() += 1;
    }
}

/// Wraps a hook to record how long each call takes.
pub struct TimedHook<'a> {
    pub hook: &'a dyn Hook,
    pub metrics: &'a RuleMetrics,
}

#[async_trait]
impl Hook for TimedHook<'_> {
    fn implements(&self, hook: HookName) -> bool {
        self.hook.implements(hook)
    }

    async fn call(&self, call: &Call, lookup: Arc<dyn Lookup>) -> Outcome {
        self.call_and_check(call, lookup, &mut |_| None).await
    }

    async fn call_and_check(&self, call: &Call, lookup: Arc<dyn Lookup>, check: Check<'_>) -> Outcome {
        let started = Instant::now();
        let outcome = self.hook.call_and_check(call, lookup, check).await;
        self.metrics.hook_duration.observe(started.elapsed().as_secs_f64());
        outcome
    }
}
