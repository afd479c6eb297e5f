use super::*;

const ONLY_IMPERSONATE: &str = "[{apiGroups: [''], resources: [serviceaccounts], verbs: [impersonate]}]";

/// Every kind of request: a lookup, a rolling update, a status, a patch, an event and finalizing.
fn busy(rest_of_rule: &str) -> Files {
    let rule = format!(
        "module: hook.js\nserviceAccount: own\nreads: [{{apiVersion: v1, kind: Secret}}]
children: [{{apiVersion: v1, kind: ConfigMap, update: RollingRecreate}}]\n{rest_of_rule}"
    );
    let sync = "const type = cluster.get('v1', 'Secret', 'input', '$NAMESPACE').type;
        const child = configMap('child', {type, colour: spec.colour});
        child.metadata.namespace = '$NAMESPACE';
        return {children: [child], status: {colour: spec.colour}, patch: {metadata: {labels: {seen: 'yes'}}},
                events: [{type: 'Normal', reason: 'Painted', message: spec.colour}]}";
    controller(&rule, "").with("hook.js", hook("sync", sync) + &hook("finalize", "return {finalized: true}"))
}

/// Takes a parent and then the rule through their lives, with no request refused that the host needs.
fn live(test: &Test, kind: Kind) {
    test.apply(SECRET.object("input", ""));
    test.allow_only(ONLY_IMPERSONATE);
    let mark = test.mark();
    let _host = test.host().controllers(None).start();
    test.rule().wait_for("Running");

    let parent = test.apply(kind.object("$NAMESPACE", "spec: {colour: red}"));
    test.wait_for_match(CONFIG_MAP.named("child"), "data: {colour: red, type: Opaque}");
    test.merge_patch(&parent, "spec: {colour: blue}");
    let child = test.wait_for_match(CONFIG_MAP.named("child"), "data: {colour: blue}");
    test.wait_for_match(&parent, "{metadata: {labels: {seen: 'yes'}}, status: {colour: blue}}");
    let has_made = |start: &str| test.requests_since(mark).iter().any(|request| request.to_string().starts_with(start));
    for request in ["create events", "delete controllerrevisions"] {
        test.eventually(request, || has_made(request), |made| *made);
    }
    test.delete(&parent);
    test.wait_until_gone(&parent);
    test.wait_until_gone(&child);
    test.rule().remove();
    test.wait_until_gone(test.rule().config_map());

    // The host does without reading CRDs.
    let is_optional = |request: &Audited| request.resource == "customresourcedefinitions" && !request.is_write();
    let mut refused = test.requests_since(mark);
    refused.retain(|request| request.code == 403 && !is_optional(request));
    assert!(refused.is_empty(), "{refused:?}");
}

#[test]
fn roles_alone_suffice_for_a_rule_with_namespaces_and_allow_nothing_else() {
    let test = Test::start();
    let rule = "parent: {apiVersion: test.example.com/v1, kind: Widget}\nnamespaces: [$NAMESPACE]";
    let granted = grant_and_put(&test, &test.rule(), busy(rule));
    let kinds: Vec<&Value> = granted.iter().map(|object| &object["kind"]).collect();
    assert_eq!(kinds, ["ServiceAccount", "Role", "RoleBinding"]);
    live(&test, WIDGET);

    for (request, namespace) in [
        ("get /secrets", "default"),
        ("list test.example.com/widgets", ""),
        ("patch /configmaps", "$HOST_NAMESPACE"),
        ("patch /secrets", "$NAMESPACE"),
        ("create test.example.com/widgets", "$NAMESPACE"),
        ("delete test.example.com/widgets", "$NAMESPACE"),
        ("deletecollection /configmaps", "$NAMESPACE"),
        ("create /pods", "$NAMESPACE"),
    ] {
        assert!(!may(&test, "own", request, namespace), "{request} in {namespace}");
    }
    assert!(!may(&test, "wasmcontroller", "get /secrets", "$NAMESPACE"));
}

#[test]
fn a_cluster_wide_rule_may_install_its_own_crd_and_no_other() {
    let test = Test::start();
    let mut crd = test.crd("Gadget");
    crd["spec"]["scope"] = "Cluster".into();
    let files = busy("parent: {apiVersion: $GROUP/v1, kind: Gadget}").with("crd.yaml", crd.to_string());
    grant_and_put(&test, &test.rule(), files);
    live(&test, Kind::of(&test.expand("$GROUP/v1"), "Gadget"));

    for (request, namespace) in [
        ("patch apiextensions.k8s.io/customresourcedefinitions widgets.test.example.com", ""),
        ("create apiextensions.k8s.io/customresourcedefinitions", ""),
        ("delete apiextensions.k8s.io/customresourcedefinitions gadgets.$GROUP", ""),
        ("patch apps/controllerrevisions", "$NAMESPACE"),
        ("create events.k8s.io/events", "$NAMESPACE"),
    ] {
        assert!(!may(&test, "own", request, namespace), "{request} in {namespace}");
    }
}
