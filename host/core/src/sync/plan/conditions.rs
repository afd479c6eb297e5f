//! Merging this rule's conditions with those that the parent already has.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::text;

pub(super) const SYNCED: &str = "Synced";
pub(super) const READY: &str = "Ready";
pub(super) const UPDATED: &str = "Updated";

/// The reasons that tell a condition of the host's from a hook's of the same type.
const HOST_REASONS: [(&str, &[&str]); 2] = [
    (READY, &["ChildrenReady", "WaitingForChildren", "ChildFailed", "SyncFailed", "Finalizing"]),
    (UPDATED, &["OnLatestRevision", "RolloutProgressing", "RolloutWaiting"]),
];

pub(super) fn new(name: &str, holds: bool, reason: &str, message: &str) -> Value {
    json!({"type": name, "status": if holds { "True" } else { "False" }, "reason": reason, "message": text::clip(message, 2000)})
}

pub(super) fn type_of(condition: &Value) -> &str {
    condition["type"].as_str().unwrap_or_default()
}

pub(super) fn find<'a>(conditions: &'a [Value], name: &str) -> Option<&'a Value> {
    conditions.iter().find(|condition| type_of(condition) == name)
}

/// Whether the host wrote this, even if a hook has since returned it with the rest of the status.
pub(super) fn is_from_host(condition: &Value) -> bool {
    let (name, reason) = (type_of(condition), condition["reason"].as_str().unwrap_or_default());
    name == SYNCED || HOST_REASONS.iter().any(|(own, reasons)| *own == name && reasons.contains(&reason))
}

/// Sets `lastTransitionTime`, which changes only when the condition's status does.
pub(super) fn stamp(condition: &mut Value, stored: &[Value], now: u64) {
    let unchanged = find(stored, type_of(condition)).filter(|stored| stored["status"] == condition["status"]);
    let now = || json!(jiff::Timestamp::from_second((now / 1000) as i64).unwrap_or_default().to_string());
    condition["lastTransitionTime"] =
        unchanged.and_then(|stored| stored.get("lastTransitionTime")).cloned().unwrap_or_else(now);
}

/// An atomic list must be sent whole: ours in their present places, with the `foreign` ones kept.
pub(super) fn merge(stored: &[Value], ours: &[Value], foreign: &BTreeSet<&str>) -> Vec<Value> {
    let kept =
        stored.iter().filter_map(|old| find(ours, type_of(old)).or(foreign.contains(type_of(old)).then_some(old)));
    kept.chain(ours.iter().filter(|new| find(stored, type_of(new)).is_none())).cloned().collect()
}
