//! Why connecting to the API server, or a request to it, failed.
//!
//! Some refusals can be recognized only by the API server's wording. This file has every such check of the client's.

use std::{error::Error, path::PathBuf, sync::Arc, time::Duration};

use kube::{config::KubeconfigError, core::Status};
use wasmcontroller_core::{
    sync::action::{Refusal, RefusalCause},
    tenant,
};

use super::connection::CredentialError;

#[derive(Debug, thiserror::Error)]
#[error("cannot use {}: {}", kubeconfig_name(.kubeconfig), with_sources(&**.cause))]
pub struct ConnectError {
    /// The file, if one was named.
    pub(super) kubeconfig: Option<PathBuf>,
    pub(super) cause: Box<ConnectCause>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ConnectCause {
    #[error(transparent)]
    LoadKubeconfig(#[from] KubeconfigError),
    #[error("{}: {cause}", file.display())]
    ParseKubeconfig { file: PathBuf, cause: String },
    #[error(transparent)]
    GetCredential(#[from] CredentialError),
    #[error("the proxy's URL must start with http://, https:// or socks5://, not {0}://")]
    ProxyScheme(String),
    #[error(transparent)]
    BuildClient(#[from] kube::Error),
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    /// The API server answered with an error status.
    #[error("{}", refusal_message(.0))]
    Refused(Box<Status>),
    /// No usable answer came, so a write may or may not have happened.
    #[error("no answer from the API server: {0}")]
    NoAnswer(NoAnswer),
}

/// Why a request got no usable answer.
#[derive(Clone, Debug, thiserror::Error)]
pub enum NoAnswer {
    #[error("{0}")]
    BuildRequest(Arc<http::Error>),
    /// The host's term ended before the write was sent, or while it was under way.
    #[error("this host no longer holds the Lease")]
    LostLease,
    #[error("{}", with_sources(&**.0))]
    Send(Arc<kube::Error>),
    #[error("waited {0:?}")]
    TimedOut(Duration),
    #[error("its reply cannot be read: {0}")]
    ParseReply(Arc<serde_json::Error>),
    #[error("its list has no resourceVersion to watch from")]
    NoResourceVersion,
}

impl ApiError {
    /// The host refuses to keep more for a tenant. That is handled like a refusal by the API server.
    pub(crate) fn over_tenants_limit() -> Self {
        Self::Refused(Box::new(Status { code: 413, message: tenant::limits::too_much_cached(), ..Status::default() }))
    }

    /// The HTTP status, if the API server answered.
    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    /// The fields that the API server objects to, each with its message.
    pub(crate) fn causes(&self) -> impl Iterator<Item = (&str, &str)> {
        let details = self.status().and_then(|status| status.details.as_ref());
        let causes = details.into_iter().flat_map(|details| &details.causes);
        causes.map(|cause| (cause.field.as_str(), cause.message.as_str()))
    }

    /// Whether the request's own content is at fault, so that sending it again would fail again.
    pub fn is_invalid(&self) -> bool {
        matches!(self.code(), Some(400 | 413 | 422)) || self.is_schema_mismatch()
    }

    /// The API server answers 500 to an apply that does not fit the kind's schema.
    pub(super) fn is_schema_mismatch(&self) -> bool {
        self.is_refusal_with(500, "failed to create typed patch object")
    }

    /// Whether an apply failed because the object's managedFields name an API version that no longer exists.
    pub(super) fn names_retired_version(&self) -> bool {
        self.is_refusal_with(500, "invalid group/version")
    }

    /// Whether an apply would have left null in a field whose schema does not allow that.
    pub(super) fn is_about_null(&self) -> bool {
        self.is_refusal_with(422, r#""null""#)
    }

    /// Whether a create was refused for having a resourceVersion, which some aggregated servers do not allow.
    pub(super) fn objects_to_resource_version(&self) -> bool {
        let names_it = |status: &Status| status.message.to_lowercase().contains("resourceversion");
        self.status().is_some_and(|status| status.code != 409 && names_it(status))
    }

    pub(super) fn is_already_exists(&self) -> bool {
        self.status().is_some_and(|status| status.code == 409 && status.reason == "AlreadyExists")
    }

    pub(super) fn is_unreadable_reply(&self) -> bool {
        matches!(self, Self::NoAnswer(NoAnswer::ParseReply(_)))
    }

    /// What the planner is told.
    pub(crate) fn to_refusal(&self) -> Refusal {
        let cause = match self.code() {
            _ if self.is_invalid() => RefusalCause::Invalid,
            _ if self.is_refusal_with(403, "because it is being terminated") => RefusalCause::NamespaceTerminating,
            _ if self.is_refusal_with(403, "exceeded quota") => RefusalCause::QuotaExceeded,
            _ if self.is_refusal_with(403, "is forbidden: User ") => RefusalCause::Unauthorized,
            Some(403) => RefusalCause::Denied,
            _ => RefusalCause::Other,
        };
        Refusal { message: self.to_string(), cause }
    }

    fn is_refusal_with(&self, code: u16, text: &str) -> bool {
        self.status().is_some_and(|status| status.code == code && status.message.contains(text))
    }

    fn status(&self) -> Option<&Status> {
        match self {
            Self::Refused(status) => Some(status),
            Self::NoAnswer(_) => None,
        }
    }
}

impl From<NoAnswer> for ApiError {
    fn from(cause: NoAnswer) -> Self {
        Self::NoAnswer(cause)
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            other => NoAnswer::Send(Arc::new(other)).into(),
        }
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        NoAnswer::ParseReply(Arc::new(error)).into()
    }
}

fn kubeconfig_name(path: &Option<PathBuf>) -> String {
    match path {
        Some(path) => path.display().to_string(),
        None => "the kubeconfig".to_owned(),
    }
}

fn refusal_message(status: &Status) -> String {
    if status.message.is_empty() { format!("HTTP status {}", status.code) } else { status.message.clone() }
}

/// The error's message, followed by that of each source which it does not already quote.
pub(super) fn with_sources(error: &dyn Error) -> String {
    let mut text = error.to_string();
    let mut next = error.source();
    while let Some(source) = next {
        let message = source.to_string();
        if !text.contains(&message) {
            text = format!("{text}: {message}");
        }
        next = source.source();
    }
    text
}
