//! Keeps Secret values out of the API server's error messages, which often quote the value that was refused.

use serde_json::Value;
use wasmcontroller_core::redact::{Hidden, Redactor};

/// Puts `(hidden)` in place of each value of these Secrets, in each of the messages.
pub fn hide(messages: Vec<&mut String>, secrets: &[Value]) {
    let redactor = Redactor::new(secrets);
    for message in messages {
        *message = redactor.redact_text(message, &mut Hidden);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_hidden_however_the_server_spells_it() {
        let encoded = "YSJiJmMK";
        let mut message = format!(r#"a"b&c, a\"b&c, a\"b\u0026c, {encoded}, on"#);
        hide(vec![&mut message], &[json!({"data": {"key": encoded, "short": "b24="}})]);
        assert_eq!(message, "(hidden), (hidden), (hidden), (hidden), on");
    }
}
