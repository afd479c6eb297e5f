//! YAML text. The parser finds the structure, and what a scalar means is decided here, as kubectl decides it.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use serde_saphyr::granit_parser::{self, ErrorKind, Event, Parser, ScalarStyle, ScanError, Tag};

use super::{
    scalar,
    tree::{Fault, Key, Node, Tree, fault, too_deep},
};

pub fn read(source: &str) -> Result<Vec<Node>, Fault> {
    // Joining files that Windows saved leaves byte-order marks at the start of lines.
    let joined = source.contains("\n\u{feff}").then(|| without_document_marks(source));
    let source = joined.as_deref().unwrap_or(source);
    let options = granit_parser::options! { emit_comments: false };
    let mut tree = Tree::default();
    for step in Parser::new_from_str_with_options(source, options) {
        let (event, span) = step.map_err(|error| explain(source, &error))?;
        let line = span.start.line() as u64;
        let anchor = event.anchor_id().filter(|id| *id != 0);
        match event {
            Event::Scalar { value, style: ScalarStyle::Plain { .. }, tag: None, .. }
                if value == "<<" && tree.wants_key() =>
            {
                tree.key(Key::Merge, line);
            }
            Event::Scalar { value, style, tag, .. } => {
                let value = resolve(&value, style, tag.as_deref()).map_err(|cause| fault(line, cause))?;
                tree.scalar(value, anchor, line)?;
            }
            Event::Alias { anchor_id, .. } => tree.alias(anchor_id, line)?,
            Event::SequenceStart { .. } => tree.start(json!([]), anchor, line)?,
            Event::MappingStart { .. } => tree.start(json!({}), anchor, line)?,
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => tree.end()?,
            _ => {}
        }
    }
    Ok(tree.documents)
}

fn without_document_marks(source: &str) -> String {
    source.replace("---\n\u{feff}", "---\n").replace("---\r\n\u{feff}", "---\r\n").replace("\n\u{feff}---", "\n---")
}

fn resolve(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, String> {
    let Some(tag) = tag else {
        return if matches!(style, ScalarStyle::Plain { .. }) { scalar::plain(text) } else { Ok(text.into()) };
    };
    let kind = tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default();
    let fits = match &*kind {
        "null" => Value::is_null,
        "bool" => Value::is_boolean,
        "int" => Value::is_i64,
        "float" => Value::is_number,
        "binary" => {
            let bytes = BASE64_STANDARD.decode(text.replace(['\n', '\r'], "")).map_err(|_| "!!binary takes base64")?;
            return Ok(String::from_utf8(bytes)
                .map_err(|_| "this !!binary is not text, so JSON cannot hold it")?
                .into());
        }
        _ => return Ok(text.into()),
    };
    Some(scalar::plain(text)?).filter(fits).ok_or_else(|| format!("`{text}` is no !!{kind}"))
}

fn explain(source: &str, error: &ScanError) -> Fault {
    let line = error.marker().line();
    let text = source.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    // A key that such a space follows is only text, which the parser finds out on the next line.
    let mut nearby = (1..).zip(source.lines()).take(line).skip(line.saturating_sub(2));
    if let Some((line, _)) = nearby.find(|(_, text)| text.contains(":\u{a0}") || text.starts_with('\u{a0}')) {
        return fault(line, "this line has a no-break space (U+00A0); YAML takes only plain ones");
    }
    let margin = &text[..text.len() - text.trim_start().len()];
    let cause = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return too_deep(line as u64),
        _ if margin.contains('\t') => "this line is indented with a tab; YAML takes only spaces".into(),
        ErrorKind::UnknownAnchor => {
            "this alias has no anchor above it in its document; if the `*` is text, put it in quotes".into()
        }
        ErrorKind::MappingValueNotAllowed => {
            "a `:` cannot be here: check the indentation, and put text that holds `: ` in quotes".into()
        }
        _ => error.info(),
    };
    fault(line as u64, cause)
}
