//! Every released route still answers, and every released metric is still there, with its type and labels.

use std::collections::BTreeSet;

use wasmcontroller_tests::*;

use crate::host::{CONFIG_MAPS, config_map, puppet, respond, wait_for_condition, wait_until_synced, want, widget};

/// A line for each metric's type, and for each label of each series.
fn describe(metrics: &str) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    for line in metrics.lines() {
        if let Some(declaration) = line.strip_prefix("# TYPE ") {
            lines.insert(declaration.replace(' ', " is a "));
        }
        let Some((series, rest)) = line.split_once('{').filter(|_| !line.starts_with('#')) else { continue };
        for pair in rest.split_once('}').unwrap().0.split(',') {
            let (label, value) = pair.split_once('=').unwrap();
            lines.insert(format!("{series} has the label {label}"));
            // Alerts select on these values, and all of them are always there.
            if label == "state" {
                lines.insert(format!("{series} has the label {label}={value}"));
            }
        }
    }
    lines
}

#[test]
fn no_released_route_or_metric_is_gone() {
    let test = Test::start();
    test.rule().put(puppet(CONFIG_MAPS));
    let host = test.host().args(["--listen", "127.0.0.1:0"]).start();

    // The counters of writes and failures have no series until there has been one of each.
    want(&test, &[&config_map("c", "a: b")]);
    wait_until_synced(&test);
    respond(&test, "unknownKey: true");
    wait_for_condition(&test, widget(), "Synced", "False");
    let has_counted_the_failure = |metrics: &String| metrics.contains("InvalidResponse");
    let metrics = test.eventually("a failure in the metrics", || host.http_get("/metrics").1, has_counted_the_failure);
    Release::assert_list_is_kept("metrics", &describe(&metrics));

    assert_eq!(host.http_get("/no-such-route").0, 404);
    for route in Release::all().iter().flat_map(|release| release.list("routes")) {
        assert_eq!(host.http_get(&route).0, 200, "{route}");
    }
}
