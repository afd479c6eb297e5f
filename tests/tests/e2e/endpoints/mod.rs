//! Hooks that manage records in a service on loopback.

mod crashes;
mod credentials;
mod failures;
mod pacing;
mod previews;

use wasmcontroller_tests::{service::Behaviour, *};

use crate::host::{CONFIG_MAPS, condition, wait_for_condition, widget_rule};

const BY_NAME: &str = include_str!("by_name.js");

/// A controller of Widgets with these `endpoints`, in YAML's flow style.
fn with_endpoints(endpoints: &str, hook: &str) -> Files {
    [("rule.yaml", widget_rule(&format!("{CONFIG_MAPS}\nendpoints: {{{endpoints}}}"))), ("hook.js", hook.to_owned())]
        .into()
}

/// `rest` has the other keys of the endpoint `dns`.
fn dns(service: &Service, rest: &str) -> String {
    format!("dns: {{url: '{}', {rest}}}", service.url())
}

/// Starts a host that may reach the service, and waits until the rule is running.
fn run(test: &Test, host: HostBuilder, service: &Service, files: Files) -> Host {
    test.rule().put(files);
    let host = host.args([service.allow_flag()]).start();
    test.rule().wait_for("Running");
    host
}

fn set_value(test: &Test, name: &str, value: usize) {
    test.apply(WIDGET.object(name, json!({"spec": {"value": value}})));
}

#[track_caller]
fn wait_for_value(test: &Test, name: &str, value: usize) {
    let ready = json!({"value": value, "conditions": [{"type": "Ready", "status": "True"}]});
    test.wait_for_match(WIDGET.named(name), json!({"status": ready}));
}

/// Waits until the Widget's `Synced` condition has `text` in its message. Returns that condition.
#[track_caller]
fn wait_for_failure(test: &Test, name: &str, text: &str) -> Value {
    let text = test.expand(text);
    let says_it = |widget: &Value| condition(widget, "Synced")["message"].as_str().is_some_and(|it| it.contains(&text));
    condition(&test.wait_until(WIDGET.named(name), says_it), "Synced").clone()
}

#[test]
fn a_record_is_made_changed_and_deleted_with_one_write_each_and_is_counted() {
    let (test, service) = (Test::start(), Service::start());
    let host = test.host().args(["--listen", "127.0.0.1:0"]);
    let mut host = run(&test, host, &service, with_endpoints(&dns(&service, ""), BY_NAME));
    for value in [1, 2] {
        set_value(&test, "a", value);
        wait_for_value(&test, "a", value);
    }
    let (_, metrics) = host.http_get("/metrics");
    let puts = r#"wasmcontroller_endpoint_requests_total{rule="$RULE",endpoint="dns",method="PUT",code="200"} 2"#;
    assert!(metrics.contains(&test.expand(puts)), "{metrics}");
    assert!(metrics.contains("wasmcontroller_endpoint_duration_seconds_count{"), "{metrics}");

    // A restart reads the record, and writes nothing anywhere.
    host.kill();
    let (mark, calls) = (test.mark(), service.calls().len());
    host.restart();
    test.eventually("a read", || service.calls().len(), |now| *now > calls);
    assert_eq!(test.object_writes_since(mark), [""; 0]);

    test.delete(WIDGET.named("a"));
    test.wait_until_gone(WIDGET.named("a"));
    assert_eq!(service.writes(), ["PUT /v2/records/a", "PUT /v2/records/a", "DELETE /v2/records/a"]);
    assert!(service.records().is_empty());
}
