//! The figures of the job, side by side for every contender. A part that was not run has no table.

use clap::ValueEnum;

use super::{
    row,
    spread::{Spread, by_round, count},
    table,
};
use crate::{
    contender::Contender,
    parts::{Part, Results, converge::Run, cost::Cost, idle, operators},
};

type Work = fn(&Run) -> Option<Cost>;

const WORK: [(&str, Work); 3] =
    [("Creation", |run| Some(run.creation)), ("An edit of all", |run| run.edit), ("A restart", |run| run.restart)];

pub fn jobs(results: &Results) -> String {
    let heads = [
        "",
        "Seconds",
        "CPU seconds",
        "The API server's",
        "Calls a parent",
        "Other calls",
        "Peak MiB",
        "Anonymous MiB",
    ];
    let tables = results.jobs().map(|(job, part, runs)| table(&results.title(part, &job), &heads, rows_of_job(runs)));
    tables.into_iter().filter(|table| !table.is_empty()).collect::<Vec<_>>().join("\n")
}

fn rows_of_job(runs: &[Run]) -> Vec<Vec<String>> {
    let measures: [fn(&Run, Cost) -> f64; 7] = [
        |_, cost| cost.seconds,
        |_, cost| cost.cpu_seconds,
        |_, cost| cost.api_server_cpu_seconds,
        |run, cost| cost.calls as f64 / run.parents as f64,
        |_, cost| cost.other_calls as f64,
        |run, _| run.peak_mebibytes,
        |run, _| run.anonymous_mebibytes,
    ];
    let mut rows = Vec::new();
    for (index, (name, work)) in WORK.into_iter().enumerate() {
        for &contender in Contender::value_variants() {
            let mut figures =
                measures.map(|measure| Spread::of(by_round(runs, contender, |run| Some(measure(run, work(run)?)))));
            // A run has one figure for each kind of memory, which its first row shows.
            if index > 0 {
                figures[5..].fill(None);
            }
            rows.extend(row(&format!("{name}: {}", contender.label()), figures));
        }
    }
    rows
}

pub fn idle(results: &Results) -> String {
    let heads = ["", "CPU ms", "The API server's", "Calls", "MiB"];
    let measures: [fn(&idle::Run) -> f64; 4] = [
        |run| run.cost.cpu_seconds * 1e3,
        |run| run.cost.api_server_cpu_seconds * 1e3,
        |run| (run.cost.calls + run.cost.other_calls) as f64,
        |run| run.mebibytes,
    ];
    let rows = Contender::value_variants().iter().filter_map(|&contender| {
        let runs = || results.idle.iter().filter(|run| run.contender == contender);
        row(contender.label(), measures.map(|measure| Spread::of(runs().map(measure))))
    });
    let subject = format!("{} idle seconds, with {} parents", results.sizes.idle_seconds, count(results.sizes.small));
    table(&results.title(Part::Idle, &subject), &heads, rows)
}

pub fn operators(results: &Results) -> String {
    let heads = ["", "Seconds", "CPU seconds", "The API server's", "Watches", "Peak MiB", "Anonymous MiB"];
    let measures: [fn(&operators::Run) -> f64; 6] = [
        |run| run.creation.seconds,
        |run| run.creation.cpu_seconds,
        |run| run.creation.api_server_cpu_seconds,
        |run| run.watches as f64,
        |run| run.peak_mebibytes,
        |run| run.anonymous_mebibytes,
    ];
    let rows = operators::CONTENDERS.into_iter().filter_map(|contender| {
        let runs = || results.operators.iter().filter(|run| run.contender == contender);
        row(contender.label(), measures.map(|measure| Spread::of(runs().map(measure))))
    });
    let subject = format!("{} operators, with {} parents in all", results.sizes.operators, count(results.sizes.small));
    table(&results.title(Part::Operators, &subject), &heads, rows)
}
