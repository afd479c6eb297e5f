//! The one place that hides a Secret's values: in refusals, endpoints' answers, `diff` and recorded test cases.
//!
//! This module decides what is hidden. Each caller chooses only the placeholder that takes its place.

mod fields;
mod search;
mod spellings;
#[cfg(test)]
mod tests;

use std::{cmp::Reverse, collections::BTreeMap};

use serde_json::Value;

pub use self::fields::{KUBECTL_LAST_APPLIED, data_values, is_secret};
use self::search::{Match, Searcher};
use crate::json::JsonMap;

/// Copies of a shorter value are left alone. Hiding them would garble ordinary words, and so give the value away.
const SHORTEST_VALUE_BYTES: usize = 4;

/// How a value was written at the place where it was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Encoding {
    /// As text, with or without escapes.
    Text,
    Base64,
}

/// What a caller shows in place of a hidden value.
pub trait Placeholders {
    /// The text that replaces `value`, which is given decoded.
    fn placeholder(&mut self, value: &[u8], encoding: Encoding) -> String;

    /// Whether the string under `key` in `map` must stay as it is, even if it contains a copy of a value.
    fn is_exempt(&self, _map: &JsonMap, _key: &str) -> bool {
        false
    }
}

/// Shows `(hidden)` for every value.
pub struct Hidden;

impl Placeholders for Hidden {
    fn placeholder(&mut self, _value: &[u8], _encoding: Encoding) -> String {
        "(hidden)".to_owned()
    }
}

/// Finds the values of some Secrets in text and in objects, and replaces them.
///
/// Only the original text is searched, so a placeholder is never redacted again.
pub struct Redactor {
    searcher: Searcher,
}

impl Redactor {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut values: Vec<Vec<u8>> = secrets.into_iter().flat_map(fields::all_values).collect();
        values.retain(|value| String::from_utf8_lossy(value.trim_ascii()).len() >= SHORTEST_VALUE_BYTES);
        // Where two values share a spelling, the earlier one is reported. So "abcd" must come before "abcd\n".
        values.sort_by_key(|value| value.trim_ascii().len() != value.len());
        Self { searcher: Searcher::new(values) }
    }

    /// Returns `text` with a placeholder for each copy of a value.
    ///
    /// A value inside a longer one gets no placeholder of its own. Of two that overlap in part, each gets one.
    pub fn redact_text(&self, text: &str, placeholders: &mut impl Placeholders) -> String {
        let matches = self.searcher.find(text);

        // Callers number their placeholders in the order in which they are asked: longest match first.
        let key_of = |found: &Match| (Reverse(found.end - found.start), found.value, found.encoding);
        let mut replacements: BTreeMap<_, String> = BTreeMap::new();
        for found in &matches {
            replacements.entry(key_of(found)).or_default();
        }
        for ((_, value, encoding), replacement) in &mut replacements {
            *replacement = placeholders.placeholder(self.searcher.value(*value), *encoding);
        }

        let mut redacted = String::with_capacity(text.len());
        let mut position = 0;
        for found in &matches {
            if found.start > position {
                redacted += &text[position..found.start];
            }
            redacted += &replacements[&key_of(found)];
            position = found.end;
        }
        redacted + &text[position..]
    }

    /// Replaces the copies in every string of a JSON value. The keys of maps are left alone.
    pub fn redact_strings(&self, value: &mut Value, placeholders: &mut impl Placeholders) {
        match value {
            Value::String(text) => *text = self.redact_text(text, placeholders),
            Value::Array(items) => {
                for item in items {
                    self.redact_strings(item, placeholders);
                }
            }
            Value::Object(map) => {
                let is_exempt = |(key, inner): (&String, &Value)| inner.is_string() && placeholders.is_exempt(map, key);
                let exemptions: Vec<bool> = map.iter().map(is_exempt).collect();
                for (inner, is_exempt) in map.values_mut().zip(exemptions) {
                    if !is_exempt {
                        self.redact_strings(inner, placeholders);
                    }
                }
            }
            _ => {}
        }
    }

    /// Redacts a Kubernetes object of any kind.
    ///
    /// The fields in which a Secret keeps its values are replaced whole, however short they are, and whether or not
    /// this redactor was given that Secret. In all other strings, copies are replaced.
    pub fn redact_object(&self, object: &mut Value, placeholders: &mut impl Placeholders) {
        let fields = fields::sensitive_fields(object);
        let mut replacements = Vec::new();
        for field in &fields {
            replacements.push(placeholders.placeholder(&field.value, field.encoding));
            // The field stays empty during the search for copies, which must not see its placeholder.
            field.set(object, Value::Null);
        }
        self.redact_strings(object, placeholders);
        for (field, replacement) in fields.iter().zip(replacements) {
            field.set(object, replacement.into());
        }
    }
}
