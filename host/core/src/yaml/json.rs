//! JSON text: one value, or several in a row as `jq` prints them. serde_json checks it, but cannot tell lines.

use serde::de::IgnoredAny;
use serde_json::{Deserializer, json};

use super::{
    scalar,
    tree::{Fault, Node, Tree, fault},
};

pub fn check(source: &str) -> Result<(), Fault> {
    let mut values = Deserializer::from_str(source).into_iter::<IgnoredAny>();
    values.try_for_each(|value| value.map(drop)).map_err(|error| fault(error.line() as u64, cause(&error)))
}

/// Reads text that has passed [`check`].
pub fn read(source: &str) -> Result<Vec<Node>, Fault> {
    let (mut tree, mut line, mut rest) = (Tree::default(), 1, source);
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        match first {
            '\n' => line += 1,
            '{' => tree.start(json!({}), None, line)?,
            '[' => tree.start(json!([]), None, line)?,
            '}' | ']' => tree.end()?,
            '"' => {
                let mut strings = Deserializer::from_str(rest).into_iter::<String>();
                let text = strings.next().transpose().map_err(|error| fault(line, cause(&error)))?;
                length = strings.byte_offset();
                tree.scalar(text.into(), None, line)?;
            }
            '-' | '0'..='9' | 'a'..='z' => {
                length = rest
                    .find(|next: char| !next.is_ascii_alphanumeric() && !"+-.".contains(next))
                    .unwrap_or(rest.len());
                let word = &rest[..length];
                let value = scalar::plain(word).ok().filter(|value| !value.is_string());
                tree.scalar(value.ok_or_else(|| fault(line, format!("the number {word} is too large")))?, None, line)?;
            }
            _ => {}
        }
        rest = &rest[length..];
    }
    Ok(tree.documents)
}

fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    format!("this is not valid JSON: {}", message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause))
}
