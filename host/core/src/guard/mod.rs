//! The delete guard's policy: whether a new revision may write, given how many children it would delete, and
//! which [`fields`] its CRDs would drop.
//!
//! The leader first asks [`GuardState::precheck`]. If that cannot decide, it rehearses the revision on every parent and
//! adds each result to a [`DeleteCount`], which gives the verdict. [`GuardState::record`] keeps the verdict, and the
//! rule's status stores it, so that it survives a restart.

pub mod fields;
pub mod window;
pub mod window_writer;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    k8s::object::Object,
    lifecycle::status::State,
    marks,
    model::change::{Effect, ObjectChange},
    rule::{DeleteGuard, Update, resolved::ResolvedRule},
    sync::problem::{Problem, Reason},
};

/// A revision that the guard has stopped. Only an edit of the rule lifts a hold, whatever happens to the parents.
///
/// It is stored as JSON in [`marks::HOLD_ANNOTATION`], so its fields cannot be renamed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    /// The revision's digest.
    pub revision: String,
    /// How many children the revision would delete.
    pub deletes: usize,
    /// How many children the rule had during the rehearsal.
    pub children: usize,
    /// Which of users' fields its CRDs would drop. If that is the only reason, both counts are 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dropped: Option<String>,
}

impl Hold {
    /// The hold on a revision that drops fields. One approval lifts it, so it also tells what `rehearsed` found.
    pub fn for_dropped_fields(digest: &str, dropped: String, rehearsed: Option<Verdict>) -> Self {
        let (deletes, children) = match rehearsed {
            Some(Verdict::Held(hold)) => (hold.deletes, hold.children),
            _ => (0, 0),
        };
        Self { revision: digest.to_owned(), deletes, children, dropped: Some(dropped) }
    }

    /// What the rule's status says while it is held.
    pub fn message(&self) -> String {
        let Self { revision, deletes, children, dropped } = self;
        let deleting = format!("delete {deletes} of the rule's {children} children");
        let harm = match dropped {
            None => deleting,
            Some(dropped) if *deletes == 0 => format!("drop users' fields ({dropped})"),
            Some(dropped) => format!("drop users' fields ({dropped}) and {deleting}"),
        };
        // Users answer a hold for fields by editing their objects, and would then wait for it to end.
        let advice = match dropped {
            None => "`wasmcontroller diff` shows which",
            Some(_) => {
                "The objects were counted once, when it was held. `wasmcontroller diff` shows what they would lose \
                 now, and the hold stays even if that is nothing"
            }
        };
        format!(
            "this revision would {harm}, so nothing is written. {advice}. To go ahead, {}",
            how_to_approve(revision)
        )
    }
}

fn how_to_approve(digest: &str) -> String {
    format!("add this under `deleteGuard` in rule.yaml: approve: \"{digest}\"")
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Accepted,
    Held(Hold),
}

/// What can be said of a revision without reading the cluster.
#[derive(Debug, PartialEq)]
pub enum Precheck {
    Decided(Verdict),
    NeedsRehearsal,
    /// The rule is being removed, so a revision that was not accepted earlier gets no verdict and does not run.
    Skipped,
}

/// What the guard remembers about one rule.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GuardState {
    /// The digest of the last revision that was accepted, or empty.
    pub accepted: String,
    /// The hold in force. It may be on an earlier revision, while the latest one has no verdict yet.
    pub hold: Option<Hold>,
}

impl GuardState {
    /// Decides about the revision `digest`, whose rule.yaml has `settings`, if that takes no rehearsal.
    pub fn precheck(&self, digest: &str, settings: &DeleteGuard, retiring: bool) -> Precheck {
        if digest == self.accepted {
            return Precheck::Decided(Verdict::Accepted);
        }
        if retiring {
            return Precheck::Skipped;
        }
        if settings.approve.as_deref() == Some(digest) {
            return Precheck::Decided(Verdict::Accepted);
        }
        // A held revision is never rehearsed again. A hook that times out deletes nothing, so sooner or later one
        // rehearsal would count too few deletes and let the revision through.
        if let Some(hold) = &self.hold
            && hold.revision == digest
        {
            return Precheck::Decided(Verdict::Held(hold.clone()));
        }
        Precheck::NeedsRehearsal
    }

    /// Keeps the verdict on the revision `digest`. Accepting any revision lifts the hold.
    pub fn record(&mut self, digest: &str, verdict: Verdict) {
        match verdict {
            Verdict::Accepted => {
                self.accepted = digest.to_owned();
                self.hold = None;
            }
            Verdict::Held(hold) => self.hold = Some(hold),
        }
    }
}

/// Why a rehearsal gave no verdict. The revision does not run, and is rehearsed again later.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Inconclusive {
    #[error("{kind} is not served")]
    KindMissing { kind: String },
    /// The same, in a rule that uses finalizers. Its parents cannot be deleted until the revision runs.
    #[error("{kind} is not served. To have this revision finalize parents meanwhile, {}", how_to_approve(.digest))]
    KindMissingWithFinalizers { kind: String, digest: String },
    /// The host could not finish the rehearsal of one parent.
    #[error("cannot tell what this revision would delete: {}", .0.message)]
    Interrupted(Problem),
    /// The parents whose endpoints gave no answer have enough children to make the difference.
    #[error("cannot tell what this revision would delete: {}. To go ahead all the same, {}", .first.message, how_to_approve(.digest))]
    EndpointFailed { first: Problem, digest: String },
}

impl Inconclusive {
    /// The rule's state in the meantime.
    pub fn state(&self) -> State {
        match self {
            Self::KindMissing { .. } | Self::KindMissingWithFinalizers { .. } | Self::EndpointFailed { .. } => {
                State::Waiting
            }
            Self::Interrupted(problem) => State::after_api_error(problem.reason == Reason::LookupForbidden),
        }
    }
}

/// Fails if a kind that the rule needs is not served. No parent would be synced, so a rehearsal would show no deletes.
pub fn require_served_kinds(rule: &ResolvedRule, digest: &str) -> Result<(), Inconclusive> {
    let Some(kind) = rule.missing_kinds().into_iter().next() else { return Ok(()) };
    if rule.uses_finalizers() {
        return Err(Inconclusive::KindMissingWithFinalizers { kind, digest: digest.to_owned() });
    }
    Err(Inconclusive::KindMissing { kind })
}

/// Adds up the children that a revision would delete, one parent at a time.
pub struct DeleteCount<'a> {
    rule: &'a ResolvedRule,
    hold_in_force: bool,
    children: usize,
    deletes: usize,
    /// How many children the parents have whose hook could not read an endpoint, and the first such failure.
    unknown: Option<(usize, Problem)>,
}

impl<'a> DeleteCount<'a> {
    /// `children` is how many children the rule has now, over all its parents.
    pub fn new(rule: &'a ResolvedRule, guard: &GuardState, children: usize) -> Self {
        Self { rule, hold_in_force: guard.hold.is_some(), children, deletes: 0, unknown: None }
    }

    /// False if even deleting every child would be within the limits. Then no parent needs to be rehearsed.
    pub fn can_exceed_limits(&self) -> bool {
        self.rule.spec.delete_guard.is_exceeded_by(self.children, self.children)
    }

    /// Adds the changes that the rehearsal of one parent would make. `problems` are the failures of that rehearsal,
    /// and `children` is how many the parent has now.
    pub fn add_parent(
        &mut self,
        parent: &Object,
        children: usize,
        changes: &[ObjectChange],
        problems: &[Problem],
    ) -> Result<(), Inconclusive> {
        // One parent's own workload may be down for days, and must not keep a revision from all the others.
        if let Some(problem) = problems.iter().find(|problem| problem.reason == Reason::EndpointFailed) {
            if !self.is_caused_by_parent(parent) {
                self.unknown.get_or_insert((0, problem.clone())).0 += children;
            }
            return Ok(());
        }
        if let Some(problem) = problems.iter().find(|problem| problem.is_interruption()) {
            return Err(Inconclusive::Interrupted(problem.clone()));
        }
        if !self.is_caused_by_parent(parent) {
            let is_parents_deletion = |it: &ObjectChange| it.address == parent.address && it.effect == Effect::Delete;
            // A parent that the hook deletes is not one of the children.
            self.deletes +=
                count_lost_children(self.rule, changes) - usize::from(changes.iter().any(is_parents_deletion));
        }
        Ok(())
    }

    /// The verdict on the revision `digest`, once every parent has been added.
    pub fn verdict(&self, digest: &str) -> Result<Verdict, Inconclusive> {
        let is_too_many = |deletes| self.rule.spec.delete_guard.is_exceeded_by(deletes, self.children);
        if is_too_many(self.deletes) {
            return Ok(Verdict::Held(Hold {
                revision: digest.to_owned(),
                deletes: self.deletes,
                children: self.children,
                dropped: None,
            }));
        }
        match &self.unknown {
            Some((children, first)) if is_too_many(self.deletes + children) => {
                Err(Inconclusive::EndpointFailed { first: first.clone(), digest: digest.to_owned() })
            }
            _ => Ok(Verdict::Accepted),
        }
    }

    /// Whether somebody deleted or edited the parent, so that its deletes are not blamed on the revision.
    fn is_caused_by_parent(&self, parent: &Object) -> bool {
        if parent.is_terminating() {
            return true;
        }
        // Nothing is synced during a hold, so in time many parents have an unseen edit. Leaving those out would let
        // the next revision through.
        !self.hold_in_force && has_unseen_edit(self.rule, parent)
    }
}

/// Whether the parent was edited after its last sync, going by `status.observedGeneration`.
pub fn has_unseen_edit(rule: &ResolvedRule, parent: &Object) -> bool {
    // Another controller writes the observedGeneration of a decorated parent.
    if rule.decorates() {
        return false;
    }
    match (parent.status()["observedGeneration"].as_i64(), parent.meta.generation) {
        (Some(observed), Some(generation)) => observed < generation,
        _ => false,
    }
}

/// How many of a parent's existing children would be deleted or recreated, now or once other children are ready.
fn count_lost_children(rule: &ResolvedRule, changes: &[ObjectChange]) -> usize {
    let mut created = BTreeSet::new();
    let mut lost = BTreeSet::new();
    for change in changes {
        match change.effect {
            Effect::Create => {
                created.insert(&change.address);
            }
            // A rolling update stops by itself at the first child that does not become ready again.
            Effect::Replace if is_rolling_update(rule, change) => {}
            // A child that only the rehearsal created does not exist, so it cannot be lost.
            Effect::Replace | Effect::Delete if !created.contains(&change.address) => {
                lost.insert(&change.address);
            }
            _ => {}
        }
    }
    lost.len()
}

/// The child's own update annotation overrides the strategy that the rule gives its kind.
fn is_rolling_update(rule: &ResolvedRule, change: &ObjectChange) -> bool {
    let of_child = Update::deserialize(&change.after["metadata"]["annotations"][marks::UPDATE_ANNOTATION]).ok();
    let of_kind = rule.child_rule(&change.address.kind).map(|child| child.update);
    of_child.or(of_kind).is_some_and(Update::rolls)
}

#[cfg(test)]
mod tests;
