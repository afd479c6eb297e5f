//! Fills in the placeholders, such as `{name}`, in an endpoint's `url` and in the name of a `parentSecret`.

use crate::{k8s::kind::Address, text};

pub const NAME: &str = "name";
pub const NAMESPACE: &str = "namespace";

/// Replaces each `{word}` with what `value_of` gives for that word and the text that precedes it.
pub fn fill(template: &str, mut value_of: impl FnMut(&str, &str) -> Result<String, String>) -> Result<String, String> {
    let malformed = || "a placeholder is a word in braces, such as {name}".to_owned();
    let (mut filled, mut rest) = (String::new(), template);
    while let Some((before, opened)) = rest.split_once('{') {
        let (word, after) = opened.split_once('}').ok_or_else(malformed)?;
        if before.contains('}') || !text::is_dns_label(&word.to_ascii_lowercase()) {
            return Err(malformed());
        }
        filled += before;
        filled += &value_of(word, &filled)?;
        rest = after;
    }
    if rest.contains('}') {
        return Err(malformed());
    }
    Ok(filled + rest)
}

/// The value of `{name}` or `{namespace}`, and `None` for any other word.
pub fn of_parent<'a>(word: &str, parent: &'a Address) -> Option<&'a str> {
    match word {
        NAME => Some(&parent.name),
        NAMESPACE => parent.namespace.as_deref(),
        _ => None,
    }
}
