//! A recording as a test case that is fit to commit.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use wasmcontroller_core::{json, marks, yaml};

use super::format::{Answer, Recording};
use crate::{input, limits::SHORTEST_TRACED_SECRET, timestamp};

impl Recording {
    /// A case that puts the recorded objects in place, and passes if the syncs that follow do.
    pub fn to_case(&self) -> serde_json::Result<String> {
        let request: Value = serde_json::from_str(&self.request)?;
        let (parent, children) = self.parent_and_children()?;
        let mut objects: Vec<Value> = [parent.clone()].into_iter().chain(children).collect();
        for exchange in &self.lookups {
            if let Answer::Found(text) = &exchange.answer {
                let found: Value = serde_json::from_str(text)?;
                objects.extend(found.as_array().cloned().unwrap_or_else(|| vec![found]));
            }
        }
        let mut seen = std::collections::BTreeSet::new();
        objects
            .retain(|object| object.is_object() && seen.insert((object["apiVersion"].to_string(), reference(object))));

        let mut step = json!({});
        let deleted = objects.iter().filter(|object| object["metadata"]["deletionTimestamp"].is_string());
        let deleted: Vec<String> = deleted.map(reference).collect();
        if !deleted.is_empty() {
            step["delete"] = json!(deleted);
        }
        let secrets = Secrets::replace_in(&mut objects);
        let present: Vec<Value> = objects.iter().map(|object| object["metadata"]["uid"].clone()).collect();
        objects.iter_mut().for_each(|object| tidy(object, &present));
        step["apply"] = objects.into();

        let mut case = json!({"now": timestamp(self.now), "steps": [step]});
        if request["config"].as_object().is_some_and(|config| !config.is_empty()) {
            case["config"] = request["config"].clone();
        }
        secrets.replace_copies(&mut case);
        Ok(format!("# From a recorded call, with other Secret values and another seed.\n{}", yaml::write(&case)))
    }
}

fn reference(object: &Value) -> String {
    let parts = [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]];
    parts.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join("/")
}

fn tidy(object: &mut Value, present: &[Value]) {
    input::drop_server_metadata(object);
    // Both are made from the object's content, Secret values included.
    let derived = json!({"kubectl.kubernetes.io/last-applied-configuration": null, marks::HASH_ANNOTATION: null});
    json::merge(&mut object["metadata"], &json!({"annotations": derived}));
    if let Value::Object(metadata) = &mut object["metadata"] {
        // A real garbage collector would take an object whose owner the case lacks.
        if let Some(Value::Array(owners)) = metadata.get_mut("ownerReferences") {
            owners.retain(|owner| present.contains(&owner["uid"]));
        }
        metadata.retain(|_, value| *value != json!({}) && *value != json!([]));
    }
}

/// Each secret value's stand-in. Equal values stay equal.
struct Secrets(BTreeMap<Vec<u8>, String>);

impl Secrets {
    fn replace_in(objects: &mut [Value]) -> Self {
        let mut stand_ins = BTreeMap::new();
        let secrets = objects.iter_mut().filter(|object| object["apiVersion"] == "v1" && object["kind"] == "Secret");
        for value in
            secrets.filter_map(|secret| secret.get_mut("data")?.as_object_mut()).flat_map(|data| data.values_mut())
        {
            let plain = BASE64_STANDARD.decode(value.as_str().unwrap_or_default()).unwrap_or_default();
            let next = if plain.is_empty() { String::new() } else { format!("replaced-{}", stand_ins.len() + 1) };
            *value = BASE64_STANDARD.encode(stand_ins.entry(plain).or_insert(next)).into();
        }
        Self(stand_ins)
    }

    /// Hooks copy secrets into other objects, as text or in base64.
    fn replace_copies(&self, case: &mut Value) {
        let mut spellings = Vec::new();
        for (plain, stand_in) in self.0.iter().filter(|(plain, _)| plain.trim_ascii().len() >= SHORTEST_TRACED_SECRET) {
            spellings.push((BASE64_STANDARD.encode(plain), BASE64_STANDARD.encode(stand_in)));
            spellings.extend(str::from_utf8(plain.trim_ascii()).map(|text| (text.to_owned(), stand_in.clone())));
        }
        // One value may be part of another.
        spellings.sort_by_key(|(secret, _)| std::cmp::Reverse(secret.len()));
        replace(case, &spellings);
    }
}

fn replace(value: &mut Value, spellings: &[(String, String)]) {
    match value {
        Value::String(text) => spellings.iter().for_each(|(secret, stand_in)| *text = text.replace(secret, stand_in)),
        Value::Array(items) => items.iter_mut().for_each(|item| replace(item, spellings)),
        Value::Object(map) => {
            let free = map.iter_mut().filter(|(key, _)| !["apiVersion", "kind", "now"].contains(&key.as_str()));
            free.for_each(|(_, inner)| replace(inner, spellings));
        }
        _ => {}
    }
}
