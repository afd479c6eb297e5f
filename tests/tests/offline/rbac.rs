//! What `rbac` prints. The end-to-end tests show that it suffices.

use wasmcontroller_tests::*;

const WIDGETS: &str = "parent: {apiVersion: example.com/v1, kind: Widget}\n";

fn with_rule(rule: &str) -> Offline {
    let offline = Offline::new();
    offline.write("site/rule.yaml", rule);
    offline.write("site/hook.js", "");
    offline
}

/// A line for each right and each binding.
fn summary(printed: &str) -> Vec<String> {
    let words = |list: &Value| {
        list.as_array().into_iter().flatten().map(|word| word.as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let mut lines = Vec::new();
    for object in printed.split("---\n").map(yaml) {
        let scope = object["metadata"]["namespace"].as_str().unwrap_or("cluster");
        for rule in object["rules"].as_array().into_iter().flatten() {
            lines.push(format!(
                "{scope}: {}",
                ["resources", "resourceNames", "verbs"].map(|key| words(&rule[key])).concat().join(" ")
            ));
        }
        if let Some(account) = object["subjects"][0]["name"].as_str() {
            lines.push(format!("to {}/{account}", object["subjects"][0]["namespace"].as_str().unwrap()));
        }
    }
    lines
}

#[test]
fn without_an_account_the_host_is_bound_and_what_is_never_deleted_cannot_be() {
    let offline = with_rule(
        "parent: {apiVersion: v1, kind: ConfigMap}\nmodule: hook.js
children: [{apiVersion: v1, kind: Namespace, anyNamespace: true}, {apiVersion: v1, resource: secrets, deletion: Never}]",
    );
    let output = offline.run(["rbac", "site"]);
    assert_eq!(output.stderr, "note: taking the host's namespace to be wasmcontroller. --namespace gives another\n");
    let expected = [
        "cluster: configmaps get list patch watch",
        "cluster: configmaps/finalizers update",
        "cluster: namespaces create get list patch watch",
        "cluster: secrets create get list patch watch",
        "cluster: events create",
        "to wasmcontroller/wasmcontroller",
    ];
    assert_eq!(summary(&output.succeeds()), expected);
}

#[test]
fn the_host_reads_the_pull_secret_and_only_what_namespaces_cannot_confine_is_cluster_wide() {
    let offline = with_rule(&format!(
        "{WIDGETS}module: oci://registry.example.com/site:1\npullSecret: login\nserviceAccount: site\nnamespaces: [a]
reads: [{{apiVersion: v1, kind: Node}}]"
    ));
    let output = offline.run(["rbac", "site", "--namespace=ops", "--host-account=host"]);
    assert!(output.stderr.contains("`namespaces` does not confine nodes"), "{output:?}");
    let expected = [
        "cluster: nodes get list watch",
        "to ops/site",
        "a: events create",
        "a: widgets get list patch watch",
        "a: widgets/status patch",
        "to ops/site",
        "ops: secrets login get",
        "to ops/host",
    ];
    assert_eq!(summary(&output.succeeds()), expected);
}

#[test]
fn a_guess_at_a_kind_is_announced_and_its_crd_settles_it() {
    let offline = with_rule(&format!("{WIDGETS}module: hook.js"));
    assert!(offline.run(["rbac", "site"]).stderr.contains("with the plural widgets"));

    let spec =
        "spec: {group: example.com, scope: Cluster, names: {kind: Widget, plural: widgetry}, versions: [{name: v1}]}";
    offline.write("crd.json", CRD.object("widgetry.example.com", spec).to_string());
    let output = offline.run(["rbac", "site", "-f", "crd.json", "--namespace", "wasmcontroller"]);
    assert_eq!(output.stderr, "");
    let host = "to wasmcontroller/wasmcontroller";
    assert_eq!(
        summary(&output.succeeds()),
        ["cluster: widgetry get list patch watch", host, "default: events create", host]
    );

    offline.write("site/rule.yaml", format!("{WIDGETS}module: hook.js\nnamespaces: [a]"));
    offline.run(["rbac", "site", "-f", "crd.json"]).fails(2, "which is cluster-scoped");
}

#[test]
fn a_rule_cannot_ask_for_a_wildcard_or_a_subresource() {
    for kind in
        ["{apiVersion: v1, resource: '*'}", "{apiVersion: '*/v1', kind: Pod}", "{apiVersion: v1, resource: pods/exec}"]
    {
        let output = with_rule(&format!("{WIDGETS}module: hook.js\nreads: [{kind}]")).run(["rbac", "site"]);
        assert_eq!((output.code, output.stdout.as_str()), (Some(2), ""), "{kind}");
    }
}

#[test]
fn an_endpoints_credentials_are_granted_by_name_unless_the_name_is_each_parents_own() {
    let endpoints = "endpoints:
  dns: {url: 'https://a.test', ca: {configMap: roots}, headers: {A: {secret: token, key: a}}, clientCertificate: {parentSecret: tls}}";
    let credentials = |rule: &str| {
        let output = with_rule(&format!("{WIDGETS}module: hook.js\nnamespaces: [team]\n{rule}")).run(["rbac", "site"]);
        let mut lines = summary(&output.stdout);
        lines.retain(|line| line.contains("secrets") || line.contains("configmaps"));
        (lines, output.stderr.contains("may get every Secret"))
    };
    let (named, warns) = credentials(endpoints);
    assert_eq!(
        named,
        ["team: secrets tls get", "wasmcontroller: configmaps roots get", "wasmcontroller: secrets token get"]
    );
    assert!(!warns);
    let (any, warns) = credentials(&endpoints.replace("Secret: tls", "Secret: '{name}-tls'"));
    assert!(any[0] == "team: secrets get" && warns, "{any:?}");
}
