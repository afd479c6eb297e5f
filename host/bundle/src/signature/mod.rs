//! Decides whether something that cosign stored is a signature of a digest, by a key that the host trusts.

mod key;
#[cfg(test)]
mod tests;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use key::{PublicKey, read_public_keys};

/// The only thing in a bundle that tells a signature from an attestation, which is signed in the same way.
pub const PREDICATE_TYPE: &str = "https://sigstore.dev/cosign/sign/v1";
const STATEMENT_TYPE: &str = "application/vnd.in-toto+json";
const SIMPLE_SIGNING_TYPE: &str = "cosign container image signature";

/// A signature as the registry has it, not yet verified. The cache stores this as JSON.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Signature {
    /// What cosign 2 makes: JSON that names the digest, and a signature of that text in base64.
    SimpleSigning { payload: String, signature: String },
    /// What cosign 3 makes: a Sigstore bundle, whose DSSE envelope has a signed in-toto statement.
    Bundle(String),
}

/// What a [`Signature`] turned out to be.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Rejection {
    #[error("a malformed signature")]
    Malformed,
    #[error("a signature that none of the keys verifies")]
    OtherKey,
    #[error(
        "a signature that none of the keys verifies (with an Ed25519 key, cosign 2.6 and later sign as Ed25519ph, which \
         is not supported)"
    )]
    OtherKeyOrEd25519ph,
    #[error("a signature of another digest")]
    OtherDigest,
    #[error("an attestation, which is not a signature")]
    Attestation,
}

impl Signature {
    /// `digest` is that of the module's manifest, as `sha256:HEX`.
    pub fn verify(&self, digest: &str, keys: &[PublicKey]) -> Result<(), Rejection> {
        match self {
            Self::SimpleSigning { payload, signature } => verify_simple_signing(payload, signature, digest, keys),
            Self::Bundle(bundle) => verify_bundle(bundle, digest, keys),
        }
    }
}

/// The repository that the payload names is ignored, as cosign ignores it, so that a signed module can be mirrored.
fn verify_simple_signing(payload: &str, signature: &str, digest: &str, keys: &[PublicKey]) -> Result<(), Rejection> {
    check_signer(payload.as_bytes(), &from_base64(Some(signature))?, keys)?;
    let critical = &from_json(payload.as_bytes())?["critical"];
    if critical["type"] != SIMPLE_SIGNING_TYPE {
        return Err(Rejection::Malformed);
    }
    if critical["image"]["docker-manifest-digest"] != digest {
        return Err(Rejection::OtherDigest);
    }
    Ok(())
}

fn verify_bundle(bundle: &str, digest: &str, keys: &[PublicKey]) -> Result<(), Rejection> {
    let envelope = &from_json(bundle.as_bytes())?["dsseEnvelope"];
    if envelope["payloadType"] != STATEMENT_TYPE {
        return Err(Rejection::Malformed);
    }
    let payload = from_base64(envelope["payload"].as_str())?;
    // A bundle's envelope has exactly one signature.
    let signature = from_base64(envelope["signatures"][0]["sig"].as_str())?;
    check_signer(&pre_authentication_encoding(&payload), &signature, keys)?;

    let statement = from_json(&payload)?;
    if statement["predicateType"] != PREDICATE_TYPE {
        return Err(Rejection::Attestation);
    }
    let subjects = statement["subject"].as_array().into_iter().flatten();
    let mut signed_digests = subjects.filter_map(|subject| subject["digest"]["sha256"].as_str());
    if !signed_digests.any(|hex| digest.strip_prefix("sha256:") == Some(hex)) {
        return Err(Rejection::OtherDigest);
    }
    Ok(())
}

/// The bytes that DSSE signs: the payload together with its type.
fn pre_authentication_encoding(payload: &[u8]) -> Vec<u8> {
    let header = format!("DSSEv1 {} {STATEMENT_TYPE} {} ", STATEMENT_TYPE.len(), payload.len());
    [header.as_bytes(), payload].concat()
}

fn check_signer(message: &[u8], signature: &[u8], keys: &[PublicKey]) -> Result<(), Rejection> {
    if keys.iter().any(|key| key.verifies(message, signature)) {
        return Ok(());
    }
    Err(if keys.iter().any(PublicKey::is_ed25519) { Rejection::OtherKeyOrEd25519ph } else { Rejection::OtherKey })
}

fn from_base64(text: Option<&str>) -> Result<Vec<u8>, Rejection> {
    text.and_then(|text| BASE64_STANDARD.decode(text).ok()).ok_or(Rejection::Malformed)
}

fn from_json(bytes: &[u8]) -> Result<Value, Rejection> {
    serde_json::from_slice(bytes).map_err(|_| Rejection::Malformed)
}
