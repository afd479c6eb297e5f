//! Names and describes the host's metrics, and renders them for a scrape.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Weak, atomic::Ordering},
};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric, text},
    metrics::{TypedMetric, counter::ConstCounter, gauge::ConstGauge},
    registry::Registry,
};
use wasmcontroller_core::{budget::Usage, explain::parent_state::ParentState, lifecycle::status::State};

use super::{
    Monitor,
    metrics::{CountsByLabel, EndpointMetrics, RuleMetrics, ShardMetrics, WebhookMetrics},
};
use crate::cache::CacheSize;

/// All metrics in Prometheus' text format, which every scraper and promtool can read.
pub fn render(monitor: &Monitor) -> String {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(Scrape::of(monitor)));
    let mut open_metrics = String::new();
    text::encode_registry(&mut open_metrics, &registry).expect("writing to a string cannot fail");
    to_prometheus_format(&open_metrics)
}

/// The library writes OpenMetrics. For these metrics the only difference is that its HELP and TYPE lines name a counter
/// without the `_total` suffix.
fn to_prometheus_format(open_metrics: &str) -> String {
    let mut text = open_metrics.to_owned();
    for line in open_metrics.lines() {
        if let Some(counter) = line.strip_prefix("# TYPE ").and_then(|rest| rest.strip_suffix(" counter")) {
            text = text.replace(&format!(" {counter} "), &format!(" {counter}_total "));
        }
    }
    text
}

/// The rules and caches that exist at the time of one scrape.
struct Scrape {
    leading: bool,
    shards: ShardMetrics,
    call_memory: Usage,
    rules: Vec<(String, Arc<RuleMetrics>)>,
    /// By rule and hook.
    webhooks: BTreeMap<(String, &'static str), Arc<WebhookMetrics>>,
    caches_by_resource: BTreeMap<String, CacheSize>,
}

impl fmt::Debug for Scrape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Scrape")
    }
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let out = &mut encoder;

        let Usage { total_bytes, reserved_bytes, waiting } = self.call_memory;
        for (name, help, value) in [
            ("leader", "Whether this host leads. Without shards, it alone runs the rules.", usize::from(self.leading)),
            ("shards", "How many shards the leader has published, or 0.", usize::from(self.shards.count)),
            ("shards_without_holder", "Shards whose parents no replica syncs.", self.shards.without_holder),
            ("call_memory_limit_bytes", "The memory that all calls share.", total_bytes),
            ("call_memory_reserved_bytes", "The part of it that is taken.", reserved_bytes),
            ("call_memory_waiting", "Syncs and loads that wait for it.", waiting),
        ] {
            let gauge = gauge(value);
            gauge.encode(out.encode_descriptor(
                &format!("wasmcontroller_{name}"),
                help,
                None,
                gauge.metric_type(),
            )?)?;
        }

        let held = self.shards.held.iter().map(|it| Series::new(&[("shard", &it.to_string())], gauge(1)));
        encode_family(out, "shard_held", "1 for each shard that this replica holds.", held.collect())?;

        encode_family(out, "rule_state", "1 for the state that the rule is in.", self.rule_states())?;

        encode_family(out, "parents", "Parents, by their state after their last sync.", self.parent_states())?;

        let successes = self.per_rule(|rule| rule.last_success.clone());
        encode_family(out, "last_successful_sync_timestamp_seconds", "When a sync last succeeded, or 0.", successes)?;

        let syncs = self.per_rule(|rule| rule.syncs.clone());
        encode_family(out, "syncs", "Syncs of parents.", syncs)?;

        let failures = self.per_rule_and_label("reason", |metrics| &metrics.failures_by_reason);
        encode_family(out, "sync_failures", "Syncs that failed.", failures)?;

        let durations = self.per_rule(|rule| rule.hook_duration.clone());
        encode_family(out, "hook_duration_seconds", "Time in a call of the hook, lookups included.", durations)?;

        let depths = self.per_rule(|rule| gauge(rule.sync_states().iter().map(|it| it.queue.depth()).sum::<usize>()));
        encode_family(out, "queue_depth", "Parents waiting for a sync.", depths)?;

        let waits = self.per_rule(|rule| rule.queue_wait.clone());
        encode_family(out, "queue_wait_seconds", "Time that a parent waited for its sync.", waits)?;

        let writes = self.per_rule_and_label("verb", |metrics| &metrics.writes_by_verb);
        encode_family(out, "writes", "Writes sent for parents and children.", writes)?;

        let skipped = self.per_rule(|rule| rule.skipped_writes.clone());
        encode_family(out, "writes_skipped", "Children that a sync had no need to write.", skipped)?;

        encode_family(out, "endpoint_requests", "Reads of endpoints, and requests to them.", self.endpoint_requests())?;

        let durations = self.per_endpoint(|endpoint| endpoint.duration.clone());
        encode_family(out, "endpoint_duration_seconds", "Time until an endpoint's whole answer.", durations)?;

        let waiting = self.per_endpoint(|endpoint| endpoint.waiting.clone());
        encode_family(out, "endpoint_waiting", "Parents waiting for a turn at an endpoint.", waiting)?;

        encode_family(out, "webhook_requests", "Requests from the API server.", self.webhook_requests())?;

        let durations = self.per_webhook(|webhook| webhook.duration.clone());
        encode_family(out, "webhook_duration_seconds", "Time to answer the API server.", durations)?;

        let objects = self.per_resource(|size| size.objects);
        encode_family(out, "cache_objects", "Objects in the watches' caches.", objects)?;

        let bytes = self.per_resource(|size| size.json_bytes);
        encode_family(out, "cache_bytes", "JSON in the watches' caches.", bytes)
    }
}

/// One time series of a metric family.
struct Series<M> {
    labels: Vec<(&'static str, String)>,
    metric: M,
}

impl<M> Series<M> {
    fn new(labels: &[(&'static str, &str)], metric: M) -> Self {
        Self { labels: labels.iter().map(|(name, value)| (*name, value.to_string())).collect(), metric }
    }
}

impl Scrape {
    fn of(monitor: &Monitor) -> Self {
        let mut rules = Vec::new();
        for (name, state) in monitor.rules.lock().iter() {
            if let Some(state) = state.upgrade() {
                rules.push((name.clone(), state));
            }
        }
        let all_watches: Vec<_> = monitor.watches.lock().iter().filter_map(Weak::upgrade).collect();
        let mut caches_by_resource = BTreeMap::new();
        for watches in all_watches {
            watches.add_sizes_to(&mut caches_by_resource);
        }
        Self {
            call_memory: monitor.call_memory.usage(),
            leading: monitor.leading.load(Ordering::Relaxed),
            shards: monitor.shards.lock().clone(),
            rules,
            webhooks: monitor.webhooks.as_ref().map(|webhooks| webhooks.table.metrics()).unwrap_or_default(),
            caches_by_resource,
        }
    }

    fn per_rule<M>(&self, metric: impl Fn(&RuleMetrics) -> M) -> Vec<Series<M>> {
        self.rules.iter().map(|(name, rule)| Series::new(&[("rule", name)], metric(rule))).collect()
    }

    fn per_rule_and_label(
        &self,
        label: &'static str,
        counts: impl Fn(&RuleMetrics) -> &CountsByLabel,
    ) -> Vec<Series<ConstCounter>> {
        let mut series = Vec::new();
        for (name, rule) in &self.rules {
            for (&value, &count) in counts(rule).lock().iter() {
                series.push(Series::new(&[("rule", name), (label, value)], ConstCounter::new(count)));
            }
        }
        series
    }

    /// For each rule and each state, 1 if the rule is in that state and 0 if not.
    fn rule_states(&self) -> Vec<Series<ConstGauge>> {
        let mut series = Vec::new();
        for (name, rule) in &self.rules {
            let current = *rule.state.lock();
            for state in State::ALL {
                series.push(Series::new(&[("rule", name), ("state", state.as_str())], gauge(current == Some(state))));
            }
        }
        series
    }

    fn parent_states(&self) -> Vec<Series<ConstGauge>> {
        let mut series = Vec::new();
        for (name, rule) in &self.rules {
            let counts: Vec<_> = rule.sync_states().iter().map(|it| it.count_parents()).collect();
            for state in ParentState::KNOWN_TO_HOST {
                let count = gauge(counts.iter().filter_map(|counts| counts.get(&state)).sum::<usize>());
                series.push(Series::new(&[("rule", name), ("state", state.as_str())], count));
            }
        }
        series
    }

    fn per_endpoint<M>(&self, metric: impl Fn(&EndpointMetrics) -> M) -> Vec<Series<M>> {
        let mut series = Vec::new();
        for (name, rule) in &self.rules {
            for (endpoint, metrics) in rule.endpoints.lock().iter() {
                series.push(Series::new(&[("rule", name), ("endpoint", endpoint)], metric(metrics)));
            }
        }
        series
    }

    fn endpoint_requests(&self) -> Vec<Series<ConstCounter>> {
        let mut series = Vec::new();
        for Series { labels, metric: counts } in self.per_endpoint(|endpoint| endpoint.requests.lock().clone()) {
            for ((method, status), count) in counts {
                let code = status.map_or("none".to_owned(), |status| status.to_string());
                let labels = [labels.clone(), vec![("method", method.to_string()), ("code", code)]].concat();
                series.push(Series { labels, metric: ConstCounter::new(count) });
            }
        }
        series
    }

    fn per_webhook<M>(&self, metric: impl Fn(&WebhookMetrics) -> M) -> Vec<Series<M>> {
        self.webhooks
            .iter()
            .map(|((rule, hook), it)| Series::new(&[("rule", rule), ("hook", hook)], metric(it)))
            .collect()
    }

    fn webhook_requests(&self) -> Vec<Series<ConstCounter>> {
        let mut series = Vec::new();
        for Series { labels, metric: counts } in self.per_webhook(|webhook| webhook.requests_by_result.lock().clone()) {
            for (result, count) in counts {
                let labels = [labels.clone(), vec![("result", result.to_owned())]].concat();
                series.push(Series { labels, metric: ConstCounter::new(count) });
            }
        }
        series
    }

    fn per_resource(&self, value: impl Fn(&CacheSize) -> usize) -> Vec<Series<ConstGauge>> {
        let mut series = Vec::new();
        for (resource, size) in &self.caches_by_resource {
            series.push(Series::new(&[("resource", resource)], gauge(value(size))));
        }
        series
    }
}

fn gauge(value: impl TryInto<i64>) -> ConstGauge {
    ConstGauge::new(value.try_into().unwrap_or(i64::MAX))
}

/// Writes the metric family `wasmcontroller_NAME`.
fn encode_family<M: EncodeMetric + TypedMetric>(
    encoder: &mut DescriptorEncoder<'_>,
    name: &str,
    help: &str,
    series: Vec<Series<M>>,
) -> fmt::Result {
    let name = format!("wasmcontroller_{name}");
    let mut family = encoder.encode_descriptor(&name, help, None, M::TYPE)?;
    for Series { labels, metric } in &series {
        metric.encode(family.encode_family(labels)?)?;
    }
    Ok(())
}
