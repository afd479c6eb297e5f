//! Event handlers: each turns a change in a cache into the parents that must be synced, and queues them.

use wasmcontroller_core::{
    k8s::{kind::Address, object::Object},
    marks,
    rule::resolved::{Mode, ResolvedRule},
};

use super::{SyncState, queue::Priority};
use crate::cache::{Origin, Update};

pub type Handler = fn(&ResolvedRule, &SyncState, &Update<'_>);

pub fn parent_changed(rule: &ResolvedRule, state: &SyncState, update: &Update<'_>) {
    if rule.spec.parent.ignore_status_changes
        && let (Some(old), Some(new)) = (update.old, update.new)
        && old.same_apart_from_status(new)
    {
        return;
    }
    // The old version counts too, so that a parent which was deleted or stopped matching gets a last sync.
    if let Some(parent) = update.objects().find(|parent| rule.mode(parent) != Mode::Ignore) {
        state.queue.add(parent.address.clone(), priority(update));
    }
}

pub fn child_changed(rule: &ResolvedRule, state: &SyncState, update: &Update<'_>) {
    if let (Some(old), Some(new)) = (update.old, update.new)
        && rule.ignores_child_change(old, new)
    {
        return;
    }
    let old_parent = update.old.and_then(|child| parent_of(rule, child));
    let new_parent = update.new.and_then(|child| parent_of(rule, child));

    // When the watch shows a child leaving its parent, the caches are not enough. A child that only lost its label
    // looks deleted. And if the garbage collector deleted it, the parent's own deletion may not be cached yet.
    if let (Some(child), Some(parent)) = (update.old, &old_parent)
        && old_parent != new_parent
        && update.origin == Origin::Watch
    {
        state.reread_in_next_sync(parent, child.address.clone());
    }
    let former_parent = old_parent.filter(|old| Some(old) != new_parent.as_ref());
    for parent in [former_parent, new_parent].into_iter().flatten() {
        state.queue.add(parent, priority(update));
    }
}

/// Handles a change to an object of a kind in the rule's `reads`.
pub fn lookup_target_changed(_: &ResolvedRule, state: &SyncState, update: &Update<'_>) {
    let parents = state.subscriptions.lock().record_change(update.objects());
    for parent in parents {
        // A parent may look itself up, and a sync notices changes to its own parent anyway.
        if update.objects().any(|object| object.address != parent) {
            state.with_parent(&parent, |known| known.lookups_changed = true);
        }
        state.queue.add(parent, priority(update));
    }
}

/// Rules share their watches of children, so `child` may belong to another rule.
fn parent_of(rule: &ResolvedRule, child: &Object) -> Option<Address> {
    let label = child.label(marks::MANAGED_BY_LABEL)?;
    if !rule.all_names().any(|name| name == label) {
        return None;
    }
    rule.parent_to_sync(child)
}

fn priority(update: &Update<'_>) -> Priority {
    match update.origin {
        Origin::InitialList => Priority::Routine,
        Origin::Watch | Origin::Reply => Priority::Change,
    }
}
