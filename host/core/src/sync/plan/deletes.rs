//! Decides which children are deleted, and when. They go in the reverse of the order in which they are created.

use std::collections::BTreeSet;

use super::{
    Context,
    children::{ChildState, DesiredChild},
    garbage_collection, waves,
};
use crate::{
    hook::response::ChildSettings,
    k8s::object::Object,
    rule::Deletion,
    sync::action::{Action, Precondition, Step, Verb},
};

/// The existing children that should no longer exist.
pub(super) struct UnwantedChildren<'a>(Vec<UnwantedChild<'a>>);

struct UnwantedChild<'a> {
    object: &'a Object,
    wave: i32,
    /// It is not deleted yet: what may be its replacement does not exist, or the API server refused its claim.
    deferred: bool,
}

impl<'a> UnwantedChildren<'a> {
    /// The children that the hook no longer returns, or all of them once the parent is finalized.
    pub fn find(context: &Context<'a>, desired: &[DesiredChild<'_>]) -> Self {
        if context.returned_children().is_none() && !context.is_finalized() {
            return Self(Vec::new());
        }
        let desired_addresses: BTreeSet<_> = desired.iter().map(|desired| &desired.child.address).collect();
        // The hook may have renamed a child. So while a desired child is not in place, nothing of the same kind is
        // deleted from its namespace.
        let incomplete_kinds: BTreeSet<_> = desired
            .iter()
            .filter(|desired| is_not_in_place(desired))
            .map(|desired| (&desired.child.address.kind, &desired.child.address.namespace))
            .collect();
        let orphaning = is_orphan_deletion(context);

        let mut unwanted = Vec::new();
        for object in context.existing_children() {
            let address = &object.address;
            if desired_addresses.contains(address) {
                continue;
            }
            let settings = ChildSettings::of(context.rule, object);
            // Whoever deletes a parent with `--cascade=orphan` means to keep its children, even those that had no owner
            // reference. What `finalize` made is still cleaned up.
            let kept_as_orphan = orphaning && !garbage_collection::was_made_while_finalizing(object);
            if settings.deletion == Deletion::Never || kept_as_orphan {
                continue;
            }
            let replacement_is_missing = incomplete_kinds.contains(&(&address.kind, &address.namespace));
            let deferred = replacement_is_missing || context.refused(address, Step::Claim);
            unwanted.push(UnwantedChild { object, wave: settings.wave, deferred });
        }
        Self(unwanted)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The children that must be gone before any others are deleted, including those that are already terminating.
    pub fn next_to_go(&self) -> impl Iterator<Item = &Object> {
        self.highest_wave().map(|unwanted| unwanted.object)
    }

    /// The next group of deletes: those of the highest wave, and within it those of the highest [`waves::kind_order`].
    pub fn next_deletes(&self, context: &Context<'_>) -> Vec<Action> {
        let mut deletes = Vec::new();
        for UnwantedChild { object, deferred, .. } in self.highest_wave() {
            if !deferred && !object.is_terminating() {
                let delete = Verb::Delete { precondition: Precondition::of(object) };
                deletes.extend(context.unless_attempted(&object.address, delete));
            }
        }
        let kind_order = |delete: &Action| waves::kind_order(&delete.address.kind);
        let highest = deletes.iter().map(kind_order).max();
        deletes.retain(|delete| Some(kind_order(delete)) == highest);
        deletes
    }

    fn highest_wave(&self) -> impl Iterator<Item = &UnwantedChild<'a>> {
        let highest = self.0.iter().map(|unwanted| unwanted.wave).max();
        self.0.iter().filter(move |unwanted| Some(unwanted.wave) == highest)
    }
}

/// Whether a desired child has yet to be created or adopted, or could not be written.
fn is_not_in_place(desired: &DesiredChild<'_>) -> bool {
    matches!(
        desired.state,
        ChildState::Missing | ChildState::Unclaimed(_) | ChildState::NameTaken(_) | ChildState::Refused
    )
}

/// Whether the parent is being deleted with `--cascade=orphan`.
fn is_orphan_deletion(context: &Context<'_>) -> bool {
    if !context.parent_is_deleted() {
        return false;
    }
    // The garbage collector removes this finalizer once it has orphaned the children. After that, only they show it.
    context.parent().has_finalizer("orphan")
        || context.existing_children().any(|child| garbage_collection::is_orphaned(context, child))
}
