//! Checks the maps of strings in a response: labels, annotations and a Secret's data. No error quotes a value.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::json::JsonMap;

/// Removes the map of strings at `key` from `object`, and returns it. A missing map counts as empty.
pub(super) fn take_string_map(object: &mut JsonMap, key: &str) -> Result<BTreeMap<String, String>, String> {
    let map = match object.remove(key) {
        None => JsonMap::new(),
        Some(Value::Object(map)) => map,
        Some(_) => return Err(format!("{key} must be a map of strings")),
    };
    let mut strings = BTreeMap::new();
    for (name, value) in map {
        let Value::String(value) = value else {
            return Err(format!("{key}.{name} must be a string"));
        };
        strings.insert(name, value);
    }
    Ok(strings)
}

/// Moves a Secret's `stringData` into its `data`, and checks that `data` is base64.
///
/// The API server would move it too, but no field manager would own the resulting keys, so no apply could remove them.
pub fn fold_string_data(secret: &mut JsonMap) -> Result<(), String> {
    let mut data = take_string_map(secret, "data")?;
    for (key, encoded) in &mut data {
        // The API server accepts line breaks, and stores the value without them.
        encoded.retain(|character| character != '\n' && character != '\r');
        if BASE64_STANDARD.decode(&encoded).is_err() {
            return Err(format!("data.{key} is not base64; plain text goes in stringData"));
        }
    }
    for (key, plain) in take_string_map(secret, "stringData")? {
        data.insert(key, BASE64_STANDARD.encode(plain));
    }
    if !data.is_empty() {
        secret.insert("data".into(), json!(data));
    }
    Ok(())
}
