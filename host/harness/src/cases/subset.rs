//! Whether an object has the fields that a case expects.

use serde_json::Value;
use wasmcontroller_core::json::{self, Comparison};

/// What `actual` has in the places that `expected` names. It equals `expected` if and only if they match.
pub fn project(expected: &Value, actual: &Value, leaves: Comparison) -> Value {
    match (expected, actual) {
        (Value::Object(wanted), Value::Object(_) | Value::Null) if !wanted.is_empty() => {
            let fields = wanted.iter().map(|(key, value)| (key.clone(), project(value, &actual[key], leaves)));
            Value::Object(fields.filter(|(key, found)| !found.is_null() || wanted[key].is_null()).collect())
        }
        (Value::Object(_), Value::Object(_)) => expected.clone(),
        (Value::Array(wanted), Value::Null) if wanted.is_empty() => expected.clone(),
        (Value::Array(wanted), Value::Array(items)) if wanted.iter().any(Value::is_object) => {
            let nearest = |wanted: &Value| {
                let candidates = items.iter().map(|item| project(wanted, item, leaves));
                candidates.min_by_key(|found| (found != wanted, !same_identity(wanted, found), distance(wanted, found)))
            };
            wanted.iter().filter_map(nearest).collect()
        }
        _ if leaves.difference(expected, actual).is_none() => expected.clone(),
        _ => actual.clone(),
    }
}

fn same_identity(a: &Value, b: &Value) -> bool {
    a["name"] == b["name"] && a["type"] == b["type"]
}

fn distance(wanted: &Value, found: &Value) -> usize {
    json::into_map(wanted.clone()).iter().filter(|(key, value)| found[key] != **value).count()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn projected(expected: &Value, actual: Value) -> Value {
        project(expected, &actual, Comparison { normalised: false, allow_extra: false })
    }

    #[test]
    fn what_matches_and_what_does_not() {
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
    fn an_item_that_differs_is_shown_beside_its_namesake() {
        let actual = json!([{"type": "Synced", "status": "True"}, {"type": "Ready", "status": "False", "reason": "R"}]);
        let shown = projected(&json!([{"type": "Ready", "status": "True"}]), actual);
        assert_eq!(shown, json!([{"type": "Ready", "status": "False"}]));
    }
}
