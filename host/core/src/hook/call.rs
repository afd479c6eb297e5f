//! The two seams of a sync: the module that is called, and the objects that it may look up.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum HookName {
    Sync,
    Finalize,
}

impl HookName {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Sync => "sync",
            Self::Finalize => "finalize",
        }
    }
}

impl fmt::Display for HookName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// The source of all of a call's randomness. Generated secrets derive from it.
pub type Seed = [u8; 32];

/// With the answers to its lookups, everything that a call's result depends on.
#[derive(Clone, PartialEq, Eq)]
pub struct Call {
    pub hook: HookName,
    /// The request document.
    pub request: String,
    /// Unix milliseconds.
    pub now: u64,
    pub seed: Seed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// The response document, not yet checked.
    pub result: Result<String, HookError>,
    pub logs: Vec<LogLine>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HookError {
    /// The module asked for a retry, threw, trapped or broke a limit.
    #[error("{0}")]
    Retry(String),
    /// The module refuses these inputs, so calling again is pointless until one changes.
    #[error("{0}")]
    Reject(String),
    /// The host could not finish the call, through no fault of the module.
    #[error("{0}")]
    Aborted(String),
}

/// A line that a guest logged or printed. The text is untrusted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogLine {
    pub level: Level,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

/// A loaded module, with its rule's limits.
#[async_trait]
pub trait Hook: Send + Sync {
    fn implements(&self, hook: HookName) -> bool;

    async fn call(&self, call: &Call, lookup: Arc<dyn Lookup>) -> Outcome;

    /// Calls, and hands any response to `check`. A wrapper overrides this to learn that a response was refused.
    async fn call_and_check(&self, call: &Call, lookup: Arc<dyn Lookup>, check: Check<'_>) -> Outcome {
        let outcome = self.call(call, lookup).await;
        outcome.result.as_deref().ok().and_then(check);
        outcome
    }
}

/// Says what is wrong with a response, if anything is.
pub type Check<'a> = &'a mut (dyn FnMut(&str) -> Option<String> + Send);

/// The `cluster` interface of the WIT package. The arguments are the guest's, unchecked.
#[async_trait]
pub trait Lookup: Send + Sync {
    async fn get(
        &self,
        api_version: &str,
        kind: &str,
        name: &str,
        namespace: Option<&str>,
    ) -> Result<Option<String>, LookupError>;

    async fn list(&self, api_version: &str, kind: &str, options: &str) -> Result<String, LookupError>;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LookupError {
    #[error("{0}")]
    Undeclared(String),
    #[error("{0}")]
    Invalid(String),
    /// The API server failed. The guest never sees this: the call ends as [`HookError::Aborted`].
    #[error("{0}")]
    Unavailable(String),
}
