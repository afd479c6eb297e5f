//! Modules in registries, in the CNCF Wasm OCI artifact layout.

mod cache;
mod credentials;
mod layout;
mod pull;
mod push;
mod reference;
mod registry;

pub use self::{
    credentials::Credentials,
    pull::pull,
    push::{module_to_push, push},
    reference::parse,
};

fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{}", wasmcontroller_core::digest::sha256(bytes))
}

/// The hex of a SHA-256 digest, which is safe in a path or a URL.
fn hex_of(digest: &str) -> Option<&str> {
    let is_hex = |hex: &&str| hex.len() == 64 && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    digest.strip_prefix("sha256:").filter(is_hex)
}
