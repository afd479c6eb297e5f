//! Keeps Secret values out of the API server's error messages, which often quote the value that was refused.

use serde_json::Value;
use wasmcontroller_core::redact::{Encoding, Placeholders, Redactor};

/// Returns `message` with `(hidden)` in place of each value of these Secrets.
pub fn hide(message: &str, secrets: impl IntoIterator<Item = Value>) -> String {
    let secrets: Vec<Value> = secrets.into_iter().collect();
    Redactor::new(&secrets).redact_text(message, &mut Hidden)
}

struct Hidden;

impl Placeholders for Hidden {
    fn placeholder(&mut self, _value: &[u8], _encoding: Encoding) -> String {
        "(hidden)".to_owned()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_hidden_however_the_server_spells_it() {
        let encoded = "YSJiJmMK";
        let message = format!(r#"a"b&c, a\"b&c, a\"b\u0026c, {encoded}, on"#);
        let hidden = hide(&message, [json!({"data": {"key": encoded, "short": "b24="}})]);
        assert_eq!(hidden, "(hidden), (hidden), (hidden), (hidden), on");
    }
}
