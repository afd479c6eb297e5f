use std::time::Duration;

use wasmcontroller_tests::*;

const RULE: &str = "
parent: {apiVersion: test.example.com/v1, kind: Widget}
children: [{apiVersion: v1, kind: ConfigMap}]
module: hook.js";
const HOOK: &str = "export const sync = ({parent: {metadata: {name}, spec}}) =>
    ({children: [{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name}, data: spec}]})";
const FILES: [(&str, &str); 2] = [("rule.yaml", RULE), ("hook.js", HOOK)];

#[test]
fn the_example_in_the_librarys_documentation_passes() {
    let test = Test::start();
    let _host = test.run(FILES);
    test.apply(WIDGET.object("a", "spec: {colour: red}"));
    let child = test.wait_for_match(CONFIG_MAP.named("a"), "data: {colour: red}");
    test.wait_for_match(WIDGET.named("a"), "status: {conditions: [{type: Ready, status: 'True'}]}");

    let mark = test.mark();
    test.merge_patch(&child, "data: {colour: blue}");
    test.wait_for_match(&child, "data: {colour: red}");
    assert_eq!(test.object_writes_since(mark), ["patch configmaps a 200"]);
}

#[test]
fn a_host_can_be_proxied_killed_restarted_measured_and_terminated() {
    let test = Test::start();
    let proxy = test.proxy();
    test.rule().put_folder(FILES);
    let mut host = test.host().through(&proxy).start();
    let held = proxy.inject_once(Action::HoldRequest, writes_to("configmaps"));
    test.apply(WIDGET.object("a", "spec: {colour: red}"));
    assert_eq!(held.wait_for_hit().body["data"], json!({"colour": "red"}));
    host.kill();
    assert_eq!(test.find(CONFIG_MAP.named("a")), None);

    host.restart();
    test.wait_for(CONFIG_MAP.named("a"));
    test.wait_until_quiet(Duration::from_millis(300));
    host.wait_for_log("$RULE");
    assert!((1 << 20..=host.peak_memory() * 2).contains(&host.memory()));
    assert!(host.terminate().success());
}

#[test]
#[should_panic(expected = "the host stopped (exit status: 2)")]
fn a_wait_ends_as_soon_as_the_host_crashes() {
    let test = Test::start();
    let _host = test.host().args(["--no-such-flag"]).start();
    test.rule().wait_for("Running");
}
