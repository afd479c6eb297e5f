use wasmcontroller_tests::*;

use super::{controller, run};

#[test]
fn it_lists_each_rule_and_fails_unless_all_are_running() {
    let test = Test::start();
    let (good, bad, new) = (test.rule_named("good"), test.rule_named("bad"), test.rule_named("new"));
    assert_eq!(run(&test, &["status", "-o", "json"]).json(), json!({"rules": []}));
    run(&test, &["status", "good"]).fails(1, "is no rule good");

    good.put_folder(controller("", "return {}"));
    bad.put(controller("", "return {"));
    let host = test.host().start();
    let (running, failed) = (good.wait_for("Running"), bad.wait_for("Failed"));
    assert!(host.terminate().success());
    new.put(controller("", "return {}"));

    let listed = json!({"name": good.name, "state": "Running", "revision": running.revision, "message": ""});
    assert_eq!(run(&test, &["status", &good.name, "-o", "json"]).json(), json!({"rules": [listed]}));
    test.merge_patch(good.status_config_map(), json!({"data": {"message": "a\nb\x1b[2J"}}));
    let Output { code, stdout, .. } = run(&test, &["status"]);
    let rows: Vec<Vec<&str>> =
        stdout.lines().map(|line| line.split("   ").map(str::trim).filter(|cell| !cell.is_empty()).collect()).collect();
    let expected = [
        ["NAME", "STATE", "REVISION", "MESSAGE"],
        [&bad.name, "Failed", "-", &failed.message],
        [&good.name, "Running", &running.revision[..19], r"a\nb\u{1b}[2J"],
        [&new.name, "Unknown", "-", &format!("no host has reported on ConfigMap {}", new.name)],
    ];
    assert_eq!(rows, expected);
    assert_eq!(code, Some(1));
}
