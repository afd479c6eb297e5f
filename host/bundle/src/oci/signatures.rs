//! Looks in a registry for a signature of a module, in each place where cosign may have put one.
//!
//! Nothing that the registry says is trusted. It only leads to candidates, and [`Signature::verify`] judges those.

use std::{collections::BTreeSet, time::Duration};

use serde_json::Value;
use wasmcontroller_core::text;

use super::{
    error::RegistryError,
    hex_of,
    layout::Layer,
    referrers::{self, LIST_BYTES, Referrer},
    registry::{Registry, with_timeout},
};
use crate::signature::{PublicKey, Signature};

const SIMPLE_SIGNING_TYPE: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
/// The bundle's version follows this.
const BUNDLE_TYPE_PREFIX: &str = "application/vnd.dev.sigstore.bundle";

/// A signature has a few KiB. A larger bundle is an attestation, such as an SBOM.
const SIGNATURE_BYTES: u64 = 256 << 10;
/// The most referrers, and the most signatures, that are downloaded from each place.
const MAX_DOWNLOADS: usize = 100;
const SEARCH_TIMEOUT: Duration = Duration::from_secs(60);

/// Returns a signature of `digest` by one of the keys. The error says what was found instead.
pub async fn find(registry: &Registry, digest: &str, keys: &[PublicKey]) -> Result<Signature, RegistryError> {
    let mut search = Search { registry, digest, keys, downloads: 0, findings: BTreeSet::new() };
    if let Some(signature) = with_timeout(SEARCH_TIMEOUT, search.everywhere()).await? {
        return Ok(signature);
    }
    let findings = Vec::from_iter(search.findings);
    let found = if findings.is_empty() { "no signature".into() } else { text::first_few(&findings, "; ") };
    Err(RegistryError::Refused(format!("{digest} is not signed with a key of --verify-key: found {found}")))
}

struct Search<'a> {
    registry: &'a Registry,
    digest: &'a str,
    keys: &'a [PublicKey],
    /// How many signatures have been downloaded from the current place.
    downloads: usize,
    /// What was found in place of a good signature.
    findings: BTreeSet<String>,
}

/// An error is an outage, after which nothing can be said about whether the module is signed.
type Found = Result<Option<Signature>, RegistryError>;

impl Search<'_> {
    async fn everywhere(&mut self) -> Found {
        if let Some(signature) = self.in_manifest(&format!("{}.sig", referrers::tag_for(self.digest))).await? {
            return Ok(Some(signature));
        }
        let listed = referrers::from_api(self.registry, self.digest).await;
        if let Some(signature) = self.among(listed).await? {
            return Ok(Some(signature));
        }
        // A registry with the API may have the tag too, from before an upgrade or from a copy of the repository.
        let listed = referrers::from_fallback_tag(self.registry, self.digest).await;
        self.among(listed).await
    }

    async fn among(&mut self, listed: Result<Vec<Referrer>, RegistryError>) -> Found {
        let mut referrers = self.unless_refused(listed)?.unwrap_or_default();
        referrers.sort_by_key(|referrer| !referrer.claims_to_be_signature);
        if referrers.len() > MAX_DOWNLOADS {
            self.findings.insert(format!("more than {MAX_DOWNLOADS} referrers, and read only that many"));
        }
        self.downloads = 0;
        for referrer in referrers.iter().take(MAX_DOWNLOADS) {
            if let Some(signature) = self.in_manifest(&referrer.digest).await? {
                return Ok(Some(signature));
            }
        }
        Ok(None)
    }

    async fn in_manifest(&mut self, name: &str) -> Found {
        let manifest = self.registry.find_manifest(name, LIST_BYTES).await;
        let Some(manifest) = self.unless_refused(manifest)?.flatten() else { return Ok(None) };
        for candidate in candidates_in(&manifest) {
            if self.downloads == MAX_DOWNLOADS {
                self.findings.insert(format!("more than {MAX_DOWNLOADS} signatures, and read only that many"));
                break;
            }
            self.downloads += 1;
            let content = self.registry.layer("signature", &candidate.layer).await;
            let Some(content) = self.unless_refused(content)? else { continue };
            let signature = candidate.with_content(&content);
            match signature.verify(self.digest, self.keys) {
                Ok(()) => return Ok(Some(signature)),
                Err(rejection) => self.findings.insert(rejection.to_string()),
            };
        }
        Ok(None)
    }

    /// Notes a refusal and goes on, so that one damaged or forbidden entry does not hide a good signature.
    fn unless_refused<T>(&mut self, result: Result<T, RegistryError>) -> Result<Option<T>, RegistryError> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(outage) if outage.is_outage() => Err(outage),
            Err(refusal) => {
                self.findings.insert(format!("that {refusal}"));
                Ok(None)
            }
        }
    }
}

/// A layer that may be a signature.
struct Candidate {
    layer: Layer,
    /// In the older format, the layer is only what was signed, and the manifest has the signature.
    detached_signature: Option<String>,
}

impl Candidate {
    fn with_content(self, content: &[u8]) -> Signature {
        let content = String::from_utf8_lossy(content).into_owned();
        match self.detached_signature {
            Some(signature) => Signature::SimpleSigning { payload: content, signature },
            None => Signature::Bundle(content),
        }
    }
}

/// The newest first. cosign appends, so the signature by today's key is most likely the last.
fn candidates_in(manifest: &[u8]) -> Vec<Candidate> {
    let manifest: Value = serde_json::from_slice(manifest).unwrap_or_default();
    let candidate = |layer: &Value| {
        let detached_signature = match layer["mediaType"].as_str()? {
            SIMPLE_SIGNING_TYPE => Some(layer["annotations"][SIGNATURE_ANNOTATION].as_str()?.to_owned()),
            media_type if media_type.starts_with(BUNDLE_TYPE_PREFIX) => None,
            _ => return None,
        };
        let digest = layer["digest"].as_str().filter(|digest| hex_of(digest).is_some())?.to_owned();
        let size = layer["size"].as_u64().filter(|size| *size <= SIGNATURE_BYTES)? as usize;
        Some(Candidate { layer: Layer { digest, size }, detached_signature })
    };
    manifest["layers"].as_array().into_iter().flatten().rev().filter_map(candidate).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::digest_of, *};

    #[test]
    fn only_a_small_layer_of_a_signatures_type_with_a_sound_digest_is_a_candidate() {
        let digest = digest_of(b"");
        let bundle = "application/vnd.dev.sigstore.bundle.v0.3+json";
        let layers = json!([
            {"mediaType": SIMPLE_SIGNING_TYPE, "digest": digest, "size": 1, "annotations": {SIGNATURE_ANNOTATION: "a"}},
            {"mediaType": bundle, "digest": digest, "size": 2},
            {"mediaType": bundle, "digest": digest, "size": SIGNATURE_BYTES + 1},
            {"mediaType": bundle, "digest": "sha256:../../b", "size": 3},
            {"mediaType": "application/spdx+json", "digest": digest, "size": 4},
        ]);
        let candidates = candidates_in(json!({"layers": layers}).to_string().as_bytes());
        let found: Vec<_> = candidates.iter().map(|it| (it.layer.size, it.detached_signature.as_deref())).collect();
        assert_eq!(found, [(2, None), (1, Some("a"))]);
    }
}
