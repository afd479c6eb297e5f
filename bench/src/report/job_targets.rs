//! The targets for the job, in each of its forms. One about calls or writes is judged on the worst round.

use super::{
    spread::{Measure, Spread, by_round, figure, paired_ratio},
    table,
    targets::Limit::{self, AtMost, Under},
};
use crate::{
    contender::Contender::{self, BareModule, BareScript, ControllerRuntime, Floor, Kopf, KubeRs, Module, Script},
    parts::{Results, converge::Run},
};

struct Target {
    name: &'static str,
    limit: Limit,
    hosts: &'static [Contender],
    measure: Measure,
    /// In each round, the host's figure is divided by the least of theirs. With none, it stands by itself.
    rivals: &'static [Contender],
}

const HOSTS: &[Contender] = &[Module, Script, BareModule, BareScript];
const PEERS: &[Contender] = &Contender::PEERS;

const SECONDS: Measure = |run| Some(run.creation.seconds);
const EDIT_SECONDS: Measure = |run| Some(run.edit?.seconds);
const RESTART_SECONDS: Measure = |run| Some(run.restart?.seconds);
const CPU: Measure = |run| Some(run.creation.cpu_seconds);
const API_SERVER_CPU: Measure = |run| Some(run.creation.api_server_cpu_seconds);
const MEMORY: Measure = |run| Some(run.peak_mebibytes);
const CALLS: Measure = |run| Some(run.creation.calls as f64 / run.parents as f64);
const NEEDLESS_WRITES: Measure = |run| Some(run.restart?.writes as f64);

const TARGETS: [Target; 11] = [
    Target::new("Time for creation ÷ the fastest peer's", AtMost(1.1), HOSTS, SECONDS, PEERS),
    Target::new("Time for creation ÷ the floor's", AtMost(1.2), HOSTS, SECONDS, &[Floor]),
    Target::new("Time for an edit of all ÷ the fastest peer's", Under(1.0), HOSTS, EDIT_SECONDS, PEERS),
    Target::new("Time for a restart ÷ the fastest peer's", Under(1.0), HOSTS, RESTART_SECONDS, PEERS),
    Target::new("CPU ÷ controller-runtime's", AtMost(0.9), &[Script, BareScript], CPU, &[ControllerRuntime]),
    Target::new("CPU ÷ kube-rs's", AtMost(1.0), &[Module, BareModule], CPU, &[KubeRs]),
    Target::new(
        "The API server's CPU ÷ controller-runtime's",
        AtMost(1.15),
        HOSTS,
        API_SERVER_CPU,
        &[ControllerRuntime],
    ),
    Target::new(
        "The API server's CPU ÷ the least of kube-rs's and Kopf's",
        Under(1.0),
        HOSTS,
        API_SERVER_CPU,
        &[KubeRs, Kopf],
    ),
    Target::new("Peak memory ÷ controller-runtime's", AtMost(0.75), HOSTS, MEMORY, &[ControllerRuntime]),
    Target::new("Calls a parent", AtMost(4.0), HOSTS, CALLS, &[]),
    Target::new("Writes on a restart", AtMost(0.0), HOSTS, NEEDLESS_WRITES, &[]),
];

impl Target {
    const fn new(
        name: &'static str,
        limit: Limit,
        hosts: &'static [Contender],
        measure: Measure,
        rivals: &'static [Contender],
    ) -> Self {
        Self { name, limit, hosts, measure, rivals }
    }

    /// `None` if the target is not about this host, or was not measured.
    fn value(&self, runs: &[Run], host: Contender) -> Option<f64> {
        if !self.hosts.contains(&host) {
            return None;
        }
        let figures = by_round(runs, host, self.measure);
        if self.rivals.is_empty() {
            return Some(Spread::of(figures)?.most);
        }
        let rivals: Vec<Vec<f64>> = self.rivals.iter().map(|rival| by_round(runs, *rival, self.measure)).collect();
        let least_in =
            |round: usize| rivals.iter().filter_map(|rival| rival.get(round).copied()).min_by(f64::total_cmp);
        let least: Vec<f64> = (0..figures.len()).map_while(least_in).collect();
        paired_ratio(&figures, &least)
    }

    fn cell(&self, runs: &[Run], host: Contender) -> String {
        match self.value(runs, host) {
            Some(value) if self.limit.is_met_by(value) => figure(value),
            Some(value) => format!("**{}**", figure(value)),
            None => String::new(),
        }
    }
}

pub fn table_of(results: &Results) -> String {
    table_for("Targets for the job, with misses in bold", [Module, Script], results)
}

pub fn bare_table_of(results: &Results) -> String {
    table_for("The same targets for the bare host", [BareModule, BareScript], results)
}

/// `hosts` run the Rust module and the script.
fn table_for(title: &str, hosts: [Contender; 2], results: &Results) -> String {
    let has_a_host = |runs: &[Run]| runs.iter().any(|run| hosts.contains(&run.contender));
    let jobs: Vec<_> = results.jobs().into_iter().filter(|(_, _, runs)| has_a_host(runs)).collect();
    let columns: Vec<String> =
        jobs.iter().flat_map(|(job, ..)| [format!("{job}: Rust"), "JavaScript".into()]).collect();
    let heads: Vec<&str> = ["Measure", "Target"].into_iter().chain(columns.iter().map(String::as_str)).collect();
    let rows = TARGETS.iter().filter_map(|target| {
        let cells: Vec<String> =
            jobs.iter().flat_map(|(_, _, runs)| hosts.map(|host| target.cell(runs, host))).collect();
        let was_measured = cells.iter().any(|cell| !cell.is_empty());
        was_measured.then(|| [vec![target.name.into(), target.limit.to_string()], cells].concat())
    });
    table(title, &heads, rows)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parts::{Sizes, cost::Cost};

    fn row_for(measure: &str, small: Vec<Run>) -> Option<String> {
        let table = table_of(&Results { sizes: Sizes::of(1000), small, ..Results::default() });
        table.lines().find_map(|line| Some(line.strip_prefix(&format!("| {measure} "))?.to_owned()))
    }

    fn run(contender: Contender, seconds: f64, writes: usize) -> Run {
        let cost = Cost { seconds, writes, ..Cost::default() };
        Run {
            contender,
            parents: 1000,
            creation: cost,
            edit: None,
            restart: Some(cost),
            peak_mebibytes: 1.0,
            anonymous_mebibytes: 1.0,
        }
    }

    #[test]
    fn a_host_is_compared_with_the_fastest_peer_of_the_same_round() {
        let round = |module, manager, kube_rs| {
            [run(Module, module, 0), run(ControllerRuntime, manager, 0), run(KubeRs, kube_rs, 0), run(Floor, 1.0, 0)]
        };
        // The ratios are 1.05, 1.5 and 1. The ratio of the medians would be 1.5.
        let runs = [round(10.5, 10.0, 20.0), round(15.0, 30.0, 10.0), round(30.0, 30.0, 40.0)];
        let row = row_for("Time for creation ÷ the fastest peer's", runs.into_iter().flatten().collect());
        assert_eq!(row.unwrap(), "| at most 1.1 | 1.05 |  |");
    }

    #[test]
    fn the_bare_host_has_a_table_of_its_own() {
        let small = vec![run(Module, 3.0, 0), run(BareScript, 2.0, 0), run(KubeRs, 1.0, 0)];
        let results = Results { sizes: Sizes::of(1000), small, ..Results::default() };
        assert!(table_of(&results).contains("| Time for creation ÷ the fastest peer's | at most 1.1 | **3** |  |"));
        assert!(
            bare_table_of(&results).contains("| Time for creation ÷ the fastest peer's | at most 1.1 |  | **2** |")
        );
    }

    #[test]
    fn one_round_with_a_write_misses_the_target_and_a_ratio_with_no_rival_is_left_out() {
        let runs = || vec![run(Module, 1.0, 0), run(Script, 1.0, 0), run(Module, 1.0, 1), run(Module, 1.0, 0)];
        assert_eq!(row_for("Writes on a restart", runs()).unwrap(), "| at most 0 | **1** | 0 |");
        assert_eq!(row_for("Time for creation ÷ the floor's", runs()), None);
    }
}
