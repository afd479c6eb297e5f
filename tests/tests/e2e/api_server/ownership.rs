//! Which fields an apply removes, keeps or trips over.

use super::*;

#[test]
fn a_managers_second_apply_removes_what_only_its_first_had() {
    let test = Test::start();
    test.apply(WIDGET.object("a", "metadata: {finalizers: [example.com/a]}"));
    let after = test.apply(WIDGET.object("a", "metadata: {labels: {a: b}}"));
    assert_eq!(after["metadata"]["finalizers"], Value::Null);
}

#[test]
fn a_key_made_by_post_survives_the_same_managers_apply() {
    let test = Test::start();
    test.create(CONFIG_MAP.object("posted", "data: {a: x, b: x}"));
    test.apply(CONFIG_MAP.object("applied", "data: {a: x, b: x}"));
    let narrow = |name| test.apply(CONFIG_MAP.object(name, "data: {a: x}"))["data"].clone();
    assert_eq!(narrow("posted"), json!({"a": "x", "b": "x"}));
    assert_eq!(narrow("applied"), json!({"a": "x"}));
}

#[test]
fn a_key_dropped_from_string_data_stays() {
    let test = Test::start();
    test.apply(SECRET.object("a", "stringData: {a: x, b: x}"));
    assert_eq!(test.apply(SECRET.object("a", "stringData: {a: x}"))["data"], json!({"a": "eA==", "b": "eA=="}));
}

#[test]
fn atomic_conditions_lose_other_writers_entries() {
    let test = Test::start();
    let kind = typed_kind(&test);
    test.apply(kind.object("a", ""));
    apply_status(&test.as_manager("other"), kind.object("a", "status: {conditions: [{type: Theirs}]}")).ok();
    let after = apply_status(&test, kind.object("a", "status: {conditions: [{type: Ours}]}")).ok();
    assert_eq!(after["status"]["conditions"], json!([{"type": "Ours"}]));
}

#[test]
fn some_edits_make_every_apply_invalid_until_a_merge_patch_undoes_them() {
    let test = Test::start();
    let pod = |variable: &str| {
        format!("spec: {{template: {{spec: {{containers: [{{name: a, image: a, env: [{{name: A, {variable}}}]}}]}}}}}}")
    };
    let service = SERVICE.object("a", "spec: {ports: [{name: http, port: 80}]}");
    let deployment =
        DEPLOYMENT.object("a", DEPLOYMENT_SPEC.replace("image: a", "image: a, env: [{name: A, value: x}]"));
    let cases = [
        (service, "spec: {ports: [{name: http, port: 81}]}".to_owned(), "Duplicate value"),
        (deployment, pod("valueFrom: {fieldRef: {fieldPath: metadata.name}}"), "valueFrom"),
    ];
    for (desired, edit, complaint) in cases {
        test.apply(&desired);
        test.as_manager("person").merge_patch(&desired, edit);
        assert_refused(test.try_apply(&desired), 422, complaint);
        test.as_manager("repair").merge_patch(&desired, &desired);
        assert!(contains(&test.apply(&desired), &desired));
    }
}

#[test]
fn a_defaulted_field_can_make_a_valid_change_invalid() {
    let test = Test::start();
    let mut deployment = DEPLOYMENT.object("a", DEPLOYMENT_SPEC);
    test.apply(&deployment);
    deployment["spec"]["strategy"] = json!({"type": "Recreate"});
    assert_refused(test.try_apply(&deployment), 422, "rollingUpdate");
}

#[test]
fn an_edit_takes_the_field_out_of_the_appliers_managed_fields() {
    let test = Test::start();
    let object = test.apply(CONFIG_MAP.object("a", "data: {kept: x, changed: x, removed: x}"));
    let edited = test.as_manager("person").merge_patch(&object, "data: {changed: z, removed: null, added: x}");
    let entries = edited["metadata"]["managedFields"].as_array().unwrap();
    let ours = entries.iter().find(|entry| entry["manager"] == "test").unwrap();
    assert_eq!(ours["fieldsV1"], json!({"f:data": {"f:kept": {}}}));
}

#[test]
fn dropping_replicas_from_an_apply_resets_them() {
    let test = Test::start();
    test.apply(DEPLOYMENT.object("a", format!("{DEPLOYMENT_SPEC}\n  replicas: 10")));
    assert_eq!(test.apply(DEPLOYMENT.object("a", DEPLOYMENT_SPEC))["spec"]["replicas"], 1);
}

#[test]
fn an_apply_that_changes_nothing_returns_the_old_resource_version() {
    let test = Test::start();
    let version = || test.apply(CONFIG_MAP.object("a", "data: {a: x}"))["metadata"]["resourceVersion"].clone();
    assert_eq!(version(), version());
}

#[test]
fn a_stripped_label_reaches_a_label_watch_as_a_deletion_that_still_has_the_label() {
    let test = Test::start();
    let object = test.apply(CONFIG_MAP.object("a", "metadata: {labels: {ours: x}}"));
    test.merge_patch(&object, "metadata: {labels: null}");
    let since = object["metadata"]["resourceVersion"].as_str().unwrap();
    let query = format!("watch=true&labelSelector=ours&resourceVersion={since}&timeoutSeconds=1");
    let watch = || test.request("GET", &format!("/api/v1/namespaces/$NAMESPACE/configmaps?{query}"), &[], "").ok();
    let event = eventually("one watch event", watch, Value::is_object);
    assert!(contains(&event, &yaml("{type: DELETED, object: {metadata: {labels: {ours: x}}}}")), "{event}");
}
