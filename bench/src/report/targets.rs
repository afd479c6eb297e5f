//! Each target, judged on the medians. One about writes, calls, watches or failures is judged on the worst round.

use super::{
    spread::{Spread, count, figure},
    table,
};
use crate::{
    contender::Contender::{self, Floor, Kopf, KubeRs, Module, Script},
    parts::{
        Results,
        converge::Run,
        webhook::{Load, Server},
        worst::CAP_MEBIBYTES,
    },
};

#[derive(Clone, Copy)]
enum Limit {
    AtMost(f64),
    Under(f64),
}

use Limit::{AtMost, Under};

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

    fn row(&self) -> Option<Vec<String>> {
        let worst = self.values.into_iter().flatten().max_by(f64::total_cmp)?;
        let (limit, is_met) = match self.limit {
            AtMost(limit) => (format!("at most {limit}"), worst <= limit),
            Under(limit) => (format!("under {limit}"), worst < limit),
        };
        let [module, script] = self.values.map(|value| value.map(figure).unwrap_or_default());
        Some(vec![self.measure.clone(), limit, module, script, if is_met { "Met" } else { "**Missed**" }.into()])
    }
}

pub fn table_of(results: &Results) -> String {
    let targets = [results.sizes.small, results.sizes.large].into_iter().flat_map(|parents| at_size(results, parents));
    let rows = targets.chain(of_growth(results)).chain(of_webhooks(results)).filter_map(|target| target.row());
    table("Targets", &["Measure", "Target", Module.label(), Script.label(), ""], rows)
}

fn at_size(results: &Results, parents: usize) -> Vec<Target> {
    let ratio = |host, rival, measure: fn(&Run) -> f64| {
        Some(results.spread(host, parents, measure)?.median / results.spread(rival, parents, measure)?.median)
    };
    let worst = |host, measure: fn(&Run) -> Option<f64>| Some(results.spread(host, parents, measure)?.most);
    let (seconds, cpu) = (|run: &Run| run.seconds, |run: &Run| run.cpu_seconds);
    let idle_writes =
        |run: &Run| Some((run.restart_writes? + run.resync.as_ref().map_or(0, |resync| resync.writes)) as f64);
    let at = |measure: &str| format!("{}: {measure}", count(parents));
    let is_small = parents == results.sizes.small;
    let idle = if is_small { "writes on a restart" } else { "writes on a restart and a resync" };
    vec![
        Target::new(at("time ÷ the floor's"), AtMost(1.2), |host| ratio(host, Floor, seconds)),
        Target::new(at("time ÷ kube-rs's"), Under(1.0), |host| ratio(host, KubeRs, seconds)),
        Target::new(at("time ÷ Kopf's"), Under(1.0), |host| ratio(host, Kopf, seconds)),
        Target::new(at("calls a parent"), AtMost(4.0), |host| worst(host, |run| Some(run.calls_per_parent))),
        Target::new(at(idle), AtMost(0.0), |host| worst(host, idle_writes)),
        Target::new(at("CPU ÷ kube-rs's"), AtMost(1.0), |host| ratio(host, KubeRs, cpu).filter(|_| host == Module)),
        Target::new(at("CPU ÷ Kopf's"), AtMost(0.25), |host| ratio(host, Kopf, cpu).filter(|_| host == Script)),
        Target::new(at("memory ÷ Kopf's"), AtMost(0.5), |host| {
            ratio(host, Kopf, |run| run.peak_mebibytes).filter(|_| is_small)
        }),
    ]
}

fn of_growth(results: &Results) -> Vec<Target> {
    let (small, large) = (results.sizes.small, results.sizes.large);
    let both_sizes = |host, measure: fn(&Run) -> f64| {
        Some((results.spread(host, small, measure)?.median, results.spread(host, large, measure)?.median))
    };
    let slowdown = |host| {
        let busy = results.spread(host, large, |run| Some(run.resync.as_ref()?.busy.p99))?;
        Some(busy.median / results.spread(host, large, |run| Some(run.resync.as_ref()?.idle.p99))?.median)
    };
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
        Target::new("Ten times the parents: CPU ratio", AtMost(12.0), |host| {
            both_sizes(host, |run| run.cpu_seconds).map(|(less, more)| more / less)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parts::{Sizes, resync::Latency, webhook};

    fn run(contender: Contender, seconds: f64, restart_writes: usize) -> Run {
        Run {
            contender,
            parents: 1000,
            seconds,
            cpu_seconds: 1.0,
            calls_per_parent: 4.0,
            other_calls: 0,
            peak_mebibytes: 1.0,
            restart_writes: Some(restart_writes),
            resync: None,
        }
    }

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
        let mut results = Results::new(Sizes::of(1000), 1);
        results.webhook = vec![
            run(Server::Host, Load::Idle, 4.0, 0),
            run(Server::ControllerRuntime, Load::Idle, 5.0, 7),
            run(Server::Host, Load::Resync, 30.0, 0),
            run(Server::ControllerRuntime, Load::Resync, 20.0, 0),
            run(Server::Host, Load::Spinning, 9.0, 1),
        ];
        assert_eq!(
            table_of(&results).lines().skip(4).collect::<Vec<_>>(),
            [
                "| p99 of a validated create ÷ controller-runtime's | at most 1 |  | 0.80 | Met |",
                "| p99 of a validated create during a resync ÷ controller-runtime's | at most 1 |  | 1.50 | **Missed** |",
                "| Valid creates refused or timed out | at most 0 |  | 1 | **Missed** |",
            ]
        );
    }

    #[test]
    fn a_target_is_missed_if_either_host_misses_it_and_left_out_if_it_was_not_measured() {
        let mut results = Results::new(Sizes::of(1000), 3);
        results.runs = vec![run(Floor, 10.0, 0), run(Script, 12.5, 0)];
        results.runs.extend([(11.0, 0), (30.0, 1), (10.0, 0)].map(|(seconds, writes)| run(Module, seconds, writes)));
        assert_eq!(
            table_of(&results).lines().skip(4).collect::<Vec<_>>(),
            [
                "| 1,000: time ÷ the floor's | at most 1.2 | 1.10 | 1.25 | **Missed** |",
                "| 1,000: calls a parent | at most 4 | 4 | 4 | Met |",
                "| 1,000: writes on a restart | at most 0 | 1 | 0 | **Missed** |",
            ]
        );
    }
}
