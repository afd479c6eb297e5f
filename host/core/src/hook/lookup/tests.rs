//! Which lookups a rule grants, and what is read for each.

use serde_json::json;

use super::*;
use crate::{
    k8s::{object::Object, reader::ReadRequest},
    testing::{at_once, lone_parent, rule},
};

/// Fails every read, with a message that says what was to be read.
struct FailingReader;

#[async_trait]
impl ObjectReader for FailingReader {
    async fn get(&self, address: &Address) -> Result<Option<Arc<Object>>, ReadError> {
        Err(ReadError { request: ReadRequest::Get(address.clone()), message: address.to_string(), forbidden: false })
    }

    async fn list(&self, query: &Query) -> Result<Vec<Arc<Object>>, ReadError> {
        let message = format!("{} {}", query.namespace.as_deref().unwrap_or("everywhere"), query.selector);
        Err(ReadError { request: ReadRequest::List(query.kind.clone()), message, forbidden: false })
    }
}

fn lookup(parent: Value) -> GrantedLookup {
    let rule = rule(json!({"parent": parent, "reads": [
        {"apiVersion": "v1", "kind": "Secret"},
        {"apiVersion": "v1", "resource": "configmaps", "anyNamespace": true},
        {"apiVersion": "v1", "kind": "Namespace"},
        {"apiVersion": "example.com/v1", "resource": "uninstalled"},
        {"apiVersion": "example.com/v1", "kind": "Thing"},
    ]}));
    let parent = lone_parent(&rule).parent.address.clone();
    GrantedLookup::new(Arc::new(rule), parent, Arc::new(FailingReader), None, Reservation::default())
}

/// What a lookup tried to read, or the kind of error with which it was refused.
fn read_or_refusal<T: std::fmt::Debug>(answer: impl Future<Output = Result<T, LookupError>>) -> String {
    match at_once(answer).unwrap_err() {
        LookupError::Unavailable(message) => message.split_once(": ").unwrap().1.to_owned(),
        LookupError::Undeclared(_) => "undeclared".into(),
        LookupError::Invalid(_) => "invalid".into(),
    }
}

#[test]
fn a_get_reads_only_what_the_rule_grants() {
    let lookup = lookup(json!({}));
    for (kind, name, namespace, expected) in [
        ("Secret", "a", None, "Secret home/a"),
        ("Secret", "a", Some(""), "Secret home/a"),
        ("Secret", "a", Some("away"), "undeclared"),
        ("Secret", "a", Some("*"), "undeclared"),
        ("Secret", "../away/a", None, "invalid"),
        ("Secret", "", None, "invalid"),
        ("secret", "a", None, "undeclared"),
        ("ConfigMap", "a", Some("away"), "ConfigMap away/a"),
        ("ConfigMap", "a", Some("*"), "invalid"),
        ("ConfigMap", "a", Some("a/b"), "invalid"),
        ("Namespace", "a", Some("away"), "Namespace a"),
    ] {
        assert_eq!(read_or_refusal(lookup.get("v1", kind, name, namespace)), expected, "{kind} {name} {namespace:?}");
    }
    assert_eq!(read_or_refusal(lookup.get("v2", "Secret", "a", None)), "undeclared");
}

#[test]
fn a_list_reads_only_what_the_rule_grants() {
    let lookup = lookup(json!({}));
    for (kind, options, expected) in [
        ("Secret", "", "home "),
        ("Secret", r#"{"labelSelector": {"matchLabels": {"a": "b"}}, "namespace": null}"#, "home a in (b)"),
        ("Secret", r#"{"namespace": "*"}"#, "undeclared"),
        ("ConfigMap", r#"{"namespace": "*", "labelSelector": "a=b"}"#, "everywhere a in (b)"),
        ("Secret", r#"{"labelSelector": {"a": "b"}}"#, "invalid"),
        ("Secret", r#"{"fieldSelector": "a=b"}"#, "invalid"),
        ("Secret", "[]", "invalid"),
    ] {
        assert_eq!(read_or_refusal(lookup.list("v1", kind, options)), expected, "{kind} {options}");
    }
}

#[test]
fn a_cluster_scoped_parent_reads_any_namespace_but_a_get_must_name_one() {
    let lookup = lookup(json!({"apiVersion": "v1", "kind": "Namespace"}));
    assert_eq!(read_or_refusal(lookup.get("v1", "Secret", "a", Some("away"))), "Secret away/a");
    assert_eq!(read_or_refusal(lookup.get("v1", "Secret", "a", None)), "invalid");
    assert_eq!(read_or_refusal(lookup.list("v1", "Secret", "")), "everywhere ");
}

#[test]
fn a_kind_that_is_not_served_is_empty_and_does_not_hide_a_served_one() {
    let lookup = lookup(json!({}));
    assert_eq!(at_once(lookup.list("example.com/v1", "Uninstalled", "")), Ok("[]".into()));
    assert_eq!(read_or_refusal(lookup.get("example.com/v1", "Thing", "a", None)), "Thing home/a");
}
