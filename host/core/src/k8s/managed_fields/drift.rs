//! Finds drift from a manager's managedFields entry.
//!
//! When another field manager changes or removes a field, the API server takes that field out of the entry. So if the
//! entry still lists every field that was sent, nothing has drifted. This needs no record of earlier writes, and works
//! however the server or a webhook changed a value on its way in.
//!
//! Each function returns the path of the first drifted field, relative to the value that it was given. Few fields need
//! their stored value. If `stored` is `None`, each of those counts as drifted.

use std::collections::HashMap;

use serde_json::Value;

use super::{OwnedItems, is_leaf};
use crate::{
    json::{self, Comparison, JsonMap},
    k8s::schema::Schema,
};

pub(super) fn in_map(owned: &JsonMap, sent: &JsonMap, stored: Option<&Value>, schema: &Schema) -> Option<String> {
    for (key, sent) in sent {
        let (stored, schema) = (stored.map(|stored| &stored[key]), schema.field(key));
        let drift = match owned.get(&["f:", key].concat()).and_then(Value::as_object) {
            Some(owned_below) => in_owned_value(owned_below, sent, stored, schema),
            None => in_unowned_value(sent, stored, schema),
        };
        if let Some(path) = drift {
            return Some(format!(".{key}{path}"));
        }
        // managedFields does not record the order of a list, but init containers run in the order of theirs.
        let is_in_order = |stored| has_names_in_order(json::items(sent), json::items(stored));
        if key == "initContainers" && !stored.is_some_and(is_in_order) {
            return Some(format!(".{key}"));
        }
    }
    None
}

fn in_owned_value(owned: &JsonMap, sent: &Value, stored: Option<&Value>, schema: &Schema) -> Option<String> {
    match sent {
        Value::Object(_) if is_leaf(owned) && schema.is_atomic(sent) => None,
        // Without a schema, an atomic map looks the same as a granular one whose only key another manager has taken.
        Value::Object(_) if is_leaf(owned) && !schema.is_granular_map() => match stored {
            Some(stored) => Comparison { normalised: true, allow_extra: true }.difference(sent, stored),
            None => Some(String::new()),
        },
        Value::Object(sent) => in_map(owned, sent, stored, schema),
        Value::Array(sent) if !is_leaf(owned) => in_list(owned, sent, stored.map(json::items), schema),
        // A scalar or an atomic list.
        _ => None,
    }
}

/// An empty keyed list, set or granular map asks for no item or key, so what others put in it is not drift.
fn in_unowned_value(sent: &Value, stored: Option<&Value>, schema: &Schema) -> Option<String> {
    match sent {
        _ if schema.is_atomic(sent) => Some(path_of_first_leaf(sent)),
        Value::Array(items) if items.is_empty() => None,
        Value::Object(map) if map.is_empty() && stored.is_some_and(Value::is_object) => None,
        Value::Object(map) if !map.is_empty() => in_map(&JsonMap::new(), map, stored, schema),
        _ => Some(String::new()),
    }
}

fn in_list(owned: &JsonMap, sent: &[Value], stored: Option<&[Value]>, schema: &Schema) -> Option<String> {
    let owned_items = OwnedItems::of(owned);
    let stored = stored.map(|stored| owned_items.stored_items(stored));
    for (index, sent_item) in sent.iter().enumerate() {
        if let Some(path) = in_item(&owned_items, sent_item, stored.as_ref(), schema) {
            return Some(format!("[{index}]{path}"));
        }
    }
    None
}

/// Without a schema, an item that omits a defaulted key, such as a port's protocol, may match several owned items. It
/// has drifted only if it has drifted from all of them.
fn in_item(
    owned_items: &OwnedItems<'_>,
    sent: &Value,
    stored_items: Option<&HashMap<&Value, &Value>>,
    list: &Schema,
) -> Option<String> {
    let key = list.key_of(sent);
    let mut first_path = None;
    for owned in owned_items.matching(key.as_ref().unwrap_or(sent)) {
        // managedFields names no field inside an atomic item, or an item of a set. It is enough to own the item.
        let sent = sent.as_object().filter(|_| !is_leaf(owned.fields))?;
        let stored = stored_items.map(|items| items.get(&owned.identity).copied().unwrap_or(&Value::Null));
        let path = in_map(owned.fields, sent, stored, list.items())?;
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

/// Follows the first key of each nested map, so that drift is reported as `.selector.app` rather than as `.selector`.
fn path_of_first_leaf(value: &Value) -> String {
    match value.as_object().and_then(|map| map.iter().next()) {
        Some((key, inner)) => format!(".{key}{}", path_of_first_leaf(inner)),
        None => String::new(),
    }
}
