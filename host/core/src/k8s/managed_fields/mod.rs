//! Reading managedFields, which is how the host knows that nothing needs writing.
//!
//! Whoever changes or removes a field takes it out of our entry. So an entry that still covers all that we
//! sent proves that there is no drift, with no schema, no memory and no comparison of normalised values.

mod takeover;

use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use takeover::{Takeover, take_over};

use crate::json::{self, Comparison, JsonMap};

/// A `fieldsV1` tree: `f:KEY` for a map's key, `k:{…}` for a keyed item and `v:…` for an item of a set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FieldSet(JsonMap);

impl FieldSet {
    /// The fields that applying `content` would own if every list were atomic.
    pub fn of(content: &JsonMap) -> Self {
        let inner = |value: &Value| Value::Object(value.as_object().map(Self::of).unwrap_or_default().0);
        Self(content.iter().map(|(key, value)| (format!("f:{key}"), inner(value))).collect())
    }

    /// The path of the first field of `sent` that has drifted, such as `.spec.replicas`.
    pub fn first_drifted(&self, sent: &JsonMap, stored: &Value) -> Option<String> {
        lost_in_map(&self.0, sent, stored)
    }

    /// The part of `stored` that these fields name.
    pub fn extract(&self, stored: &Value) -> JsonMap {
        extract_map(&self.0, stored)
    }
}

fn is_leaf(fields: &JsonMap) -> bool {
    fields.keys().all(|key| key == ".")
}

/// Empty lists never appear in an entry, and so neither do maps that hold nothing else.
fn leaves_no_trace(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => !map.is_empty() && map.values().all(leaves_no_trace),
        _ => false,
    }
}

fn lost_in_map(fields: &JsonMap, sent: &JsonMap, stored: &Value) -> Option<String> {
    sent.iter().filter(|(_, value)| !leaves_no_trace(value)).find_map(|(key, value)| {
        let rest = match fields.get(&format!("f:{key}")).and_then(Value::as_object) {
            Some(inner) => lost(inner, value, &stored[key]).or_else(|| reordered(key, value, &stored[key]))?,
            None => first_leaf(value),
        };
        Some(format!(".{key}{rest}"))
    })
}

fn lost(fields: &JsonMap, sent: &Value, stored: &Value) -> Option<String> {
    match sent {
        // A schemaless map whose only key was taken from us looks like an atomic one that we still own.
        Value::Object(_) if is_leaf(fields) => {
            Comparison { normalised: true, allow_extra: true }.difference(sent, stored)
        }
        Value::Object(sent) => lost_in_map(fields, sent, stored),
        Value::Array(sent) if !is_leaf(fields) => {
            let entries = list_entries(fields);
            sent.iter().enumerate().find_map(|(index, item)| {
                let mut losses = entries.iter().filter(|entry| entry.may_be(item)).map(|entry| {
                    let stored = json::items(stored).iter().find(|stored| entry.may_be(stored));
                    item.as_object().and_then(|item| lost_in_map(entry.fields, item, stored.unwrap_or(&Value::Null)))
                });
                // A key that the server defaults, such as a port's protocol, leaves several candidates.
                let first = losses.next().unwrap_or(Some(String::new()))?;
                losses.all(|loss| loss.is_some()).then(|| format!("[{index}]{first}"))
            })
        }
        _ => None,
    }
}

/// An entry says nothing of order, and init containers run in theirs.
fn reordered(key: &str, sent: &Value, stored: &Value) -> Option<String> {
    let mut stored = json::items(stored).iter();
    let in_order = || json::items(sent).iter().all(|item| stored.any(|stored| stored["name"] == item["name"]));
    (key == "initContainers" && !{ in_order }()).then(String::new)
}

fn first_leaf(value: &Value) -> String {
    let first = value.as_object().and_then(|map| map.iter().next());
    first.map(|(key, value)| format!(".{key}{}", first_leaf(value))).unwrap_or_default()
}

struct ListEntry<'a> {
    /// The item's key fields, or in a set the item itself.
    identity: Value,
    fields: &'a JsonMap,
}

impl ListEntry<'_> {
    fn may_be(&self, item: &Value) -> bool {
        match &self.identity {
            Value::Object(keys) => keys.iter().all(|(key, value)| item.get(key).is_none_or(|own| own == value)),
            value => value == item,
        }
    }
}

fn list_entries(fields: &JsonMap) -> Vec<ListEntry<'_>> {
    let entries = fields.iter().filter_map(|(key, inner)| {
        let identity = key.strip_prefix("k:").or_else(|| key.strip_prefix("v:"))?;
        Some(ListEntry { identity: serde_json::from_str(identity).ok()?, fields: inner.as_object()? })
    });
    entries.collect()
}

fn extract_map(fields: &JsonMap, stored: &Value) -> JsonMap {
    let owned = fields.iter().filter_map(|(key, inner)| {
        let key = key.strip_prefix("f:")?;
        Some((key.to_owned(), extract(inner.as_object()?, stored.get(key)?)))
    });
    owned.collect()
}

fn extract(fields: &JsonMap, stored: &Value) -> Value {
    match stored {
        _ if is_leaf(fields) => stored.clone(),
        Value::Array(items) => {
            let entries = list_entries(fields);
            let owned = |item| Some(extract(entries.iter().find(|entry| entry.may_be(item))?.fields, item));
            items.iter().filter_map(owned).collect()
        }
        _ => Value::Object(extract_map(fields, stored)),
    }
}

#[cfg(test)]
mod tests;
