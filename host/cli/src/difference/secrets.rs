//! Replaces Secret values with numbered placeholders, so that a diff still shows which of them changed.

use std::collections::HashMap;

use serde_json::Value;
use wasmcontroller_core::redact::{Encoding, Placeholders, Redactor};

/// Hides Secret values in the output for one parent. Equal values get equal numbers.
pub struct SecretHider {
    redactor: Redactor,
    numbers: Numbers,
}

impl SecretHider {
    pub fn new(secrets: &[Value]) -> Self {
        Self { redactor: Redactor::new(secrets), numbers: Numbers::default() }
    }

    pub fn hide_in_object(&mut self, object: &mut Value) {
        self.redactor.redact_object(object, &mut self.numbers);
    }

    pub fn hide_in_strings(&mut self, value: &mut Value) {
        self.redactor.redact_strings(value, &mut self.numbers);
    }

    pub fn hide_in_text(&mut self, text: &str) -> String {
        self.redactor.redact_text(text, &mut self.numbers)
    }
}

/// The number of each value that has been hidden so far, counting from 1.
#[derive(Default)]
struct Numbers(HashMap<Vec<u8>, usize>);

impl Placeholders for Numbers {
    fn placeholder(&mut self, value: &[u8], _encoding: Encoding) -> String {
        let next = self.0.len() + 1;
        let number = self.0.entry(value.to_vec()).or_insert(next);
        format!("(hidden {number})")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_has_one_number_however_it_is_spelled() {
        let (password, encoded) = ("say \"friend\"\n", "c2F5ICJmcmllbmQiCg==");
        let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": encoded, "pin": "MQ=="},
            "stringData": {"b": password}, "metadata": {"annotations": {"copy": r#"{"data":{"pin":"MQ=="}}"#}}});
        let mut hider = SecretHider::new(&[secret.clone()]);
        hider.hide_in_object(&mut secret);
        assert_eq!(secret["metadata"]["annotations"]["copy"], "(hidden 1)");
        assert_eq!(secret["data"], json!({"a": "(hidden 2)", "pin": "(hidden 3)"}));
        assert_eq!(secret["stringData"]["b"], "(hidden 2)");
        let message = format!(r#"say "friend", say \"friend\", {encoded}, 1"#);
        assert_eq!(hider.hide_in_text(&message), "(hidden 2), (hidden 2), (hidden 2), 1");
    }
}
