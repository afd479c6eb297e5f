//! The schema of a parent's status, which says what fields the API server would store there.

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
    /// Reads the status schema of one version of a CRD.
    pub fn of_crd(crd: &Value, version: &str) -> Self {
        let versions = json::items(&crd["spec"]["versions"]);
        match versions.iter().find(|candidate| candidate["name"] == version) {
            Some(version) if version["subresources"]["status"].is_object() => {
                Self::of_kind(&version["schema"]["openAPIV3Schema"])
            }
            _ => Self::Missing,
        }
    }

    /// Extracts the status schema from the schema of a whole kind that has a status subresource.
    pub fn of_kind(schema: &Value) -> Self {
        match field_schema(schema, "status") {
            Some(status) => Self::Declared(status.clone()),
            None => Self::Declared(serde_json::json!({"type": "object"})),
        }
    }

    /// Changes `status` as the API server would on storing it, and returns the paths of the fields that were pruned.
    ///
    /// Undeclared fields are pruned, and the items of atomic lists get their defaults.
    pub fn conform(&self, status: &mut JsonMap) -> Vec<String> {
        let mut pruned = Vec::new();
        if let Self::Declared(schema) = self {
            conform_map(schema, status, "status", &mut pruned);
        }
        pruned.dedup();
        pruned
    }

    /// Whether `conditions` is a keyed list, in which each field manager owns its own items.
    ///
    /// Otherwise the list is atomic, and whoever applies it owns all of it.
    pub fn keys_conditions(&self) -> bool {
        match self {
            Self::Declared(schema) => schema["properties"]["conditions"]["x-kubernetes-list-type"] == "map",
            Self::Missing | Self::Unknown => true,
        }
    }

    /// Whether the schema is known to accept `value` at `status.KEY`. The host adds a field of its own only if so.
    pub fn has_room_for(&self, key: &str, value: &Value) -> bool {
        let Self::Declared(schema) = self else { return false };
        field_schema(schema, key).is_some_and(|field| accepts(field, value))
    }
}

/// The schema of one key of a map, or `None` if the API server would prune that key. A null schema allows any value.
fn field_schema<'a>(map_schema: &'a Value, key: &str) -> Option<&'a Value> {
    if let Some(declared) = map_schema["properties"].get(key) {
        return Some(declared);
    }
    let additional = &map_schema["additionalProperties"];
    if additional.is_object() {
        return Some(additional);
    }
    let allows_any_key =
        map_schema.is_null() || map_schema["x-kubernetes-preserve-unknown-fields"] == true || *additional == true;
    allows_any_key.then_some(&Value::Null)
}

/// Checks `type`, `enum` and `required`. That is enough for what the host adds: conditions and `observedGeneration`.
fn accepts(schema: &Value, value: &Value) -> bool {
    let allows_type = |name: &str| schema["type"].is_null() || schema["type"] == name;
    let enum_allows_value = schema["enum"].as_array().is_none_or(|allowed| allowed.contains(value));
    match value {
        Value::Array(items) => allows_type("array") && items.iter().all(|item| accepts(&schema["items"], item)),
        Value::Object(map) => allows_type("object") && accepts_fields(schema, map),
        Value::String(_) => allows_type("string") && enum_allows_value,
        _ => (allows_type("integer") || allows_type("number")) && enum_allows_value,
    }
}

fn accepts_fields(schema: &Value, map: &JsonMap) -> bool {
    let mut required = json::items(&schema["required"]).iter().filter_map(Value::as_str);
    if !required.all(|key| map.contains_key(key)) {
        return false;
    }
    map.iter().all(|(key, value)| match field_schema(schema, key) {
        Some(field) => accepts(field, value),
        // An undeclared key is pruned later. That is harmless, unless it leaves a condition without its type or status.
        None => key != "type" && key != "status",
    })
}

fn conform_map(schema: &Value, map: &mut JsonMap, path: &str, pruned: &mut Vec<String>) {
    let is_embedded_resource = schema["x-kubernetes-embedded-resource"] == true;
    map.retain(|key, value| {
        // An embedded resource keeps these three, whether or not its schema declares them.
        if is_embedded_resource && ["apiVersion", "kind", "metadata"].contains(&key.as_str()) {
            return true;
        }
        let field_path = format!("{path}.{key}");
        let Some(field) = field_schema(schema, key) else {
            pruned.push(field_path);
            return false;
        };
        conform_value(field, value, &field_path, pruned);
        true
    });
}

fn conform_value(schema: &Value, value: &mut Value, path: &str, pruned: &mut Vec<String>) {
    match value {
        Value::Object(map) if !schema.is_null() => conform_map(schema, map, path, pruned),
        Value::Array(items) => {
            let is_keyed_list = schema["x-kubernetes-list-type"] == "map";
            for item in items {
                conform_value(&schema["items"], item, &format!("{path}[]"), pruned);
                // The rule owns all of an atomic list, including the defaults that the API server adds to its items.
                // Without them here, the stored list would always differ from the desired one.
                if !is_keyed_list {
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
                if let Some(field) = field_schema(schema, key)
                    && !field.is_null()
                {
                    apply_defaults(field, inner);
                }
            }
        }
        Value::Array(items) => {
            for item in items {
                apply_defaults(&schema["items"], item);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn undeclared_fields_are_pruned_and_their_paths_returned() {
        let item = json!({"type": "object", "properties": {"a": {}, "b": {"default": 1}}});
        let schema = StatusSchema::Declared(json!({"properties": {
            "list": {"type": "array", "items": item}, "free": {"x-kubernetes-preserve-unknown-fields": true},
        }}));
        let mut status = json::into_map(json!({"free": {"x": {"y": 1}}, "list": [{"a": 1, "c": 1}], "typo": 1}));
        assert_eq!(schema.conform(&mut status), ["status.list[].c", "status.typo"]);
        assert_eq!(Value::Object(status), json!({"free": {"x": {"y": 1}}, "list": [{"a": 1, "b": 1}]}));
    }

    #[test]
    fn a_condition_that_the_api_server_would_refuse_is_not_accepted() {
        let synced = json!([{"type": "Synced", "status": "True", "reason": "Synced"}]);
        let accepts_synced = |items| {
            StatusSchema::Declared(json!({"properties": {"conditions": {"type": "array", "items": items}}}))
                .has_room_for("conditions", &synced)
        };
        assert!(accepts_synced(json!({"properties": {"type": {}, "status": {}}})));
        assert!(!accepts_synced(json!({"properties": {"type": {"enum": ["Ready"]}, "status": {}}})));
        assert!(!accepts_synced(json!({"properties": {"type": {}, "status": {}}, "required": ["severity"]})));
        assert!(!accepts_synced(json!({"type": "string"})));
    }
}
