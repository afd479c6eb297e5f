//! What a parent's kind allows in its status.

use serde_json::Value;

use crate::{
    json::{self, JsonMap},
    k8s::schema::Schema,
};

#[derive(Clone, Debug, PartialEq)]
pub enum StatusSchema {
    /// The kind has no status subresource.
    Missing,
    /// The kind is built in, or its schema could not be read. Status is sent as it is.
    Unknown,
    /// The schema of `status`.
    Declared(Schema),
}

impl StatusSchema {
    /// Reads the status schema of one version of a CRD.
    pub fn of_crd(crd: &Value, version: &str) -> Self {
        let versions = json::items(&crd["spec"]["versions"]);
        match versions.iter().find(|candidate| candidate["name"] == version) {
            Some(version) if version["subresources"]["status"].is_object() => {
                Self::of_kind(&Schema::of_custom_kind(&version["schema"]["openAPIV3Schema"]))
            }
            _ => Self::Missing,
        }
    }

    /// Extracts the status schema from the schema of a whole kind that has a status subresource.
    pub fn of_kind(schema: &Schema) -> Self {
        match schema.declared_field("status") {
            Some(status) => Self::Declared(status.clone()),
            None => Self::Declared(Schema::of_map_without_fields()),
        }
    }

    /// Changes `status` as the API server would on storing it over `stored`. Returns the paths of the pruned fields.
    pub fn conform(&self, status: &mut JsonMap, stored: &Value) -> Vec<String> {
        let Self::Declared(schema) = self else { return Vec::new() };
        let (mut value, mut pruned) = (Value::Object(std::mem::take(status)), Vec::new());
        schema.prune(&mut value, "status", &mut pruned);
        schema.apply_defaults_in_atomic_values(&mut value, stored);
        *status = json::into_map(value);
        pruned.dedup();
        pruned
    }

    pub fn declares(&self, key: &str) -> bool {
        matches!(self, Self::Declared(schema) if schema.declared_field(key).is_some())
    }

    /// Whether the schema is known to accept `value` at `status.KEY`. The host adds a field of its own only if so.
    pub fn has_room_for(&self, key: &str, value: &Value) -> bool {
        matches!(self, Self::Declared(schema) if schema.accepts_field(key, value))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn declaring(properties: Value) -> StatusSchema {
        StatusSchema::of_kind(&Schema::of_custom_kind(&json!({"properties": {"status": {"properties": properties}}})))
    }

    #[test]
    fn undeclared_fields_are_pruned_and_their_paths_returned() {
        let item = json!({"type": "object", "properties": {"a": {}, "b": {"default": 1}}});
        let schema = declaring(json!({
            "list": {"type": "array", "items": item}, "free": {"x-kubernetes-preserve-unknown-fields": true},
        }));
        let mut status = json::into_map(json!({"free": {"x": {"y": 1}}, "list": [{"a": 1, "c": 1}], "typo": 1}));
        assert_eq!(schema.conform(&mut status, &Value::Null), ["status.list[].c", "status.typo"]);
        assert_eq!(Value::Object(status), json!({"free": {"x": {"y": 1}}, "list": [{"a": 1, "b": 1}]}));
    }

    #[test]
    fn a_kind_that_declares_no_status_has_room_for_nothing() {
        let schema = StatusSchema::of_kind(&Schema::of_custom_kind(&json!({"type": "object"})));
        assert!(!schema.has_room_for("observedGeneration", &json!(1)));
        assert_eq!(schema.conform(&mut json::into_map(json!({"a": 1})), &Value::Null), ["status.a"]);
    }

    #[test]
    fn a_condition_that_the_api_server_would_refuse_is_not_accepted() {
        let synced = json!([{"type": "Synced", "status": "True", "reason": "Synced"}]);
        let accepts_synced = |items| {
            declaring(json!({"conditions": {"type": "array", "items": items}})).has_room_for("conditions", &synced)
        };
        assert!(accepts_synced(json!({"properties": {"type": {}, "status": {}}})));
        assert!(!accepts_synced(json!({"properties": {"type": {"enum": ["Ready"]}, "status": {}}})));
        assert!(!accepts_synced(json!({"properties": {"type": {}, "status": {}}, "required": ["severity"]})));
        assert!(!accepts_synced(json!({"type": "string"})));
    }
}
