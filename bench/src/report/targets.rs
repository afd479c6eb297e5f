//! The targets apart from those for the job. One about watches or failures is judged on the worst round.

use std::fmt;

use super::{
    spread::{Spread, by_round, count, figure, paired_ratio},
    table,
};
use crate::{
    contender::Contender::{self, ControllerRuntime, Module, Script},
    parts::{
        Results, calls,
        converge::Run,
        shards, tenants,
        webhook::{Load, Server},
        worst::CAP_MEBIBYTES,
    },
};

#[derive(Clone, Copy)]
pub enum Limit {
    AtMost(f64),
    Under(f64),
    AtLeast(f64),
}

use Limit::{AtLeast, AtMost, Under};

impl Limit {
    pub fn is_met_by(self, value: f64) -> bool {
        match self {
            AtMost(limit) => value <= limit,
            Under(limit) => value < limit,
            AtLeast(limit) => value >= limit,
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            AtMost(limit) => write!(f, "at most {limit}"),
            Under(limit) => write!(f, "under {limit}"),
            AtLeast(limit) => write!(f, "at least {limit}"),
        }
    }
}

struct Target {
    measure: String,
    limit: Limit,
    /// For the Rust module and for the script, where it applies and was measured.
    values: [Option<f64>; 2],
}

impl Target {
    fn new(measure: impl Into<String>, limit: Limit, value: impl Fn(Contender) -> Option<f64>) -> Self {
        Self { measure: measure.into(), limit, values: [Module, Script].map(value) }
    }

    /// For a part that only the script runs, from its figure in each round.
    fn of_script(measure: impl Into<String>, limit: Limit, figures: impl Iterator<Item = f64>) -> Self {
        Self { measure: measure.into(), limit, values: [None, Spread::of(figures).map(|spread| spread.median)] }
    }

    fn row(&self) -> Option<Vec<String>> {
        let is_met =
            self.values.into_iter().flatten().map(|value| self.limit.is_met_by(value)).reduce(|a, b| a && b)?;
        let verdict = if is_met { "Met" } else { "**Missed**" };
        let [module, script] = self.values.map(|value| value.map(figure).unwrap_or_default());
        Some(vec![self.measure.clone(), self.limit.to_string(), module, script, verdict.into()])
    }
}

pub fn table_of(results: &Results) -> String {
    let targets = of_calls(results).into_iter().chain([of_operators(results)]);
    let further = [of_growth, of_webhooks, of_tenants, of_shards].into_iter().flat_map(|targets| targets(results));
    let rows = targets.chain(further).filter_map(|target| target.row());
    table("Other targets", &["Measure", "Target", "Module", "Script", ""], rows)
}

fn of_operators(results: &Results) -> Target {
    let memory = |contender| -> Vec<f64> {
        results.operators.iter().filter(|run| run.contender == contender).map(|run| run.peak_mebibytes).collect()
    };
    let measure = format!("{} operators: peak memory ÷ controller-runtime's", results.sizes.operators);
    Target::new(measure, AtMost(0.1), |host| paired_ratio(&memory(host), &memory(ControllerRuntime)))
}

fn of_calls(results: &Results) -> [Target; 4] {
    let microseconds = |hook: &str| -> Vec<f64> {
        results.calls.iter().filter(|cost| cost.hook == hook).map(|cost| cost.median_microseconds).collect()
    };
    let targets = [
        ("Rust", calls::RUST, AtMost(0.5), Module),
        ("Go", calls::GO, Under(5.0), Module),
        ("JavaScript", calls::JAVASCRIPT_SCRIPT, AtMost(1.0), Script),
        ("Python", calls::PYTHON_SCRIPT, Under(5.0), Script),
    ];
    targets.map(|(language, hook, limit, form)| {
        let ratio = paired_ratio(&microseconds(hook), &microseconds(calls::NODE));
        Target::new(format!("A call in {language} ÷ Node's"), limit, |host| ratio.filter(|_| host == form))
    })
}

fn of_growth(results: &Results) -> Vec<Target> {
    let (small, large) = (results.sizes.small, results.sizes.large);
    let both_sizes = |host, measure: fn(&Run) -> f64| {
        let median = |runs: &[Run]| Some(Spread::of(by_round(runs, host, |run| Some(measure(run))))?.median);
        median(&results.small).zip(median(&results.large))
    };
    let resyncs = |host| results.resync.iter().filter(move |run| run.contender == host);
    let slowdown = |host| Some(Spread::of(resyncs(host).map(|run| run.busy.p99 / run.idle.p99))?.median);
    let children = |index: usize| Some(Spread::of(results.children.iter().map(|seconds| seconds[index]))?.median);
    let (rules, runs) = (count(results.sizes.rules), || results.rules.iter());
    let of_script = |value: Option<f64>| move |host| value.filter(|_| host == Script);
    let memory = Spread::of(runs().map(|run| run.peak_mebibytes)).map(|spread| spread.median);
    let watches = runs().map(|run| run.most_watches_of_a_kind).max().map(|most| most as f64);
    let more_children = children(1).zip(children(0)).map(|(more, fewer)| more / fewer);
    let beside_worst = Spread::of(results.worst.iter().map(|run| run.busy.p99 / run.idle.p99));
    let worst_memory = Spread::of(results.worst.iter().map(|run| run.peak_mebibytes));
    vec![
        Target::new("KiB for each further parent", AtMost(12.0), |host| {
            both_sizes(host, |run| run.peak_mebibytes)
                .map(|(less, more)| (more - less) * 1024.0 / (large - small) as f64)
        }),
        Target::new(format!("{rules} rules: MiB"), AtMost(100.0), of_script(memory)),
        Target::new(format!("{rules} rules: watches of one kind"), AtMost(1.0), of_script(watches)),
        Target::new("p99 of an edit during a resync ÷ idle", AtMost(5.0), slowdown),
        Target::new("Writes on a resync", AtMost(0.0), |host| Some(resyncs(host).map(|run| run.writes).max()? as f64)),
        Target::new("Ten times the parents: CPU ratio", AtMost(12.0), |host| {
            both_sizes(host, |run| run.creation.cpu_seconds).map(|(less, more)| more / less)
        }),
        Target::new("Ten times the children: CPU ratio", AtMost(12.0), of_script(more_children)),
        Target::new(
            "p99 of an edit beside the worst modules ÷ idle",
            AtMost(5.0),
            of_script(beside_worst.map(|it| it.median)),
        ),
        Target::new(
            "MiB with the worst modules",
            AtMost(CAP_MEBIBYTES as f64),
            of_script(worst_memory.map(|it| it.most)),
        ),
    ]
}

fn of_webhooks(results: &Results) -> Vec<Target> {
    let p99 = |server, load| Some(results.webhook_spread(server, load, |run| Some(run.checked.p99))?.median);
    let ratio = |load| Some(p99(Server::Host, load)? / p99(Server::ControllerRuntime, load)?);
    let failures = results.webhook.iter().filter(|run| run.server == Server::Host).map(|run| run.failures).max();
    let target =
        |measure, limit, value: Option<f64>| Target::new(measure, limit, |host| value.filter(|_| host == Script));
    vec![
        target("p99 of a validated create ÷ controller-runtime's", AtMost(1.0), ratio(Load::Idle)),
        target("p99 of a validated create during a resync ÷ controller-runtime's", AtMost(1.0), ratio(Load::Resync)),
        target("Valid creates refused or timed out", AtMost(0.0), failures.map(|most| most as f64)),
    ]
}

fn of_tenants(results: &Results) -> Vec<Target> {
    let slowdown = |run: &tenants::Run| {
        let ratios = run.beside_greedy.iter().flat_map(|busy| {
            [busy.of_administrator.p99 / run.idle.of_administrator.p99, busy.of_tenant.p99 / run.idle.of_tenant.p99]
        });
        ratios.fold(0.0, f64::max)
    };
    let memory = results.tenants.iter().map(|run| run.peak_mebibytes_of_many);
    vec![
        Target::of_script(
            "p99 of an edit beside a tenant at every limit ÷ idle",
            AtMost(5.0),
            results.tenants.iter().map(slowdown),
        ),
        Target::of_script(format!("{} tenants: MiB", results.sizes.tenants()), AtMost(300.0), memory),
    ]
}

fn of_shards(results: &Results) -> Vec<Target> {
    const LEASE_SECONDS: f64 = 15.0;
    let Some(first) = results.shards.first() else { return Vec::new() };
    let target = |measure: &str, limit, value: &dyn Fn(&shards::Run) -> f64| {
        Target::of_script(format!("Shards: {measure}"), limit, results.shards.iter().map(value))
    };
    let throughput_of_each = |it: &shards::Throughput| it.syncs_a_second / it.replicas as f64;
    let mut targets = vec![
        target("a replica's CPU ÷ a single host's", AtMost(0.45), &|run| {
            run.sharded.cpu_seconds / run.single.cpu_seconds
        }),
        target("its memory above idle ÷ a single host's", AtMost(0.45), &|run| {
            run.sharded.mebibytes_above_idle / run.single.mebibytes_above_idle
        }),
        target("calls a parent", AtMost(4.0), &|run| run.sharded.calls_a_parent),
        target("a replica's syncs of a costly hook ÷ those of one alone", AtLeast(0.9), &|run| {
            throughput_of_each(&run.throughput[1]) / throughput_of_each(&run.throughput[0])
        }),
    ];
    for (index, handover) in first.handovers.iter().enumerate() {
        let served =
            |event: &str| format!("seconds until served after {event}, with {} parents", count(handover.parents));
        targets.push(target(&served("an exit"), AtMost(2.0), &|run| run.handovers[index].after_exit));
        targets.push(target(&served("a kill"), AtMost(LEASE_SECONDS + 5.0), &|run| run.handovers[index].after_kill));
    }
    targets
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parts::{Sizes, resync::Latency, webhook};

    #[test]
    fn a_webhook_is_compared_under_the_same_load_and_only_the_hosts_failures_count() {
        let run = |server, load, p99, failures| webhook::Run {
            server,
            load,
            checked: Latency { median: 1.0, p99 },
            unchecked: Latency { median: 1.0, p99: 1.0 },
            creates: 100,
            failures,
            cores: 1.0,
            syncs_per_second: None,
        };
        let webhook = vec![
            run(Server::Host, Load::Idle, 4.0, 0),
            run(Server::ControllerRuntime, Load::Idle, 5.0, 7),
            run(Server::Host, Load::Resync, 30.0, 0),
            run(Server::ControllerRuntime, Load::Resync, 20.0, 0),
            run(Server::Host, Load::Spinning, 9.0, 1),
        ];
        let results = Results { sizes: Sizes::of(1000), webhook, ..Results::default() };
        assert_eq!(
            table_of(&results).lines().skip(4).collect::<Vec<_>>(),
            [
                "| p99 of a validated create ÷ controller-runtime's | at most 1 |  | 0.80 | Met |",
                "| p99 of a validated create during a resync ÷ controller-runtime's | at most 1 |  | 1.50 | **Missed** |",
                "| Valid creates refused or timed out | at most 0 |  | 1 | **Missed** |",
            ]
        );
    }
}
