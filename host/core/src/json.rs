//! Operations on JSON values that take account of how the API server stores them.

pub use json_patch::merge;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::k8s::quantity;

pub type JsonMap = Map<String, Value>;

/// Removes every key whose value is null, at any depth. The API server stores some nulls as "" and refuses others.
pub fn drop_nulls(map: &mut JsonMap) {
    fn drop_nested_nulls(value: &mut Value) {
        match value {
            Value::Object(map) => drop_nulls(map),
            Value::Array(items) => items.iter_mut().for_each(drop_nested_nulls),
            _ => {}
        }
    }
    map.retain(|_, value| !value.is_null());
    map.values_mut().for_each(drop_nested_nulls);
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

/// Compact JSON with the keys of every map sorted.
///
/// serde_json sorts keys by default, but stops if any crate in the build enables its `preserve_order` feature.
pub fn to_sorted_string(mut value: Value) -> String {
    value.sort_all_objects();
    to_string(&value)
}

/// The same text as `Value`'s own `to_string`, which is slower because it goes through a formatter.
pub(crate) fn to_string(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("a JSON value can be written as JSON")
}

/// The shape of JSON text, from which the cost of parsing it follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    /// How deeply maps and lists are nested.
    pub depth: usize,
    /// How many values it has. A map counts as [`Self::VALUES_PER_MAP`].
    pub values: usize,
    pub text_bytes: usize,
}

impl Size {
    /// A parsed map has room for eleven keys, however few it has.
    pub const VALUES_PER_MAP: usize = 6;
    const BYTES_PER_VALUE: usize = 128;

    /// This allocates nothing and does not recurse, so it is safe on any input.
    pub fn of(json: &str) -> Self {
        let mut size = Self { depth: 0, values: 1, text_bytes: json.len() };
        let mut current_depth: usize = 0;
        let mut in_string = false;
        let mut after_backslash = false;
        for byte in json.bytes() {
            if after_backslash {
                after_backslash = false;
                continue;
            }
            match byte {
                b'\\' => after_backslash = in_string,
                b'"' => in_string = !in_string,
                _ if in_string => {}
                b'{' | b'[' => {
                    current_depth += 1;
                    size.depth = size.depth.max(current_depth);
                    // This counts its first item too. Each other item follows a comma.
                    size.values += if byte == b'{' { Self::VALUES_PER_MAP } else { 1 };
                }
                b'}' | b']' => current_depth = current_depth.saturating_sub(1),
                b',' => size.values += 1,
                _ => {}
            }
        }
        size
    }

    /// At most how much memory the text takes as a [`Value`].
    pub fn parsed_bytes(self) -> usize {
        self.text_bytes + self.values * Self::BYTES_PER_VALUE
    }
}

/// Serializes the body of a server-side apply.
///
/// The API server parses that body as YAML, which changes or refuses some characters that JSON allows unescaped.
pub fn to_apply_body(value: &impl Serialize) -> String {
    let text = to_string(value);
    let is_plain_ascii = text.is_ascii() && !text.contains('\u{7f}');
    if is_plain_ascii {
        return text;
    }
    let mut body = String::with_capacity(text.len());
    for character in text.chars() {
        if needs_escape_in_yaml(character) {
            body.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            body.push(character);
        }
    }
    body
}

fn needs_escape_in_yaml(character: char) -> bool {
    matches!(character, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// Options for comparing a value that was sent to the API server with the value that it stored.
#[derive(Clone, Copy)]
pub struct Comparison {
    /// Allow for what the API server does to built-in kinds: it rewrites quantities (`1000m` becomes `1`), and omits
    /// fields whose value is empty, zero or false.
    pub normalised: bool,
    /// Ignore keys that are in the stored value but were not sent.
    pub allow_extra: bool,
}

impl Comparison {
    /// The path of the first difference, such as `.spec.ports[0].port`, or `None` if the values match.
    pub fn difference(self, sent: &Value, stored: &Value) -> Option<String> {
        match (sent, stored) {
            (Value::Object(sent), Value::Object(stored)) => self.map_difference(sent, stored),
            (Value::Object(sent), Value::Null) if self.normalised => self.map_difference(sent, &Map::new()),
            (Value::Array(sent), Value::Array(stored)) if sent.len() == stored.len() => {
                self.list_difference(sent, stored)
            }
            _ if self.are_equivalent(sent, stored) => None,
            // The values themselves differ, so the path from here is empty.
            _ => Some(String::new()),
        }
    }

    fn map_difference(self, sent: &JsonMap, stored: &JsonMap) -> Option<String> {
        for (key, sent_value) in sent {
            let stored_value = stored.get(key).unwrap_or(&Value::Null);
            if let Some(path) = self.difference(sent_value, stored_value) {
                return Some(format!(".{key}{path}"));
            }
        }
        if self.allow_extra {
            return None;
        }
        let extra_key = stored.keys().find(|key| !sent.contains_key(*key))?;
        Some(format!(".{extra_key}"))
    }

    fn list_difference(self, sent: &[Value], stored: &[Value]) -> Option<String> {
        for (index, (sent_item, stored_item)) in sent.iter().zip(stored).enumerate() {
            if let Some(path) = self.difference(sent_item, stored_item) {
                return Some(format!("[{index}]{path}"));
            }
        }
        None
    }

    /// Compares two values that cannot be compared key by key or item by item.
    fn are_equivalent(self, sent: &Value, stored: &Value) -> bool {
        if sent == stored {
            return true;
        }
        if let (Value::Number(sent), Value::Number(stored)) = (sent, stored) {
            // The API server stores 1.0 as 1. Two integers are not compared as floats, which would round large ones.
            let either_is_float = sent.is_f64() || stored.is_f64();
            return either_is_float && sent.as_f64() == stored.as_f64();
        }
        if !self.normalised {
            return false;
        }
        if stored.is_null() {
            return is_zero_value(sent);
        }
        are_equal_quantities(sent, stored)
    }
}

/// Whether Go's `omitempty` would leave the value out.
fn is_zero_value(value: &Value) -> bool {
    value == "" || value == 0 || value == false || value.as_array().is_some_and(Vec::is_empty)
}

fn are_equal_quantities(a: &Value, b: &Value) -> bool {
    /// Allows for the rounding in scaling a quantity by its suffix.
    const RELATIVE_TOLERANCE: f64 = 1e-15;
    let amount = |value: &Value| match value {
        Value::String(text) => quantity::parse(text),
        other => other.as_f64(),
    };
    let (Some(a), Some(b)) = (amount(a), amount(b)) else { return false };
    (a - b).abs() <= a.abs() * RELATIVE_TOLERANCE
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn punctuation_inside_strings_adds_no_depth_and_no_values() {
        let size = Size::of(r#"{"a":["[[\"[,[", {"b":"\\"}]}"#);
        let (maps, lists, strings) = (2, 1, 2);
        assert_eq!((size.depth, size.values), (3, maps * Size::VALUES_PER_MAP + lists + strings));
    }

    #[test]
    fn only_characters_that_yaml_would_alter_are_escaped() {
        assert_eq!(to_apply_body(&json!("a\u{85}\u{7f}\u{2028}é😀")), r#""a\u0085\u007f\u2028é😀""#);
    }

    #[test]
    fn only_a_normalised_comparison_allows_rewritten_quantities_and_omitted_fields() {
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
