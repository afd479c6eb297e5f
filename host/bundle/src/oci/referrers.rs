//! Lists the manifests that refer to a module: its signatures, attestations and anything else that was attached.

use reqwest::{Url, header::LINK};
use serde_json::Value;

use super::{error::RegistryError, hex_of, registry::Registry};
use crate::signature::PREDICATE_TYPE;

/// The limit for a page of referrers, and for a manifest that may have signatures.
pub const LIST_BYTES: usize = 1 << 20;
const MAX_PAGES: usize = 10;

#[derive(Debug, PartialEq)]
pub struct Referrer {
    pub digest: String,
    /// Only a reason to look at it early. Many indexes have no annotations, and a wrong `artifactType`.
    pub claims_to_be_signature: bool,
}

/// Asks the referrers API. The list is empty if the registry lacks that.
pub async fn from_api(registry: &Registry, digest: &str) -> Result<Vec<Referrer>, RegistryError> {
    let mut referrers = Vec::new();
    let mut url = registry.url_of("referrer", digest);
    for _ in 0..MAX_PAGES {
        let response = registry.get(&url).await?;
        match response.status().as_u16() {
            200 => {}
            // The specification says 404, but a registry that predates it may answer with any of these.
            400 | 404 | 405 | 406 | 501 => break,
            _ => return Err(registry.refusal(&response)),
        }
        let link = response.headers().get(LINK).and_then(|header| header.to_str().ok());
        let next = link.and_then(|link| next_page(&url, link));
        referrers.extend(in_index(&registry.read_body(response, "list of referrers", LIST_BYTES).await?));
        let Some(next) = next else { break };
        url = next.into();
    }
    Ok(referrers)
}

/// Reads the index under the tag `sha256-HEX`, which clients keep up where the registry has no referrers API.
pub async fn from_fallback_tag(registry: &Registry, digest: &str) -> Result<Vec<Referrer>, RegistryError> {
    let index = registry.find_manifest(&tag_for(digest), LIST_BYTES).await?;
    Ok(in_index(&index.unwrap_or_default()))
}

pub fn tag_for(digest: &str) -> String {
    digest.replace(':', "-")
}

fn in_index(index: &[u8]) -> Vec<Referrer> {
    let index: Value = serde_json::from_slice(index).unwrap_or_default();
    let referrer = |entry: &Value| {
        let digest = entry["digest"].as_str().filter(|digest| hex_of(digest).is_some())?.to_owned();
        let claims_to_be_signature = entry["annotations"]["dev.sigstore.bundle.predicateType"] == PREDICATE_TYPE;
        Some(Referrer { digest, claims_to_be_signature })
    };
    index["manifests"].as_array().into_iter().flatten().filter_map(referrer).collect()
}

/// Reads `<URL>; rel="next"`. A URL on another server is ignored, because it would be sent the credentials.
fn next_page(current: &str, link: &str) -> Option<Url> {
    let mut links = link.split('<').filter_map(|link| link.split_once('>'));
    let (target, _) = links.find(|(_, parameters)| parameters.replace('"', "").contains("rel=next"))?;
    let current = Url::parse(current).ok()?;
    current.join(target).ok().filter(|next| next.origin() == current.origin())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::digest_of, *};

    #[test]
    fn the_next_page_must_be_on_the_same_server() {
        let next = |link| next_page("https://r.example/v2/a/referrers/d", link).map(String::from);
        assert_eq!(next(r#"</v2/a?last=1>; rel="next""#).unwrap(), "https://r.example/v2/a?last=1");
        assert_eq!(next("</a>; rel=prev, <https://r.example/b>; rel=next").unwrap(), "https://r.example/b");
        for link in ["<//other.example/a>; rel=next", "<http://r.example/a>; rel=next", "</a>; rel=prev", ""] {
            assert_eq!(next(link), None, "{link}");
        }
    }

    #[test]
    fn every_entry_with_a_sound_digest_counts_whatever_its_artifact_type() {
        let digest = digest_of(b"");
        let entries = json!([{"digest": digest, "artifactType": "text/plain"}, {"digest": "sha256:../../b"}, 7]);
        let index = json!({"manifests": entries}).to_string();
        assert_eq!(in_index(index.as_bytes()), [Referrer { digest, claims_to_be_signature: false }]);
        assert_eq!(in_index(b"<html>"), []);
    }
}
