//! Parses JSON text, which may be one value or several in a row, as `jq` prints them.
//!
//! serde_json checks the syntax, but cannot say which line a value is on. So a second pass here reads the tokens.

use serde::de::IgnoredAny;
use serde_json::{Deserializer, Value, json};

use super::{
    error::{Cause, ParseError},
    scalar, serde_message,
    tree::{Node, TreeBuilder},
};

pub fn check_syntax(source: &str) -> Result<(), ParseError> {
    for value in Deserializer::from_str(source).into_iter::<IgnoredAny>() {
        value.map_err(|error| syntax_error(&error).at(error.line() as u64))?;
    }
    Ok(())
}

/// Parses text that has passed [`check_syntax`].
pub fn parse(source: &str) -> Result<Vec<Node>, ParseError> {
    let mut tree = TreeBuilder::default();
    let mut line = 1;
    let mut rest = source;
    while let Some(first) = rest.chars().next() {
        let mut token_length = first.len_utf8();
        match first {
            '\n' => line += 1,
            '{' => tree.start_collection(json!({}), None, line)?,
            '[' => tree.start_collection(json!([]), None, line)?,
            '}' | ']' => tree.end_collection()?,
            '"' | '-' | '0'..='9' | 'a'..='z' => {
                let token = if first == '"' { read_string(rest) } else { read_unquoted(rest) };
                let (value, length) = token.map_err(|cause| cause.at(line))?;
                tree.scalar(value, None, line)?;
                token_length = length;
            }
            // Commas, colons and other white space.
            _ => {}
        }
        rest = &rest[token_length..];
    }
    Ok(tree.into_documents())
}

/// The string at the start of `text`, and the number of bytes that it takes there.
fn read_string(text: &str) -> Result<(Value, usize), Cause> {
    let mut strings = Deserializer::from_str(text).into_iter::<String>();
    let string = strings.next().transpose().map_err(|error| syntax_error(&error))?;
    Ok((string.into(), strings.byte_offset()))
}

/// The number, `true`, `false` or `null` at the start of `text`, and the number of bytes that it takes there.
fn read_unquoted(text: &str) -> Result<(Value, usize), Cause> {
    let ends_token = |character: char| !character.is_ascii_alphanumeric() && !"+-.".contains(character);
    let token = &text[..text.find(ends_token).unwrap_or(text.len())];
    match scalar::unquoted(token) {
        // The syntax is valid, so only a number that overflows a float can fail to have a value of its own type.
        Ok(Value::String(_)) | Err(_) => Err(Cause::NumberTooLarge(token.to_owned())),
        Ok(value) => Ok((value, token.len())),
    }
}

fn syntax_error(error: &serde_json::Error) -> Cause {
    Cause::JsonSyntax(serde_message::without_position(error))
}
