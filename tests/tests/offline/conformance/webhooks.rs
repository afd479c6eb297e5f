//! What each form must do when it answers the API server.

use wasmcontroller_core::{
    hook::call::HookName,
    k8s::kind::{Address, Kind},
    rule::{Rule, admission::Operation},
    webhook::{
        Invocation, User,
        admission::{Decision, FieldError, Review},
    },
};
use wasmcontroller_tests::{Value, json};

use super::{
    forms::{Form, RUNTIME},
    host::{self, LARGE_INTEGER},
};

fn rule(probe: &str) -> Rule {
    let rule = json!({
        "parent": {"apiVersion": "example.com/v1", "kind": "Widget"},
        "admission": {"validate": {}, "mutate": {}},
        "module": "hook.wasm",
        "config": {"probe": probe},
    });
    Rule::parse("rule.yaml", rule.to_string().as_bytes()).unwrap()
}

fn invocation(form: Form, rule: &Rule) -> Invocation<'_> {
    let (hook, memory) = (&**form.hook(), Default::default());
    Invocation { rule_name: "conformance", rule, hook, lookup: None, now: host::NOW, seed: [0; 32], memory }
}

fn address(namespace: Option<&str>, name: &str) -> Address {
    Address::new(&Kind::new("example.com/v1", "Widget", "widgets", true), namespace, name)
}

fn widget(spec: Value) -> Value {
    let metadata = json!({"name": "a", "namespace": "team", "labels": {"app": "a"}, "addedLater": true});
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata, "spec": spec})
}

fn user() -> User {
    let extra = [("scopes".to_owned(), vec!["a".to_owned(), "b".to_owned()])].into();
    User { username: "zoé".into(), uid: "7".into(), groups: vec!["developers".into()], extra }
}

fn create(form: Form, hook: HookName, probe: &str, object: Value) -> Decision {
    let address = address(Some("team"), "a");
    let review =
        Review { operation: Operation::Create, address, object, old_object: Value::Null, user: user(), dry_run: false };
    RUNTIME.block_on(invocation(form, &rule(probe)).admit(hook, &review))
}

fn validate(form: Form, probe: &str) -> Decision {
    create(form, HookName::Validate, probe, widget(json!({})))
}

fn admission_request(probe: &str, operation: &str, object: Value, old_object: Value) -> Value {
    json!({
        "operation": operation,
        "object": object,
        "oldObject": old_object,
        "user": user(),
        "dryRun": operation == "UPDATE",
        "config": {"probe": probe},
    })
}

/// Calls `validate` with lookups allowed. Some probes report what they saw as JSON in their warnings.
fn reported(form: Form, request: &Value) -> Vec<Value> {
    let response = host::call(form.hook(), HookName::Validate, request, 0).result.unwrap();
    let response: Value = serde_json::from_str(&response).unwrap();
    let warnings = response["warnings"].as_array().unwrap();
    warnings.iter().map(|warning| serde_json::from_str(warning.as_str().unwrap()).unwrap()).collect()
}

pub fn validate_gives_errors_and_warnings(form: Form) {
    let decision = validate(form, "refuse");
    assert_eq!(decision.refusal().as_deref(), Some("spec.size: pair; refusé"));
    assert_eq!(decision.warnings, ["déconseillé"]);
}

pub fn an_empty_answer_allows_and_changes_nothing(form: Form) {
    for hook in [HookName::Validate, HookName::Mutate] {
        let decision = create(form, hook, "absent", widget(json!({})));
        assert_eq!((decision.refusal(), decision.warnings, decision.patch.0), (None, vec![], vec![]));
    }
}

pub fn validate_sees_the_whole_request(form: Form) {
    let (old, new) = (widget(json!({"size": 1})), widget(json!({"size": 3, "clé": [null, {}, 0.5]})));
    for request in [
        admission_request("echo", "CREATE", new.clone(), Value::Null),
        admission_request("echo", "UPDATE", new, old.clone()),
        admission_request("echo", "DELETE", Value::Null, old),
    ] {
        assert_eq!(reported(form, &request), [request]);
    }
}

pub fn validate_fails_with_its_rules_name(form: Form) {
    let failure = validate(form, "fail").failure.unwrap();
    assert!(failure.starts_with("the rule conformance: validate failed: ") && failure.contains("échec"), "{failure}");
}

pub fn validate_rejects(form: Form) {
    let decision = validate(form, "reject");
    assert_eq!((decision.errors, decision.failure), (vec![FieldError { field: None, message: "refusé".into() }], None));
}

pub fn validate_looks_up_and_reads_endpoints(form: Form) {
    let request = admission_request("reads", "CREATE", widget(json!({})), Value::Null);
    let expected = [json!({"asked": ["v1", "Secret", "clé", null]}), json!({"path": "a", "options": {}})];
    assert_eq!(reported(form, &request), expected);
}

pub fn mutate_patches_only_what_it_changed(form: Form) {
    let unknown = json!({"empty": ["", [], {}, null], "text": "é 🦀 <&>", "fraction": 0.1, "zero": 0, "no": false});
    let object = widget(json!({"unknown": unknown, "large": [LARGE_INTEGER, i64::MAX, i64::MIN + 1]}));

    let decision = create(form, HookName::Mutate, "label", object);

    assert_eq!(decision.refusal(), None);
    assert_eq!(json!(decision.patch), json!([{"op": "add", "path": "/metadata/labels/tier", "value": "web"}]));
    assert_eq!(decision.warnings, ["étiqueté"]);
}

/// Converts what server-side apply may show: one manager's fields, with no metadata.
fn convert_partial_object(form: Form, probe: &str) -> Value {
    let partial = json!({"apiVersion": "example.com/v1", "kind": "Widget", "spec": {"large": LARGE_INTEGER}});
    RUNTIME.block_on(invocation(form, &rule(probe)).convert(&partial, "example.com/v2")).result.unwrap()
}

pub fn converts_a_partial_object(form: Form) {
    let expected = json!({
        "apiVersion": "example.com/v2",
        "kind": "Widget",
        "metadata": {},
        "spec": {"large": LARGE_INTEGER},
        "note": "example.com/v2",
    });
    assert_eq!(convert_partial_object(form, "note"), expected);
}

pub fn convert_may_not_look_up(form: Form) {
    assert_eq!(convert_partial_object(form, "lookup")["note"], "undeclared");
}

pub fn query_gets_and_lists(form: Form) {
    let rule = rule("items");
    let query = |asked: Address| RUNTIME.block_on(invocation(form, &rule).query(&asked, &user())).result.unwrap();
    let item = |name: &str, asked_name: Option<&str>, asked_namespace: Option<&str>| {
        let asked = json!({"name": asked_name, "namespace": asked_namespace, "user": "zoé", "probe": "items"});
        let metadata = json!({"name": name, "namespace": "team"});
        json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata, "asked": asked})
    };
    assert_eq!(query(address(Some("team"), "b")), [item("b", Some("b"), Some("team"))]);
    assert_eq!(query(address(None, "")), [item("a", None, None), item("b", None, None)]);
}
