//! That the harness agrees with a real API server.

pub mod recording;
mod schemas;

use std::collections::BTreeSet;

use wasmcontroller_harness::catalog::BUILT_IN;
use wasmcontroller_tests::*;

#[test]
fn every_examples_cases_and_the_scaffolds_pass_on_a_real_control_plane() {
    let offline = Offline::new().with_control_plane();
    offline.run(["new", "--lang", "js", "scaffold"]).succeeds();
    let args = ["test", "--cluster", "scaffold"].map(Into::into).into_iter().chain(controllers_with_cases());
    let report = offline.run(args).succeeds();
    assert!(report.contains("ok   scaffold/sample") && report.contains("ok   website/life-cycle"), "{report}");
}

#[test]
fn as_the_rule_a_case_fails_for_a_right_that_rbac_cannot_know_of() {
    let offline = Offline::new().with_control_plane();
    let children = "[{apiVersion: rbac.authorization.k8s.io/v1, kind: Role}]";
    offline.write(
        "roles/rule.yaml",
        format!("parent: {{apiVersion: v1, kind: Secret}}\nchildren: {children}\nmodule: hook.js"),
    );
    let role = "apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'Role', metadata: {name}";
    let rules = "rules: [{apiGroups: [''], resources: [name], verbs: ['get']}]";
    offline.write(
        "roles/hook.js",
        format!("export const sync = ({{parent: {{metadata: {{name}}}}}}) => ({{children: [{{{role}, {rules}}}]}})"),
    );
    for name in ["secrets", "pods"] {
        let step = format!(
            "{{apply: {{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}}}, expect: {{Role/{name}: {{}}}}}}"
        );
        offline.write(&format!("roles/tests/{name}.yaml"), format!("steps: [{step}]"));
    }
    let keys = repository().join("tests/controllers/keys");
    let report = offline.run(["test", "--cluster", "--as-rule", "roles", keys.to_str().unwrap()]).stdout;
    assert!(
        report.contains("FAIL roles/pods") && report.contains("forbidden") && report.contains("6 passed, 1 failed"),
        "{report}"
    );
}

#[test]
fn the_table_of_built_in_kinds_is_what_discovery_says() {
    let test = Test::start();
    let get = |path: &str| test.request("GET", path, &[], "").ok();
    let list = |value: &Value| value.as_array().unwrap().clone();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let groups = list(&get("/apis")["groups"]);
    let versions = groups.iter().map(|group| text(&group["preferredVersion"]["groupVersion"]));
    let is_built_in = |version: &String| wasmcontroller_core::k8s::kind::Kind::new(version, "", "", true).is_built_in();

    let mut served = BTreeSet::new();
    for version in versions.filter(is_built_in).chain(["v1".to_owned()]) {
        let resources =
            list(&get(&format!("/{}/{version}", if version == "v1" { "api" } else { "apis" }))["resources"]);
        for resource in resources.iter().filter(|resource| list(&resource["verbs"]).contains(&json!("list"))) {
            let (plural, namespaced) = (text(&resource["name"]), resource["namespaced"] == true);
            let has_status = resources.iter().any(|other| other["name"] == format!("{plural}/status"));
            served.insert((
                wasmcontroller_core::k8s::kind::Kind::new(&version, &text(&resource["kind"]), &plural, namespaced),
                has_status,
            ));
        }
    }
    let table: BTreeSet<_> = BUILT_IN.iter().cloned().collect();
    assert_eq!(table.symmetric_difference(&served).collect::<Vec<_>>(), Vec::<&(_, _)>::new());
}

#[test]
fn render_reads_kubectls_output_as_the_host_left_it() {
    const RULE: &str = "name: $RULE
parent: {apiVersion: test.example.com/v1, kind: Widget}
children: [{apiVersion: v1, kind: Service}]
module: hook.js";
    const HOOK: &str = "export const sync = ({parent: {metadata: {name}, spec}}) =>
        ({children: [{apiVersion: 'v1', kind: 'Service', metadata: {name}, spec: {ports: [spec]}}]})";
    let (test, offline) = (Test::start(), Offline::new());
    let _host = test.run([("rule.yaml", RULE), ("hook.js", HOOK)]);
    for name in ["a", "b"] {
        test.apply(WIDGET.object(name, "spec: {port: 80}"));
        test.wait_for_match(WIDGET.named(name), "status: {conditions: [{type: Ready, status: 'True'}]}");
    }
    let mut kubectl = test.control_plane().kubectl().unwrap();
    let dump = kubectl.args(["get", "widgets.test.example.com,services", "-n", test.namespace(), "-o", "yaml"]);
    let dump = String::from_utf8(dump.output().unwrap().stdout).unwrap();

    offline.write("app/rule.yaml", test.expand(RULE));
    let changes = |hook: &str, dump: &str| {
        offline.write("app/hook.js", hook);
        let plan = offline.run_with_input(["render", "app", "-f", "-", "-o", "plan"], dump).succeeds();
        plan.lines().filter(|line| line.contains("Service")).map(|line| line.trim().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(changes(HOOK, &dump), ["unchanged Service a", "unchanged Service b"]);
    assert_eq!(
        changes(HOOK, &dump.replace("- port: 80", "- port: 81"))[0],
        "update    Service a (spec.ports has drifted)"
    );
    assert_eq!(
        changes("export const sync = () => ({children: []})", &dump),
        ["delete    Service a", "delete    Service b"]
    );
}
