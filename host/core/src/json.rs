//! Small operations on JSON values, as the API server treats them.

use std::fmt::Write;

pub use json_patch::merge;
use serde_json::{Map, Value};

use crate::k8s::quantity;

pub type JsonMap = Map<String, Value>;

/// Removes every key whose value is null. The server would store some as "" and refuse others.
pub fn drop_nulls(map: &mut JsonMap) {
    fn within(value: &mut Value) {
        match value {
            Value::Object(map) => drop_nulls(map),
            Value::Array(items) => items.iter_mut().for_each(within),
            _ => {}
        }
    }
    map.retain(|_, value| !value.is_null());
    map.values_mut().for_each(within);
}

/// The map, or an empty one if the value is anything else.
pub fn into_map(value: Value) -> JsonMap {
    match value {
        Value::Object(map) => map,
        _ => JsonMap::new(),
    }
}

/// The list's items, or none if the value is anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Compact JSON with every map's keys sorted. Any crate in the build can make serde_json keep insertion order instead.
pub fn to_sorted_string(mut value: Value) -> String {
    value.sort_all_objects();
    value.to_string()
}

/// The deepest nesting of maps and lists in JSON text, found without recursion.
pub fn depth(json: &str) -> usize {
    let (mut current, mut deepest, mut in_string, mut escaped) = (0usize, 0, false, false);
    for byte in json.bytes() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = in_string,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => {
                current += 1;
                deepest = deepest.max(current);
            }
            b'}' | b']' if !in_string => current = current.saturating_sub(1),
            _ => {}
        }
    }
    deepest
}

/// The body of an apply. The server reads it as YAML, which would alter or refuse these characters if they were raw.
pub fn to_apply_body(value: &Value) -> String {
    let text = value.to_string();
    let fragile = |c| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    if !text.contains(fragile) {
        return text;
    }
    text.chars().fold(String::new(), |mut body, character| {
        if fragile(character) {
            let _ = write!(body, "\\u{:04x}", u32::from(character));
        } else {
            body.push(character);
        }
        body
    })
}

/// How to compare what was sent with what the server stored.
#[derive(Clone, Copy)]
pub struct Comparison {
    /// Built-in kinds respell quantities and leave out zero values.
    pub normalised: bool,
    /// Keys that were stored and not sent make no difference.
    pub allow_extra: bool,
}

impl Comparison {
    /// The path of the first difference, such as `.spec.ports[0].port`.
    pub fn difference(self, sent: &Value, stored: &Value) -> Option<String> {
        match (sent, stored) {
            (Value::Object(sent), Value::Object(stored)) => {
                let changed = sent.iter().find_map(|(key, value)| {
                    let rest = self.difference(value, stored.get(key).unwrap_or(&Value::Null))?;
                    Some(format!(".{key}{rest}"))
                });
                let extra = || stored.keys().find(|key| !self.allow_extra && !sent.contains_key(*key));
                changed.or_else(|| extra().map(|key| format!(".{key}")))
            }
            (Value::Object(_), Value::Null) if self.normalised => self.difference(sent, &Value::Object(Map::new())),
            (Value::Array(sent), Value::Array(stored)) if sent.len() == stored.len() => {
                let mut pairs = sent.iter().zip(stored).enumerate();
                pairs.find_map(|(index, (sent, stored))| Some(format!("[{index}]{}", self.difference(sent, stored)?)))
            }
            _ => (!self.same_leaf(sent, stored)).then(String::new),
        }
    }

    fn same_leaf(self, sent: &Value, stored: &Value) -> bool {
        let amount = |value: &Value| value.as_f64().or_else(|| quantity::parse(value.as_str()?));
        match (sent, stored) {
            _ if sent == stored => true,
            // The server stores 1.0 as 1.
            (Value::Number(a), Value::Number(b)) => (a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64(),
            _ if !self.normalised => false,
            (_, Value::Null) => sent == "" || sent == 0 || sent == false || sent.as_array().is_some_and(Vec::is_empty),
            _ => amount(sent).zip(amount(stored)).is_some_and(|(a, b)| (a - b).abs() <= a.abs() * 1e-15),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn brackets_inside_strings_add_no_depth() {
        assert_eq!(depth(r#"{"a":["[[\"[[", {"b":"\\"}]}"#), 3);
    }

    #[test]
    fn only_characters_that_yaml_would_alter_are_escaped() {
        assert_eq!(to_apply_body(&json!("a\u{85}\u{7f}\u{2028}é😀")), r#""a\u0085\u007f\u2028é😀""#);
    }

    #[test]
    fn only_built_in_kinds_get_their_spellings_forgiven() {
        let (sent, stored) = (json!({"cpu": "1000m", "n": 1.0, "value": ""}), json!({"cpu": "1", "n": 1}));
        let compare = |normalised| Comparison { normalised, allow_extra: false }.difference(&sent, &stored);
        assert_eq!((compare(true), compare(false)), (None, Some(".cpu".into())));
    }

    #[test]
    fn large_integers_that_differ_by_one_differ() {
        let exact = Comparison { normalised: true, allow_extra: false };
        assert_eq!(exact.difference(&json!([9007199254740993i64]), &json!([9007199254740992i64])), Some("[0]".into()));
    }
}
