//! Reads the public keys of `--verify-key`, and checks a signature with one.
//!
//! No message here quotes the file, since it may be a private key.

use std::path::Path;

use ring::signature::{self, UnparsedPublicKey, VerificationAlgorithm};
use wasmcontroller_core::yaml;
use x509_parser::{
    num_bigint::BigUint,
    oid_registry::{OID_EC_P256, OID_NIST_EC_P384, OID_SIG_ED25519},
    pem::Pem,
    prelude::FromDer,
    public_key::PublicKey as ParsedKey,
    x509::SubjectPublicKeyInfo,
};

use crate::{Error, file, source};

const KEY_FILE_BYTES: usize = 1 << 20;
const PEM_START: &str = "-----BEGIN";

#[derive(Clone, Debug, PartialEq)]
pub struct PublicKey {
    kind: KeyKind,
    bytes: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum KeyKind {
    P256,
    P384,
    Rsa,
    Ed25519,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum KeyError {
    #[error("this is a private key; give the public one, such as cosign.pub, which `cosign public-key` prints")]
    Private,
    #[error("there is no public key here: one starts with the line -----BEGIN PUBLIC KEY-----, as in cosign.pub")]
    Missing,
    #[error(
        "this has something other than a PUBLIC KEY block, such as a certificate; `openssl x509 -pubkey -noout` or \
         `openssl pkey -pubin` prints the key"
    )]
    OtherBlock,
    #[error("a public key is damaged or cut short")]
    Damaged,
    #[error("this type of key is not supported; use ECDSA P-256 or P-384, RSA of 2048 to 8192 bits, or Ed25519")]
    Unsupported,
}

/// Reads a PEM file with one public key or several.
pub fn read_public_keys(path: &Path) -> Result<Vec<PublicKey>, Error> {
    let origin = source::display_path(path);
    if origin.contains(PEM_START) {
        return Err(Error::invalid("--verify-key", "give the name of a file, not the key itself"));
    }
    let bytes = file::read_stream(path, KEY_FILE_BYTES)?;
    parse(&yaml::decode(&origin, &bytes)?).map_err(|cause| Error::invalid(origin, cause))
}

pub(super) fn parse(text: &str) -> Result<Vec<PublicKey>, KeyError> {
    if text.contains("PRIVATE KEY") {
        return Err(KeyError::Private);
    }
    // A key that was copied from YAML is indented, and files that were joined keep their byte-order marks.
    let lines = text.split(['\r', '\n']).map(|line| line.trim_start_matches('\u{feff}').trim());
    let pem = lines.collect::<Vec<_>>().join("\n");

    let mut keys = Vec::new();
    for block in Pem::iter_from_buffer(pem.as_bytes()) {
        let block = block.map_err(|_| KeyError::Damaged)?;
        if block.label != "PUBLIC KEY" {
            return Err(KeyError::OtherBlock);
        }
        keys.push(PublicKey::from_der(&block.contents)?);
    }
    match text.matches(PEM_START).count() {
        0 => Err(KeyError::Missing),
        // The parser skips a block whose first line is damaged, and a key must not be left out silently.
        blocks if blocks != keys.len() => Err(KeyError::Damaged),
        _ => Ok(keys),
    }
}

impl PublicKey {
    fn from_der(der: &[u8]) -> Result<Self, KeyError> {
        /// The first byte of a point that is not compressed, which is the only form that ring reads.
        const UNCOMPRESSED: u8 = 4;
        let (_, info) = SubjectPublicKeyInfo::from_der(der).map_err(|_| KeyError::Damaged)?;
        let curve = info.algorithm.parameters.as_ref().and_then(|parameters| parameters.as_oid().ok());
        let kind = match info.parsed().map_err(|_| KeyError::Damaged)? {
            ParsedKey::EC(point) if point.data().first() != Some(&UNCOMPRESSED) => return Err(KeyError::Unsupported),
            ParsedKey::EC(_) if curve == Some(OID_EC_P256) => KeyKind::P256,
            ParsedKey::EC(_) if curve == Some(OID_NIST_EC_P384) => KeyKind::P384,
            ParsedKey::RSA(key) if (2048..=8192).contains(&BigUint::from_bytes_be(key.modulus).bits()) => KeyKind::Rsa,
            _ if info.algorithm.algorithm == OID_SIG_ED25519 => KeyKind::Ed25519,
            _ => return Err(KeyError::Unsupported),
        };
        Ok(Self { kind, bytes: info.subject_public_key.data.to_vec() })
    }

    pub(super) fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        let verifies_as = |algorithm: &'static dyn VerificationAlgorithm| {
            UnparsedPublicKey::new(algorithm, &self.bytes).verify(message, signature).is_ok()
        };
        match self.kind {
            KeyKind::P256 => verifies_as(&signature::ECDSA_P256_SHA256_ASN1),
            // Before 2.6, cosign hashed with SHA-256 whatever the curve.
            KeyKind::P384 => {
                verifies_as(&signature::ECDSA_P384_SHA384_ASN1) || verifies_as(&signature::ECDSA_P384_SHA256_ASN1)
            }
            KeyKind::Rsa => verifies_as(&signature::RSA_PKCS1_2048_8192_SHA256),
            KeyKind::Ed25519 => verifies_as(&signature::ED25519),
        }
    }

    pub(super) fn is_ed25519(&self) -> bool {
        self.kind == KeyKind::Ed25519
    }
}
