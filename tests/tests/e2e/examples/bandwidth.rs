use super::*;

fn limits(ingress: Option<&str>, egress: Option<&str>) -> Value {
    pod_annotations(json!({"kubernetes.io/ingress-bandwidth": ingress, "kubernetes.io/egress-bandwidth": egress}))
}

#[test]
fn pods_get_the_lowest_limits_of_their_namespace() {
    let test = Test::start();
    let elsewhere = test.add_namespace("elsewhere");
    let _host = run(&test, "bandwidth");
    let [policy, manifest] = &sample("bandwidth/policy.yaml")[..] else { panic!("expected two objects") };
    let (unlimited, deployment) = (elsewhere.apply(manifest), test.apply(manifest));
    test.merge_patch(&deployment, pod_annotations("team: web"));

    let policy = test.apply(policy);
    test.wait_for_match(&deployment, limits(Some("1G"), Some("200M")));
    let kind = Ref::from(&policy).kind;
    test.apply(kind.object("others", "spec: {podLabels: {app: other}, ingress: 1k}"));
    let own = test.apply(kind.object("downloads", "spec: {podLabels: {app: downloads}, ingress: 900M, egress: 1G}"));
    test.wait_for_match(&deployment, limits(Some("900M"), Some("200M")));

    test.merge_patch(&deployment, limits(Some("100G"), None));
    test.wait_for_match(&deployment, limits(Some("900M"), Some("200M")));

    test.delete(&policy);
    test.merge_patch(&own, "spec: {egress: null}");
    test.wait_for_match(&deployment, limits(Some("900M"), None));
    test.delete(&own);
    let released = test.wait_for_match(&deployment, limits(None, None));
    assert_eq!(released["spec"]["template"]["metadata"]["annotations"], json!({"team": "web"}));
    assert_eq!(elsewhere.get(&unlimited), unlimited);
}

#[test]
fn shares_a_deployment_with_the_reloader() {
    let test = Test::start();
    test.rule_named("$RULE-reloader").put(Files::example("reloader"));
    let _host = run(&test, "bandwidth");
    let policy = test.apply(&sample("bandwidth/policy.yaml")[0]);
    let objects: Vec<_> = sample("reloader/deployment.yaml").iter().map(|object| test.apply(object)).collect();
    let annotations = |deployment: &Value| deployment["spec"]["template"]["metadata"]["annotations"].clone();
    let has =
        |count| move |deployment: &Value| annotations(deployment).as_object().is_some_and(|all| all.len() == count);

    let both = annotations(&test.wait_until(&objects[1], has(3)));
    test.delete(&policy);
    let checksum = "reloader.example.com/checksum";
    assert_eq!(annotations(&test.wait_until(&objects[1], has(1))), json!({checksum: both[checksum]}));
}
