//! Why connecting to the API server, or a request to it, failed.
//!
//! Some refusals can be recognized only by the API server's wording. This file has every such check of the client's.

use std::{error::Error, path::PathBuf, sync::Arc, time::Duration};

use kube::{
    config::{InferConfigError, KubeconfigError},
    core::Status,
    runtime::watcher,
};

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
    #[error(transparent)]
    InferConfig(#[from] InferConfigError),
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
    /// The host's term as leader ended before the write was sent, or while it was under way.
    #[error("this host no longer leads")]
    LostLeadership,
    #[error("{}", with_sources(&**.0))]
    Send(Arc<kube::Error>),
    #[error("waited {0:?}")]
    TimedOut(Duration),
    #[error("its reply cannot be read: {0}")]
    ParseReply(Arc<serde_json::Error>),
    #[error("{0}")]
    Watcher(Arc<watcher::Error>),
}

impl ApiError {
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
    fn is_schema_mismatch(&self) -> bool {
        self.is_refusal_with(500, "failed to create typed patch object")
    }

    /// Whether a ResourceQuota has no room for the object.
    pub(super) fn is_quota_exceeded(&self) -> bool {
        self.is_refusal_with(403, "exceeded quota")
    }

    /// Whether all that is wrong with the object is that a node port or cluster IP that it asks for is in use.
    pub(super) fn is_already_allocated(&self) -> bool {
        let has_causes = self.causes().next().is_some();
        self.code() == Some(422) && has_causes && self.causes().all(|(_, text)| text.contains("already allocated"))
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
fn with_sources(error: &dyn Error) -> String {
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
