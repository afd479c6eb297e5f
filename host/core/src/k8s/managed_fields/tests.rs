//! Tests of drift detection, field extraction and takeover.

use serde_json::json;

use super::*;

fn field_set(value: Value) -> FieldSet {
    serde_json::from_value(value).unwrap()
}

fn drift(fields: Value, sent: Value, stored: Value) -> Option<String> {
    let (fields, sent, schema) = (field_set(fields), json::into_map(sent), Schema::of_unknown_kind());
    let drifted = fields.first_drifted(&sent, &stored, schema);
    assert!(drifted.is_none() || !fields.rules_out_drift(&sent, schema), "{drifted:?} was ruled out");
    drifted
}

#[test]
fn an_owned_field_has_not_drifted_even_if_its_stored_value_differs() {
    assert_eq!(drift(json!({"f:image": {}}), json!({"image": "a", "none": []}), json!({"image": "mirror/a"})), None);
}

#[test]
fn a_keyed_item_is_found_though_part_of_its_key_was_defaulted() {
    let fields = json!({"f:ports": {
        r#"k:{"port":53,"protocol":"TCP"}"#: {".": {}, "f:port": {}, "f:name": {}},
        r#"k:{"port":53,"protocol":"SCTP"}"#: {".": {}, "f:port": {}, "f:protocol": {}},
    }});
    let sent = |port| json!({"ports": [{"port": port, "name": "dns"}, {"port": 53, "protocol": "SCTP"}]});
    assert_eq!(drift(fields.clone(), sent(53), json!({})), None);
    assert_eq!(drift(fields, sent(54), json!({})), Some(".ports[0]".into()));
}

#[test]
fn a_schemaless_map_that_lost_its_only_key_is_compared_by_value() {
    let check = |stored| drift(json!({"f:a": {}}), json!({"a": {"b": 1}}), json!({"a": {"b": stored}}));
    assert_eq!((check(1), check(2)), (None, Some(".a.b".into())));
}

#[test]
fn drift_is_ruled_out_only_where_no_stored_value_matters() {
    let rules_out = |fields, sent| field_set(fields).rules_out_drift(&json::into_map(sent), Schema::of_unknown_kind());
    assert!(rules_out(json!({"f:a": {"f:b": {}}}), json!({"a": {"b": 1}})));
    assert!(!rules_out(json!({"f:a": {}}), json!({"a": {"b": 0}})));
    assert!(!rules_out(json!({}), json!({"a": {}})));
}

#[test]
fn reordered_init_containers_are_drift_and_an_injected_one_is_not() {
    let item = json!({".": {}, "f:name": {}});
    let fields = json!({"f:initContainers": {r#"k:{"name":"a"}"#: item, r#"k:{"name":"b"}"#: item}});
    let pod =
        |names: &[&str]| json!({"initContainers": names.iter().map(|name| json!({"name": name})).collect::<Value>()});
    assert_eq!(drift(fields.clone(), pod(&["a", "b"]), pod(&["x", "a", "b"])), None);
    assert_eq!(drift(fields, pod(&["a", "b"]), pod(&["b", "a"])), Some(".initContainers".into()));
}

#[test]
fn extraction_leaves_out_fields_that_other_managers_own() {
    let fields = field_set(json!({"f:a": {}, "f:list": {r#"k:{"type":"Ours"}"#: {".": {}, "f:type": {}}}}));
    let stored = json!({"a": [1], "b": 2, "list": [{"type": "Theirs"}, {"type": "Ours", "added": true}]});
    assert_eq!(
        Value::Object(fields.extract(&stored, Schema::of_unknown_kind())),
        json!({"a": [1], "list": [{"type": "Ours"}]})
    );
}

#[test]
fn adoption_leaves_finalizers_and_the_fields_of_system_managers_alone() {
    let entry = |manager, fields| json!({"manager": manager, "apiVersion": "v1", "fieldsV1": fields});
    let finalizers = json!({"f:metadata": {"f:finalizers": {r#"v:"x""#: {}}}});
    let mut creator = finalizers.clone();
    creator["f:data"] = json!({"f:old": {}});
    let system = entry("kube-controller-manager", json!({"f:spec": {"f:volumeName": {}}}));

    let result = take_over(&[entry("helm", creator), system.clone()], &Takeover::Everything, "wasmcontroller/r", "v1");

    assert_eq!(result[..2], [entry("helm", finalizers), system]);
    assert_eq!(result[2]["fieldsV1"]["f:data"], json!({"f:old": {}}));
}

#[test]
fn adoption_leaves_the_fields_of_any_manager_that_also_writes_the_status() {
    let binder = json!({"manager": "distro", "apiVersion": "v1", "fieldsV1": {"f:spec": {"f:volumeName": {}}}});
    let status = json!({"manager": "distro", "subresource": "status", "fieldsV1": {"f:status": {"f:phase": {}}}});
    let entries = [binder, status];
    assert_eq!(take_over(&entries, &Takeover::Everything, "wasmcontroller/r", "v1")[..2], entries);
}

#[test]
fn an_atomic_item_has_drifted_only_if_it_is_not_owned() {
    let fields = json!({"f:secrets": {r#"k:{"name":"a"}"#: {}}});
    assert_eq!(drift(fields.clone(), json!({"secrets": [{"name": "a"}]}), json!({})), None);
    assert_eq!(drift(fields, json!({"secrets": [{"name": "b"}]}), json!({})), Some(".secrets[0]".into()));
}

#[test]
fn an_item_added_to_an_empty_list_is_drift_only_if_the_list_is_atomic() {
    let schema = Schema::of_custom_kind(&json!({"properties": {
        "atomic": {"type": "array"}, "set": {"type": "array", "x-kubernetes-list-type": "set"},
    }}));
    let drift = |key: &str| {
        FieldSet::default().first_drifted(&json::into_map(json!({key: []})), &json!({key: ["added"]}), &schema)
    };
    assert_eq!((drift("atomic"), drift("set")), (Some(".atomic".into()), None));
}

#[test]
fn entries_of_a_retired_version_join_those_of_the_current_one() {
    let entry = |version, field: &str| json!({"manager": "m", "apiVersion": version, "fieldsV1": {field: {}}});
    let entries = [entry("a/v1", "f:old"), entry("a/v2", "f:other"), entry("a/v3", "f:new")];
    assert_eq!(other_versions(&entries, "a/v3"), ["a/v1", "a/v2"].into());
    let joined = json!({"manager": "m", "apiVersion": "a/v3", "fieldsV1": {"f:old": {}, "f:new": {}}});
    assert_eq!(move_to_version(&entries, &["a/v1"], "a/v3"), [joined, entries[1].clone()]);
}
