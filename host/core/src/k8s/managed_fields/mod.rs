//! Reads and rewrites an object's managedFields: which fields a manager owns, and which of them have drifted.

mod drift;
mod owned_items;
mod takeover;
mod versions;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
pub use takeover::{Takeover, take_over};
pub use versions::{move_to_version, other_versions};

use self::owned_items::OwnedItems;
use crate::{
    json::{self, JsonMap},
    k8s::schema::{Schema, Structure},
};

/// The fields that one manager owns, as the `fieldsV1` tree of its managedFields entry.
///
/// In that tree `f:KEY` is a key of a map, `k:{…}` is an item of a keyed list, `v:…` is an item of a set, and `.` is
/// the enclosing map or item itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FieldSet(JsonMap);

impl FieldSet {
    /// The fields that a manager would own after applying `content`.
    pub fn of(content: &JsonMap, schema: &Schema) -> Self {
        Self(fields_of_map(content, schema))
    }

    /// The path of the first field of `sent` that has drifted, such as `.spec.replicas`.
    pub fn first_drifted(&self, sent: &JsonMap, stored: &Value, schema: &Schema) -> Option<String> {
        drift::in_map(&self.0, sent, Some(stored), schema)
    }

    /// Whether the set alone shows that no field of `sent` has drifted, whatever is stored.
    pub fn rules_out_drift(&self, sent: &JsonMap, schema: &Schema) -> bool {
        drift::in_map(&self.0, sent, None, schema).is_none()
    }

    /// The values in `stored` of the fields in this set.
    pub fn extract(&self, stored: &Value, schema: &Schema) -> JsonMap {
        extract_map(&self.0, stored, schema)
    }

    /// Whether the set has the field that these keys lead to, or something in it.
    pub fn has(&self, keys: &[&str]) -> bool {
        keys.iter().try_fold(&self.0, |node, key| node.get(&format!("f:{key}"))?.as_object()).is_some()
    }
}

/// Whether a node of a `fieldsV1` tree lists nothing below itself.
fn is_leaf(fields: &JsonMap) -> bool {
    fields.keys().all(|key| key == ".")
}

fn fields_of_map(map: &JsonMap, schema: &Schema) -> JsonMap {
    map.iter().map(|(key, value)| (format!("f:{key}"), fields_of_value(value, schema.field(key)))).collect()
}

fn fields_of_value(value: &Value, schema: &Schema) -> Value {
    let mut fields = JsonMap::new();
    if let Value::Object(map) = value
        && !schema.is_atomic(value)
    {
        fields = fields_of_map(map, schema);
    }
    for item in json::items(value) {
        if let Some(key) = schema.key_of(item) {
            let mut item_fields = fields_of_value(item, schema.items());
            item_fields["."] = json!({});
            fields.insert(format!("k:{}", json::to_sorted_string(key)), item_fields);
        } else if schema.structure == Structure::Set {
            fields.insert(format!("v:{item}"), json!({}));
        }
    }
    Value::Object(fields)
}

fn extract_map(owned: &JsonMap, stored: &Value, schema: &Schema) -> JsonMap {
    let mut extracted = JsonMap::new();
    for (field, owned_below) in owned {
        let Some(key) = field.strip_prefix("f:") else { continue };
        if let (Some(owned_below), Some(stored_value)) = (owned_below.as_object(), stored.get(key)) {
            extracted.insert(key.to_owned(), extract_value(owned_below, stored_value, schema.field(key)));
        }
    }
    extracted
}

fn extract_value(owned: &JsonMap, stored: &Value, schema: &Schema) -> Value {
    // Owning a granular map itself gives no claim to the keys in it.
    let is_granular_map = stored.is_object() && schema.is_granular_map();
    if is_leaf(owned) && !is_granular_map {
        return stored.clone();
    }
    let Value::Array(stored_items) = stored else { return Value::Object(extract_map(owned, stored, schema)) };
    let owned_items = OwnedItems::of(owned);
    let mut extracted = Vec::new();
    for stored_item in stored_items {
        if let Some(owned_item) = owned_items.matching(stored_item).first() {
            extracted.push(extract_value(owned_item.fields, stored_item, schema.items()));
        }
    }
    Value::Array(extracted)
}

#[cfg(test)]
mod tests;
