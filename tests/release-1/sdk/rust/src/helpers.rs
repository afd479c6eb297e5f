//! The helpers that every language has.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

/// An entry of `status.conditions`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Condition {
    /// Such as "Available".
    pub r#type: String,
    /// "True", "False" or "Unknown".
    #[serde(default)]
    pub status: String,
    /// The other keys, such as `reason` and `message`.
    #[serde(flatten)]
    pub details: Map<String, Value>,
}

/// The object's condition of this type, if it has one. The object may be an `Option`.
pub fn condition(object: &impl Serialize, r#type: &str) -> Option<Condition> {
    let object = serde_json::to_value(object).ok()?;
    let entry = object["status"]["conditions"].as_array()?.iter().find(|entry| entry["type"] == r#type)?;
    Condition::deserialize(entry).ok()
}

/// The digest in lower-case hex.
pub fn sha256(text: impl AsRef<[u8]>) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}
