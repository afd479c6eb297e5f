//! Passes a guest's lookups and its reads of endpoints to the task that called the hook, and limits their arguments.
//!
//! The caller's task answers them, so that the Kubernetes and HTTP clients stay on their own runtime and their CPU time
//! does not count towards the guest's deadline.

use tokio::sync::{mpsc, oneshot};
use wasmcontroller_core::hook::call::{Lookup, LookupError};

use super::GuestError;
use crate::limits;

/// The JSON of an object, of a list or of an endpoint's answer, or `None` if the object does not exist.
type Answer = Result<Option<String>, LookupError>;

pub enum Query {
    Get { api_version: String, kind: String, name: String, namespace: Option<String> },
    List { api_version: String, kind: String, options: String },
    ReadEndpoint { endpoint: String, path: String, options: String },
}

impl Query {
    fn check_size(&self) -> Result<(), LookupError> {
        let bytes = match self {
            Self::Get { api_version, kind, name, namespace } => {
                api_version.len() + kind.len() + name.len() + namespace.as_ref().map_or(0, String::len)
            }
            Self::List { api_version, kind, options } => api_version.len() + kind.len() + options.len(),
            Self::ReadEndpoint { endpoint, path, options } => endpoint.len() + path.len() + options.len(),
        };
        let (what, limit) = match self {
            Self::Get { .. } | Self::List { .. } => ("lookup", limits::LOOKUP_ARGUMENT_BYTES),
            Self::ReadEndpoint { .. } => ("read", limits::READ_ARGUMENT_BYTES),
        };
        if bytes > limit {
            return Err(LookupError::Invalid(format!(
                "a {what}'s arguments are over the limit of {} KiB",
                limit >> 10
            )));
        }
        Ok(())
    }
}

/// One query that a guest is waiting on.
pub struct LookupRequest {
    query: Query,
    reply: oneshot::Sender<Answer>,
}

impl LookupRequest {
    pub async fn answer(self, lookup: &dyn Lookup) {
        let answer = match self.query {
            Query::Get { api_version, kind, name, namespace } => {
                lookup.get(&api_version, &kind, &name, namespace.as_deref()).await
            }
            Query::List { api_version, kind, options } => lookup.list(&api_version, &kind, &options).await.map(Some),
            Query::ReadEndpoint { endpoint, path, options } => {
                lookup.read_endpoint(&endpoint, &path, &options).await.map(Some)
            }
        };
        // This fails if the guest was stopped in the meantime.
        let _ = self.reply.send(answer);
    }
}

/// The guest's end of the channel. It counts the lookups of one call.
pub struct LookupClient {
    requests: mpsc::Sender<LookupRequest>,
    lookups_made: usize,
}

impl LookupClient {
    pub fn channel() -> (Self, mpsc::Receiver<LookupRequest>) {
        let (requests, receiver) = mpsc::channel(1);
        (Self { requests, lookups_made: 0 }, receiver)
    }

    /// The outer error stops the guest.
    pub async fn send(&mut self, query: Query) -> Result<Answer, GuestError> {
        // Reads of endpoints have a limit of their own, which core enforces.
        if !matches!(query, Query::ReadEndpoint { .. }) {
            self.lookups_made += 1;
        }
        if self.lookups_made > limits::LOOKUPS {
            return Err(GuestError::TooManyLookups);
        }
        if let Err(too_large) = query.check_size() {
            return Ok(Err(too_large));
        }

        let (reply, answer) = oneshot::channel();
        // If the caller has gone, this drops `reply`, and the next line fails.
        let _ = self.requests.send(LookupRequest { query, reply }).await;
        answer.await.map_err(|_| GuestError::LookupUnavailable("the call was cancelled".into()))
    }
}
