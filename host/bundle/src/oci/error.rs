//! Why a request to a registry failed.

use oci_client::Reference;
use reqwest::Response;

use super::{layout, reference};
use crate::{
    Error,
    http_client::{is_not_tls, root_cause},
    rate_limits::RetryAfter,
};

#[derive(Debug, thiserror::Error)]
pub enum RegistryError {
    /// The registry did not answer, or answered that it is failing or overloaded.
    #[error("{0}")]
    Down(String),
    /// The same, and it said when to ask again.
    #[error("the registry {0}")]
    Busy(RetryAfter),
    /// The registry does not accept the login. This says where that came from.
    #[error("the registry denied access; {0}")]
    Denied(String),
    /// The registry answered, but not with what was asked for. It may lack the tag.
    #[error("{0}")]
    Refused(String),
    /// The reference exists, but is not a module that the host can use.
    #[error(transparent)]
    InvalidManifest(layout::ManifestError),
}

impl RegistryError {
    /// For an answer of the registry, or of its token service, that is not a success.
    pub fn from_response(response: &Response, login: &str) -> Self {
        RetryAfter::of(response).map_or_else(|| Self::from_status(response.status().as_u16(), login), Self::Busy)
    }

    pub fn from_status(status: u16, login: &str) -> Self {
        let cause = format!("the registry answered with HTTP status {status}");
        match status {
            401 | 403 => Self::Denied(login.to_owned()),
            408 | 429 | 500.. => Self::Down(cause),
            _ => Self::Refused(cause),
        }
    }

    pub fn from_connection(error: &reqwest::Error, registry: &str) -> Self {
        if is_not_tls(error) {
            return Self::Down(format!("the registry does not speak TLS; to allow that, pass --plain-http {registry}"));
        }
        Self::Down(format!("cannot reach the registry: {}", root_cause(error)))
    }

    /// Whether the registry gave no verdict on the request, so that a cached module may be used instead.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Down(_) | Self::Busy(_))
    }

    pub fn for_reference(self, reference: &Reference) -> Error {
        let url = reference::to_url(reference);
        match self {
            Self::InvalidManifest(_) => Error::invalid(url, self),
            Self::Down(_) | Self::Busy(_) | Self::Denied(_) | Self::Refused(_) => Error::unavailable(url, self),
        }
    }
}
