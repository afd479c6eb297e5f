//! SHA-256 digests of bytes and of JSON values.
//!
//! Some of these digests are stored in clusters, so the same input must give the same digest in every release.

use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::json;

/// The SHA-256 of `bytes`, in lower-case hex.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The SHA-256 of a JSON value, whatever the order of its keys.
pub fn of_json(value: Value) -> String {
    sha256(json::to_sorted_string(value))
}

/// The value of the hash annotation on a child or a CRD that has this content.
///
/// This relies on serde_json keeping keys sorted, as sorting them here would take a copy of every child.
pub fn hash_annotation(content: &impl Serialize) -> String {
    hex::encode(&Sha256::digest(json::to_string(content))[..16])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// This fails if any crate in the workspace turns on serde_json's `preserve_order`.
    #[test]
    fn the_hash_annotation_is_that_of_the_text_with_sorted_keys() {
        let content = json!({"b": [{"z": 1, "y": 2}], "a": 3});
        assert_eq!(hash_annotation(&content), sha256(r#"{"a":3,"b":[{"y":2,"z":1}]}"#)[..32]);
    }
}
