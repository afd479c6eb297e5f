//! From Metacontroller's response to ours, which is then checked like any other.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{
    Original,
    leftovers::{DECORATOR_ANNOTATION, LAST_APPLIED, UID_LABEL},
    original::Endpoint,
};
use crate::{
    json::{self, JsonMap},
    k8s::kind::Kind,
    text,
};

/// `KIND FIELD...`: the top of the status of each built-in kind that has one.
const BUILT_IN_STATUS: &str = include_str!("built_in_status.txt");

/// A response of any hook, which may have these `keys`.
pub fn parse(from: &Endpoint, reply: &str, keys: &[&str]) -> Result<JsonMap, String> {
    let reply = serde_json::from_str(reply).map_err(|error| format!("the response is not JSON: {error}"))?;
    let Value::Object(reply) = reply else { return Err("the response is not a JSON object".into()) };
    match reply.keys().find(|key| from.refuses_unknown_keys() && !keys.contains(&key.as_str())) {
        Some(key) => {
            let nearest = text::nearest(key, keys.iter().copied()).unwrap_or_default();
            Err(format!("the response has the unknown key `{}`; did you mean `{nearest}`?", text::clip(key, 100)))
        }
        None => Ok(reply),
    }
}

pub fn translate(original: &Original, from: &Endpoint, parent: &Value, reply: &str) -> Result<String, String> {
    let (_, children_key) = original.nouns();
    let keys = [children_key, "status", "resyncAfterSeconds", "finalized", "labels", "annotations"];
    let mut reply = parse(from, reply, if original.decorates { &keys } else { &keys[..4] })?;
    let mut take = |key: &str| reply.remove(key).unwrap_or_default();

    let children = match take(children_key) {
        Value::Array(children) => children,
        Value::Null => Vec::new(),
        _ => return Err(format!("`{children_key}` in the response is not a list")),
    };
    let resync = Some(take("resyncAfterSeconds")).filter(|seconds| seconds.as_f64().is_none_or(|it| it > 0.0));
    let mut response = json!({"resyncAfterSeconds": resync, "finalized": take("finalized")});
    response["children"] = mark_children(original, parent, children).into();
    response["status"] = status(original, parent, take("status"));
    for key in ["labels", "annotations"].into_iter().filter(|_| original.decorates) {
        let mut changes = match take(key) {
            Value::Object(changes) => changes,
            Value::Null => continue,
            _ => return Err(format!("`{key}` in the response is not a map")),
        };
        changes.retain(|name, value| parent["metadata"][key][name] != *value);
        if !changes.is_empty() {
            response["patch"]["metadata"][key] = changes.into();
        }
    }
    Ok(response.to_string())
}

/// Adds what Metacontroller would. As there, nulls are passed over, and of two with one name the later counts.
fn mark_children(original: &Original, parent: &Value, returned: Vec<Value>) -> Vec<Value> {
    let (mut children, mut places) = (Vec::new(), HashMap::new());
    for mut child in returned.into_iter().filter(|child| !child.is_null()) {
        if let Some(Value::Object(metadata)) = child.get_mut("metadata") {
            if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
                annotations.remove(LAST_APPLIED);
            }
            if original.decorates {
                set(metadata, "annotations", DECORATOR_ANNOTATION, json!(original.name));
            } else if original.generates_selector {
                set(metadata, "labels", UID_LABEL, parent["metadata"]["uid"].clone());
            }
        }
        let namespace = [&child, parent].map(|object| &object["metadata"]["namespace"]);
        let namespace = namespace.into_iter().find(|name| !name.is_null() && *name != "");
        let identity = json!([child["apiVersion"], child["kind"], namespace, child["metadata"]["name"]]).to_string();
        match *places.entry(identity).or_insert(children.len()) {
            place if place < children.len() => children[place] = child,
            _ => children.push(child),
        }
    }
    children
}

/// A map of the wrong type is left for the check to name.
fn set(metadata: &mut JsonMap, map: &str, key: &str, value: Value) {
    let map = metadata.entry(map).or_insert(Value::Null);
    if map.is_null() || map.is_object() {
        map[key] = value;
    }
}

/// Null leaves the status as it is.
fn status(original: &Original, parent: &Value, mut status: Value) -> Value {
    let text = |key: &str| parent[key].as_str().unwrap_or_default();
    let (kind, stored) = (Kind::new(text("apiVersion"), text("kind"), "", false), &parent["status"]);
    if kind.is_built_in() {
        // Metacontroller's PUT drops what the kind does not have. An apply is refused for it.
        let mut rows = BUILT_IN_STATUS.lines().filter_map(|row| row.split_once(' '));
        let fields = rows.find(|(name, _)| *name == kind.kind).map_or("", |(_, fields)| fields);
        if let Value::Object(status) = &mut status {
            status.retain(|key, _| stored.get(key).is_some() || fields.split(' ').any(|field| field == key));
        }
    }
    match status {
        Value::Null if !original.decorates => json!({}),
        Value::Object(mut status) if original.decorates => {
            json::drop_nulls(&mut status);
            if stored.as_object() == Some(&status) { Value::Null } else { status.into() }
        }
        other => other,
    }
}
