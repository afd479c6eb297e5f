//! The delete guard's I/O: rehearses a revision on the cluster's parents, and writes nothing.
//!
//! What the results mean is decided in [`wasmcontroller_core::guard`].

use std::sync::Arc;

use futures::StreamExt;
use wasmcontroller_core::{
    guard::{DeleteCount, GuardState, Inconclusive, Verdict, require_served_kinds},
    k8s::reader::ReadError,
    lifecycle::status::State,
    sync::pause::Pausing,
};

use crate::{
    client::discovery::DiscoveryError,
    preview::{Candidate, Preview, PreviewError, PreviewOptions, Writes},
    rules::Revision,
    shared::Shared,
};

/// Why there is no verdict yet.
#[derive(Debug, thiserror::Error)]
pub enum RehearsalError {
    /// The revision uses a version of a kind that is served only once its own crd.yaml is applied.
    #[error(transparent)]
    CrdsNotApplied(PreviewError),
    /// Comparing the revision's CRDs or discovering its kinds failed.
    #[error(transparent)]
    Resolve(PreviewError),
    /// Listing the parents or their children failed.
    #[error("cannot {}: {}", .0.request, .0.message)]
    Read(ReadError),
    #[error(transparent)]
    Inconclusive(#[from] Inconclusive),
}

impl From<PreviewError> for RehearsalError {
    fn from(error: PreviewError) -> Self {
        match error {
            PreviewError::NewVersion(_) => Self::CrdsNotApplied(error),
            PreviewError::Read(error) => Self::Read(error),
            _ => Self::Resolve(error),
        }
    }
}

impl RehearsalError {
    /// Whether the rule lacks a right.
    pub fn is_forbidden(&self) -> bool {
        match self {
            Self::Resolve(error) => matches!(error, PreviewError::CrdForbidden { .. }),
            Self::CrdsNotApplied(_) => false,
            Self::Read(_) | Self::Inconclusive(_) => self.state() == State::Failed,
        }
    }

    /// The rule's state until a rehearsal succeeds.
    pub fn state(&self) -> State {
        match self {
            Self::Resolve(PreviewError::Discovery(DiscoveryError::Rule(error))) => State::after_resolve_error(error),
            Self::Resolve(_) | Self::CrdsNotApplied(_) => State::Waiting,
            Self::Read(error) => State::after_api_error(error.forbidden),
            Self::Inconclusive(inconclusive) => inconclusive.state(),
        }
    }
}

/// Runs the revision's hook on every parent, and counts the children that it would delete.
pub async fn rehearse(shared: &Shared, revision: &Revision, guard: &GuardState) -> Result<Verdict, RehearsalError> {
    let hook = revision.unrecorded_hook.clone();
    let mut candidate =
        Candidate::resolve(&revision.api, &revision.definition, &shared.settings.namespace, hook).await?;
    Arc::make_mut(&mut candidate.rule).pausing = Pausing::NoParents;
    let rule = candidate.rule.clone();
    require_served_kinds(&rule, &revision.digest).map_err(|missing| match candidate.crd_refusal.clone() {
        Some(cause) => RehearsalError::Resolve(PreviewError::CrdForbidden { missing: missing.to_string(), cause }),
        None => missing.into(),
    })?;

    let options = PreviewOptions {
        writes: Writes::Assumed,
        memory: shared.settings.call_memory.clone(),
        endpoint_client: shared.settings.endpoint_client.clone(),
    };
    let preview = Preview::load_beside(&shared.watches, &revision.api, candidate, options).await?;
    let mut count = DeleteCount::new(&rule, guard, preview.children());
    if count.can_exceed_limits() {
        let mut outcomes = preview.outcomes();
        while let Some(outcome) = outcomes.next().await {
            count.add_parent(&outcome.parent, outcome.children, &outcome.changes, &outcome.problems)?;
        }
    }
    Ok(count.verdict(&revision.digest)?)
}
