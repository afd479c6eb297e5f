//! The delete guard: a new revision is rehearsed on every parent before it may write.

use std::collections::BTreeSet;

use futures::StreamExt;
use serde::Deserialize;
use wasmcontroller_core::{
    k8s::object::Object,
    marks,
    model::change::{Effect, ObjectChange},
    rule::{
        Update,
        resolved::{ResolveError, ResolvedRule},
    },
};

use super::status::{Hold, State};
use crate::{
    client::discovery::DiscoveryError,
    host::Shared,
    preview::{Candidate, Preview, PreviewError, Writes},
    rules::load::Revision,
};

pub enum Verdict {
    Accepted,
    Held(Hold),
    /// It cannot be judged until its own CRDs are applied.
    NeedsItsCrds,
    /// It cannot be judged, or not yet.
    Stopped(State, String),
}

/// `hold` is the one in force, on this revision or an earlier one.
pub async fn judge(shared: &Shared, revision: &Revision, hold: Option<&Hold>) -> Verdict {
    if revision.definition.rule.delete_guard.approve.as_ref() == Some(&revision.digest) {
        return Verdict::Accepted;
    }
    // Judging it again would let one lenient verdict, such as after a hook's timeout, undo all the others.
    if let Some(hold) = hold.filter(|hold| hold.revision == revision.digest) {
        return Verdict::Held(hold.clone());
    }
    match rehearse(shared, revision, hold.is_some()).await {
        Ok(verdict) => verdict,
        Err(PreviewError::NewVersion(_)) => Verdict::NeedsItsCrds,
        Err(PreviewError::Read(error)) => {
            let state = if error.forbidden { State::Failed } else { State::Waiting };
            Verdict::Stopped(state, format!("cannot {}: {}", error.request, error.message))
        }
        Err(error @ PreviewError::Discovery(DiscoveryError::Rule(ResolveError::Invalid(_)))) => {
            Verdict::Stopped(State::Failed, error.to_string())
        }
        Err(error) => Verdict::Stopped(State::Waiting, error.to_string()),
    }
}

pub fn explain(Hold { revision, deletes, children }: &Hold) -> String {
    format!(
        "this revision would delete {deletes} of the rule's {children} children, so nothing is written. \
         `wasmcontroller diff` shows which. To go ahead, {}",
        approval(revision)
    )
}

fn approval(digest: &str) -> String {
    format!("add to rule.yaml: deleteGuard: {{approve: \"{digest}\"}}")
}

async fn rehearse(shared: &Shared, revision: &Revision, after_a_hold: bool) -> Result<Verdict, PreviewError> {
    let hook = revision.unrecorded_hook.clone();
    let candidate = Candidate::resolve(&revision.api, &revision.definition, &shared.settings.namespace, hook).await?;
    let (rule, guard) = (candidate.rule.clone(), &revision.definition.rule.delete_guard);
    if let Some(kind) = rule.missing_kinds().first() {
        let remedy = format!(". To have this revision finalize parents meanwhile, {}", approval(&revision.digest));
        let remedy = if rule.uses_finalizers() { &remedy } else { "" };
        return Ok(Verdict::Stopped(State::Waiting, format!("{kind} is not served{remedy}")));
    }
    let preview = Preview::load(&revision.api, candidate, Writes::Assumed).await?;
    let children = preview.children();
    if !guard.is_exceeded_by(children, children) {
        return Ok(Verdict::Accepted);
    }

    let (mut outcomes, mut deletes) = (preview.outcomes(), 0);
    while let Some(outcome) = outcomes.next().await {
        if let Some(problem) = outcome.problems.iter().find(|problem| problem.is_interruption()) {
            let state = if problem.reason == wasmcontroller_core::sync::problem::Reason::LookupForbidden {
                State::Failed
            } else {
                State::Waiting
            };
            return Ok(Verdict::Stopped(
                state,
                format!("cannot tell what this revision would delete: {}", problem.message),
            ));
        }
        // The owner asked for these. But edits pile up during a hold, and are then no sign of who wants what.
        if !outcome.parent.is_terminating() && (after_a_hold || !has_unseen_edit(&rule, &outcome.parent)) {
            deletes += losses(&rule, &outcome.changes);
        }
    }
    let hold = Hold { revision: revision.digest.clone(), deletes, children };
    Ok(if guard.is_exceeded_by(deletes, children) { Verdict::Held(hold) } else { Verdict::Accepted })
}

fn has_unseen_edit(rule: &ResolvedRule, parent: &Object) -> bool {
    let seen = parent.status()["observedGeneration"].as_i64().filter(|_| !rule.decorates());
    seen.zip(parent.meta.generation).is_some_and(|(seen, current)| seen < current)
}

/// How many of a parent's present children would be deleted, now or once others are ready.
fn losses(rule: &ResolvedRule, changes: &[ObjectChange]) -> usize {
    let mut counted = BTreeSet::new();
    let is_loss = |change: &&ObjectChange| match change.effect {
        // It does not exist yet, so nothing is lost if it goes again.
        Effect::Create => {
            counted.insert(change.address.clone());
            false
        }
        // A rolling update stops by itself at the first child that does not come back.
        Effect::Replace if rolls(rule, change) => false,
        Effect::Replace | Effect::Delete => counted.insert(change.address.clone()),
        _ => false,
    };
    changes.iter().filter(is_loss).count()
}

fn rolls(rule: &ResolvedRule, change: &ObjectChange) -> bool {
    let own = Update::deserialize(&change.after["metadata"]["annotations"][marks::UPDATE_ANNOTATION]).ok();
    own.or(rule.child_rule(&change.address.kind).map(|spec| spec.update)).is_some_and(Update::rolls)
}
