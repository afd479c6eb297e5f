//! Decides the claims: the patches that adopt an object, or that restore the marks and owner reference of a child.
//!
//! A claim changes only metadata. The content is applied in a later stage, after the hook has seen an adopted object.
//! Whether an object may be adopted at all is decided by [`crate::sync::observed::Observed::ownership`].

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    Context, child_marks,
    children::{ChildState, DesiredChild},
    garbage_collection, predecessor,
};
use crate::{
    hook::response::ChildSettings,
    k8s::{
        kind::Address,
        managed_fields::Takeover,
        object::{Object, OwnerReference},
    },
    marks::{self, Origin, ParentLink},
    rule::Deletion,
    shard::Bucket,
    sync::action::{Action, Precondition, Verb},
};

/// All the claims that are needed: of objects to adopt, of existing children, and of a predecessor's parent.
pub(super) fn claims(context: &Context<'_>, desired: &[DesiredChild<'_>]) -> Vec<Action> {
    let mut claims: Vec<Action> = desired.iter().filter_map(|desired| adopt(context, desired)).collect();

    let never_deleted = never_deleted_and_not_written_now(desired);
    for child in context.existing_children().filter(|child| !context.may_be_someone_elses(child)) {
        let deletion = if never_deleted.contains(&child.address) {
            Deletion::Never
        } else {
            ChildSettings::of(context.rule, child).deletion
        };
        if context.observed.is_from_predecessor(context.rule, child) {
            // Even a terminating child needs our label, or no watch would report that it has gone.
            claims.extend(take_from_predecessor(context, desired, child, deletion));
        } else {
            claims.extend(restore_marks(context, child, deletion));
        }
    }

    if !context.is_finalizing() {
        claims.extend(context.controller_revisions().filter_map(|it| restore_owner_reference(context, it)));
    }
    claims.extend(predecessor::claim_parent(context));
    claims
}

/// The children that the hook returns with `deletion: Never`, and that are not about to be written.
///
/// Their update may be deferred, or may never come. A claim gives them that setting now, so that they are not deleted
/// with the parent in the meantime.
fn never_deleted_and_not_written_now<'a>(desired: &[DesiredChild<'a>]) -> BTreeSet<&'a Address> {
    desired
        .iter()
        .filter(|desired| desired.child.settings.deletion == Deletion::Never)
        .filter(|desired| !desired.needs_write_now() && desired.state != ChildState::Refused)
        .map(|desired| &desired.child.address)
        .collect()
}

/// Claims the object that has a desired child's name, if it is not this parent's child yet and may become so.
fn adopt(context: &Context<'_>, desired: &DesiredChild<'_>) -> Option<Action> {
    let ChildState::Unclaimed(takeover) = &desired.state else { return None };
    let object = context.observed.objects.get(&desired.child.address)?;
    let mut patch = Value::Null;
    add_mark_corrections(context, object, desired.child.settings.deletion, &mut patch);
    if *takeover == Takeover::Everything {
        // Any record of an earlier write on this object is not ours, so it must not make the object look up to date.
        patch["metadata"]["annotations"][marks::HASH_ANNOTATION] = Value::Null;
        if let Some(predecessor) = context.rule.predecessor() {
            patch["metadata"]["annotations"][predecessor.last_applied_annotation()] = Value::Null;
        }
    }
    claim(context, object, patch, Some(takeover.clone()))
}

/// Claims a child that the rule's predecessor made, together with the fields that the predecessor owns.
fn take_from_predecessor(
    context: &Context<'_>,
    desired: &[DesiredChild<'_>],
    child: &Object,
    deletion: Deletion,
) -> Option<Action> {
    let (mut patch, takeover) = predecessor::child_takeover(context, desired, child)?;
    add_mark_corrections(context, child, deletion, &mut patch);
    claim(context, child, patch, Some(takeover))
}

/// Claims one of our own children, if its marks or its owner reference are missing or wrong.
fn restore_marks(context: &Context<'_>, child: &Object, deletion: Deletion) -> Option<Action> {
    if child.is_terminating() || garbage_collection::is_orphaned(context, child) {
        return None;
    }
    let mut patch = Value::Null;
    add_mark_corrections(context, child, deletion, &mut patch);
    if patch.is_null() {
        return None;
    }
    claim(context, child, patch, None)
}

/// Claims one of the parent's ControllerRevisions, if its owner reference is missing or wrong.
fn restore_owner_reference(context: &Context<'_>, controller_revision: &Object) -> Option<Action> {
    let owners = corrected_owners(context.parent(), controller_revision, true)?;
    claim(context, controller_revision, json!({"metadata": {"ownerReferences": owners}}), None)
}

/// The object's owner references with the parent's put right, or `None` if it is right already.
///
/// One that names another version of the parent's kind is wrong: the garbage collector could not follow it once that
/// version is gone.
fn corrected_owners(parent: &Object, object: &Object, needs_owner: bool) -> Option<Vec<OwnerReference>> {
    let is_to_parent = |owner: &&OwnerReference| owner.uid == parent.meta.uid;
    let is_right = match object.meta.owner_references.iter().rfind(is_to_parent) {
        Some(present) => {
            needs_owner
                && present.api_version == parent.address.kind.api_version
                && (present.controller == Some(true)) == child_marks::should_control(parent, Some(object))
        }
        None => !needs_owner,
    };
    if is_right {
        return None;
    }
    let others = object.meta.owner_references.iter().filter(|owner| !is_to_parent(owner)).cloned();
    Some(others.chain(needs_owner.then(|| child_marks::owner_reference(parent, Some(object)))).collect())
}

/// Adds to the merge patch each mark or owner reference that is missing or wrong on `object`, and nothing else.
fn add_mark_corrections(context: &Context<'_>, object: &Object, deletion: Deletion, patch: &mut Value) {
    let parent = context.parent();
    if object.label(marks::MANAGED_BY_LABEL) != Some(&context.rule.name) {
        patch["metadata"]["labels"][marks::MANAGED_BY_LABEL] = json!(context.rule.name);
    }
    if context.rule.is_sharded {
        let bucket = Bucket::of(&parent.address);
        if Bucket::in_label_of(object) != Some(bucket) {
            patch["metadata"]["labels"][marks::BUCKET_LABEL] = json!(bucket.to_string());
        }
    }
    if !ParentLink::of(object).is_some_and(|link| link.is_to(parent)) {
        patch["metadata"]["annotations"][marks::PARENT_ANNOTATION] = json!(ParentLink::to(parent).annotation());
    }
    if Origin::of(object).is_some_and(|origin| !origin.is_at(&object.address)) || !patch.is_null() {
        let origin = Origin::new(&context.rule.host_namespace, &object.address);
        patch["metadata"]["annotations"][marks::ORIGIN_ANNOTATION] = json!(origin.annotation());
    }
    if deletion == Deletion::Never && ChildSettings::of(context.rule, object).deletion != Deletion::Never {
        patch["metadata"]["annotations"][marks::DELETION_ANNOTATION] = json!("Never");
    }

    // Owner references are left alone while finalizing: one to a deleted parent would get the child garbage collected.
    if context.is_finalizing() {
        return;
    }
    let needs_owner = garbage_collection::is_collectable(&parent.address, &object.address, deletion);
    if let Some(owners) = corrected_owners(parent, object, needs_owner) {
        patch["metadata"]["ownerReferences"] = json!(owners);
    }
    // The parent matches the rule's selectors again, so a child that `finalize` made becomes an ordinary one.
    if garbage_collection::was_made_while_finalizing(object) {
        patch["metadata"]["annotations"][marks::FINALIZING_ANNOTATION] = Value::Null;
    }
}

fn claim(context: &Context<'_>, object: &Object, mut patch: Value, takeover: Option<Takeover>) -> Option<Action> {
    Precondition::of(object).add_to(&mut patch);
    context.unless_attempted(&object.address, Verb::Claim { patch, takeover })
}
