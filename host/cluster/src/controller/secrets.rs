//! Keeps Secret values out of the API server's refusals, which quote what they refuse.

use std::cmp::Reverse;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

/// Hiding anything shorter would garble ordinary words, and give the value away by doing so.
const SHORTEST: usize = 4;

/// `message` without any value of these Secrets, in any of the forms that it may take there.
pub fn hide(message: &str, secrets: impl IntoIterator<Item = Value>) -> String {
    let mut forms = Vec::new();
    for secret in secrets {
        for encoded in secret["data"].as_object().into_iter().flat_map(|data| data.values()).filter_map(Value::as_str) {
            let plain = BASE64_STANDARD.decode(encoded).unwrap_or_default();
            let text = String::from_utf8_lossy(plain.trim_ascii()).into_owned();
            if text.len() >= SHORTEST {
                let quoted = Value::from(text.as_str()).to_string();
                let quoted = quoted[1..quoted.len() - 1].to_owned();
                // Go's JSON escapes these three as well.
                let as_go = quoted.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026");
                forms.extend([encoded.to_owned(), as_go, quoted, text]);
            }
        }
    }
    forms.sort_by_key(|form| Reverse(form.len()));
    forms.iter().fold(message.to_owned(), |message, form| message.replace(form, "(hidden)"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_hidden_however_the_server_spells_it() {
        let encoded = BASE64_STANDARD.encode("a\"b&c\n");
        let message = format!(r#"a"b&c, a\"b&c, a\"b\u0026c, {encoded}, on"#);
        let hidden = hide(&message, [json!({"data": {"key": encoded, "short": "b24="}})]);
        assert_eq!(hidden, "(hidden), (hidden), (hidden), (hidden), on");
    }
}
