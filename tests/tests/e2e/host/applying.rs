//! Children are written as the hook says, and drift is put back.

use super::*;

const KINDS: &str = "children:
- {apiVersion: v1, kind: ConfigMap}
- {apiVersion: v1, kind: Secret}
- {apiVersion: v1, resource: services}
- {apiVersion: apps/v1, kind: Deployment}
- {apiVersion: test.example.com/v1, kind: ClusterWidget, anyNamespace: true}";

const CONTAINER: &str = "/spec/template/spec/containers/0";

#[test]
fn every_kind_of_drift_is_put_back_and_what_others_added_stays() {
    let test = Test::start();
    let mut host = test.run(puppet(KINDS));
    let mut app = deployment("app", "{args: [a, b], env: [{name: A, value: '1'}, {name: B, value: '2'}]}");
    app["metadata"]["labels"] = yaml("tier: web");
    app["spec"]["replicas"] = 2.into();
    app["spec"]["template"]["spec"]["nodeSelector"] = yaml("disk: ssd");
    app["spec"]["template"]["spec"]["initContainers"] = yaml("[{name: first, image: a}, {name: second, image: a}]");
    want(&test, &[&app]);
    let created = test.wait_for(&app);
    let editor = test.as_manager("editor");
    let added = json!({"name": "ADDED", "value": "kept"});
    editor.json_patch(&app, json!([{"op": "add", "path": format!("{CONTAINER}/env/-"), "value": added}]));
    let wanted = test.get(&app);

    for edit in [
        json!({"op": "replace", "path": "/spec/replicas", "value": 9}),
        json!({"op": "replace", "path": "/metadata/labels/tier", "value": "db"}),
        json!({"op": "remove", "path": "/metadata/labels/tier"}),
        json!({"op": "replace", "path": format!("{CONTAINER}/image"), "value": "other"}),
        json!({"op": "add", "path": format!("{CONTAINER}/args/-"), "value": "c"}),
        json!({"op": "remove", "path": format!("{CONTAINER}/env/0")}),
        json!({"op": "replace", "path": format!("{CONTAINER}/env/0"), "value": {"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}}),
        json!({"op": "add", "path": "/spec/template/spec/nodeSelector/zone", "value": "a"}),
        json!({"op": "move", "from": "/spec/template/spec/initContainers/0", "path": "/spec/template/spec/initContainers/-"}),
    ] {
        editor.json_patch(&app, json!([edit]));
        test.wait_until(&app, |now| {
            now["spec"] == wanted["spec"] && now["metadata"]["labels"] == wanted["metadata"]["labels"]
        });
        sync_now(&test, &host, widget());
    }
    assert_eq!(uid(&test.get(&app)), uid(&created));
    assert_settled(&test, &mut host);
}

#[test]
fn drift_that_leaves_us_owning_the_field_is_put_back_too() {
    let test = Test::start();
    let mut host = test.run(puppet(KINDS));
    let secret = SECRET.object("s", "stringData: {a: ours}");
    let custom = CLUSTER_WIDGET.object(test.namespace(), "spec: {only: {key: ours}}");
    want(&test, &[&secret, &custom]);
    wait_until_synced(&test);

    test.as_manager("editor").apply(SECRET.object("s", "stringData: {a: theirs}"));
    test.wait_for_match(&secret, "data: {a: b3Vycw==}");
    test.merge_patch(&custom, "spec: {only: {key: theirs}}");
    test.wait_for_match(&custom, "spec: {only: {key: ours}}");
    assert_settled(&test, &mut host);
}

#[test]
fn a_change_that_makes_a_plain_apply_invalid_is_repaired() {
    let test = Test::start();
    let mut host = test.run(puppet(KINDS));
    let service = SERVICE.object("web", "spec: {ports: [{name: http, port: 80, targetPort: 8080}]}");
    let mut app = deployment("app", "{}");
    want(&test, &[&service, &app]);
    let created = test.wait_for(&service);

    test.as_manager("editor").json_patch(&service, "[{op: replace, path: /spec/ports/0/port, value: 81}]");
    test.wait_until(&service, |now| now["spec"] == created["spec"]);

    // The server defaulted `rollingUpdate`, which this strategy forbids.
    app["spec"]["strategy"] = yaml("type: Recreate");
    let service = SERVICE.object("web", "spec: {ports: [{name: other, port: 90}]}");
    want(&test, &[&service, &app]);
    test.wait_for_match(&app, "spec: {strategy: {type: Recreate, rollingUpdate: null}}");
    test.wait_until(&service, |now| now["spec"]["ports"].as_array().unwrap().iter().map(|it| &it["port"]).eq([90]));
    assert_settled(&test, &mut host);
}

#[test]
fn what_the_hook_stops_setting_goes() {
    let test = Test::start();
    let _host = test.run(puppet(KINDS));
    let full = CONFIG_MAP.object("c", "{metadata: {labels: {a: x, b: x}}, data: {a: x, b: x, c: x}}");
    want(&test, &[&full, &SECRET.object("s", "stringData: {a: x, b: x}"), &config_map("dropped", "a: x")]);
    wait_until_synced(&test);
    // Wiped managedFields must not leave the fields to a placeholder for ever.
    test.merge_patch(&full, "metadata: {managedFields: [{}]}");
    test.wait_until(&full, |now| now["metadata"]["managedFields"].to_string().contains("f:data"));

    let mut less = CONFIG_MAP.object("c", "{metadata: {labels: {a: x}}, data: {a: x}}");
    less["data"]["c"] = Value::Null;
    let response = json!({"children": [less, SECRET.object("s", "stringData: {a: x}")]});
    respond(&test, json!({"json": response.to_string()}));
    test.wait_until_gone(CONFIG_MAP.named("dropped"));
    test.wait_for_match(&full, "{metadata: {labels: {a: x, b: null}}, data: {a: x, b: null, c: null}}");
    assert_eq!(test.get(SECRET.named("s"))["data"], yaml("a: eA=="));
}

#[test]
fn text_arrives_exactly() {
    let test = Test::start();
    let mut host = test.run(puppet(KINDS));
    let text = "next\u{85}line \u{7f} \u{2028}\u{feff}\u{ffff} é 😀 \"quoted\" \\ yes";
    let response =
        json!({"children": [CONFIG_MAP.object("c", json!({"data": {"text": text}}))], "status": {"text": text}});
    test.create(WIDGET.object("w", json!({"spec": response})));
    wait_until_synced(&test);
    assert_eq!(test.get(CONFIG_MAP.named("c"))["data"]["text"], text);
    assert_eq!(test.get(widget())["status"]["text"], text);
    assert_settled(&test, &mut host);
}

#[test]
fn a_child_that_the_server_refuses_is_named_and_not_retried_hot() {
    let test = Test::start();
    let host = test.run(puppet(KINDS));
    want(&test, &[&deployment("old", "{}"), &config_map("old", "a: b")]);
    wait_until_synced(&test);

    for (container, named) in
        [("{imagePulPolicy: Always}", "imagePulPolicy"), ("{env: [{name: TWICE}, {name: TWICE}]}", "TWICE")]
    {
        want(&test, &[&deployment("new", container), &SERVICE.object("fine", "spec: {ports: [{port: 80}]}")]);
        test.wait_for_warning(widget(), named);
        assert!(wait_for_condition(&test, widget(), "Synced", "False")["message"].as_str().unwrap().contains(named));
    }
    test.wait_until_gone(CONFIG_MAP.named("old"));
    assert_eq!((test.names(DEPLOYMENT), test.names(SERVICE)), (vec!["old".into()], vec!["fine".into()]));

    sync_now(&test, &host, widget());
    let mark = test.mark();
    test.wait_until_quiet(std::time::Duration::from_secs(3));
    assert_eq!(test.object_writes_since(mark), NO_WRITES);
}

#[test]
fn an_invalid_response_writes_nothing() {
    let test = Test::start();
    let _host = test.run(puppet(KINDS));
    want(&test, &[&config_map("kept", "a: b")]);
    wait_until_synced(&test);

    let mark = test.mark();
    let beside_a_good_one = |child: Value| json!({"children": [config_map("new", "a: b"), child]});
    for (response, cause) in [
        (json!({"childs": []}), "did you mean `children`"),
        (json!({"children": null}), "return [] to delete"),
        (json!([]), "must be an object"),
        (beside_a_good_one(Value::Null), "children[1]"),
        (beside_a_good_one(pod("p", "a")), "Pod.v1 is not declared"),
        (beside_a_good_one(yaml("{apiVersion: v1, kind: Secret, metadata: {generateName: s-}}")), "generateName"),
        (beside_a_good_one(config_map("new", "a: c")), "returned twice"),
        (beside_a_good_one(CONFIG_MAP.object("c", "metadata: {namespace: default}")), "anyNamespace"),
    ] {
        respond(&test, json!({"json": response.to_string()}));
        test.wait_for_warning(widget(), cause);
    }
    assert!(test.object_writes_since(mark).iter().all(|write| write.subresource == "status"));
    test.get(CONFIG_MAP.named("kept"));
}

#[test]
fn a_set_once_field_is_never_repaired_or_removed() {
    let test = Test::start();
    let rule = widget_rule(
        "children: [{apiVersion: apps/v1, kind: Deployment, setOnce: [spec.replicas]}, {apiVersion: v1, kind: Secret, setOnce: [stringData.db.password]}]",
    );
    let secret = "{apiVersion: 'v1', kind: 'Secret', metadata: {name}, stringData: {'db.password': `${Math.random()}`, n: spec.n}}";
    let mut host = test.run(controller(&rule, &format!("return {{children: [spec.app, {secret}]}}")));
    let app = |n: &str, replicas: Option<u32>| {
        let mut app = deployment("app", &format!("args: ['{n}']"));
        replicas.into_iter().for_each(|replicas| app["spec"]["replicas"] = replicas.into());
        respond(&test, json!({"app": app, "n": n}));
        wait_until_synced(&test);
        test.get(&app)["spec"]["replicas"].clone()
    };
    assert_eq!(app("1", Some(10)), 10);
    let password = test.get(SECRET.named("w"))["data"]["db.password"].clone();
    assert_eq!((app("2", Some(3)), app("3", None)), (json!(10), json!(10)));
    test.as_manager("autoscaler").merge_patch(DEPLOYMENT.named("app"), "spec: {replicas: 7}");
    assert_eq!(app("4", Some(3)), 7);
    assert_eq!(test.get(SECRET.named("w"))["data"], json!({"db.password": password, "n": "NA=="}));
    assert_settled(&test, &mut host);
}
