//! The one reader of users' YAML and JSON. It reads a file as kubectl does, and remembers lines.

mod events;
mod json;
mod objects;
mod scalar;
mod tree;
mod write;

use std::{borrow::Cow, collections::BTreeMap, fmt};

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use self::tree::{Fault, Node};
pub use self::{objects::objects, write::write};
use crate::{limits, text};

/// A fault in a user's file: `FILE:LINE: cause`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct SourceError {
    pub file: String,
    pub line: Option<u64>,
    pub message: String,
}

impl SourceError {
    pub fn new(file: &str, line: Option<u64>, message: impl AsRef<str>) -> Self {
        Self { file: file.to_owned(), line, message: text::one_line(&text::clip(message.as_ref(), 1000)) }
    }
}

impl fmt::Display for SourceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.message),
            None => write!(f, "{}: {}", self.file, self.message),
        }
    }
}

/// One document of a file.
#[derive(Clone, Debug)]
pub struct Document {
    pub file: String,
    pub value: Value,
    lines: Lines,
}

/// Where a value starts, and where those inside it do, by key or index.
#[derive(Clone, Debug, Default)]
struct Lines {
    line: u64,
    inner: BTreeMap<String, Lines>,
}

/// Every document of a file that is not empty.
pub fn read(file: &str, bytes: &[u8]) -> Result<Vec<Document>, SourceError> {
    let source = decode(file, bytes)?;
    let nodes = parse(&source).map_err(|fault| SourceError::new(file, Some(fault.line), fault.cause))?;
    Ok(nodes.into_iter().map(|Node { value, lines }| Document { file: file.to_owned(), value, lines }).collect())
}

/// Like kubectl, this tries JSON first on text that starts with a brace.
fn parse(source: &str) -> Result<Vec<Node>, Fault> {
    if !source.trim_start().starts_with('{') {
        return events::read(source);
    }
    match json::check(source) {
        Ok(()) => json::read(source),
        // The reading that got further is the one that was meant.
        Err(as_json) => {
            events::read(source).map_err(|as_yaml| if as_yaml.line >= as_json.line { as_yaml } else { as_json })
        }
    }
}

/// The only document of a file.
pub fn read_one(file: &str, bytes: &[u8]) -> Result<Document, SourceError> {
    let mut documents = read(file, bytes)?.into_iter();
    match (documents.next(), documents.next()) {
        (Some(document), None) => Ok(document),
        (_, Some(second)) => Err(second.error_at("", "a second document starts here; the file must hold only one")),
        (None, None) => Err(SourceError::new(file, None, "the file is empty")),
    }
}

/// A text file as editors and shells save it: UTF-8 or UTF-16, with or without a byte-order mark.
pub fn decode<'a>(file: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>, SourceError> {
    if bytes.len() > limits::FILE_BYTES {
        return Err(SourceError::new(
            file,
            None,
            format!("the file is over the limit of {} MiB", limits::FILE_BYTES >> 20),
        ));
    }
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd_byte) = bytes.as_chunks();
        let decoded: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
        let decoded = decoded.ok().filter(|_| odd_byte.is_empty());
        decoded.map(Cow::Owned).ok_or_else(|| SourceError::new(file, None, "the file is not valid UTF-16"))
    };
    match bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => {
            Err(SourceError::new(file, None, "the file is UTF-32; save it as UTF-8"))
        }
        [1..0x80, 0, 1..0x80, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0, 1..0x80, 0, 1..0x80, ..] => utf16(bytes, u16::from_be_bytes),
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => std::str::from_utf8(rest).map(Cow::Borrowed).map_err(|error| {
            let line = rest[..error.valid_up_to()].iter().filter(|byte| **byte == b'\n').count() + 1;
            SourceError::new(file, Some(line as u64), "this line is not valid UTF-8; save the file as UTF-8")
        }),
    }
}

impl Document {
    /// The line of the value at a JSON pointer, or else of the nearest one around it.
    pub fn line_of(&self, pointer: &str) -> u64 {
        self.lines_at(pointer).line
    }

    /// The value at a JSON pointer, as a document that knows its lines.
    pub fn part(&self, pointer: &str) -> Self {
        let value = self.value.pointer(pointer).cloned().unwrap_or_default();
        Self { file: self.file.clone(), value, lines: self.lines_at(pointer).clone() }
    }

    fn lines_at(&self, pointer: &str) -> &Lines {
        let mut lines = &self.lines;
        for key in pointer.split('/').skip(1) {
            match lines.inner.get(&key.replace("~1", "/").replace("~0", "~")) {
                Some(inner) => lines = inner,
                None => break,
            }
        }
        lines
    }

    pub fn error_at(&self, pointer: &str, message: impl AsRef<str>) -> SourceError {
        SourceError::new(&self.file, Some(self.line_of(pointer)), message)
    }

    /// Reads the document as a `T`. A key with nothing after it counts as unset, where null is no value for it.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, SourceError> {
        let mut value = Cow::Borrowed(&self.value);
        loop {
            let error = match serde_path_to_error::deserialize(value.as_ref()) {
                Ok(parsed) => return Ok(parsed),
                Err(error) => error,
            };
            let pointer = pointer_of(error.path());
            let cause = error.inner().to_string();
            if cause.starts_with("unknown") || !remove_null(value.to_mut(), &pointer) {
                let place = if pointer.is_empty() { String::new() } else { format!("{}: ", error.path()) };
                return Err(self.error_at(&pointer, format!("{place}{}", explain(&cause))));
            }
        }
    }
}

fn pointer_of(path: &serde_path_to_error::Path) -> String {
    let keys = path.iter().filter_map(|segment| match segment {
        Segment::Seq { index } => Some(format!("/{index}")),
        Segment::Map { key } | Segment::Enum { variant: key } => {
            Some(format!("/{}", key.replace('~', "~0").replace('/', "~1")))
        }
        Segment::Unknown => None,
    });
    keys.collect()
}

fn remove_null(value: &mut Value, pointer: &str) -> bool {
    let Some((outer, key)) = pointer.rsplit_once('/') else { return false };
    let Some(Value::Object(map)) = value.pointer_mut(outer) else { return false };
    map.get(key) == Some(&Value::Null) && map.remove(key).is_some()
}

/// Rewords one of serde's errors for someone who wrote data, not Rust.
pub(crate) fn explain(cause: &str) -> String {
    for (prefix, noun) in [("unknown field `", "key"), ("unknown variant `", "value")] {
        if let Some((word, expected)) = cause.strip_prefix(prefix).and_then(|rest| rest.rsplit_once("`, expected")) {
            let nearest = text::nearest(word, expected.split('`').skip(1).step_by(2)).unwrap_or_default();
            return format!("unknown {noun} `{word}`; did you mean `{nearest}`?");
        }
    }
    let cause = cause
        .replace("missing field", "missing key")
        .replace("a sequence", "a list")
        .replace("type: sequence", "type: list");
    match cause.split_once("expected struct ") {
        Some((found, _)) => format!("{found}expected a map"),
        None if cause.ends_with("expected a string") && (cause.contains("boolean") || cause.contains("integer")) => {
            format!("{cause}; put it in quotes")
        }
        None => cause,
    }
}

#[cfg(test)]
mod tests;
