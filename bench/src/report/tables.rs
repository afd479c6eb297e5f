//! The figures of the parts that only the host runs, and of calls and webhooks. A part that was not run has no table.

use clap::ValueEnum;

use super::{
    row,
    spread::{Spread, count},
    table,
};
use crate::{
    contender::Contender,
    parts::{
        Part, Results, endpoint,
        resync::Resync,
        rules::PARENTS_PER_RULE,
        tenants::{self, Edits},
        webhook::{self, Load, Server},
        worst,
    },
    slow_service::DELAY,
};

pub fn edits(results: &Results) -> String {
    let heads = ["", "Idle, median ms", "Idle, p99", "Resync, median ms", "Resync, p99", "Syncs a second"];
    let measures: [fn(&Resync) -> f64; 5] =
        [|it| it.idle.median, |it| it.idle.p99, |it| it.busy.median, |it| it.busy.p99, |it| it.syncs_per_second];
    let rows = Contender::value_variants().iter().filter_map(|&contender| {
        let spread = |measure| Spread::of(results.resync.iter().filter(|run| run.contender == contender).map(measure));
        row(contender.label(), measures.map(spread))
    });
    let subject = format!("From one edit to the child's change, among {} parents", count(results.sizes.large));
    table(&results.title(Part::Resync, &subject), &heads, rows)
}

pub fn scale(results: &Results) -> String {
    let rules = format!("{} rules of {PARENTS_PER_RULE} parents", count(results.sizes.rules));
    let runs = || results.rules.iter();
    let children = |index: usize| {
        let label = format!("One parent with {} children: CPU ms", count(results.sizes.children[index]));
        row(&label, [Spread::of(results.children.iter().map(|seconds| seconds[index] * 1e3))])
    };
    let rows = [
        row(&format!("{rules}: peak MiB"), [Spread::of(runs().map(|run| run.peak_mebibytes))]),
        row(&format!("{rules}: kinds watched"), [Spread::of(runs().map(|run| run.kinds_watched as f64))]),
        children(0),
        children(1),
    ];
    table(
        &results.title(Part::Rules, "Many rules, and many children"),
        &["", "Host, JavaScript"],
        rows.into_iter().flatten(),
    )
}

pub fn calls(results: &Results) -> String {
    let rounds = results.rounds.get(&Part::Calls).copied().unwrap_or(1);
    let first_round = results.calls.iter().take(results.calls.len() / usize::from(rounds));
    let rows = first_round.filter_map(|first| {
        let rounds = results.calls.iter().filter(|cost| cost.hook == first.hook);
        row(&first.hook, [Spread::of(rounds.map(|cost| cost.median_microseconds))])
    });
    table(&results.title(Part::Calls, "One hook call"), &["Hook", "Microseconds"], rows)
}

pub fn worst(results: &Results) -> String {
    let heads = ["", "Idle, median ms", "Idle, p99", "Beside them, median ms", "Beside them, p99", "Peak MiB"];
    let measures: [fn(&worst::Run) -> f64; 5] =
        [|it| it.idle.median, |it| it.idle.p99, |it| it.busy.median, |it| it.busy.p99, |it| it.peak_mebibytes];
    let figures = measures.map(|measure| Spread::of(results.worst.iter().map(measure)));
    let title = results.title(Part::Worst, "A healthy rule beside ten of the worst modules");
    table(&title, &heads, row(Contender::Script.label(), figures))
}

pub fn endpoint(results: &Results) -> String {
    let measures: [(&str, EndpointMeasure); 10] = [
        ("The healthy rule's edits, idle: median ms", |run| run.idle.median),
        ("The healthy rule's edits, idle: p99", |run| run.idle.p99),
        ("The healthy rule's edits, beside them: median ms", |run| run.busy.median),
        ("The healthy rule's edits, beside them: p99", |run| run.busy.p99),
        ("Seconds until every record is written and read back", |run| run.seconds),
        ("Reads and requests for each parent", |run| run.requests_per_parent),
        ("Connections opened", |run| run.connections as f64),
        ("The host's threads, idle", |run| run.idle_threads as f64),
        ("The host's threads, beside them", |run| run.busy_threads as f64),
        ("Peak MiB", |run| run.peak_mebibytes),
    ];
    let rows = measures.map(|(label, measure)| row(label, [Spread::of(results.endpoint.iter().map(measure))]));
    let title = format!("A healthy rule beside {} parents whose endpoint takes {DELAY:?}", count(results.sizes.small));
    table(&results.title(Part::Endpoint, &title), &["", Contender::Script.label()], rows.into_iter().flatten())
}

type EndpointMeasure = fn(&endpoint::Run) -> f64;

pub fn webhook(results: &Results) -> String {
    let heads = [
        "",
        "Median ms",
        "p99",
        "No webhook, median ms",
        "No webhook, p99",
        "Creates",
        "Failed",
        "Cores",
        "Syncs a second",
    ];
    let measures: [fn(&webhook::Run) -> Option<f64>; 8] = [
        |run| Some(run.checked.median),
        |run| Some(run.checked.p99),
        |run| Some(run.unchecked.median),
        |run| Some(run.unchecked.p99),
        |run| Some(run.creates as f64),
        |run| Some(run.failures as f64),
        |run| Some(run.cores),
        |run| run.syncs_per_second,
    ];
    let rows = Load::ALL.into_iter().flat_map(|load| {
        Server::ALL.map(|server| {
            let figures = measures.map(|measure| results.webhook_spread(server, load, measure));
            row(&format!("{}: {}", load.label(), server.label()), figures)
        })
    });
    let title = format!("A create with a validating webhook, beside {} parents", count(results.sizes.large));
    table(&results.title(Part::Webhook, &title), &heads, rows.flatten())
}

pub fn tenants(results: &Results) -> String {
    let heads = ["", "The administrator's, median ms", "p99", "Another tenant's, median ms", "p99"];
    let measures: [fn(&Edits) -> f64; 4] = [
        |it| it.of_administrator.median,
        |it| it.of_administrator.p99,
        |it| it.of_tenant.median,
        |it| it.of_tenant.p99,
    ];
    let runs = || results.tenants.iter();
    let idle = row("Idle", measures.map(|measure| Spread::of(runs().map(|run| measure(&run.idle)))));
    let loads = tenants::LOADS.iter().enumerate().map(|(index, (load, _))| {
        let spread = |measure: fn(&Edits) -> f64| Spread::of(runs().map(|run| measure(&run.beside_greedy[index])));
        row(&format!("With {load}"), measures.map(spread))
    });
    let title = results.title(Part::Tenants, "From one edit to the child's change, beside a tenant at every limit");
    table(&title, &heads, [idle].into_iter().chain(loads).flatten())
}
