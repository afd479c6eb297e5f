use wasmcontroller_control_plane::Authority;

use super::*;

const RULE: &str = "api: {apiVersion: $GROUP/v1, kind: Tally, scope: Namespaced, columns: [{name: Keys, jsonPath: .keys, type: integer}]}
reads: [{apiVersion: v1, kind: ConfigMap}]
module: hook.js";
const QUERY: &str = "export const query = ({user}, {cluster}) => ({items:
    cluster.list('v1', 'ConfigMap', {labelSelector: 'tally'}).map(({metadata: {name, namespace, labels}, data}) =>
      ({metadata: {name, namespace, labels}, keys: Object.keys(data).length, askedBy: user.username}))})";

/// An APIService affects the whole cluster, so there is one test, on a control plane of its own.
#[test]
fn a_served_kind_works_with_kubectl_refuses_strangers_and_goes_with_release() {
    let test = Test::start_private();
    test.apply(CONFIG_MAP.object("a", "{metadata: {labels: {tally: first}}, data: {x: '1', z: '2'}}"));
    test.apply(CONFIG_MAP.object("b", "{metadata: {labels: {tally: second}}, data: {x: '1'}}"));
    let (mut host, balancer) = serve(&test, [("rule.yaml", RULE), ("hook.js", QUERY)].into());
    test.wait_until_discoverable(Kind::of("$GROUP/v1", "Tally"));
    let log_path = test.control_plane().process_group().dir().join("kube-apiserver.log");
    let explain = || kubectl(&test, "explain tallies").1;
    test.eventually("the schema", explain, |text| text.contains("Tally is computed for each request"));
    let logged_before = std::fs::read(&log_path).unwrap().len();

    kubectl_reads_it(&test);
    strangers_are_refused(&test, &host);
    let has_definition = || test.request("GET", "/openapi/v2", &[], "").body.to_string().contains(".v1.Tally");
    test.eventually("OpenAPI v2", has_definition, |found| *found);
    let log = String::from_utf8_lossy(&std::fs::read(&log_path).unwrap()[logged_before..]).into_owned();
    assert!(!log.lines().any(|line| line.starts_with(['E', 'W']) && line.contains(&test.group)), "{log}");

    let rival = test.rule_named("$RULE-rival");
    rival.put([("rule.yaml", RULE.replace("$GROUP", "test.example.com").as_str()), ("hook.js", QUERY)]);
    rival.wait_for_message("test.example.com/v1 is already served by something else");

    // Discovery is all that the deletion of a namespace needs, and it works while no module loads.
    test.rule().put([("rule.yaml", RULE), ("hook.js", "export {{")]);
    test.rule().wait_for("Failed");
    host.kill();
    test.delete(test.rule().accepted_copy());
    host.restart();
    balancer.send_to(&[&host]);
    let doomed = test.add_namespace("doomed");
    test.eventually("the failure", || kubectl(&test, "get tallies").1, |text| text.contains("has no module loaded"));
    test.delete(NAMESPACE.named(doomed.namespace()));
    test.wait_until_gone(NAMESPACE.named(doomed.namespace()));

    host.kill();
    test.rule().put([("rule.yaml", RULE), ("hook.js", QUERY)]);
    let without_the_flag = test.host().args(balancer.flags()).start();
    test.wait_until_gone(API_SERVICE.named("v1.$GROUP"));
    without_the_flag.kill();
    host.restart();
    balancer.send_to(&[&host]);
    test.rule().wait_for("Running");

    host.kill();
    run(&test, &["release", "--all"]).succeeds();
    assert_eq!(test.find(API_SERVICE.named("v1.$GROUP")), None);
    assert!(test.find(API_SERVICE.named("v1.test.example.com")).is_some());
}

fn kubectl_reads_it(test: &Test) {
    for (args, expected) in [
        ("get tallies", "NAME   KEYS\na      2\nb      1\n"),
        ("get tally b -o jsonpath={.kind}:{.keys}", "Tally:1"),
        ("get tallies -A -l tally=first --no-headers", "$NAMESPACE   a     2\n"),
        ("get tallies --field-selector metadata.name!=a -o name", "tally.$GROUP/b\n"),
        ("api-resources --api-group $GROUP --verbs get,list -o name", "tallies.$GROUP\n"),
    ] {
        assert_eq!(kubectl(test, args), (true, test.expand(expected)), "{args}");
    }
    for (args, expected) in [("get tally c", "\"c\" not found"), ("delete tally a", "only the verbs get and list")] {
        let (succeeded, printed) = kubectl(test, args);
        assert!(!succeeded && printed.contains(expected), "{printed}");
    }
}

fn strangers_are_refused(test: &Test, host: &Host) {
    assert!(kubectl(test, "get tallies --as stranger").1.contains("Forbidden"));
    let proxies = Authority::new("another front proxy").unwrap();
    let settings = CONFIG_MAP.named("extension-apiserver-authentication").in_namespace("kube-system");
    let trusted = test.get(&settings)["data"]["requestheader-client-ca-file"].as_str().unwrap().to_owned();
    let ask = |identity: Option<&Identity>, user: &str| {
        let head = format!("GET /apis/$GROUP/v1/namespaces/$NAMESPACE/tallies/a HTTP/1.1\r\nX-Remote-User: {user}");
        ask_directly(test, host, identity, &head, "")
    };
    let proxy = proxies.user("aggregator", None).unwrap();
    let administrator = test.control_plane().authority().user("aggregator", Some("system:masters")).unwrap();
    for identity in [None, Some(&proxy), Some(&administrator)] {
        assert!(ask(identity, &test.user).starts_with("HTTP/1.1 401"));
    }

    test.merge_patch(&settings, json!({"data": {"requestheader-client-ca-file": trusted + &proxies.pem()}}));
    let reply =
        test.eventually("the new authority", || ask(Some(&proxy), &test.user), |it| it.starts_with("HTTP/1.1 200"));
    assert!(reply.contains(&format!(r#""askedBy":"{}""#, test.user)), "{reply}");
    assert!(ask(Some(&proxy), "stranger").starts_with("HTTP/1.1 403"));
    assert!(ask(Some(&proxies.user("another name", None).unwrap()), &test.user).starts_with("HTTP/1.1 401"));
}
