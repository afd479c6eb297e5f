//! What the host's clients for registries, token services and endpoints have in common.

use std::{error::Error, iter};

pub const USER_AGENT: &str = concat!("wasmcontroller/", env!("CARGO_PKG_VERSION"));

/// The start of every client. Building one blocks while it reads the system's certificates.
pub fn builder() -> reqwest::ClientBuilder {
    // This fails only if a provider is installed already, which is fine.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is the provider that kube uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().user_agent(USER_AGENT)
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
