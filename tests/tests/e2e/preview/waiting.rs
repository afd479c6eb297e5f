//! Changes that the host would not make at once.

use wasmcontroller_tests::*;

use super::{controller, diff, headings, settle};

const DEPLOYMENT_OF: &str = "const deployment = (name, image) => child('Deployment', name, {spec: {
    selector: {matchLabels: {name}}, template: {metadata: {labels: {name}}, spec: {containers: [{name, image}]}}}});";

fn make_ready(test: &Test, name: &str) {
    let generation = test.wait_for(DEPLOYMENT.named(name))["metadata"]["generation"].clone();
    let status = json!({"observedGeneration": generation, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1});
    test.patch_status(DEPLOYMENT.named(name), status);
}

#[test]
fn a_later_wave_and_the_delete_that_it_holds_back_are_shown_as_waiting() {
    let test = Test::start();
    let rule = "children: [{apiVersion: apps/v1, kind: Deployment}, {apiVersion: v1, kind: ConfigMap}]";
    test.apply(WIDGET.object("a", "spec: {}"));
    test.rule().put_folder(controller(rule, "return {children: [child('ConfigMap', 'old')]}"));
    settle(&test, &["a"], "status: {observedGeneration: 1}");

    let body = "return {children: [deployment('first', 'x'),
        child('ConfigMap', 'second', {metadata: {annotations: {'wasmcontroller.dev/wave': '1'}}})]}";
    let (_, printed) = diff(&test, controller(rule, &format!("{DEPLOYMENT_OF} {body}")), &[CONFIG_MAP, DEPLOYMENT]);
    let expected = [
        "Widget NS/a",
        "create Deployment first",
        "update Widget a",
        "create ConfigMap second (waiting)",
        "delete ConfigMap old (waiting)",
        "1 parent: 2 creates (1 waiting), 0 updates, 1 delete (1 waiting), 1 parent change, 0 failures",
    ];
    assert_eq!(headings(&printed), expected);

    let _host = test.host().start();
    test.wait_for_match(WIDGET.named("a"), "status: {conditions: [{type: Ready, status: 'False'}]}");
    assert_eq!(test.names(CONFIG_MAP), ["old"]);
    make_ready(&test, "first");
    test.eventually("the second wave", || test.names(CONFIG_MAP), |names| *names == ["second"]);
}

#[test]
fn every_child_of_a_rollout_is_shown_and_all_but_the_first_wait() {
    for (update, verb) in [("RollingInPlace", "update"), ("RollingRecreate", "replace")] {
        let test = Test::start();
        let with = |image: &str| {
            let body =
                format!("{DEPLOYMENT_OF} return {{children: ['x', 'y', 'z'].map(it => deployment(it, '{image}'))}}");
            controller(&format!("children: [{{apiVersion: apps/v1, kind: Deployment, update: {update}}}]"), &body)
        };
        test.apply(WIDGET.object("a", "spec: {}"));
        let (_, first) = diff(&test, with("old"), &[WIDGET]);
        assert!(first.contains("\n  record ControllerRevision ") && first.contains(": 3 creates, 0 up"), "{first}");
        let host = test.host().start();
        ["x", "y", "z"].into_iter().for_each(|name| make_ready(&test, name));
        test.wait_for_match(WIDGET.named("a"), "status: {conditions: [{type: Ready, status: 'True'}]}");
        assert!(host.terminate().success());

        let (_, printed) = diff(&test, with("new"), &[WIDGET, DEPLOYMENT]);
        let mut changes = headings(&printed);
        changes.retain(|line| line.contains("Deployment"));
        assert_eq!(changes, ["x", "y (waiting)", "z (waiting)"].map(|rest| format!("{verb} Deployment {rest}")));
        let changed = printed.lines().filter(|line| line.starts_with("    +") && line.contains("image: new"));
        assert!(changed.count() == 3 && !printed.contains("observedGeneration: 2"), "{printed}");
    }
}

#[test]
fn a_child_that_the_hook_makes_only_once_it_sees_another_is_shown() {
    let test = Test::start();
    test.apply(WIDGET.object("a", "spec: {}"));
    let body = "const names = children['ConfigMap.v1'].first ? ['first', 'second'] : ['first'];
        return {children: names.map(name => child('ConfigMap', name))}";
    let (_, printed) = diff(&test, controller("children: [{apiVersion: v1, kind: ConfigMap}]", body), &[CONFIG_MAP]);
    assert_eq!(headings(&printed)[1..3], ["create ConfigMap first", "create ConfigMap second"]);
}
