//! A settled parent causes no writes, and one that cannot settle is slowed down.

use std::time::Duration;

use super::*;

const RBAC: &str = "children:
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, anyNamespace: true}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding}
- {apiVersion: apps/v1, kind: Deployment}
- {apiVersion: v1, kind: ConfigMap}";

#[test]
fn a_pod_that_the_server_respells_is_recreated_only_when_the_hook_changes_it() {
    let test = Test::start();
    let mut host = test.run(puppet("children: [{apiVersion: v1, kind: Pod, update: Recreate}]"));
    let pod = |image: &str| {
        let rest = format!(
            "spec: {{tolerations: [{{key: a, operator: Exists}}], containers: [{{name: app, image: '{image}', ports: [{{containerPort: 80}}],
             resources: {{limits: {{cpu: 1000m, memory: 1024Mi}}}},
             env: [{{name: EMPTY, value: ''}}, {{name: CPU, valueFrom: {{resourceFieldRef: {{resource: limits.cpu, divisor: 1000m}}}}}}]}}]}}"
        );
        POD.object("p", rest)
    };
    want(&test, &[&pod("app:1")]);
    let first = test.wait_for(POD.named("p"));
    assert_settled(&test, &mut host);

    let mark = test.mark();
    want(&test, &[&pod("app:2")]);
    test.wait_for_replacement(&first);
    assert_settled(&test, &mut host);
    let writes: Vec<_> = test.object_writes_since(mark).into_iter().filter(|write| write.resource == "pods").collect();
    assert_eq!(writes, ["delete pods p 200", "patch pods p 201"]);
}

#[test]
fn a_child_returned_as_observed_is_not_written() {
    let test = Test::start();
    let body =
        "const fresh = {apiVersion: 'v1', kind: 'Secret', metadata: {name}, stringData: {key: `${Math.random()}`}};
        const observed = children['Secret.v1'][name];
        if (observed) observed.metadata.managedFields = [{manager: 'someone'}];
        return {children: [observed ?? fresh]}";
    let mut host = test.run(controller(&widget_rule("children: [{apiVersion: v1, kind: Secret}]"), body));
    let mark = test.mark();
    respond(&test, "{}");
    wait_until_synced(&test);
    assert_settled(&test, &mut host);
    assert_eq!(test.object_writes_since(mark), ["patch secrets w 201", "patch widgets/status w 200"]);
}

#[test]
fn empty_values_and_fields_that_others_fill_in_cause_no_second_write() {
    let test = Test::start();
    let mut host = test.run(puppet(RBAC));
    let name = test.namespace();
    let binding =
        ROLE_BINDING.object("b", "{metadata: {annotations: {}}, subjects: [], roleRef: {kind: Role, name: r}}");
    let mut app = deployment("app", "{resources: {}, env: [], securityContext: {capabilities: {drop: []}}}");
    app["spec"]["template"]["metadata"]["annotations"] = json!({});
    app["status"] = yaml("replicas: 3");
    let aggregated = CLUSTER_ROLE.object(
        name,
        "{metadata: {namespace: $NAMESPACE}, rules: [], aggregationRule: {clusterRoleSelectors: [{matchLabels: {part-of: $NAMESPACE}}]}}",
    );
    let part =
        "{metadata: {labels: {part-of: $NAMESPACE}}, rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]}";
    test.apply(CLUSTER_ROLE.object(&format!("{name}-part"), part));

    let mark = test.mark();
    want(&test, &[&binding, &app, &aggregated, &config_map("c", "{}")]);
    test.wait_for_match(CLUSTER_ROLE.named(name), "rules: [{resources: [pods]}]");
    assert_settled(&test, &mut host);
    assert_eq!(test.object_writes_since(mark).iter().filter(|write| write.resource != "widgets").count(), 4);
}

#[test]
fn resyncs_call_the_hook_and_write_nothing() {
    let test = Test::start();
    let host = test.run(puppet(&format!("{CONFIG_MAPS}\nresync: 1s")));
    let response = json!({"children": [config_map("c", "a: b")], "status": {"a": []}, "events": [{"reason": "Hello"}]});
    respond(&test, response);
    test.wait_for_event(widget(), |event| event.reason == "Hello" && !event.warning);

    let (mark, calls) = (test.mark(), || host.log().matches("sync w after").count());
    let before = calls();
    test.eventually("three resyncs", calls, |calls| *calls >= before + 4);
    assert_eq!(test.writes_since(mark), NO_WRITES);
}

#[test]
fn a_hook_can_ask_to_be_called_again() {
    let test = Test::start();
    let body = "const until = status.until ?? Date.now() + 1000, done = Date.now() >= until;
        return {status: {until, done}, resyncAfterSeconds: done ? 0 : (until - Date.now()) / 1000}";
    let _host = test.run(controller(&widget_rule(""), body));
    respond(&test, "{}");
    test.wait_for_match(widget(), "status: {done: true}");
}

#[test]
fn a_hook_that_never_settles_is_slowed_down_and_the_field_is_named() {
    let test = Test::start();
    let _host = test.run(controller(&widget_rule(""), "return {status: {checked: {at: Date.now()}, size: spec.size}}"));
    respond(&test, "size: 1");
    test.wait_for_warning(widget(), "status.checked.at");
    test.wait_until_quiet(Duration::from_secs(3));
    respond(&test, "size: 2");
    test.wait_for_match(widget(), "status: {size: 2}");
}

#[test]
fn two_rules_that_fight_over_a_field_are_slowed_down_and_the_field_is_named() {
    let test = Test::start();
    let rule = "{parent: {apiVersion: test.example.com/v1, kind: Widget, decorate: true}, module: hook.js}";
    let labeller =
        |value| controller(rule, &format!("return {{patch: {{metadata: {{labels: {{team: '{value}'}}}}}}}}"));
    test.rule_named("$RULE-other").put(labeller("red"));
    let _host = test.run(labeller("blue"));
    respond(&test, "{}");
    assert!(test.wait_for_warning(widget(), "metadata.labels.team").message.contains("another writer"));
    test.wait_until_quiet(Duration::from_secs(3));
}
