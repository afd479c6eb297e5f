//! What is stored is not always what was sent.

use super::*;

#[test]
fn quantities_empty_strings_and_nulls_are_rewritten() {
    let test = Test::start();
    let container =
        "{name: a, image: a, env: [{name: A, value: ''}], resources: {limits: {cpu: 1000m, memory: 1024Mi}}}";
    let pod = test.apply(POD.object("a", format!("spec: {{containers: [{container}]}}")));
    let stored = &pod["spec"]["containers"][0];
    assert_eq!(stored["resources"]["limits"], json!({"cpu": "1", "memory": "1Gi"}));
    assert_eq!(stored["env"], json!([{"name": "A"}]));
    assert_eq!(test.apply(CONFIG_MAP.object("a", "data: {a: null}"))["data"], json!({"a": ""}));
}

#[test]
fn an_apply_is_read_as_yaml_so_some_characters_need_escapes_and_others_must_not_have_them() {
    let test = Test::start();
    let path = format!("{}?fieldManager=test", test.path(CONFIG_MAP.named("a")));
    let stored = |literal: &str| {
        let body = CONFIG_MAP.object("a", "data: {a: HERE}").to_string().replace("HERE", literal);
        let reply = test.request("PATCH", &path, &[("content-type", APPLY)], body);
        reply.body["data"]["a"].as_str().map(str::to_owned).ok_or(reply.code)
    };
    assert_eq!(stored("a\u{85}b"), Ok("a b".into()));
    assert_eq!(stored("a\u{7f}b"), Err(400));
    assert_eq!(stored(r"\ud83d\ude00"), Err(400));
    assert_eq!(stored("😀"), Ok("😀".into()));

    let awkward: String = ('\u{7f}'..='\u{9f}').chain("\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".chars()).collect();
    let escaped: String = awkward.chars().map(|character| format!("\\u{:04x}", character as u32)).collect();
    assert_eq!(stored(&escaped), Ok(awkward));
}

#[test]
fn integers_keep_all_64_bits() {
    let test = Test::start();
    let spec = json!({"odd": 9_007_199_254_740_993_i64, "max": i64::MAX, "min": i64::MIN});
    assert_eq!(test.apply(WIDGET.object("a", json!({"spec": spec})))["spec"], spec);
}

#[test]
fn an_unknown_field_is_a_500_though_no_retry_will_help() {
    let test = Test::start();
    assert_refused(test.try_apply(CONFIG_MAP.object("a", "dta: {}")), 500, "field not declared in schema");
}

#[test]
fn an_apply_with_an_unknown_field_is_refused_even_with_field_validation_off() {
    let test = Test::start();
    let typed = typed_kind(&test);
    for (kind, rest) in [(CONFIG_MAP, "dta: {}"), (DEPLOYMENT, "spec: {replica: 1}"), (typed, "status: {uri: x}")] {
        let object = kind.object("a", rest);
        let path = format!("{}?force=true&fieldValidation=Ignore", test.path(&object));
        assert_refused(test.write("PATCH", &path, APPLY, object), 500, "field not declared in schema");
    }
}

#[test]
fn a_typed_status_takes_no_null_or_unknown_field_and_is_emptied_by_leaving_it_out() {
    let test = Test::start();
    let kind = typed_kind(&test);
    test.apply(kind.object("a", ""));
    let apply = |rest| apply_status(&test, kind.object("a", rest));
    apply("status: {url: x}").ok();
    assert_refused(apply("status: {uri: x}"), 500, "field not declared in schema");
    assert_refused(apply("status: {url: null}"), 422, "url");
    assert_refused(apply("status: {}"), 422, "must be of type object");
    assert_eq!(apply("").ok()["status"], Value::Null);
}

#[test]
fn an_apply_cannot_generate_a_name() {
    let test = Test::start();
    let nameless = "{apiVersion: v1, kind: ConfigMap, metadata: {generateName: a-}}";
    assert_refused(test.write("PATCH", &test.path(CONFIG_MAP.named("a")), APPLY, nameless), 400, "name");
}

#[test]
fn an_apply_can_ask_for_only_metadata_back() {
    let test = Test::start();
    let object = CONFIG_MAP.object("a", "data: {a: x}");
    let path = format!("{}?fieldManager=test", test.path(&object));
    let accept = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
    let reply = test.request("PATCH", &path, &[("content-type", APPLY), ("accept", accept)], object.to_string()).ok();
    assert_eq!(reply["metadata"], test.get(&object)["metadata"]);
    assert_eq!(reply["data"], Value::Null);
}
