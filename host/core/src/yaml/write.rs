//! Writing YAML that kubectl reads back as the same value.
//!
//! Libraries follow YAML 1.2, and leave bare some strings that kubectl takes for numbers or booleans. Here a string is
//! bare only if no reader could mistake it.

use serde_json::Value;

/// Readers look no further than 1024 characters for the colon after a key.
const LONGEST_SIMPLE_KEY: usize = 1000;

/// One document, in kubectl's layout, ending in a line break and with no `---`.
pub fn write(value: &Value) -> String {
    let mut out = String::new();
    node(&mut out, value, 0);
    out
}

/// Writes a value whose first line is already indented.
fn node(out: &mut String, value: &Value, indent: usize) {
    let margin = " ".repeat(indent);
    let margin_of = |index| if index == 0 { "" } else { margin.as_str() };
    match value {
        Value::Object(map) if !map.is_empty() => {
            let mut entries: Vec<_> = map.iter().collect();
            entries.sort_by_key(|(key, _)| *key);
            for (index, (key, value)) in entries.into_iter().enumerate() {
                out.push_str(margin_of(index));
                match inline(key) {
                    key if key.len() > LONGEST_SIMPLE_KEY => out.push_str(&format!("? {key}\n{margin}:")),
                    key => out.push_str(&format!("{key}:")),
                }
                let (before, indent) = match value {
                    Value::Object(map) if !map.is_empty() => (format!("\n{margin}  "), indent + 2),
                    Value::Array(items) if !items.is_empty() => (format!("\n{margin}"), indent),
                    _ => (" ".into(), indent + 2),
                };
                out.push_str(&before);
                node(out, value, indent);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                out.push_str(margin_of(index));
                out.push_str("- ");
                node(out, item, indent + 2);
            }
        }
        Value::String(text) if indent > 0 && fits_a_block(text) => {
            out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
            for line in text.lines() {
                out.extend([if line.is_empty() { "" } else { &margin }, line, "\n"]);
            }
        }
        Value::String(text) => out.extend([&inline(text), "\n"]),
        other => out.extend([&other.to_string(), "\n"]),
    }
}

fn fits_a_block(text: &str) -> bool {
    let body = text.strip_suffix('\n').unwrap_or(text);
    text.contains('\n')
        && body.starts_with(|first: char| !first.is_whitespace())
        && body.ends_with(|last: char| !last.is_whitespace())
        && body.chars().all(|character| matches!(character, '\n' | '\t') || is_printable(character))
}

fn inline(text: &str) -> String {
    if is_plain(text) {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' | '\n' | '\r' | '\t' => quoted.extend(character.escape_default()),
            _ if is_printable(character) => quoted.push(character),
            _ => quoted.push_str(&format!("\\u{:04x}", u32::from(character))),
        }
    }
    quoted + "\""
}

fn is_plain(text: &str) -> bool {
    const WORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let is_quantity = || {
        let unit = text.trim_start_matches(|digit: char| digit.is_ascii_digit());
        unit.len() < text.len() && matches!(unit, "Ki" | "Mi" | "Gi" | "Ti" | "m" | "s" | "h")
    };
    let is_flag = || text.strip_prefix("--").is_some_and(|name| name.starts_with(char::is_alphabetic));
    (text.starts_with(|first: char| first.is_alphabetic() || first == '/') || is_quantity() || is_flag())
        && text.chars().all(is_printable)
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
        && !WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Not what YAML forbids or takes for a line break, nor what could drive a terminal.
fn is_printable(character: char) -> bool {
    !character.is_control()
        && !matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}
