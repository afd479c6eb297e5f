//! Compares the fields that a case expects with an object, which may have more.

use serde_json::Value;
use wasmcontroller_core::json::{Comparison, JsonMap};

/// Cuts `actual` down to the fields that `expected` has.
///
/// The result equals `expected` if and only if the two match, so a diff of it shows only what the case asked about.
/// `comparison` is used for scalars and for lists of scalars.
pub fn project(expected: &Value, actual: &Value, comparison: Comparison) -> Value {
    match (expected, actual) {
        (Value::Object(fields), Value::Object(_) | Value::Null) if !fields.is_empty() => {
            project_fields(fields, actual, comparison).into()
        }
        // `{}` matches any map.
        (Value::Object(_), Value::Object(_)) => expected.clone(),
        // `[]` matches a list that is missing.
        (Value::Array(wanted), Value::Null) if wanted.is_empty() => expected.clone(),
        // In a list of maps, order does not matter and further items are allowed.
        (Value::Array(wanted), Value::Array(items)) if wanted.iter().any(Value::is_object) => {
            wanted.iter().filter_map(|wanted| closest_item(wanted, items, comparison)).collect()
        }
        _ if comparison.difference(expected, actual).is_none() => expected.clone(),
        _ => actual.clone(),
    }
}

fn project_fields(expected: &JsonMap, actual: &Value, comparison: Comparison) -> JsonMap {
    let mut projected = JsonMap::new();
    for (key, wanted) in expected {
        let found = project(wanted, &actual[key], comparison);
        // A missing field is left out, unless the case expects it to be missing, which it writes as null.
        if !found.is_null() || wanted.is_null() {
            projected.insert(key.clone(), found);
        }
    }
    projected
}

/// The projection of the item that matches `wanted`. If none does, it is that of the most useful one to show: an item
/// with the same `name` and `type` if there is one, and with the fewest fields that differ.
fn closest_item(wanted: &Value, items: &[Value], comparison: Comparison) -> Option<Value> {
    let projections = items.iter().map(|item| project(wanted, item, comparison));
    projections.min_by_key(|found| {
        let has_other_key = wanted["name"] != found["name"] || wanted["type"] != found["type"];
        (found != wanted, has_other_key, count_differing_fields(wanted, found))
    })
}

fn count_differing_fields(wanted: &Value, found: &Value) -> usize {
    let fields = wanted.as_object().into_iter().flatten();
    fields.filter(|(key, value)| found[key] != **value).count()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn projected(expected: &Value, actual: Value) -> Value {
        project(expected, &actual, Comparison { normalised: false, allow_extra: false })
    }

    #[test]
    fn the_projection_equals_what_is_expected_only_if_the_object_matches() {
        for (expected, actual, matches) in [
            (json!({"a": {"b": 1}}), json!({"a": {"b": 1.0, "c": 2}, "d": 3}), true),
            (json!({"a": 1}), json!({"a": "1"}), false),
            (json!({"a": 0}), json!({}), false),
            (json!({"a": {"b": null}}), json!({}), true),
            (json!({"a": null}), json!({"a": {}}), false),
            (json!({"a": {}}), json!({"a": {"b": 1}}), true),
            (json!({"a": {}}), json!({}), false),
            (json!({"a": []}), json!({}), true),
            (json!([]), json!([{}]), false),
            (json!(["a", "b"]), json!(["b", "a"]), false),
            (json!(["a"]), json!(["a", "b"]), false),
            (json!([{"n": 2}, {"n": 1}]), json!([{"n": 1, "m": 0}, {"n": 3}, {"n": 2}]), true),
            (json!([{"n": 1, "m": 2}]), json!([{"n": 1, "m": 1}, {"n": 2, "m": 2}]), false),
            (json!([{"n": 1}]), json!([]), false),
        ] {
            assert_eq!(projected(&expected, actual.clone()) == expected, matches, "{expected} in {actual}");
        }
    }

    #[test]
    fn an_item_that_differs_is_compared_with_the_item_of_the_same_type() {
        let actual = json!([{"type": "Synced", "status": "True"}, {"type": "Ready", "status": "False", "reason": "R"}]);
        let shown = projected(&json!([{"type": "Ready", "status": "True"}]), actual);
        assert_eq!(shown, json!([{"type": "Ready", "status": "False"}]));
    }
}
