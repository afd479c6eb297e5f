//! SHA-256 digests of bytes and of JSON values.
//!
//! Some of these digests are stored in clusters, so the same input must give the same digest in every release.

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
pub fn hash_annotation(content: Value) -> String {
    of_json(content)[..32].to_owned()
}
