//! What a parent's status has room for.

use serde_json::Value;

use crate::json::{self, JsonMap};

#[derive(Clone, Debug, PartialEq)]
pub enum StatusSchema {
    /// The kind has no status subresource.
    Missing,
    /// The kind is built in, or its schema could not be read. Status is sent as it is.
    Unknown,
    /// The OpenAPI schema of `status`.
    Declared(Value),
}

impl StatusSchema {
    /// The status of one version of a CRD.
    pub fn of_crd(crd: &Value, version: &str) -> Self {
        let versions = json::items(&crd["spec"]["versions"]);
        match versions.iter().find(|candidate| candidate["name"] == version) {
            Some(version) if version["subresources"]["status"].is_object() => {
                Self::of_kind(&version["schema"]["openAPIV3Schema"])
            }
            _ => Self::Missing,
        }
    }

    /// The status of a kind with a status subresource, from the schema of the whole kind.
    pub fn of_kind(schema: &Value) -> Self {
        match field_schema(schema, "status") {
            Some(status) => Self::Declared(status.clone()),
            None => Self::Declared(serde_json::json!({"type": "object"})),
        }
    }

    /// Makes `status` what the server would store: without undeclared fields, whose paths are returned, and with defaults.
    pub fn conform(&self, status: &mut JsonMap) -> Vec<String> {
        let mut dropped = Vec::new();
        if let Self::Declared(schema) = self {
            conform_map(schema, status, "status", &mut dropped);
        }
        dropped.dedup();
        dropped
    }

    /// Whether each writer owns its own conditions, rather than one owning the whole list.
    pub fn keys_conditions(&self) -> bool {
        match self {
            Self::Declared(schema) => schema["properties"]["conditions"]["x-kubernetes-list-type"] == "map",
            _ => true,
        }
    }

    /// Whether the host may add this field of its own accord.
    pub fn has_room_for(&self, key: &str, value: &Value) -> bool {
        let Self::Declared(schema) = self else { return false };
        field_schema(schema, key).is_some_and(|field| accepts(field, value))
    }
}

/// The schema of a map's key, which is null where anything goes.
fn field_schema<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    let open = schema.is_null()
        || schema["x-kubernetes-preserve-unknown-fields"] == true
        || schema["additionalProperties"] == true;
    let values = schema.get("additionalProperties").filter(|values| values.is_object());
    schema["properties"].get(key).or(values).or(open.then_some(&Value::Null))
}

fn accepts(schema: &Value, value: &Value) -> bool {
    let of_type = |name: &str| schema["type"].is_null() || schema["type"] == name;
    let listed = schema["enum"].as_array().is_none_or(|allowed| allowed.contains(value));
    match value {
        Value::Array(items) => of_type("array") && items.iter().all(|item| accepts(&schema["items"], item)),
        Value::Object(map) => {
            let required = json::items(&schema["required"]).iter().filter_map(Value::as_str);
            // Undeclared keys are pruned later, but a condition says nothing without these two.
            let fits = |(key, value): (&String, &Value)| match field_schema(schema, key) {
                Some(field) => accepts(field, value),
                None => key != "type" && key != "status",
            };
            of_type("object") && { required }.all(|key| map.contains_key(key)) && map.iter().all(fits)
        }
        Value::String(_) => of_type("string") && listed,
        _ => (of_type("integer") || of_type("number")) && listed,
    }
}

fn conform_map(schema: &Value, map: &mut JsonMap, path: &str, dropped: &mut Vec<String>) {
    let embedded = schema["x-kubernetes-embedded-resource"] == true;
    map.retain(|key, value| match field_schema(schema, key) {
        _ if embedded && ["apiVersion", "kind", "metadata"].contains(&key.as_str()) => true,
        Some(field) => {
            conform(field, value, &format!("{path}.{key}"), dropped);
            true
        }
        None => {
            dropped.push(format!("{path}.{key}"));
            false
        }
    });
}

fn conform(schema: &Value, value: &mut Value, path: &str, dropped: &mut Vec<String>) {
    match value {
        Value::Object(map) if !schema.is_null() => conform_map(schema, map, path, dropped),
        Value::Array(items) => {
            for item in items {
                conform(&schema["items"], item, &format!("{path}[]"), dropped);
                // We own an atomic list whole, defaults included, so they must be in what we compare it with.
                if schema["x-kubernetes-list-type"] != "map" {
                    apply_defaults(&schema["items"], item);
                }
            }
        }
        _ => {}
    }
}

/// Fills in a schema's defaults, as the API server does.
pub fn apply_defaults(schema: &Value, value: &mut Value) {
    match value {
        Value::Object(map) => {
            for (key, field) in schema["properties"].as_object().into_iter().flatten() {
                if let Some(default) = field.get("default") {
                    map.entry(key).or_insert_with(|| default.clone());
                }
            }
            for (key, inner) in map {
                if let Some(field) = field_schema(schema, key).filter(|field| !field.is_null()) {
                    apply_defaults(field, inner);
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| apply_defaults(&schema["items"], item)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn undeclared_fields_are_dropped_and_named() {
        let item = json!({"type": "object", "properties": {"a": {}, "b": {"default": 1}}});
        let schema = StatusSchema::Declared(json!({"properties": {
            "list": {"type": "array", "items": item}, "free": {"x-kubernetes-preserve-unknown-fields": true},
        }}));
        let mut status = json::into_map(json!({"free": {"x": {"y": 1}}, "list": [{"a": 1, "c": 1}], "typo": 1}));
        assert_eq!(schema.conform(&mut status), ["status.list[].c", "status.typo"]);
        assert_eq!(Value::Object(status), json!({"free": {"x": {"y": 1}}, "list": [{"a": 1, "b": 1}]}));
    }

    #[test]
    fn there_is_no_room_for_a_condition_that_the_server_would_refuse() {
        let synced = json!([{"type": "Synced", "status": "True", "reason": "Synced"}]);
        let room = |items| {
            StatusSchema::Declared(json!({"properties": {"conditions": {"type": "array", "items": items}}}))
                .has_room_for("conditions", &synced)
        };
        assert!(room(json!({"properties": {"type": {}, "status": {}}})));
        assert!(!room(json!({"properties": {"type": {"enum": ["Ready"]}, "status": {}}})));
        assert!(!room(json!({"properties": {"type": {}, "status": {}}, "required": ["severity"]})));
        assert!(!room(json!({"type": "string"})));
    }
}
