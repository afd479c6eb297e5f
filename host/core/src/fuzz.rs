//! Mutation fuzzing of the parsers of rules and responses.
//!
//! Neither parser may panic, the planner may not panic on what they accept, and an accepted child must be in scope.

use fastrand::Rng;
use serde_json::Value;

use crate::{
    hook::response::{self, Response},
    json, marks,
    rule::{Rule, resolved::ResolvedRule},
    sync::{
        action::Refusal,
        observed::Observed,
        plan::{Responses, plan},
    },
    testing::{self, Coverage, for_each_seed, lone_parent, pick},
    text, yaml,
};

/// A valid rule that uses most keys and much of YAML's syntax.
const RULE: &str = "\
name: ours
parent:
  apiVersion: example.com/v1
  kind: Widget # a comment
  labelSelector: {matchExpressions: [{key: a, operator: NotIn, values: [b]}]}
  patch: [metadata.labels, spec.template]
children:
  - &first {apiVersion: v1, kind: ConfigMap, update: RollingRecreate, setOnce: [data.a, metadata.labels], keepNulls: [spec.a], writeStatus: true}
  - apiVersion: v1
    resource: secrets
    anyNamespace: true
    readyWhen: [{type: Ready, status: \"True\"}]
reads: [{apiVersion: v1, kind: Namespace}]
endpoints:
  dns: {url: 'https://{pod}.{name}.test:53/v2/', headers: {A: b, C: {secret: d, key: e}}, ca: {parentSecret: '{name}-ca'}}
admission: {validate: {operations: [CREATE, DELETE], timeout: 3s}, mutate: }
api: {apiVersion: a.test/v1, kind: Sum, scope: Cluster, columns: [{name: First, jsonPath: '.a[0]'}]}
module: 'hook.js'
config:
  copy: *first
  text: |
    é
resync: 1h30m
limits: {memory: 1.5Gi, timeout: 250ms}
";

/// A valid response for [`RULE`].
const RESPONSE: &str = r#"{
  "requests": [{"name": "a", "endpoint": "dns", "method": "PUT", "path": "a/%2F", "labels": {"pod": "b"}, "json": {}, "accept": [404]}],
  "children": [
    {"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "é"}, "metadata": {"name": "a", "labels": {"a": "b"},
      "annotations": {"wasmcontroller.dev/wave": "0"}, "ownerReferences": [{"uid": "x"}]}},
    {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "b", "namespace": "away"},
      "data": {"a": "YQ=="}, "stringData": {"b": "c"}}],
  "status": {"n": 1.5, "conditions": [{"type": "Ready", "status": "True"}]},
  "patch": {"metadata": {"labels": {"a": "b"}}, "spec": {"template": {"list": [1]}}},
  "events": [{"type": "Warning", "reason": "Why", "message": ""}], "resyncAfterSeconds": 30, "finalized": false}"#;

/// Fragments that mean something to a parser, for inserting into text.
const SYNTAX: [&str; 20] = [
    "\n",
    "\r\n",
    "\t",
    ": ",
    "- ",
    "? ",
    "{",
    "]",
    "\"",
    "'",
    "\\",
    "&a ",
    "*a",
    "*first",
    "<<: ",
    "!!binary ",
    "---\n",
    "\u{feff}",
    "\u{85}",
    "😀",
];

/// A JSON list of values that are likely to hit an edge case, for replacing a value in a document.
const VALUES: &str = r#"[null, true, 0, -1, 1e308, 18446744073709551615, "", " ", "..", "a/b", "*", "é\u0000\n", "host",
    "away", "Secret", "metadata", "1e400Gi", "-9223372036854775808h", [], [null], [[]], {}, {"": null}, {"type": 1},
    {"wasmcontroller.dev/rule": "true"}, {"wasmcontroller.dev/managed-by": "other"}, [{"controller": true}]]"#;

/// Changes a document in a few places: either some of its values, or some bytes of its text.
fn mutate(rng: &mut Rng, text: &str, parsed: &Value) -> Vec<u8> {
    let changes = pick(rng, &[1, 1, 2, 4]);
    if rng.bool() {
        let replacements: Vec<Value> = serde_json::from_str(VALUES).unwrap();
        let mut document = parsed.clone();
        for _ in 0..changes {
            replace_a_value(rng, &mut document, &replacements);
        }
        return document.to_string().into();
    }
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..changes {
        change_some_bytes(rng, &mut bytes);
    }
    bytes
}

/// Every value in the document is equally likely to be replaced, however deep it is.
fn replace_a_value(rng: &mut Rng, document: &mut Value, replacements: &[Value]) {
    let mut pointers = Vec::new();
    collect_pointers(document, String::new(), &mut pointers);
    // A seed must give the same mutation whether or not serde_json sorts keys.
    pointers.sort();
    let pointer = pick(rng, &pointers);
    *document.pointer_mut(&pointer).unwrap() = pick(rng, replacements);
}

/// Adds the JSON pointers of everything in `value`, and then `pointer`, which is that of `value` itself.
fn collect_pointers(value: &Value, pointer: String, pointers: &mut Vec<String>) {
    for (key, nested) in value.as_object().into_iter().flatten() {
        collect_pointers(nested, format!("{pointer}/{}", key.replace('/', "~1")), pointers);
    }
    for (index, item) in json::items(value).iter().enumerate() {
        collect_pointers(item, format!("{pointer}/{index}"), pointers);
    }
    pointers.push(pointer);
}

/// Replaces a short run of bytes, or inserts before it.
fn change_some_bytes(rng: &mut Rng, bytes: &mut Vec<u8>) {
    let start = rng.usize(..=bytes.len());
    let end = bytes.len().min(start + rng.usize(..12));
    let new_bytes = match rng.u8(..5) {
        0 => Vec::new(),
        1 => vec![rng.u8(..)],
        2 => bytes[start..end].repeat(pick(rng, &[2, 150])),
        _ => pick(rng, &SYNTAX).into(),
    };
    let replaced = if rng.bool() { start..end } else { start..start };
    bytes.splice(replaced, new_bytes);
}

/// The parent is in the namespace `home`, and the host is in the namespace `host`.
fn assert_children_are_in_scope(rule: &ResolvedRule, response: &Response, response_text: &str) {
    for child in response.children.iter().flatten() {
        let namespace = child.address.namespace.as_deref().unwrap_or("home");
        assert!(text::is_object_name(&child.address.name) && text::is_dns_label(namespace), "{response_text}");

        let any_namespace = rule.child_rule(&child.address.kind).unwrap().any_namespace;
        assert!(namespace == "home" || (any_namespace && namespace != "host"), "{response_text}");

        // Only the host may set this label.
        let content = child.content();
        let labels = content.get("metadata").map(|metadata| &metadata["labels"]);
        assert!(labels.is_none_or(|labels| labels.get(marks::MANAGED_BY_LABEL).is_none()), "{response_text}");
    }
}

/// Plans until no action is left, recording each action as attempted, so that the planner goes through every stage.
fn plan_every_stage(rule: &ResolvedRule, mut observed: Observed, response: Response) {
    let responses = Responses::new(&observed.parent, Ok(response));
    loop {
        let actions = plan(rule, &observed, &responses, 0).actions;
        if actions.is_empty() {
            return;
        }
        for action in actions {
            // The planner repeats the write of a ControllerRevision until it observes the result, or it is refused.
            let is_controller_revision = action.address.kind.kind == "ControllerRevision";
            let refusal = is_controller_revision.then(|| Refusal::invalid(""));
            observed.attempts.insert((action.address, action.verb.step()), refusal);
        }
    }
}

/// Validates a response and, if it is accepted, checks its children and plans it. Returns the accepted response.
fn check_and_plan(rule: &ResolvedRule, response_text: &str) -> Option<Response> {
    let observed = lone_parent(rule);
    let response = response::check(rule, &observed, response_text).ok()?;
    assert_children_are_in_scope(rule, &response, response_text);
    plan_every_stage(rule, observed, response.clone());
    Some(response)
}

fn valid_rule() -> Rule {
    Rule::parse("rule.yaml", RULE.as_bytes()).unwrap()
}

#[test]
fn the_unmutated_rule_and_response_are_accepted() {
    assert!(check_and_plan(&testing::resolve(valid_rule()).unwrap(), RESPONSE).is_some());
}

#[test]
fn a_mutated_rule_is_usable_or_its_error_names_the_file() {
    let coverage = Coverage::of(&[
        "invalid YAML",
        "valid YAML, invalid rule",
        "rule does not resolve",
        "rule refuses the response",
        "changed rule is planned",
    ]);
    let unmutated = valid_rule();
    let parsed = yaml::read_one("rule.yaml", RULE.as_bytes()).unwrap().value;
    for_each_seed(3000, |mut rng| {
        let bytes = mutate(&mut rng, RULE, &parsed);
        let rule = match Rule::parse("rule.yaml", &bytes) {
            Ok(rule) => rule,
            Err(error) => {
                assert!(error.to_string().starts_with("rule.yaml:"), "{error}");
                let is_yaml = yaml::read_one("rule.yaml", &bytes).is_ok();
                return coverage.count(if is_yaml { "valid YAML, invalid rule" } else { "invalid YAML" });
            }
        };
        let is_changed = rule != unmutated;
        let Ok(rule) = testing::resolve(rule) else { return coverage.count("rule does not resolve") };
        match check_and_plan(&rule, RESPONSE) {
            Some(_) => coverage.count_if(is_changed, "changed rule is planned"),
            None => coverage.count("rule refuses the response"),
        }
    });
    coverage.assert_complete();
}

#[test]
fn a_mutated_response_is_refused_or_stays_in_scope() {
    let coverage = Coverage::of(&[
        "invalid JSON",
        "valid JSON, refused",
        "refused for a child in the host's namespace",
        "accepted with no children",
        "accepted with a renamed child",
        "accepted with a child in another namespace",
    ]);
    let rule = testing::resolve(valid_rule()).unwrap();
    for_each_seed(1500, |mut rng| {
        // A mutation would seldom move a child into the host's namespace, so some runs start with one there.
        let original = if rng.u8(..10) == 0 { RESPONSE.replace("away", "host") } else { RESPONSE.to_owned() };
        let parsed = serde_json::from_str(&original).unwrap();
        let text = String::from_utf8_lossy(&mutate(&mut rng, &original, &parsed)).into_owned();
        let Some(response) = check_and_plan(&rule, &text) else {
            let Ok(value) = serde_json::from_str::<Value>(&text) else { return coverage.count("invalid JSON") };
            let is_in_host_namespace = |child: &Value| child["metadata"]["namespace"] == "host";
            let targets_host = json::items(&value["children"]).iter().any(is_in_host_namespace);
            coverage.count("valid JSON, refused");
            return coverage.count_if(targets_host, "refused for a child in the host's namespace");
        };
        let children = response.children.unwrap_or_default();
        coverage.count_if(children.is_empty(), "accepted with no children");
        for child in children {
            let address = child.address;
            coverage.count_if(address.name != "a" && address.name != "b", "accepted with a renamed child");
            coverage
                .count_if(address.namespace.as_deref() != Some("home"), "accepted with a child in another namespace");
        }
    });
    coverage.assert_complete();
}
