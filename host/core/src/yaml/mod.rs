//! Reads and writes users' YAML and JSON files. A file has the same meaning here as it has to kubectl.
//!
//! `encoding` turns bytes into text. `parse_yaml` or `parse_json` then feeds `tree`, which builds each [`Document`]
//! with its line numbers.

mod document;
mod encoding;
mod error;
mod objects;
mod parse_json;
mod parse_yaml;
mod scalar;
mod serde_message;
mod tree;
mod write;

pub(crate) use self::serde_message::{explain, explain_without_quoting};
pub use self::{document::Document, encoding::decode, error::SourceError, objects::objects, write::write};
use self::{error::ParseError, tree::Node};

/// Reads every document of a file, skipping the empty ones. `file` is the name to use in errors.
pub fn read(file: &str, bytes: &[u8]) -> Result<Vec<Document>, SourceError> {
    let source = decode(file, bytes)?;
    let nodes = parse(&source).map_err(|error| SourceError::new(file, Some(error.line), error.cause.to_string()))?;
    Ok(nodes.into_iter().map(|Node { value, lines }| Document { file: file.to_owned(), value, lines }).collect())
}

/// Reads a file that must have exactly one document.
pub fn read_one(file: &str, bytes: &[u8]) -> Result<Document, SourceError> {
    let mut documents = read(file, bytes)?.into_iter();
    let Some(document) = documents.next() else { return Err(SourceError::new(file, None, "the file is empty")) };
    if let Some(second) = documents.next() {
        return Err(second.error_at("", "a second document starts here; the file must hold only one"));
    }
    Ok(document)
}

/// Like kubectl, this tries JSON first if the text starts with a brace, and falls back to YAML.
fn parse(source: &str) -> Result<Vec<Node>, ParseError> {
    if !source.trim_start().starts_with('{') {
        return parse_yaml::parse(source);
    }
    let Err(json_error) = parse_json::check_syntax(source) else { return parse_json::parse(source) };
    match parse_yaml::parse(source) {
        // The text is neither. The format whose parser got further is probably the one that the author meant.
        Err(yaml_error) if yaml_error.line < json_error.line => Err(json_error),
        result => result,
    }
}

#[cfg(test)]
mod tests;
