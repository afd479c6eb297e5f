//! The host's metrics. Their labels are rules, kinds and fixed words, never the name of an object.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Weak, atomic::Ordering},
    time::Instant,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric, text},
    metrics::{
        TypedMetric,
        counter::{ConstCounter, Counter},
        gauge::ConstGauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use wasmcontroller_core::{
    hook::call::{Call, Check, Hook, HookName, Lookup, Outcome},
    rule::resolved::ResolvedRule,
    sync::{action::Step, driver::Report},
};

use super::Monitor;
use crate::{controller::SyncState, lifecycle::status::State};

pub struct RuleMetrics {
    syncs: Counter,
    failures: Mutex<BTreeMap<&'static str, u64>>,
    writes: Mutex<BTreeMap<&'static str, u64>>,
    skipped_writes: Counter,
    hook_duration: Histogram,
    pub queue_wait: Histogram,
    pub state: Mutex<Option<State>>,
}

impl Default for RuleMetrics {
    fn default() -> Self {
        let (syncs, failures, writes, skipped_writes, state) = Default::default();
        // From a quarter of a millisecond to over a minute.
        let seconds = || Histogram::new(exponential_buckets(0.00025, 4.0, 10));
        Self { syncs, failures, writes, skipped_writes, hook_duration: seconds(), queue_wait: seconds(), state }
    }
}

impl RuleMetrics {
    pub fn count_sync(&self, rule: &ResolvedRule, report: &Report) {
        self.syncs.inc();
        if let Some(problem) = report.problems.first() {
            *self.failures.lock().entry(problem.reason.as_str()).or_default() += 1;
        } else {
            let written: std::collections::BTreeSet<_> = report.writes.iter().map(|write| &write.address).collect();
            let unwritten = report.observed.children(rule).filter(|child| !written.contains(&child.address));
            self.skipped_writes.inc_by(unwritten.count() as u64);
        }
    }

    pub fn count_write(&self, step: Step) {
        let verb = match step {
            Step::Read => return,
            Step::Create => "create",
            Step::Update | Step::Claim => "update",
            Step::Replace | Step::Delete => "delete",
            Step::AddFinalizer | Step::Release | Step::AnnotateConditions | Step::Patch => "patch",
            Step::Status | Step::SecondStatus => "status",
        };
        *self.writes.lock().entry(verb).or_default() += 1;
    }
}

/// A hook whose calls are timed.
pub struct Timed<'a>(pub &'a dyn Hook, pub &'a RuleMetrics);

#[async_trait]
impl Hook for Timed<'_> {
    fn implements(&self, hook: HookName) -> bool {
        self.0.implements(hook)
    }

    async fn call(&self, call: &Call, lookup: Arc<dyn Lookup>) -> Outcome {
        self.call_and_check(call, lookup, &mut |_| None).await
    }

    async fn call_and_check(&self, call: &Call, lookup: Arc<dyn Lookup>, check: Check<'_>) -> Outcome {
        let started = Instant::now();
        let outcome = self.0.call_and_check(call, lookup, check).await;
        self.1.hook_duration.observe(started.elapsed().as_secs_f64());
        outcome
    }
}

/// Prometheus' text format, which every scraper and promtool read.
pub fn exposition(monitor: &Monitor) -> String {
    let rules = monitor.rules.lock().iter().filter_map(|(name, desk)| Some((name.clone(), desk.upgrade()?))).collect();
    let caches = Weak::upgrade(&monitor.watches.lock()).map(|watches| watches.sizes()).unwrap_or_default();
    let mut registry = Registry::default();
    registry.register_collector(Box::new(Scrape { leading: monitor.leading.load(Ordering::Relaxed), rules, caches }));
    let mut open_metrics = String::new();
    text::encode_registry(&mut open_metrics, &registry).expect("writing to a string cannot fail");

    // The library writes OpenMetrics, which differs here only in describing a counter without its suffix.
    let counters: Vec<&str> =
        open_metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" counter")).collect();
    counters
        .iter()
        .fold(open_metrics.clone(), |text, name| text.replace(&format!(" {name} "), &format!(" {name}_total ")))
}

struct Scrape {
    leading: bool,
    rules: Vec<(String, Arc<SyncState>)>,
    /// Objects and bytes, by resource.
    caches: BTreeMap<String, (usize, usize)>,
}

impl fmt::Debug for Scrape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Scrape")
    }
}

type Labels<'a> = Vec<(&'static str, &'a str)>;

impl Scrape {
    /// `series` gives a rule's values, each with its further label if it has one.
    fn by_rule<M>(
        &self,
        series: impl Fn(&SyncState) -> Vec<(Option<(&'static str, &'static str)>, M)>,
    ) -> Vec<(Labels<'_>, M)> {
        let all = self.rules.iter().flat_map(|(name, desk)| series(desk).into_iter().map(move |one| (name, one)));
        all.map(|(name, (label, metric))| ([("rule", name.as_str())].into_iter().chain(label).collect(), metric))
            .collect()
    }

    fn each_rule<M>(&self, metric: impl Fn(&SyncState) -> M) -> Vec<(Labels<'_>, M)> {
        self.by_rule(|desk| vec![(None, metric(desk))])
    }

    fn counts(
        &self,
        label: &'static str,
        counts: impl Fn(&RuleMetrics) -> &Mutex<BTreeMap<&'static str, u64>>,
    ) -> Vec<(Labels<'_>, ConstCounter)> {
        self.by_rule(|desk| {
            counts(&desk.metrics)
                .lock()
                .iter()
                .map(|(value, count)| (Some((label, *value)), ConstCounter::new(*count)))
                .collect()
        })
    }

    fn by_resource(&self, pick: fn(&(usize, usize)) -> usize) -> Vec<(Labels<'_>, ConstGauge)> {
        self.caches.iter().map(|(resource, size)| (vec![("resource", resource.as_str())], gauge(pick(size)))).collect()
    }
}

fn gauge(value: impl TryInto<i64>) -> ConstGauge {
    ConstGauge::new(value.try_into().unwrap_or(i64::MAX))
}

fn family<M: EncodeMetric + TypedMetric>(
    encoder: &mut DescriptorEncoder<'_>,
    name: &str,
    help: &str,
    series: Vec<(Labels<'_>, M)>,
) -> fmt::Result {
    let name = format!("wasmcontroller_{name}");
    let mut family = encoder.encode_descriptor(&name, help, None, M::TYPE)?;
    series.iter().try_for_each(|(labels, metric)| metric.encode(family.encode_family(labels)?))
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let out = &mut encoder;
        let leader = gauge(self.leading);
        leader.encode(out.encode_descriptor(
            "wasmcontroller_leader",
            "Whether this host runs the rules.",
            None,
            leader.metric_type(),
        )?)?;
        let states = |desk: &SyncState| {
            let current = *desk.metrics.state.lock();
            State::ALL.map(|state| (Some(("state", state.as_str())), gauge(current == Some(state)))).into()
        };
        family(out, "rule_state", "1 for the state that the rule is in.", self.by_rule(states))?;
        family(out, "syncs", "Syncs of parents.", self.each_rule(|desk| desk.metrics.syncs.clone()))?;
        family(out, "sync_failures", "Syncs that failed.", self.counts("reason", |metrics| &metrics.failures))?;
        family(
            out,
            "hook_duration_seconds",
            "Time in a call of the hook, lookups included.",
            self.each_rule(|desk| desk.metrics.hook_duration.clone()),
        )?;
        family(out, "queue_depth", "Parents waiting for a sync.", self.each_rule(|desk| gauge(desk.queue.depth())))?;
        family(
            out,
            "queue_wait_seconds",
            "Time that a parent waited for its sync.",
            self.each_rule(|desk| desk.metrics.queue_wait.clone()),
        )?;
        family(out, "writes", "Writes sent for parents and children.", self.counts("verb", |metrics| &metrics.writes))?;
        family(
            out,
            "writes_skipped",
            "Children that a sync had no need to write.",
            self.each_rule(|desk| desk.metrics.skipped_writes.clone()),
        )?;
        family(out, "cache_objects", "Objects in the watches' caches.", self.by_resource(|size| size.0))?;
        family(out, "cache_bytes", "JSON in the watches' caches.", self.by_resource(|size| size.1))
    }
}
