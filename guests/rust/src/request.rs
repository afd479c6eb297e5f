//! What a hook is given.

use std::collections::BTreeMap;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Error, Reply, Result};

/// A parent and what exists. `P` is the parent's type and `C` that of the rule's `config`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Request<P = Value, C = Value> {
    /// The object being synced.
    pub parent: P,
    /// By kind, such as `Deployment.apps/v1`, then by name.
    pub children: BTreeMap<String, BTreeMap<String, Value>>,
    /// The rule's `config`.
    pub config: C,
    /// Whether this is a call of `finalize`.
    pub finalizing: bool,
    /// While finalizing: "Deleted" or "Unselected".
    pub reason: Option<String>,
    /// What came of the requests that the host has just sent, by name. One that was not sent is absent.
    #[serde(default)]
    pub replies: BTreeMap<String, Reply>,
}

impl<P, C> Request<P, C> {
    /// For unit tests: the first request for a parent, with no children yet.
    pub fn new(parent: P, config: C) -> Self {
        Self { parent, children: BTreeMap::new(), config, finalizing: false, reason: None, replies: BTreeMap::new() }
    }

    /// The observed child, if it exists. `kind` is `Deployment` or `Deployment.apps/v1`.
    pub fn find_child<T: DeserializeOwned>(&self, kind: &str, name: &str) -> Result<Option<T>> {
        let is_kind = |key: &str| key == kind || key.split('.').next() == Some(kind);
        let child = self.children.iter().filter(|(key, _)| is_kind(key)).find_map(|(_, by_name)| by_name.get(name));
        child
            .map(serde_path_to_error::deserialize)
            .transpose()
            .map_err(|cause| Error::Retry(format!("{kind} {name} does not fit the hook's type: {cause}")))
    }
}
