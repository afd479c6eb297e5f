//! The marks that tie a child to its parent, and who removes the child when the parent goes.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Context, Need, Slot, predecessor};
use crate::{
    hook::response::{Child, ChildSettings, Response},
    json::{self, JsonMap},
    k8s::{
        kind::Address,
        managed_fields::Takeover,
        object::{Object, OwnerReference},
    },
    marks::{self, ParentLink},
    rule::{
        Deletion,
        resolved::{FinalizeReason, Mode, ResolvedRule},
    },
    sync::{
        action::{Action, Precondition, Verb},
        observed::Observed,
    },
};

pub(super) fn outlives_parent(deletion: Deletion) -> bool {
    deletion == Deletion::Never
}

/// Whether the garbage collector is to remove this child. Kubernetes allows no owner in another namespace.
fn is_collectable(parent: &Address, child: &Address, deletion: Deletion) -> bool {
    deletion == Deletion::WithParent && (parent.namespace.is_none() || parent.namespace == child.namespace)
}

/// Whether only the host can remove this child, so that its parent needs the finalizer.
pub(super) fn is_host_deleted(parent: &Address, child: &Address, deletion: Deletion) -> bool {
    !outlives_parent(deletion) && !is_collectable(parent, child, deletion)
}

/// Such a child has no owner, or foreground deletion would collect it at once.
pub(super) fn was_made_while_finalizing(child: &Object) -> bool {
    child.annotation(marks::FINALIZING_ANNOTATION).is_some()
}

fn is_owned_by(parent: &Object, child: &Object) -> bool {
    child.controller().is_some_and(|owner| owner.uid == parent.meta.uid)
}

/// A child that orphan deletion has cut loose. It is never written again.
pub(super) fn is_orphan(context: &Context<'_>, child: &Object) -> bool {
    context.is_deleted()
        && is_collectable(&context.parent().address, &child.address, ChildSettings::of(context.rule, child).deletion)
        && !was_made_while_finalizing(child)
        && !is_owned_by(context.parent(), child)
}

/// Whether a `finalize` response wants a child that the garbage collector may have just taken.
pub(crate) fn may_remake_collected(rule: &ResolvedRule, observed: &Observed, response: &Response) -> bool {
    let parent = &observed.parent;
    // The foreground finalizer goes with the last dependent, but background deletion leaves them all until we release.
    let collecting = || {
        parent.has_finalizer("foregroundDeletion")
            || !observed.children(rule).any(|child| is_owned_by(parent, child) && !child.is_terminating())
    };
    let is_missing = |child: &Child| {
        is_collectable(&parent.address, &child.address, child.settings.deletion)
            && !observed.objects.contains_key(&child.address)
    };
    rule.mode(parent) == Mode::Finalize(FinalizeReason::Deleted)
        && !response.finalized
        && response.children.iter().flatten().any(is_missing)
        && collecting()
}

/// The children in a response that the garbage collector would remove with the parent.
pub(crate) fn collectable(parent: &Object, response: Response) -> BTreeSet<Address> {
    let children = response.children.into_iter().flatten();
    children
        .filter(|child| is_collectable(&parent.address, &child.address, child.settings.deletion))
        .map(|child| child.address)
        .collect()
}

fn owner_reference(parent: &Object) -> OwnerReference {
    OwnerReference {
        api_version: parent.address.kind.api_version.clone(),
        kind: parent.address.kind.kind.clone(),
        name: parent.address.name.clone(),
        uid: parent.meta.uid.clone(),
        controller: Some(true),
        block_owner_deletion: Some(true),
    }
}

/// The object at `address` with `content`, our label and the parent's annotation.
pub(super) fn marked(context: &Context<'_>, address: &Address, content: JsonMap, with_owner: bool) -> Value {
    let mut body = address.object_with(content);
    let metadata = &mut body["metadata"];
    metadata["labels"][marks::MANAGED_BY_LABEL] = json!(context.rule.name);
    metadata["annotations"][marks::PARENT_ANNOTATION] = json!(ParentLink::to(context.parent()).annotation());
    if with_owner {
        let others = json::items(&metadata["ownerReferences"]).iter().cloned();
        metadata["ownerReferences"] = others.chain([json!(owner_reference(context.parent()))]).collect();
    }
    body
}

/// The body that creates `child`, or that updates `stored` to it.
pub(super) fn child_body(context: &Context<'_>, child: &Child, content: JsonMap, stored: Option<&Object>) -> Value {
    let late = context.is_finalizing() && stored.is_none_or(was_made_while_finalizing);
    let with_owner = match stored {
        Some(stored) if context.is_deleted() => is_owned_by(context.parent(), stored),
        _ => !late && is_collectable(&context.parent().address, &child.address, child.settings.deletion),
    };
    let mut body = marked(context, &child.address, content, with_owner);
    body["metadata"]["annotations"][marks::HASH_ANNOTATION] = json!(child.hash);
    if late {
        body["metadata"]["annotations"][marks::FINALIZING_ANNOTATION] = json!("true");
    }
    body
}

/// Claims for the wanted objects that are not yet ours, and for our children whose marks are out of order.
pub(super) fn claims(context: &Context<'_>, slots: &[Slot<'_>]) -> Vec<Action> {
    // A child that is to be kept must not go with its parent because its update has to wait, or never comes.
    let kept = slots.iter().filter(|slot| outlives_parent(slot.child.settings.deletion) && !slot.is_due());
    let kept: BTreeSet<_> = kept.filter(|slot| slot.need != Need::Refused).map(|slot| &slot.child.address).collect();
    let newcomers = slots.iter().filter_map(|slot| match &slot.need {
        Need::Claim(takeover) => {
            let object = context.observed.objects.get(&slot.child.address)?;
            claim(context, object, slot.child.settings.deletion, Some(takeover), Value::Null)
        }
        _ => None,
    });
    let children = context.observed.children(context.rule).filter_map(|child| {
        let stored = ChildSettings::of(context.rule, child).deletion;
        let deletion = if kept.contains(&child.address) { Deletion::Never } else { stored };
        // Even one that is terminating needs the label, or no watch would show it go.
        if context.observed.is_from_predecessor(context.rule, child) {
            let (annotations, takeover) = predecessor::terms(context, slots, child)?;
            return claim(context, child, deletion, Some(&takeover), json!({"metadata": {"annotations": annotations}}));
        }
        let is_live = !child.is_terminating() && !is_orphan(context, child);
        is_live.then(|| claim(context, child, deletion, None, Value::Null))?
    });
    newcomers.chain(children).chain(predecessor::claim_parent(context)).collect()
}

/// Adds to `patch` the marks that are out of order.
fn claim(
    context: &Context<'_>,
    object: &Object,
    deletion: Deletion,
    takeover: Option<&Takeover>,
    mut patch: Value,
) -> Option<Action> {
    let parent = context.parent();
    if object.label(marks::MANAGED_BY_LABEL) != Some(&context.rule.name) {
        patch["metadata"]["labels"][marks::MANAGED_BY_LABEL] = json!(context.rule.name);
    }
    let link = ParentLink::to(parent);
    if ParentLink::of(object).as_ref() != Some(&link) {
        patch["metadata"]["annotations"][marks::PARENT_ANNOTATION] = json!(link.annotation());
    }
    if outlives_parent(deletion) && ChildSettings::of(context.rule, object).deletion != deletion {
        patch["metadata"]["annotations"][marks::DELETION_ANNOTATION] = json!("Never");
    }
    // Giving a child an owner that is being deleted gets the child collected.
    if !context.is_finalizing() {
        let with_owner = is_collectable(&parent.address, &object.address, deletion);
        if with_owner != is_owned_by(parent, object) {
            let others = object.meta.owner_references.iter().filter(|owner| owner.uid != parent.meta.uid).cloned();
            patch["metadata"]["ownerReferences"] =
                json!(others.chain(with_owner.then(|| owner_reference(parent))).collect::<Vec<_>>());
        }
        if was_made_while_finalizing(object) {
            patch["metadata"]["annotations"][marks::FINALIZING_ANNOTATION] = Value::Null;
        }
    }
    if patch.is_null() && takeover.is_none() {
        return None;
    }
    // Whatever hash an adopted object has, it is not of our making.
    if takeover == Some(&Takeover::Everything) {
        patch["metadata"]["annotations"][marks::HASH_ANNOTATION] = Value::Null;
        if let Some(predecessor) = context.rule.predecessor() {
            patch["metadata"]["annotations"][predecessor.record_annotation()] = Value::Null;
        }
    }
    Precondition::of(object).add_to(&mut patch);
    context.once(&object.address, Verb::Claim { patch, takeover: takeover.cloned() })
}
