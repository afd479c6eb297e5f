//! Writes YAML that kubectl reads back as the same value.
//!
//! YAML libraries follow version 1.2, and leave unquoted some strings that kubectl reads as numbers or booleans. This
//! writer leaves a string unquoted only if every YAML reader would read it as that string.

use serde_json::Value;

use crate::json::JsonMap;

/// YAML readers look at most 1024 characters ahead for the colon after a key. A longer key needs the `? KEY` syntax.
const LONGEST_SIMPLE_KEY: usize = 1000;

/// Writes one document in kubectl's layout. It ends in a line break and has no `---`.
pub fn write(value: &Value) -> String {
    let mut out = String::new();
    write_value(&mut out, value, 0);
    out
}

/// The caller has already indented the first line. Later lines get `indent` spaces.
fn write_value(out: &mut String, value: &Value, indent: usize) {
    match value {
        Value::Object(map) if !map.is_empty() => write_map(out, map, indent),
        Value::Array(items) if !items.is_empty() => write_list(out, items, indent),
        Value::String(text) if indent > 0 && can_be_block(text) => write_block(out, text, indent),
        Value::String(text) => out.push_str(&format!("{}\n", quote_if_needed(text))),
        // Numbers, booleans, null, `{}` and `[]` are the same in YAML as in JSON.
        other => out.push_str(&format!("{other}\n")),
    }
}

fn write_map(out: &mut String, map: &JsonMap, indent: usize) {
    let margin = " ".repeat(indent);
    let mut entries: Vec<_> = map.iter().collect();
    entries.sort_by_key(|(key, _)| *key);
    for (index, (key, value)) in entries.into_iter().enumerate() {
        if index > 0 {
            out.push_str(&margin);
        }
        let key = quote_if_needed(key);
        if key.len() > LONGEST_SIMPLE_KEY {
            out.push_str(&format!("? {key}\n{margin}:"));
        } else {
            out.push_str(&format!("{key}:"));
        }
        match value {
            Value::Object(nested) if !nested.is_empty() => {
                out.push_str(&format!("\n{margin}  "));
                write_map(out, nested, indent + 2);
            }
            // kubectl puts a list's dashes directly under its key.
            Value::Array(items) if !items.is_empty() => {
                out.push_str(&format!("\n{margin}"));
                write_list(out, items, indent);
            }
            _ => {
                out.push(' ');
                write_value(out, value, indent + 2);
            }
        }
    }
}

fn write_list(out: &mut String, items: &[Value], indent: usize) {
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            out.push_str(&" ".repeat(indent));
        }
        out.push_str("- ");
        write_value(out, item, indent + 2);
    }
}

/// Writes a literal block: `|` if the text ends in a line break, and `|-` if not.
fn write_block(out: &mut String, text: &str, indent: usize) {
    out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
    for line in text.lines() {
        if !line.is_empty() {
            out.push_str(&" ".repeat(indent));
        }
        out.push_str(line);
        out.push('\n');
    }
}

/// Whether the text has a line break, and a literal block would preserve it exactly.
fn can_be_block(text: &str) -> bool {
    let body = text.strip_suffix('\n').unwrap_or(text);
    text.contains('\n')
        && body.starts_with(|first: char| !first.is_whitespace())
        && body.ends_with(|last: char| !last.is_whitespace())
        && body.chars().all(|character| matches!(character, '\n' | '\t') || is_printable(character))
}

fn quote_if_needed(text: &str) -> String {
    if can_be_unquoted(text) {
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

fn can_be_unquoted(text: &str) -> bool {
    const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let is_word_or_path = text.starts_with(|first: char| first.is_alphabetic() || first == '/');
    let is_flag = text.strip_prefix("--").is_some_and(|name| name.starts_with(char::is_alphabetic));
    let starts_safely = is_word_or_path || is_flag || is_number_with_unit(text);
    let has_yaml_syntax = text.ends_with([' ', ':']) || text.contains(": ") || text.contains(" #");
    let is_keyword = KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(text));
    starts_safely && !has_yaml_syntax && !is_keyword && text.chars().all(is_printable)
}

/// Such as `64Mi` or `30s`.
fn is_number_with_unit(text: &str) -> bool {
    let unit = text.trim_start_matches(|character: char| character.is_ascii_digit());
    unit.len() < text.len() && matches!(unit, "Ki" | "Mi" | "Gi" | "Ti" | "m" | "s" | "h")
}

/// False for characters that YAML forbids or treats as line breaks, and for those that could control a terminal.
fn is_printable(character: char) -> bool {
    let is_separator_or_bidi_control = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_forbidden = matches!(character, '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    !character.is_control() && !is_separator_or_bidi_control && !is_forbidden
}
