//! Classifies and rewords the messages of serde's errors.
//!
//! This is the only place in the crate that matches on serde's wording. It has to, because serde_json reports every
//! mismatch between data and a type as a plain message. The prefixes here are those that the default methods of
//! `serde::de::Error` write. Any other message, such as one from a `TryFrom` of ours, is passed through unchanged.

use crate::text;

/// What kind of mistake one of serde's messages reports.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mistake {
    UnknownField,
    UnknownVariant,
    MissingField,
    /// The value is of the wrong type or shape.
    InvalidValue,
}

const PREFIXES: [(&str, Mistake); 6] = [
    ("unknown field `", Mistake::UnknownField),
    ("unknown variant `", Mistake::UnknownVariant),
    ("missing field `", Mistake::MissingField),
    ("invalid type: ", Mistake::InvalidValue),
    ("invalid value: ", Mistake::InvalidValue),
    ("invalid length ", Mistake::InvalidValue),
];

/// The kind of mistake and the text after its prefix, or `None` if the message is not one of serde's.
fn classify(message: &str) -> Option<(Mistake, &str)> {
    PREFIXES.iter().find_map(|(prefix, mistake)| message.strip_prefix(prefix).map(|rest| (*mistake, rest)))
}

/// Whether the error is about a key, or a name of an enum's variant, that the type does not have.
pub(super) fn is_unknown_name(error: &serde_json::Error) -> bool {
    matches!(classify(&error.to_string()), Some((Mistake::UnknownField | Mistake::UnknownVariant, _)))
}

/// The error's message, without the "at line 1 column 2" that serde_json appends.
pub(super) fn without_position(error: &serde_json::Error) -> String {
    let message = error.to_string();
    match message.rsplit_once(" at line ") {
        Some((cause, _position)) => cause.to_owned(),
        None => message,
    }
}

/// Rewords one of serde's messages in the terms of YAML and JSON (key, list, map) rather than those of Rust.
pub(crate) fn explain(message: &str) -> String {
    let reworded = match classify(message) {
        Some((Mistake::UnknownField, rest)) => suggest_nearest("key", rest),
        Some((Mistake::UnknownVariant, rest)) => suggest_nearest("value", rest),
        Some((Mistake::MissingField, rest)) => Some(format!("missing key `{rest}")),
        Some((Mistake::InvalidValue, _)) => Some(explain_invalid_value(message)),
        None => None,
    };
    reworded.unwrap_or_else(|| message.to_owned())
}

/// Like [`explain`], but does not quote a string that is in the wrong place. It may be a whole Secret as YAML.
pub(crate) fn explain_without_quoting(message: &str) -> String {
    let explained = explain(message);
    let after_opening_quote = explained.strip_prefix("invalid type: string \"");
    match after_opening_quote.and_then(|rest| rest.rsplit_once("\", ")) {
        Some((_string, expected)) => format!("found text, {expected}"),
        None => explained,
    }
}

/// `rest` has the form ``NAME`, expected one of `A`, `B` ``.
fn suggest_nearest(noun: &str, rest: &str) -> Option<String> {
    let (name, expected) = rest.rsplit_once("`, expected")?;
    let names_in_backticks = expected.split('`').skip(1).step_by(2);
    let nearest = text::nearest(name, names_in_backticks).unwrap_or_default();
    Some(format!("unknown {noun} `{name}`; did you mean `{nearest}`?"))
}

fn explain_invalid_value(message: &str) -> String {
    let message = message.replace("a sequence", "a list").replace("type: sequence", "type: list");
    if let Some((found, _rust_type)) = message.split_once("expected struct ") {
        return format!("{found}expected a map");
    }
    let found_unquoted_scalar = message.contains("boolean") || message.contains("integer");
    if found_unquoted_scalar && message.ends_with("expected a string") {
        return format!("{message}; put it in quotes");
    }
    message
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::k8s::selector::Requirement;

    /// The errors come from serde itself, so this fails if a new version words them differently.
    #[test]
    fn serdes_messages_are_recognised_and_reworded() {
        for (value, is_unknown, expected) in [
            (json!({"kye": "a"}), true, "unknown key `kye`; did you mean `key`?"),
            (json!({"operator": "exists"}), true, "unknown value `exists`; did you mean `Exists`?"),
            (json!({"key": "a"}), false, "missing key `operator`"),
            (json!({"key": 1}), false, "invalid type: integer `1`, expected a string; put it in quotes"),
            (json!({"key": []}), false, "invalid type: list, expected a string"),
            (json!({"values": "a"}), false, "invalid type: string \"a\", expected a list"),
            (json!(true), false, "invalid type: boolean `true`, expected a map"),
            (json!([]), false, "invalid length 0, expected a map"),
        ] {
            let error = serde_json::from_value::<Requirement>(value).unwrap_err();
            assert_eq!(explain(&error.to_string()), expected);
            assert_eq!(is_unknown_name(&error), is_unknown, "{error}");
        }
    }

    #[test]
    fn our_own_messages_are_left_alone_even_if_they_quote_serdes_words() {
        let message = "a sequence".parse::<crate::rule::ByteSize>().unwrap_err().to_string();
        assert_eq!(explain(&message), "\"a sequence\" is not a size, such as 64Mi");
    }
}
