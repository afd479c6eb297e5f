//! What the host's clients for the API server, registries, token services and endpoints have in common.

use std::{error::Error, iter};

use rustls::{NamedGroup, crypto::CryptoProvider};

pub const USER_AGENT: &str = concat!("wasmcontroller/", env!("CARGO_PKG_VERSION"));

/// The start of every client but the API server's. Building one blocks while it reads the system's certificates.
pub fn builder() -> reqwest::ClientBuilder {
    install_tls_provider();
    reqwest::Client::builder().user_agent(USER_AGENT)
}

/// Call this before building any TLS client.
pub fn install_tls_provider() {
    // This fails only if a provider is installed already, which is fine.
    let _ = tls_provider().install_default();
}

fn tls_provider() -> CryptoProvider {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is the provider that kube uses")]
    let mut provider = rustls::crypto::ring::default_provider();
    // A handshake starts with the first of these. By default that is P-384, which is many times slower.
    provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
    provider
}

/// The innermost error's message. The outer ones only repeat the URL, which may contain a signature or a token.
pub fn root_cause(error: &reqwest::Error) -> String {
    causes(error).last().map_or_else(|| "the request failed".into(), ToString::to_string)
}

/// Whether the server answered the TLS handshake with something else, as one that speaks plain HTTP does.
pub fn is_not_tls(error: &reqwest::Error) -> bool {
    causes(error).any(|mut cause| {
        // `source` skips the error that an `io::Error` wraps, so unwrap those here.
        while let Some(wrapped) = cause.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref) {
            cause = wrapped;
        }
        matches!(cause.downcast_ref(), Some(rustls::Error::InvalidMessage(_)))
    })
}

fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    iter::successors(error.source(), |cause| (*cause).source())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn x25519_is_offered_first_and_the_curves_that_a_fips_server_needs_stay() {
        let groups: Vec<_> = tls_provider().kx_groups.iter().map(|group| group.name()).collect();
        assert_eq!(groups[0], NamedGroup::X25519);
        assert!(groups.contains(&NamedGroup::secp256r1) && groups.contains(&NamedGroup::secp384r1), "{groups:?}");
    }
}
