//! The delete guard's I/O: rehearses a revision on the cluster's parents, and writes nothing.
//!
//! What the results mean is decided in [`wasmcontroller_core::guard`].

use std::sync::Arc;

use futures::StreamExt;
use wasmcontroller_core::{
    guard::{DeleteCount, GuardState, Hold, Inconclusive, Verdict, fields::reason_to_hold, require_served_kinds},
    k8s::reader::ReadError,
    lifecycle::status::State,
    sync::pause::Pausing,
    text::one_line,
};

use crate::{
    client::discovery::DiscoveryError,
    preview::{Candidate, Preview, PreviewError, PreviewOptions, Writes, dropped_fields},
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

/// Finds the fields that the revision's CRDs would drop, and the children that its hook would delete.
pub async fn rehearse(shared: &Shared, revision: &Revision, guard: &GuardState) -> Result<Verdict, RehearsalError> {
    let _turn = shared.turn_to_load().await;
    let dropped = match shared.settings.operations.may_drop_fields {
        true => {
            warn_of_dropped_fields(revision).await;
            None
        }
        false => reason_to_hold(&dropped_fields(&revision.api, &revision.definition).await?),
    };
    let rehearsed = count_deletes(shared, revision, guard).await;
    let Some(dropped) = dropped else { return rehearsed };
    let rehearsed = match rehearsed {
        Ok(verdict) => Some(verdict),
        // These would otherwise apply the CRDs, or invite an approval with no word of the fields.
        Err(
            RehearsalError::CrdsNotApplied(_)
            | RehearsalError::Inconclusive(
                Inconclusive::EndpointFailed { .. } | Inconclusive::KindMissingWithFinalizers { .. },
            ),
        ) => None,
        Err(error) => return Err(error),
    };
    Ok(Verdict::Held(Hold::for_dropped_fields(&revision.digest, dropped, rehearsed)))
}

/// It is only advice, so a failure to read the objects does not stop the revision.
async fn warn_of_dropped_fields(revision: &Revision) {
    let dropped = dropped_fields(&revision.api, &revision.definition).await.unwrap_or_default();
    if let Some(reason) = reason_to_hold(&dropped) {
        let rule = one_line(&revision.definition.name);
        tracing::warn!(%rule, "{}. `run` would hold this revision", one_line(&reason));
    }
}

/// Runs the revision's hook on every parent, and counts the children that it would delete.
async fn count_deletes(shared: &Shared, revision: &Revision, guard: &GuardState) -> Result<Verdict, RehearsalError> {
    let hook = revision.unrecorded_hook.clone();
    let mut candidate = Candidate::resolve(&revision.api, &revision.definition, shared.namespace(), hook).await?;
    Arc::make_mut(&mut candidate.rule).pausing = Pausing::NoParents;
    let rule = candidate.rule.clone();
    require_served_kinds(&rule, &revision.digest).map_err(|missing| match candidate.crd_refusal.clone() {
        Some((file, cause)) => {
            RehearsalError::Resolve(PreviewError::CrdForbidden { file, missing: missing.to_string(), cause })
        }
        None => missing.into(),
    })?;

    // A new rule usually has no child to lose, and listing all of its parents here would delay its first sync.
    let is_new = guard.accepted.is_empty();
    if is_new && revision.syncs() && candidate.has_no_children(&revision.api).await {
        return Ok(Verdict::Accepted);
    }

    let options = PreviewOptions {
        writes: Writes::Assumed,
        memory: shared.settings.call_memory.clone(),
        endpoint_client: shared.endpoint_client().clone(),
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
