//! The planner's inputs, and the questions about them that several stages ask.

use std::sync::Arc;

use super::{Responses, other_hosts::OtherHosts};
use crate::{
    hook::response::{Child, Response},
    k8s::{
        kind::{Address, Kind},
        object::Object,
    },
    marks::{self, Origin, ParentLink},
    rule::resolved::{FinalizeReason, Mode, ResolvedRule},
    sync::{
        action::{Action, Step, Verb},
        observed::{Observed, Ownership},
    },
};

pub(super) struct Context<'a> {
    pub rule: &'a ResolvedRule,
    pub observed: &'a Observed,
    pub responses: &'a Responses,
    pub mode: Mode,
    /// Unix milliseconds.
    pub now: u64,
    pub other_hosts: OtherHosts<'a>,
    existing_children: Vec<&'a Object>,
}

impl<'a> Context<'a> {
    pub fn new(rule: &'a ResolvedRule, observed: &'a Observed, responses: &'a Responses, now: u64) -> Self {
        let other_hosts = OtherHosts::find(rule, observed, now);
        let existing_children = observed.children(rule).map(Arc::as_ref).collect();
        Self { rule, observed, responses, mode: rule.mode(&observed.parent), now, other_hosts, existing_children }
    }

    pub fn parent(&self) -> &'a Object {
        &self.observed.parent
    }

    /// The children that the parent has now.
    pub fn existing_children(&self) -> impl Iterator<Item = &'a Object> {
        self.existing_children.iter().copied()
    }

    /// The ControllerRevisions that the host has made for this very parent, as far as they have been observed.
    pub fn controller_revisions(&self) -> impl Iterator<Item = &'a Object> + use<'a> {
        let (rule, observed) = (self.rule, self.observed);
        observed.objects.values().map(|object| &**object).filter(move |object| {
            object.annotation(marks::MEMBERS_ANNOTATION).is_some()
                && object.address.kind == Kind::controller_revision()
                && ParentLink::of(object).is_some_and(|link| link.uid == observed.parent.meta.uid)
                && observed.ownership(rule, object) == Ownership::Ours
        })
    }

    /// Whether a child that has all of our marks may still not be this host's to delete or claim.
    ///
    /// Another host may have made it. Or it has no origin, and was restored where the parent may well have children, so
    /// that it cannot be told from a copy of one.
    pub fn may_be_someone_elses(&self, child: &Object) -> bool {
        let parent = self.parent();
        let may_be_copy = child.is_restored
            && Origin::of(child).is_none()
            && child.address.kind.namespaced
            && child.address.namespace != parent.address.namespace
            && !child.is_owned_by(parent)
            && ParentLink::of(child).is_some_and(|link| link.uid == parent.meta.uid);
        may_be_copy || self.other_hosts.made(child)
    }

    /// The response for the parent as it is now, unless the hook failed.
    pub fn response(&self) -> Option<&'a Response> {
        self.responses.latest.as_ref().ok()
    }

    /// The response's `children`. There are none if the hook failed or left the key out, and then no child changes.
    pub fn returned_children(&self) -> Option<&'a [Child]> {
        self.response()?.children.as_deref()
    }

    /// Whether the parent has the rule's finalizer, and is being deleted or no longer matches the rule's selectors.
    pub fn is_finalizing(&self) -> bool {
        matches!(self.mode, Mode::Finalize(_))
    }

    /// Whether the parent is finalizing because it is being deleted.
    pub fn parent_is_deleted(&self) -> bool {
        self.mode == Mode::Finalize(FinalizeReason::Deleted)
    }

    /// Whether the `finalize` hook has returned `finalized: true`, or the parent is finalizing with no such hook.
    pub fn is_finalized(&self) -> bool {
        self.is_finalizing() && self.response().is_some_and(|response| response.finalized)
    }

    /// False once a reply from the API server shows an edit of the parent that the hook has not seen.
    ///
    /// That edit may undo a mistake, so nothing is deleted or restarted on the old response. The edit triggers another
    /// sync, which does whatever is still wanted.
    pub fn response_is_current(&self) -> bool {
        let own_edits = i64::from(self.own_patch_may_have_raised_generation());
        let seen = self.responses.generation;
        // A generation goes down when etcd is restored from a snapshot.
        (seen..=seen.map(|seen| seen.saturating_add(own_edits))).contains(&self.parent().meta.generation)
    }

    fn own_patch_may_have_raised_generation(&self) -> bool {
        if !self.observed.succeeded(&self.parent().address, Step::Patch) {
            return false;
        }
        let patch = self.response().and_then(|response| response.patch.as_ref());
        let changes_more_than_metadata = patch.is_some_and(|patch| patch.keys().any(|key| key != "metadata"));
        // On some built-in kinds, even a change of annotations raises the generation.
        changes_more_than_metadata || self.rule.parent.is_built_in()
    }

    /// Whether the API server refused this step for this object, earlier in this sync.
    pub fn refused(&self, address: &Address, step: Step) -> bool {
        self.observed.refusal(address, step).is_some()
    }

    pub fn parent_refused(&self, step: Step) -> bool {
        self.refused(&self.parent().address, step)
    }

    /// The action, unless this sync has already sent that step for that object. This is what makes a sync end.
    pub fn unless_attempted(&self, address: &Address, verb: Verb) -> Option<Action> {
        if self.observed.attempted(address, verb.step()) {
            return None;
        }
        Some(Action { address: address.clone(), verb })
    }
}
