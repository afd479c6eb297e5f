//! Hides Secret values behind numbers, so that a diff still shows which of them changed.

use std::cmp::Reverse;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use wasmcontroller_harness::limits::SHORTEST_TRACED_SECRET;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Default)]
pub struct Secrets {
    /// The forms that a copy may take, longest first, each with the value that it gives away.
    spellings: Vec<(String, Vec<u8>)>,
    /// The values met so far. A value's place is its number.
    numbered: Vec<Vec<u8>>,
}

impl Secrets {
    pub fn of(secrets: &[Value]) -> Self {
        let values = secrets.iter().filter_map(|secret| secret["data"].as_object()).flat_map(|data| data.values());
        let mut spellings = Vec::new();
        for plain in values.map(decoded).filter(|plain| plain.trim_ascii().len() >= SHORTEST_TRACED_SECRET) {
            let text = String::from_utf8_lossy(plain.trim_ascii()).into_owned();
            // A message quotes a value as JSON does.
            let quoted = Value::from(text.as_str()).to_string();
            let forms = [quoted[1..quoted.len() - 1].to_owned(), text, BASE64_STANDARD.encode(&plain)];
            spellings.extend(forms.map(|form| (form, plain.clone())));
        }
        spellings.sort_by_key(|(form, _)| Reverse(form.len()));
        Self { spellings, numbered: Vec::new() }
    }

    pub fn hide_in(&mut self, object: &mut Value) {
        let is_secret = object["apiVersion"] == "v1" && object["kind"] == "Secret";
        for (key, value) in entries(object, "/metadata/annotations") {
            // Other tools keep a copy of the whole object too.
            let holds_data =
                |text: &str| is_secret && ["\"data\"", "\"stringData\""].iter().any(|it| text.contains(it));
            if key == LAST_APPLIED || value.as_str().is_some_and(holds_data) {
                *value = mask(&mut self.numbered, value.to_string().as_bytes()).into();
            }
        }
        if is_secret {
            entries(object, "/data").for_each(|(_, it)| *it = mask(&mut self.numbered, &decoded(it)).into());
            for (_, value) in entries(object, "/stringData") {
                *value = mask(&mut self.numbered, value.as_str().unwrap_or_default().as_bytes()).into();
            }
        }
        self.hide_copies_in(object);
    }

    fn hide_copies_in(&mut self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.hide_copies(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_copies_in(item)),
            Value::Object(map) => map.values_mut().for_each(|inner| self.hide_copies_in(inner)),
            _ => {}
        }
    }

    pub fn hide_copies(&mut self, text: &str) -> String {
        let mut text = text.to_owned();
        for (form, plain) in &self.spellings {
            if text.contains(form) {
                text = text.replace(form, &mask(&mut self.numbered, plain));
            }
        }
        text
    }
}

fn mask(numbered: &mut Vec<Vec<u8>>, plain: &[u8]) -> String {
    let index = numbered.iter().position(|known| known == plain).unwrap_or_else(|| {
        numbered.push(plain.to_vec());
        numbered.len() - 1
    });
    format!("(hidden {})", index + 1)
}

fn decoded(value: &Value) -> Vec<u8> {
    let text = value.as_str().unwrap_or_default();
    BASE64_STANDARD.decode(text).unwrap_or_else(|_| text.into())
}

fn entries<'a>(object: &'a mut Value, pointer: &str) -> impl Iterator<Item = (&'a String, &'a mut Value)> + use<'a> {
    object.pointer_mut(pointer).and_then(Value::as_object_mut).into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_has_one_number_however_it_is_spelled() {
        let password = "say \"friend\"\n";
        let encoded = BASE64_STANDARD.encode(password);
        let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": encoded, "pin": "MQ=="},
            "stringData": {"b": password}, "metadata": {"annotations": {"copy": r#"{"data":{"pin":"MQ=="}}"#}}});
        let mut secrets = Secrets::of(&[secret.clone()]);
        secrets.hide_in(&mut secret);
        assert_eq!(secret["metadata"]["annotations"]["copy"], "(hidden 1)");
        assert_eq!(secret["data"], json!({"a": "(hidden 2)", "pin": "(hidden 3)"}));
        assert_eq!(secret["stringData"]["b"], "(hidden 2)");
        let message = format!(r#"say "friend", say \"friend\", {encoded}, 1"#);
        assert_eq!(secrets.hide_copies(&message), "(hidden 2), (hidden 2), (hidden 2), 1");
    }
}
