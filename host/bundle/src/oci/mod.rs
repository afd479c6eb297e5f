//! Pulls modules from OCI registries and pushes them there, in the CNCF Wasm OCI artifact layout.

mod cache;
mod credentials;
mod error;
mod eviction;
mod keyring;
mod layout;
mod pull;
mod push;
mod reference;
mod referrers;
mod registry;
mod signatures;

pub use self::{
    cache::Cache,
    credentials::Credentials,
    pull::pull,
    push::{module_to_push, push},
    reference::{parse, pinned, to_url},
};

fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{}", wasmcontroller_core::digest::sha256(bytes))
}

/// The `HEX` of `sha256:HEX`, which is safe to put in a path or a URL. `None` if the digest has any other form.
fn hex_of(digest: &str) -> Option<&str> {
    let hex = digest.strip_prefix("sha256:")?;
    let is_valid = hex.len() == 64 && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    is_valid.then_some(hex)
}
