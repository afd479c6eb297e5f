//! Tests of which requests reach a hook, and of what the API server is told about its response.

use async_trait::async_trait;
use serde_json::json;

use super::{
    admission::{Decision, Review},
    api::{
        ListFilter,
        discovery::{Route, route},
        table::table_of,
    },
    conversion::Versions,
    *,
};
use crate::{
    hook::call::Outcome,
    k8s::kind::{Address, Kind},
    rule::{admission::Operation, resolved::ResolvedRule},
    testing::{at_once, kind, rule},
};

/// Returns the same whatever it is asked, and logs the request.
struct Fixed(Result<String, HookError>);

#[async_trait]
impl Hook for Fixed {
    fn implements(&self, _: HookName) -> bool {
        true
    }

    async fn call(&self, call: &Call, _: Arc<dyn Lookup>) -> Outcome {
        let logs = vec![LogLine { level: crate::hook::call::Level::Info, message: call.request.clone() }];
        Outcome { result: self.0.clone(), logs }
    }
}

fn returning(response: Value) -> Fixed {
    Fixed(Ok(response.to_string()))
}

fn invocation<'a>(rule: &'a ResolvedRule, hook: &'a Fixed) -> Invocation<'a> {
    Invocation {
        rule_name: "ours",
        rule: &rule.spec,
        hook,
        lookup: None,
        now: 0,
        seed: [0; 32],
        memory: Default::default(),
    }
}

fn widget(rest: Value) -> Value {
    let mut widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "p"}});
    json::merge(&mut widget, &rest);
    widget
}

fn review(operation: Operation, namespace: &str, old_object: Value, object: Value) -> Review {
    let address = Address::new(&kind("Widget"), Some(namespace), "p");
    Review { operation, address, object, old_object, user: User::default(), dry_run: false }
}

fn decide(settings: Value, hook: HookName, module: Fixed, object: Value) -> Decision {
    let rule = rule(json!({"admission": {hook.as_str(): settings}}));
    at_once(invocation(&rule, &module).admit(hook, &review(Operation::Create, "home", Value::Null, object)))
}

#[test]
fn a_hook_is_asked_if_either_object_is_selected_and_never_about_clean_up() {
    let parent =
        json!({"apiVersion": "example.com/v1", "kind": "Widget", "labelSelector": {"matchLabels": {"a": "b"}}});
    let rule = rule(json!({"parent": parent, "admission": {"validate": {}}}));
    let with = |metadata: Value| widget(json!({"metadata": metadata}));
    let (plain, selected) = (widget(json!({})), with(json!({"labels": {"a": "b"}})));
    let terminating = with(json!({"labels": {"a": "b"}, "deletionTimestamp": "2026-01-01T00:00:00Z"}));
    for (operation, namespace, old, new, is_asked) in [
        (Operation::Create, "home", &Value::Null, &selected, true),
        (Operation::Create, "home", &Value::Null, &plain, false),
        (Operation::Create, "kube-system", &Value::Null, &selected, false),
        (Operation::Create, &rule.host_namespace, &Value::Null, &selected, false),
        (Operation::Update, "home", &selected, &plain, true),
        (Operation::Update, "home", &selected, &with(json!({"labels": {"a": "b"}, "finalizers": ["c"]})), false),
        (Operation::Update, "home", &terminating, &plain, false),
        (Operation::Delete, "home", &selected, &Value::Null, false),
    ] {
        let review = review(operation, namespace, old.clone(), new.clone());
        assert_eq!(review.is_for(&rule, HookName::Validate), is_asked, "{review:?}");
        assert!(!review.is_for(&rule, HookName::Mutate));
    }
}

#[test]
fn errors_and_a_rejection_refuse_whatever_the_failure_policy() {
    let ignore = || json!({"failurePolicy": "Ignore"});
    let errors = json!({"errors": [{"field": "spec.size", "message": "must be odd"}, {"message": "a\nb"}]});
    let refusal = |module| decide(ignore(), HookName::Validate, module, widget(json!({}))).refusal();
    assert_eq!(refusal(returning(errors)).unwrap(), "spec.size: must be odd; a\\nb");
    assert_eq!(refusal(Fixed(Err(HookError::Reject("no".into())))).unwrap(), "no");
    assert_eq!(refusal(returning(json!({"errors": null}))), None);
}

#[test]
fn a_failure_names_the_rule_and_follows_the_failure_policy() {
    for (module, cause) in [
        (|| Fixed(Err(HookError::Retry("it threw".into()))), "it threw"),
        (|| returning(json!({"error": []})), "did you mean `errors`"),
        (|| returning(json!({"errors": ["text"]})), "errors[0]"),
        (|| returning(json!(false)), "it must be an object"),
    ] as [(fn() -> Fixed, &str); 4]
    {
        let refusal = decide(json!({}), HookName::Validate, module(), widget(json!({}))).refusal().unwrap();
        assert!(refusal.starts_with("the rule ours: validate failed: ") && refusal.contains(cause), "{refusal}");
        let ignored = decide(json!({"failurePolicy": "Ignore"}), HookName::Validate, module(), widget(json!({})));
        assert_eq!((ignored.refusal(), ignored.warnings), (None, vec![refusal]));
    }
}

#[test]
fn the_patch_has_only_what_the_hook_changed_in_what_it_was_shown() {
    let object = widget(json!({"metadata": {"managedFields": [{}]}, "spec": {"id": 9007199254740993_u64}}));
    let returned = widget(json!({"metadata": {"labels": {"a": "b"}}, "spec": {"id": 9007199254740992_u64}}));
    let decision = decide(json!({}), HookName::Mutate, returning(json!({"object": returned})), object.clone());
    assert_eq!(json!(decision.patch), json!([{"op": "add", "path": "/metadata/labels", "value": {"a": "b"}}]));
    assert!(!decision.logs[0].message.contains("managedFields"));

    let partial = decide(json!({}), HookName::Mutate, returning(json!({"object": {"spec": {}}})), object);
    assert!(partial.refusal().unwrap().contains("return the whole object"));
}

#[test]
fn convert_may_change_only_the_labels_and_annotations_of_the_metadata() {
    let rule = rule(json!({}));
    let convert = |object: &Value, returned: Value| {
        let module = returning(json!({"object": returned}));
        at_once(invocation(&rule, &module).convert(object, "example.com/v2")).result.unwrap()
    };
    let object = widget(json!({"metadata": {"labels": {"a": "b"}, "managedFields": [{}]}}));
    let renamed = convert(&object, json!({"kind": "Other", "metadata": {"name": "q", "annotations": {"c": "d"}}}));
    let metadata = json!({"name": "p", "annotations": {"c": "d"}, "managedFields": [{}]});
    assert_eq!(renamed, json!({"apiVersion": "example.com/v2", "kind": "Widget", "metadata": metadata}));
    assert_eq!(convert(&object, json!({"spec": {}}))["metadata"], object["metadata"]);
    assert_eq!(convert(&widget(json!({"metadata": null})), json!({}))["metadata"], json!({}));
}

#[test]
fn a_crd_needs_conversion_while_a_second_version_is_served_or_stored() {
    let versions = |served: bool, stored: Value| {
        let listed = json!([{"name": "v1", "served": served}, {"name": "v2", "served": true, "storage": true}]);
        Versions::of(
            &json!({"metadata": {"name": "a.b.c"}, "spec": {"versions": listed}, "status": {"storedVersions": stored}}),
        )
    };
    assert!(!versions(false, json!(["v2"])).need_conversion());
    assert!(versions(true, json!(["v2"])).need_conversion());
    assert_eq!(
        versions(false, json!(["v1", "v2"])).steps("ours", "host"),
        ["wasmcontroller migrate ours --namespace host"]
    );
    let reason = "a.b.c needs `convert`, because besides v2 it may have objects stored in v1 and serves v1";
    assert_eq!(versions(true, json!(["v1", "v2"])).reason(), reason);
}

fn usage() -> Arc<Kind> {
    Kind::new("reports.example.com/v1", "Usage", "usages", true)
}

fn query(namespace: Option<&str>, name: &str, items: Value) -> Result<Vec<Value>, Failure> {
    let (rule, module) = (rule(json!({})), returning(json!({"items": items})));
    at_once(invocation(&rule, &module).query(&Address::new(&usage(), namespace, name), &User::default())).result
}

#[test]
fn a_caller_gets_only_the_items_that_were_asked_for() {
    let item = |namespace: Option<&str>, name| json!({"metadata": {"namespace": namespace, "name": name}});
    let items = json!([item(None, "b"), item(Some("other"), "a"), item(Some("home"), "a")]);
    let whole = |name| json!({"apiVersion": "reports.example.com/v1", "kind": "Usage", "metadata": {"namespace": "home", "name": name}});
    assert_eq!(query(Some("home"), "", items.clone()).unwrap(), [whole("a"), whole("b")]);
    assert_eq!(query(Some("home"), "b", items.clone()).unwrap(), [whole("b")]);
    assert!(query(None, "", items).unwrap_err().to_string().contains("items[0]: it needs a metadata.namespace"));
    assert!(
        query(Some("home"), "", json!([item(None, "a"), item(None, "a")])).unwrap_err().to_string().contains("twice")
    );
}

#[test]
fn lists_are_filtered_by_labels_and_by_name_or_namespace() {
    let object = json!({"metadata": {"namespace": "home", "name": "a", "labels": {"tier": "free"}}});
    for (labels, fields, matches) in [
        ("tier=free", "metadata.name=a,metadata.namespace==home", true),
        ("tier!=free", "", false),
        ("", "metadata.name!=a", false),
    ] {
        assert_eq!(ListFilter::parse(labels, fields).unwrap().matches(&object), matches, "{labels} {fields}");
    }
    assert!(ListFilter::parse("", "spec.size=1").is_err() && ListFilter::parse("", "metadata.name").is_err());
}

#[test]
fn a_path_leads_to_objects_only_in_the_kinds_own_scope() {
    let objects = |rest: &str| match route(&[usage()], &format!("/apis/reports.example.com/v1/{rest}")) {
        Some(Route::Objects(address)) => Some((address.namespace, address.name)),
        _ => None,
    };
    assert_eq!(objects("usages"), Some((None, String::new())));
    assert_eq!(objects("namespaces/home/usages/a%3Ab"), Some((Some("home".into()), "a:b".into())));
    for path in ["usages/a", "others", "namespaces/home/usages/a/status", "watch/usages", "namespaces//usages"] {
        assert_eq!(objects(path), None, "{path}");
    }
}

#[test]
fn a_column_has_the_first_value_that_its_path_finds() {
    let columns = json!([
        {"name": "Pods", "jsonPath": ".pods"},
        {"name": "Ready", "jsonPath": ".conditions[?(@.type==\"Ready\")].count", "type": "integer"},
        {"name": "Absent", "jsonPath": ".absent"},
    ]);
    let item = json!({"metadata": {"name": "a"}, "pods": 3, "conditions": [{"type": "Ready", "count": 2}]});
    let table = table_of(&serde_json::from_value::<Vec<_>>(columns).unwrap(), vec![item], "");
    assert_eq!(table["rows"][0]["cells"], json!(["a", "3", 2, null]));
}

#[test]
fn a_mistake_in_a_rules_webhooks_is_reported_with_its_line() {
    let parent = "parent: {apiVersion: v1, kind: Pod}";
    let api = |rest: &str| format!("api: {{apiVersion: a.test/v1, kind: Usage, scope: Cluster{rest}}}");
    for (first, second, cause) in [
        (parent, "admission: {validate: {timeout: 500ms}}".into(), "whole seconds"),
        (parent, "admission: {mutate: {operations: [DELETE]}}".into(), "use `validate`"),
        (parent, "admission: {validating: {}}".into(), "did you mean `validate`"),
        (
            "admission: {validate: }\nparent: {apiVersion: v1, kind: Pod}",
            "hooks: [sync]".into(),
            "must include validate",
        ),
        ("conversion: true", api(""), "need a `parent`"),
        ("config: {}", api("").replace("a.test", "apps"), "a group of your own"),
        ("config: {}", api(", columns: [{name: a, jsonPath: 'a['}]"), "write a JSONPath"),
        ("config: {}", api("").replace("Cluster", "Namespace"), "did you mean `Namespaced`"),
    ] {
        let error =
            Rule::parse("rule.yaml", format!("module: a.js\n{first}\n{second}").as_bytes()).unwrap_err().to_string();
        let line = 2 + first.lines().count();
        assert!(error.starts_with(&format!("rule.yaml:{line}:")) && error.contains(cause), "{second}: {error}");
    }
}
