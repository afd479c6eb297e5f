//! The figures of sharded replicas.

use super::{
    row,
    spread::{Spread, count},
    table,
};
use crate::parts::{
    Part, Results,
    shards::{Creation, REPLICAS, Run, Throughput},
};

pub fn creation(results: &Results) -> String {
    let heads = ["", "Seconds", "CPU seconds", "MiB above idle", "The API server's CPU", "Calls a parent"];
    let measures: [fn(&Creation) -> f64; 5] = [
        |it| it.seconds,
        |it| it.cpu_seconds,
        |it| it.mebibytes_above_idle,
        |it| it.api_server_cpu_seconds,
        |it| it.calls_a_parent,
    ];
    let spreads =
        |of: fn(&Run) -> &Creation| measures.map(|measure| Spread::of(results.shards.iter().map(of).map(measure)));
    let rows = [
        row("A single host", spreads(|run| &run.single)),
        row(&format!("The busiest of {REPLICAS} replicas"), spreads(|run| &run.sharded)),
    ];
    let subject = format!("Shards, with {} parents", count(results.sizes.sharded_parents()));
    table(&results.title(Part::Shards, &subject), &heads, rows.into_iter().flatten())
}

pub fn load(results: &Results) -> String {
    let Some(first) = results.shards.first() else { return String::new() };
    let figure = |label: &str, measure: &dyn Fn(&Run) -> Option<f64>| {
        row(label, [Spread::of(results.shards.iter().filter_map(measure))])
    };
    let mut rows = vec![
        figure("The highest churn that is borne: edits a second", &|run| {
            Some(run.churn.as_ref()?.edits_a_second as f64)
        }),
        figure("At that churn: median ms", &|run| Some(run.churn.as_ref()?.latency.median)),
        figure("At that churn: p99", &|run| Some(run.churn.as_ref()?.latency.p99)),
    ];
    for (index, throughput) in first.throughput.iter().enumerate() {
        let label = format!("A costly hook on {} of the cores", throughput.replicas);
        let measured = |measure: fn(&Throughput) -> f64| move |run: &Run| Some(measure(&run.throughput[index]));
        rows.push(figure(&format!("{label}: syncs a second"), &measured(|it| it.syncs_a_second)));
        rows.push(figure(&format!("{label}: CPU ms a sync"), &measured(|it| it.cpu_milliseconds_a_sync)));
    }
    table(&results.title(Part::Shards, "Shards under load"), &["", "Host, JavaScript"], rows.into_iter().flatten())
}
