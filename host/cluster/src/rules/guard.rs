//! The delete guard: a new revision is rehearsed on every parent before it may write.

use std::collections::BTreeSet;

use futures::StreamExt;
use wasmcontroller_core::{
    problem::Problem,
    resolved::{ResolveError, ResolvedRule},
    rule::DeleteGuard,
};

use super::{load::Revision, status::State};
use crate::{
    discovery::DiscoveryError,
    host::Shared,
    preview::{Candidate, Change, Effect, Outcome, Preview, PreviewError, Writes},
};

pub enum Verdict {
    Accepted,
    /// It cannot be judged until its own CRDs are applied.
    NeedsItsCrds,
    /// It must not run, or not yet.
    Stopped(State, String),
}

pub async fn judge(shared: &Shared, revision: &Revision) -> Verdict {
    let guard = &revision.definition.rule.delete_guard;
    if guard.approve.as_ref() == Some(&revision.digest) {
        return Verdict::Accepted;
    }
    match rehearse(shared, revision, guard).await {
        Ok(verdict) => verdict,
        Err(PreviewError::NewVersion(_)) => Verdict::NeedsItsCrds,
        Err(PreviewError::List { resource, cause }) => {
            let state = if cause.code() == Some(403) { State::Failed } else { State::Waiting };
            Verdict::Stopped(state, format!("cannot list {resource}: {cause}"))
        }
        Err(error @ PreviewError::Discovery(DiscoveryError::Rule(ResolveError::Invalid(_)))) => {
            Verdict::Stopped(State::Failed, error.to_string())
        }
        Err(error) => Verdict::Stopped(State::Waiting, error.to_string()),
    }
}

async fn rehearse(shared: &Shared, revision: &Revision, guard: &DeleteGuard) -> Result<Verdict, PreviewError> {
    let hook = revision.unrecorded_hook.clone();
    let candidate = Candidate::resolve(&revision.api, &revision.definition, &shared.settings.namespace, hook).await?;
    if let Some(kind) = candidate.rule.missing_kinds().first() {
        return Ok(Verdict::Stopped(State::Waiting, format!("{kind} is not served")));
    }
    let rule = candidate.rule.clone();
    let preview = Preview::load(&revision.api, candidate, Writes::Assumed).await?;
    let children = preview.children();
    if !guard.holds(children, children) {
        return Ok(Verdict::Accepted);
    }
    let (mut outcomes, mut doomed, mut interrupted) = (preview.outcomes(), 0, false);
    while let Some(outcome) = outcomes.next().await {
        doomed += doomed_by_the_revision(&rule, &outcome);
        interrupted |= outcome.problems.iter().any(Problem::is_interruption);
    }
    Ok(if guard.holds(doomed, children) {
        let message = format!(
            "this revision would delete {doomed} of the rule's {children} children, so nothing is written. \
             `wasmcontroller diff` shows which. To go ahead, add to rule.yaml: deleteGuard: {{approve: \"{}\"}}",
            revision.digest
        );
        Verdict::Stopped(State::Held, message)
    } else if interrupted {
        Verdict::Stopped(
            State::Waiting,
            "cannot yet tell what this revision would delete: its lookups are failing".into(),
        )
    } else {
        Verdict::Accepted
    })
}

/// How many of a parent's present children would be deleted, now or once others are ready.
fn doomed_by_the_revision(rule: &ResolvedRule, outcome: &Outcome) -> usize {
    // Its owner asked for these, by deleting it or by an edit that no revision has acted on.
    let parent = &outcome.parent;
    let seen = parent.value()["status"]["observedGeneration"].as_i64().filter(|_| !rule.decorates());
    if parent.is_terminating() || seen.zip(parent.meta.generation).is_some_and(|(seen, current)| seen < current) {
        return 0;
    }
    let mut counted = BTreeSet::new();
    let is_loss = |change: &&Change| match change.effect {
        // It does not exist yet, so nothing is lost if it goes again.
        Effect::Create => {
            counted.insert(change.address.clone());
            false
        }
        // A rolling update stops by itself at the first child that does not come back.
        Effect::Replace if rule.child_rule(&change.address.kind).is_some_and(|spec| spec.update.rolls()) => false,
        Effect::Replace | Effect::Delete => counted.insert(change.address.clone()),
        _ => false,
    };
    outcome.changes.iter().filter(is_loss).count()
}
