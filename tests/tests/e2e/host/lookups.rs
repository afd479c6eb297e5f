//! Lookups are subscriptions, held to what the rule grants.

use super::*;

const READS: &str = "reads: [{apiVersion: v1, kind: Secret}, {apiVersion: v1, kind: ConfigMap, anyNamespace: true}, {apiVersion: v1, kind: Namespace}]";

#[test]
fn a_parent_follows_an_object_that_it_read_from_before_it_exists_until_it_stops_reading_it() {
    let test = Test::start();
    let host = test.run(controller(
        &widget_rule(READS),
        "return {status: {value: cluster.get('v1', 'Secret', spec.secret)?.data.a ?? 'absent'}}",
    ));
    respond(&test, "secret: s");
    test.apply(WIDGET.object("other", "spec: {secret: unrelated}"));
    test.wait_for_match(widget(), "status: {value: absent}");
    sync_now(&test, &host, WIDGET.named("other"));
    let other_calls = host.log().matches("sync other after").count();

    for value in ["b25l", "dHdv"] {
        test.apply(SECRET.object("s", json!({"data": {"a": value}})));
        test.wait_for_match(widget(), json!({"status": {"value": value}}));
    }
    let mark = test.mark();
    sync_now(&test, &host, widget());
    assert!(test.requests_since(mark).iter().all(|request| request.verb != "get" || request.resource != "secrets"));
    test.delete(SECRET.named("s"));
    test.wait_for_match(widget(), "status: {value: absent}");
    assert_eq!(host.log().matches("sync other after").count(), other_calls);
}

#[test]
fn a_parent_follows_a_list() {
    let test = Test::start();
    let elsewhere = test.add_namespace("elsewhere");
    let body = "const names = options => cluster.list('v1', 'ConfigMap', options).map(it => it.data.name).join();
        return {status: {here: names({labelSelector: 'pick=$RULE'}), all: names({labelSelector: {matchLabels: {pick: '$RULE'}}, namespace: '*'})}}";
    let picked = |name: &str| {
        CONFIG_MAP.object(name, json!({"metadata": {"labels": {"pick": "$RULE"}}, "data": {"name": name}}))
    };
    let many: Vec<String> = ('b'..='m').map(String::from).collect();
    many.iter().for_each(|name| drop(elsewhere.apply(picked(name))));
    let _host = test.run(controller(&widget_rule(READS), body));
    respond(&test, "{}");
    let many = many.join(",");
    test.wait_for_match(widget(), json!({"status": {"here": "", "all": many}}));

    test.apply(picked("z"));
    test.apply(picked("a"));
    test.wait_for_match(widget(), json!({"status": {"here": "a,z", "all": format!("a,z,{many}")}}));
    test.merge_patch(CONFIG_MAP.named("a"), "metadata: {labels: {pick: null}}");
    test.wait_for_match(widget(), "status: {here: z}");
}

#[test]
fn a_lookup_beyond_the_rule_is_a_typed_error() {
    let test = Test::start();
    let body = "const code = look => { try { return look() && 'found' } catch (error) { return error.code } };
        return {status: {
          kind: code(() => cluster.get('v1', 'Pod', 'p')),
          namespace: code(() => cluster.get('v1', 'Secret', 's', 'kube-system')),
          everywhere: code(() => cluster.list('v1', 'Secret', {namespace: '*'})),
          name: code(() => cluster.get('v1', 'Secret', '../../kube-system/secrets/s')),
          selector: code(() => cluster.list('v1', 'Secret', {labelSelector: 'a in'})),
          clusterScoped: code(() => cluster.get('v1', 'Namespace', 'default')),
        }}";
    let _host = test.run(controller(&widget_rule(READS), body));
    respond(&test, "{}");
    test.wait_for_match(
        widget(),
        "status: {kind: undeclared, namespace: undeclared, everywhere: undeclared, name: invalid, selector: invalid, clusterScoped: found}",
    );
}

#[test]
fn a_failure_of_the_api_server_is_never_taken_for_absence() {
    let test = Test::start();
    let proxy = test.proxy();
    test.apply(SECRET.object("s", "{}"));
    let outage = proxy.inject(Action::Answer(500), |request| request.resource == "secrets" && request.name == "s");
    let body =
        "let secret; try { secret = cluster.get('v1', 'Secret', 's') } catch {} return {status: {found: !!secret}}";
    test.rule().put(controller(&widget_rule(READS), body));
    let _host = test.host().through(&proxy).start();
    respond(&test, "{}");
    wait_for_condition(&test, widget(), "Synced", "Interrupted");
    assert_eq!(test.get(widget())["status"].get("found"), None);
    outage.release();
    test.wait_for_match(widget(), "status: {found: true}");
}
