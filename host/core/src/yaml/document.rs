//! A parsed document that remembers the line of each of its values, so that errors can point at them.

use std::{borrow::Cow, collections::BTreeMap};

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::{SourceError, serde_message};

/// One document of a file.
#[derive(Clone, Debug)]
pub struct Document {
    pub file: String,
    pub value: Value,
    pub(super) lines: Lines,
}

/// The line numbers of a value and of everything in it, as a tree with the value's shape.
#[derive(Clone, Debug, Default)]
pub(super) struct Lines {
    /// The line on which the value starts. For a value in a map, this is the line of its key.
    pub line: u64,
    /// By key for a map, and by index for a list.
    pub nested: BTreeMap<String, Lines>,
}

impl Document {
    /// The line of the value at a JSON pointer. If there is no such value, the line of its nearest ancestor.
    pub fn line_of(&self, pointer: &str) -> u64 {
        self.lines_at(pointer).line
    }

    /// The value at a JSON pointer, as a document of its own that keeps its line numbers.
    pub fn part(&self, pointer: &str) -> Self {
        let value = self.value.pointer(pointer).cloned().unwrap_or_default();
        Self { file: self.file.clone(), value, lines: self.lines_at(pointer).clone() }
    }

    /// The value of a map's key, which is null if there is none.
    pub fn field(&self, key: &str) -> Self {
        self.part(&format!("/{}", key.replace('~', "~0").replace('/', "~1")))
    }

    /// The items of a value that may be either one item or a list.
    pub fn one_or_many(&self) -> Vec<Self> {
        match &self.value {
            Value::Null => Vec::new(),
            Value::Array(items) => (0..items.len()).map(|index| self.part(&format!("/{index}"))).collect(),
            _ => vec![self.clone()],
        }
    }

    fn lines_at(&self, pointer: &str) -> &Lines {
        let mut lines = &self.lines;
        for escaped_key in pointer.split('/').skip(1) {
            let key = escaped_key.replace("~1", "/").replace("~0", "~");
            match lines.nested.get(&key) {
                Some(nested) => lines = nested,
                None => break,
            }
        }
        lines
    }

    /// An error on the line of the value at a JSON pointer.
    pub fn error_at(&self, pointer: &str, message: impl AsRef<str>) -> SourceError {
        SourceError::new(&self.file, Some(self.line_of(pointer)), message)
    }

    /// Deserializes the document.
    ///
    /// In YAML, a key with nothing after it is null. Where `T` does not accept null, such a key counts as absent.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, SourceError> {
        let mut value = Cow::Borrowed(&self.value);
        loop {
            let error = match serde_path_to_error::deserialize(value.as_ref()) {
                Ok(parsed) => return Ok(parsed),
                Err(error) => error,
            };
            let pointer = to_json_pointer(error.path());
            // Try again without the null that caused the error. A misspelt key is an error even if its value is null.
            if !serde_message::is_unknown_name(error.inner()) && remove_if_null(value.to_mut(), &pointer) {
                continue;
            }
            let cause = serde_message::explain(&error.inner().to_string());
            let message = if pointer.is_empty() { cause } else { format!("{}: {cause}", error.path()) };
            return Err(self.error_at(&pointer, message));
        }
    }
}

fn to_json_pointer(path: &serde_path_to_error::Path) -> String {
    let mut pointer = String::new();
    for segment in path {
        let escaped_key = match segment {
            Segment::Seq { index } => index.to_string(),
            Segment::Map { key } | Segment::Enum { variant: key } => key.replace('~', "~0").replace('/', "~1"),
            Segment::Unknown => continue,
        };
        pointer.push('/');
        pointer.push_str(&escaped_key);
    }
    pointer
}

/// Removes the key at a JSON pointer if its value is null, and returns whether it did.
fn remove_if_null(value: &mut Value, pointer: &str) -> bool {
    let Some((map_pointer, key)) = pointer.rsplit_once('/') else { return false };
    let Some(Value::Object(map)) = value.pointer_mut(map_pointer) else { return false };
    let is_null = map.get(key) == Some(&Value::Null);
    if is_null {
        map.remove(key);
    }
    is_null
}
