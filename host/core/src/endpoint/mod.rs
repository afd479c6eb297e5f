//! What a hook may ask of a service outside the cluster, and what the host may send to one.
//!
//! A hook *reads* an endpoint during its call, and returns its writes as *requests*. Both become an [`HttpRequest`]
//! here, which whoever runs the sync carries out through [`Endpoints`].

pub mod allow;
pub mod credentials;
pub mod history;
mod path;
pub mod request;
pub(crate) mod template;
pub mod transport;

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::request::HttpRequest;

/// The services that one sync reaches: real ones, or the answers of a test case.
#[async_trait]
pub trait Endpoints: Send + Sync {
    async fn read(&self, request: &HttpRequest) -> Result<Answer, NoAnswer>;

    /// Announces a request before the sync writes anything, while it can still be stopped and run again later.
    async fn expect(&self, _request: &HttpRequest) {}

    /// Sends one of a response's `requests`. Only the real sync of the current revision overrides this.
    async fn send(&self, _request: &HttpRequest) -> Delivery {
        Delivery::Assumed
    }

    /// The time in Unix milliseconds, if any passes while a request is under way.
    fn now(&self) -> Option<u64> {
        None
    }
}

/// What became of one of a response's `requests`.
pub enum Delivery {
    Attempted(Result<Answer, NoAnswer>),
    /// As in a preview, it was not sent, and counts as successful. The hook gets no reply.
    Assumed,
    /// The host is stopping, and leaves it to the next one.
    Withheld,
}

/// What a service said, whatever its status.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    pub status: u16,
    /// By name in lower case. The values of a repeated header are joined by commas.
    pub headers: BTreeMap<String, String>,
    pub body: String,
    /// How long it took, which counts towards the time of a call's reads.
    #[serde(skip)]
    pub duration: Duration,
}

impl Answer {
    pub fn size(&self) -> usize {
        self.body.len() + self.headers.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>()
    }
}

/// Why a request has no answer. The cause never quotes a credential.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("endpoint {endpoint}: {cause}")]
pub struct NoAnswer {
    pub endpoint: String,
    pub cause: String,
}
