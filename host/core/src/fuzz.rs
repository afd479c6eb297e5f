//! Mutation fuzzing of the rule and response readers: none may panic, and what they accept must be safe to act on.

use fastrand::Rng;
use serde_json::Value;

use crate::{
    hook::response,
    json, marks,
    rule::Rule,
    sync::{
        action::Refusal,
        plan::{Responses, plan},
    },
    testing::{self, for_each_seed, lone_parent, pick},
    text, yaml,
};

const RULE: &str = "\
name: ours
parent:
  apiVersion: example.com/v1
  kind: Widget # a comment
  labelSelector: {matchExpressions: [{key: a, operator: NotIn, values: [b]}]}
  patch: [metadata.labels, spec.template]
children:
  - &first {apiVersion: v1, kind: ConfigMap, update: RollingRecreate, setOnce: [data.a, metadata.labels]}
  - apiVersion: v1
    resource: secrets
    anyNamespace: true
    readyWhen: [{type: Ready, status: \"True\"}]
reads: [{apiVersion: v1, kind: Namespace}]
module: 'hook.js'
config:
  copy: *first
  text: |
    é
resync: 1h30m
limits: {memory: 1.5Gi, timeout: 250ms}
";

const RESPONSE: &str = r#"{
  "children": [
    {"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "é"}, "metadata": {"name": "a", "labels": {"a": "b"},
      "annotations": {"wasmcontroller.dev/wave": "0"}, "ownerReferences": [{"uid": "x"}]}},
    {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "b", "namespace": "away"},
      "data": {"a": "YQ=="}, "stringData": {"b": "c"}}],
  "status": {"n": 1.5, "conditions": [{"type": "Ready", "status": "True"}]},
  "patch": {"metadata": {"labels": {"a": "b"}}, "spec": {"template": {"list": [1]}}},
  "events": [{"type": "Warning", "reason": "Why", "message": ""}], "resyncAfterSeconds": 30, "finalized": false}"#;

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

const VALUES: &str = r#"[null, true, 0, -1, 1e308, 18446744073709551615, "", " ", "..", "a/b", "*", "é\u0000\n", "host",
    "away", "Secret", "metadata", "1e400Gi", "-9223372036854775808h", [], [null], [[]], {}, {"": null}, {"type": 1},
    {"wasmcontroller.dev/rule": "true"}, {"wasmcontroller.dev/managed-by": "other"}, [{"controller": true}]]"#;

/// A document with a few of its values changed, or with a few of its bytes.
fn mutant(rng: &mut Rng, original: &str, parsed: &Value) -> Vec<u8> {
    let changes = pick(rng, &[1, 1, 2, 4]);
    if rng.bool() {
        let (mut value, values) = (parsed.clone(), serde_json::from_str::<Vec<Value>>(VALUES).unwrap());
        (0..changes).for_each(|_| mutate_value(rng, &mut value, &values));
        return value.to_string().into();
    }
    let mut bytes = original.as_bytes().to_vec();
    for _ in 0..changes {
        let start = rng.usize(..=bytes.len());
        let span = start..bytes.len().min(start + rng.usize(..12));
        let replacement = match rng.u8(..5) {
            0 => Vec::new(),
            1 => vec![rng.u8(..)],
            2 => bytes[span.clone()].repeat(pick(rng, &[2, 150])),
            _ => pick(rng, &SYNTAX).into(),
        };
        bytes.splice(if rng.bool() { span } else { start..start }, replacement);
    }
    bytes
}

/// Replaces one value, the deep ones as often as any.
fn mutate_value(rng: &mut Rng, document: &mut Value, values: &[Value]) {
    let pointer = rng.choice(pointers(document)).unwrap();
    *document.pointer_mut(&pointer).unwrap() = pick(rng, values);
}

fn pointers(value: &Value) -> Vec<String> {
    let keys = value.as_object().into_iter().flatten().map(|(key, inner)| (key.replace('/', "~1"), inner));
    let indexes = json::items(value).iter().enumerate().map(|(index, inner)| (index.to_string(), inner));
    let below = keys
        .chain(indexes)
        .flat_map(|(key, inner)| pointers(inner).into_iter().map(move |rest| format!("/{key}{rest}")));
    below.chain([String::new()]).collect()
}

fn check_and_plan(rule: Rule, text: &str) -> bool {
    let Ok(rule) = testing::resolve(rule) else { return false };
    let observed = lone_parent(&rule);
    let Ok(response) = response::check(&rule, &observed, text) else { return false };
    for child in response.children.iter().flatten() {
        let (address, labels) = (&child.address, child.content.get("metadata").map(|it| &it["labels"]));
        let namespace = address.namespace.as_deref().unwrap_or("home");
        let anywhere = rule.child_rule(&address.kind).unwrap().any_namespace;
        assert!(text::is_object_name(&address.name) && text::is_dns_label(namespace), "{text}");
        assert!(namespace == "home" || (anywhere && namespace != "host"), "{text}");
        assert!(labels.is_none_or(|labels| labels.get(marks::MANAGED_BY_LABEL).is_none()), "{text}");
    }
    // With every step taken as done, the planner goes through all of its stages.
    let (responses, mut observed) = (Responses::new(&observed.parent, Ok(response)), observed);
    loop {
        let actions = plan(&rule, &observed, &responses, 0).actions;
        if actions.is_empty() {
            return true;
        }
        for action in actions {
            // A revision's write is repeated until it shows, unless it is refused.
            let refusal = Refusal { message: String::new(), invalid: true };
            let is_revision = action.address.kind.kind == "ControllerRevision";
            observed.attempts.insert((action.address, action.verb.step()), is_revision.then_some(refusal));
        }
    }
}

fn original_rule() -> Rule {
    Rule::parse("rule.yaml", RULE.as_bytes()).unwrap()
}

#[test]
fn a_mutated_rule_is_usable_or_is_refused_by_name() {
    assert!(check_and_plan(original_rule(), RESPONSE));
    let parsed: Value = yaml::read_one("rule.yaml", RULE.as_bytes()).unwrap().parse().unwrap();
    for_each_seed(400, |mut rng| match Rule::parse("rule.yaml", &mutant(&mut rng, RULE, &parsed)) {
        Ok(rule) => _ = check_and_plan(rule, RESPONSE),
        Err(error) => assert!(error.to_string().starts_with("rule.yaml:"), "{error}"),
    });
}

#[test]
fn a_mutated_response_is_refused_or_stays_in_scope() {
    let (rule, parsed) = (original_rule(), serde_json::from_str(RESPONSE).unwrap());
    for_each_seed(1500, |mut rng| {
        check_and_plan(rule.clone(), &String::from_utf8_lossy(&mutant(&mut rng, RESPONSE, &parsed)));
    });
}
