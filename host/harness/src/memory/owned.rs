//! Server-side apply with every list atomic. What a manager owns is kept as the values that it applied.

use serde_json::Value;
use wasmcontroller_core::json::{self, JsonMap};

use crate::input;

/// The part of an applied body that can be owned.
pub fn content_of(body: &Value) -> JsonMap {
    let mut body = body.clone();
    input::drop_server_metadata(&mut body);
    let mut metadata = json::into_map(input::take(&mut body, "metadata").unwrap_or_default());
    metadata.retain(|key, _| key != "name" && key != "namespace");
    let mut content = json::into_map(body);
    content.insert("metadata".into(), metadata.into());
    content.retain(|key, value| match key.as_str() {
        "apiVersion" | "kind" => false,
        "metadata" | "status" => value.as_object().is_some_and(|map| !map.is_empty()),
        _ => true,
    });
    content
}

/// Removes from `stored` the fields of `dropped` that none of `kept` has.
pub fn remove_unowned(stored: &mut Value, dropped: &JsonMap, kept: &[&JsonMap]) {
    let Value::Object(stored) = stored else { return };
    for (key, inner) in dropped {
        let owners: Vec<&Value> = kept.iter().filter_map(|fields| fields.get(key)).collect();
        let mut has_others = false;
        if let (Value::Object(inner), Some(value)) = (inner, stored.get_mut(key)) {
            remove_unowned(value, inner, &owners.iter().filter_map(|owner| owner.as_object()).collect::<Vec<_>>());
            has_others = value.as_object().is_some_and(|map| !map.is_empty());
        }
        if owners.is_empty() && !has_others {
            stored.remove(key);
        }
    }
}

/// Keeps the leaves of `owned` for which `holds`, given what two objects have in the same place.
pub fn retain_leaves(owned: &mut JsonMap, a: &Value, b: &Value, holds: &impl Fn(&Value, &Value) -> bool) {
    owned.retain(|key, inner| match inner {
        Value::Object(inner) if !inner.is_empty() => {
            retain_leaves(inner, &a[key], &b[key], holds);
            !inner.is_empty()
        }
        Value::Object(_) => b[key].is_object(),
        _ => holds(&a[key], &b[key]),
    });
}
