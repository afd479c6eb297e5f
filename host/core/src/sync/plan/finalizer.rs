//! Decides whether a parent needs the rule's finalizer, and builds the patches that add and remove it.
//!
//! The finalizer is removed in the last stage of `next_stage`, once the parent is finalized and its children are gone.

use serde_json::json;

use super::{Context, children::DesiredChild, garbage_collection, parent};
use crate::{
    hook::response::ChildSettings,
    rule::resolved::Mode,
    sync::action::{Action, Step},
};

/// Adds the rule's finalizer if the parent needs it. The finalizer of the rule's predecessor is removed either way.
pub(super) fn add(context: &Context<'_>, desired: &[DesiredChild<'_>]) -> Vec<Action> {
    if context.mode != Mode::Sync {
        return Vec::new();
    }
    let own = context.rule.finalizer();
    let foreign = foreign_finalizers(context);
    let has_own = context.parent().has_finalizer(&own);
    // A finalizer that is neither foreign nor the rule's own is its predecessor's.
    let has_predecessors = context.parent().meta.finalizers.len() > foreign.len() + usize::from(has_own);
    if has_own && !has_predecessors {
        return Vec::new();
    }

    if has_own || is_needed(context, desired) {
        let mut finalizers = foreign;
        finalizers.push(&own);
        parent::patch_metadata(context, Step::AddFinalizer, json!({"finalizers": finalizers}))
    } else if has_predecessors {
        release(context)
    } else {
        Vec::new()
    }
}

/// Removes the finalizers of the rule and of its predecessor, and keeps all others.
pub(super) fn release(context: &Context<'_>) -> Vec<Action> {
    parent::patch_metadata(context, Step::Release, json!({"finalizers": foreign_finalizers(context)}))
}

/// Whether the host has work to do when the parent is deleted: calling `finalize`, or deleting a child itself.
fn is_needed(context: &Context<'_>, desired: &[DesiredChild<'_>]) -> bool {
    if context.rule.finalizes {
        return true;
    }
    let parent = &context.parent().address;
    let desired = desired.iter().map(|desired| (&desired.child.address, desired.child.settings));
    let existing = context.existing_children().map(|child| (&child.address, ChildSettings::of(context.rule, child)));
    desired
        .chain(existing)
        .any(|(child, settings)| garbage_collection::is_deleted_by_host(parent, child, settings.deletion))
}

/// The parent's finalizers that are not this rule's to remove.
fn foreign_finalizers<'a>(context: &Context<'a>) -> Vec<&'a String> {
    context.parent().meta.finalizers.iter().filter(|finalizer| !context.rule.owns_finalizer(finalizer)).collect()
}
