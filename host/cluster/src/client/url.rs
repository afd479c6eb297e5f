//! Builds the path and query of a request, with every part that a user can choose percent-encoded.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use wasmcontroller_core::k8s::kind::{Address, Kind};

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Clone)]
pub(crate) struct Url(String);

impl Url {
    /// `path` is not encoded, so it must not come from a user.
    pub fn raw(path: &str) -> Self {
        Self(path.to_owned())
    }

    /// `/api/v1`, or `/apis/GROUP/VERSION`.
    pub fn api_version(api_version: &str) -> Self {
        let root = if api_version.contains('/') { "/apis" } else { "/api" };
        api_version.split('/').fold(Self::raw(root), Self::join)
    }

    pub fn collection(kind: &Kind, namespace: Option<&str>) -> Self {
        let mut url = Self::api_version(&kind.api_version);
        if let Some(namespace) = namespace {
            url = url.join("namespaces").join(namespace);
        }
        url.join(&kind.plural)
    }

    pub fn object(address: &Address) -> Self {
        Self::collection(&address.kind, address.namespace.as_deref()).join(&address.name)
    }

    /// Adds a segment to the path.
    pub fn join(mut self, segment: &str) -> Self {
        self.0.push('/');
        self.0.extend(utf8_percent_encode(segment, ENCODED));
        self
    }

    /// Adds a query parameter.
    pub fn with(mut self, key: &str, value: &str) -> Self {
        let separator = if self.0.contains('?') { "&" } else { "?" };
        self.0.extend([separator, key, "="]);
        self.0.extend(utf8_percent_encode(value, ENCODED));
        self
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_add_a_query_or_a_fragment_to_a_url() {
        let role = Kind::new("rbac.authorization.k8s.io/v1", "Role", "roles", true);
        let url = Url::object(&Address::new(&role, Some("ns"), "a:b?dryRun=All#c")).with("fieldManager", "x/y&z");
        let expected =
            "/apis/rbac.authorization.k8s.io/v1/namespaces/ns/roles/a%3Ab%3FdryRun%3DAll%23c?fieldManager=x%2Fy%26z";
        assert_eq!(url.as_str(), expected);
    }
}
