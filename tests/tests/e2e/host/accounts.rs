//! Rules that run as a service account.

use super::*;

const RULE: &str = "children: [{apiVersion: v1, kind: ConfigMap}]\nreads: [{apiVersion: v1, kind: Secret}]";

fn reader(account: &str) -> Files {
    let sync = hook(
        "sync",
        &format!(
            "return {{children: [configMap('{account}', cluster.get('v1', 'Secret', 's').data)], events: [{{reason: 'Read'}}]}}"
        ),
    );
    let rule = widget_rule(&format!("{RULE}\nserviceAccount: {account}"));
    [("rule.yaml", rule), ("hook.js", sync + &hook("finalize", "return {finalized: true}"))].into()
}

/// A Role in the test's namespace alone.
fn grant(test: &Test, account: &str, resources: &str) {
    let rules = format!(
        "rules: [{{apiGroups: ['', test.example.com, events.k8s.io], resources: [{resources}], verbs: ['*']}}]"
    );
    test.apply(ROLE.object(account, rules));
    let subject = json!({"kind": "ServiceAccount", "name": account, "namespace": test.host_namespace});
    test.apply(
        ROLE_BINDING.object(account, json!({"subjects": [subject], "roleRef": {"kind": "Role", "name": account}})),
    );
}

#[test]
fn a_rule_has_its_accounts_rights_and_never_sees_anothers_cache() {
    let test = Test::start();
    test.allow_only("[{apiGroups: [''], resources: [serviceaccounts], verbs: [impersonate]}]");
    grant(&test, "trusted", "widgets, widgets/status, configmaps, events, secrets");
    grant(&test, "curious", "widgets, widgets/status, configmaps, events");
    test.apply(SECRET.object("s", "data: {a: eA==}"));
    let host = test.run(reader("trusted"));
    respond(&test, "{}");
    test.wait_for_event(widget(), |event| event.reason == "Read");
    wait_until_synced(&test);
    let account = format!("system:serviceaccount:{}:trusted", test.host_namespace);
    let requests = test.requests_since(Mark::START);
    assert!(requests.iter().filter(|it| it.namespace == test.namespace()).all(|it| it.impersonated == account));

    let curious = test.rule_named("$RULE-curious");
    curious.put(reader("curious"));
    assert!(curious.wait_for("Failed").message.contains("cannot list secrets"));
    assert_eq!(test.names(CONFIG_MAP), ["trusted"]);

    // The host's own account is enough to clean up with.
    host.kill();
    let (rule, kubeconfig) = (test.rule().name, test.kubeconfig());
    Offline::new()
        .run(["release", &rule, "-n", &test.host_namespace, "--kubeconfig", kubeconfig.to_str().unwrap()])
        .succeeds();
    test.wait_for_match(widget(), "metadata: {finalizers: null}");
}

#[test]
fn a_host_can_insist_on_an_account() {
    let test = Test::start();
    test.rule().put(puppet(""));
    let _host = test.host().args(["--require-service-account"]).start();
    assert!(test.rule().wait_for("Failed").message.contains("`serviceAccount`"));
    grant(&test, "a", "widgets");
    test.rule().put(puppet("serviceAccount: a"));
    test.rule().wait_for("Running");
}

#[test]
fn a_rule_moves_on_from_a_namespace_whose_rights_are_gone() {
    let test = Test::start();
    let dropped = test.add_namespace("dropped");
    let host = test.run(puppet(""));
    grant(&test, "a", "widgets, widgets/status");
    test.allow_only("[{apiGroups: [''], resources: [serviceaccounts], verbs: [impersonate]}]");
    test.rule().put(puppet("serviceAccount: a\nnamespaces: [$NAMESPACE]"));
    assert!(host.wait_for_log("may keep its finalizer").contains(dropped.namespace()));
    respond(&test, "{}");
    wait_until_synced(&test);
}
