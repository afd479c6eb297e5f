//! The ways in which a Secret's value may be written in another object or in a message.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::Encoding;

/// Writes bytes as the inside of a string literal, without the quotes around it.
type Escape = fn(&[u8]) -> String;

/// How a hook may write a value into a JSON document, such as a configuration file.
const IN_DOCUMENTS: [Escape; 3] = [json, go_json, ascii_json];
/// How the API server, a webhook, a hook or the host may quote a value, or a document that contains it.
const IN_MESSAGES: [Escape; 6] = [json, go_json, go_json_without_html_escapes, ascii_json, go_quote, rust_debug];

/// Every distinct spelling of `value`. None is shorter than the value without the white space around it.
pub fn spellings(value: &[u8]) -> BTreeSet<(String, Encoding)> {
    // A value that came from a file often ends in a line break, which a hook may or may not keep.
    let trimmed = value.trim_ascii();
    let as_utf8 = String::from_utf8_lossy(trimmed).into_owned();
    // JavaScript's `atob` makes one character of each byte.
    let as_latin1: String = trimmed.iter().copied().map(char::from).collect();

    let mut unquoted = BTreeSet::from([trimmed.to_vec(), as_utf8.clone().into(), as_latin1.clone().into()]);
    unquoted.extend(IN_DOCUMENTS.map(|escape| escape(trimmed).into_bytes()));

    let mut spellings = BTreeSet::from([
        (as_utf8, Encoding::Text),
        (as_latin1, Encoding::Text),
        (BASE64_STANDARD.encode(value), Encoding::Base64),
        (BASE64_STANDARD.encode(trimmed), Encoding::Base64),
    ]);
    for text in unquoted {
        spellings.extend(IN_MESSAGES.map(|escape| (escape(&text), Encoding::Text)));
    }
    spellings
}

/// As serde_json and JavaScript's `JSON.stringify`.
fn json(bytes: &[u8]) -> String {
    without_quotes(&Value::from(String::from_utf8_lossy(bytes)).to_string())
}

/// As Go's `json.Marshal`.
fn go_json(bytes: &[u8]) -> String {
    go_json_without_html_escapes(bytes).replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026")
}

/// As Go's `json.Encoder` after `SetEscapeHTML(false)`.
fn go_json_without_html_escapes(bytes: &[u8]) -> String {
    let mut escaped = String::new();
    for chunk in bytes.utf8_chunks() {
        escaped += &json(chunk.valid().as_bytes());
        escaped += &"\\ufffd".repeat(chunk.invalid().len());
    }
    escaped.replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029")
}

/// As Python's `json.dumps`.
fn ascii_json(bytes: &[u8]) -> String {
    let mut escaped = String::new();
    for character in json(bytes).chars() {
        if matches!(character, ' '..='~') {
            escaped.push(character);
            continue;
        }
        for unit in character.encode_utf16(&mut [0; 2]) {
            escaped += &format!("\\u{unit:04x}");
        }
    }
    escaped
}

/// As Go's `%q` and `%#v`.
fn go_quote(bytes: &[u8]) -> String {
    let mut escaped = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            let code = u32::from(character);
            match character {
                '"' => escaped += "\\\"",
                '\\' => escaped += "\\\\",
                '\x07' => escaped += "\\a",
                '\x08' => escaped += "\\b",
                '\x0c' => escaped += "\\f",
                '\n' => escaped += "\\n",
                '\r' => escaped += "\\r",
                '\t' => escaped += "\\t",
                '\x0b' => escaped += "\\v",
                ' '..='~' => escaped.push(character),
                '\0'..='\x7f' => escaped += &format!("\\x{code:02x}"),
                _ if is_printable(character) => escaped.push(character),
                '\u{80}'..='\u{ffff}' => escaped += &format!("\\u{code:04x}"),
                _ => escaped += &format!("\\U{code:08x}"),
            }
        }
        for byte in chunk.invalid() {
            escaped += &format!("\\x{byte:02x}");
        }
    }
    escaped
}

/// As Go's `unicode.IsPrint`, for a character outside ASCII.
///
/// Rust's `escape_debug` escapes the same Unicode categories. It also escapes a combining mark at the start of a
/// string, so the character is put second.
fn is_printable(character: char) -> bool {
    format!("a{character}").escape_debug().count() == 2
}

/// As Rust's `{:?}`.
fn rust_debug(bytes: &[u8]) -> String {
    without_quotes(&format!("{:?}", String::from_utf8_lossy(bytes)))
}

fn without_quotes(literal: &str) -> String {
    literal[1..literal.len() - 1].to_owned()
}
