//! Detects drift from an object's managedFields.
//!
//! When another field manager changes or removes a field, the API server takes that field out of the rule's
//! managedFields entry. So if the entry still lists every field that the rule sent, nothing has drifted and no write is
//! needed. The check needs no schema and no record of earlier writes, and works however the server normalised a value.

mod takeover;

use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use takeover::{Takeover, take_over};

use crate::json::{self, Comparison, JsonMap};

/// The fields that one manager owns, as the `fieldsV1` tree of its managedFields entry.
///
/// In that tree `f:KEY` is a key of a map, `k:{…}` is an item of a keyed list, `v:…` is an item of a set, and `.` is
/// the enclosing map or item itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FieldSet(JsonMap);

impl FieldSet {
    /// The fields that a manager would own after applying `content`, if every list were atomic.
    pub fn of(content: &JsonMap) -> Self {
        let mut fields = JsonMap::new();
        for (key, value) in content {
            let nested = value.as_object().map(Self::of).unwrap_or_default();
            fields.insert(format!("f:{key}"), Value::Object(nested.0));
        }
        Self(fields)
    }

    /// The path of the first field of `sent` that has drifted, such as `.spec.replicas`.
    pub fn first_drifted(&self, sent: &JsonMap, stored: &Value) -> Option<String> {
        drift_in_map(&self.0, sent, stored)
    }

    /// The values in `stored` of the fields in this set.
    pub fn extract(&self, stored: &Value) -> JsonMap {
        extract_map(&self.0, stored)
    }
}

/// Whether a node of a `fieldsV1` tree lists nothing below itself.
fn is_leaf(fields: &JsonMap) -> bool {
    fields.keys().all(|key| key == ".")
}

/// Whether managedFields omits this value even when it is applied: an empty list, or a map of nothing but such values.
fn is_never_recorded(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => !map.is_empty() && map.values().all(is_never_recorded),
        _ => false,
    }
}

// Each `drift_in_*` function returns the path of the first drifted field, relative to the value that it was given.

fn drift_in_map(owned: &JsonMap, sent: &JsonMap, stored: &Value) -> Option<String> {
    for (key, sent_value) in sent {
        if is_never_recorded(sent_value) {
            continue;
        }
        let Some(owned_below) = owned.get(&format!("f:{key}")).and_then(Value::as_object) else {
            return Some(format!(".{key}{}", path_of_first_leaf(sent_value)));
        };
        if let Some(path) = drift_in_value(owned_below, sent_value, &stored[key]) {
            return Some(format!(".{key}{path}"));
        }
        // managedFields does not record the order of a list, but init containers run in the order of theirs.
        if key == "initContainers" && !has_names_in_order(json::items(sent_value), json::items(&stored[key])) {
            return Some(format!(".{key}"));
        }
    }
    None
}

fn drift_in_value(owned: &JsonMap, sent: &Value, stored: &Value) -> Option<String> {
    match sent {
        // This is either an atomic map that the rule still owns, or a schemaless map whose only key another manager
        // has taken. managedFields looks the same for both, so the values have to be compared.
        Value::Object(_) if is_leaf(owned) => {
            Comparison { normalised: true, allow_extra: true }.difference(sent, stored)
        }
        Value::Object(sent) => drift_in_map(owned, sent, stored),
        Value::Array(sent) if !is_leaf(owned) => drift_in_list(owned, sent, json::items(stored)),
        // A scalar or an atomic list that the rule still owns.
        _ => None,
    }
}

fn drift_in_list(owned: &JsonMap, sent: &[Value], stored: &[Value]) -> Option<String> {
    let owned_items = OwnedItem::all_in(owned);
    for (index, sent_item) in sent.iter().enumerate() {
        if let Some(path) = drift_in_item(&owned_items, sent_item, stored) {
            return Some(format!("[{index}]{path}"));
        }
    }
    None
}

/// The sent item may omit a key that the API server defaults, such as a port's protocol, and so match several owned
/// items. It has drifted only if it has drifted from all of them.
fn drift_in_item(owned_items: &[OwnedItem<'_>], sent: &Value, stored_items: &[Value]) -> Option<String> {
    let mut first_path = None;
    for owned in owned_items.iter().filter(|owned| owned.matches(sent)) {
        // An item of a set has no fields, so it is enough that the rule owns it.
        let Value::Object(sent) = sent else { return None };
        let stored = stored_items.iter().find(|stored| owned.matches(stored)).unwrap_or(&Value::Null);
        let path = drift_in_map(owned.fields, sent, stored)?;
        first_path.get_or_insert(path);
    }
    // If no owned item matched, the whole item has drifted, and the path is empty.
    Some(first_path.unwrap_or_default())
}

/// Whether `stored` has an item with the name of each item of `sent`, in the same order. It may have others between.
fn has_names_in_order(sent: &[Value], stored: &[Value]) -> bool {
    let mut remaining = stored.iter();
    sent.iter().all(|sent_item| remaining.any(|stored_item| stored_item["name"] == sent_item["name"]))
}

/// Follows the first key of each nested map, so that drift is reported as `.data.a` rather than as `.data`.
fn path_of_first_leaf(value: &Value) -> String {
    match value.as_object().and_then(|map| map.iter().next()) {
        Some((key, inner)) => format!(".{key}{}", path_of_first_leaf(inner)),
        None => String::new(),
    }
}

/// An item of a keyed list or of a set, as a `fieldsV1` tree lists it.
struct OwnedItem<'a> {
    /// The item's key fields. For an item of a set, its value.
    identity: Value,
    /// The fields that are owned within the item.
    fields: &'a JsonMap,
}

impl<'a> OwnedItem<'a> {
    /// The items under a list's node in a `fieldsV1` tree.
    fn all_in(list_fields: &'a JsonMap) -> Vec<Self> {
        list_fields.iter().filter_map(|(key, fields)| Self::parse(key, fields)).collect()
    }

    fn parse(key: &str, fields: &'a Value) -> Option<Self> {
        let identity = key.strip_prefix("k:").or_else(|| key.strip_prefix("v:"))?;
        Some(Self { identity: serde_json::from_str(identity).ok()?, fields: fields.as_object()? })
    }

    /// Whether `item` could be this one. A key field that `item` omits matches any value, as it may be defaulted.
    fn matches(&self, item: &Value) -> bool {
        match &self.identity {
            Value::Object(keys) => keys.iter().all(|(key, value)| item.get(key).is_none_or(|actual| actual == value)),
            value => value == item,
        }
    }
}

fn extract_map(owned: &JsonMap, stored: &Value) -> JsonMap {
    let mut extracted = JsonMap::new();
    for (field, owned_below) in owned {
        let Some(key) = field.strip_prefix("f:") else { continue };
        if let (Some(owned_below), Some(stored_value)) = (owned_below.as_object(), stored.get(key)) {
            extracted.insert(key.to_owned(), extract_value(owned_below, stored_value));
        }
    }
    extracted
}

fn extract_value(owned: &JsonMap, stored: &Value) -> Value {
    if is_leaf(owned) {
        return stored.clone();
    }
    let Value::Array(stored_items) = stored else { return Value::Object(extract_map(owned, stored)) };
    let owned_items = OwnedItem::all_in(owned);
    let mut extracted = Vec::new();
    for stored_item in stored_items {
        if let Some(owned_item) = owned_items.iter().find(|owned_item| owned_item.matches(stored_item)) {
            extracted.push(extract_value(owned_item.fields, stored_item));
        }
    }
    Value::Array(extracted)
}

#[cfg(test)]
mod tests;
