//! Builds status conditions, and merges this rule's with those that the parent already has.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use crate::text;

pub(super) const SYNCED: &str = "Synced";
pub(super) const READY: &str = "Ready";
pub(super) const UPDATED: &str = "Updated";

/// A hook may set its own `Ready` or `Updated` condition. One with a reason from these lists is the host's.
const HOST_READY_REASONS: [&str; 6] =
    ["ChildrenReady", "WaitingForChildren", "WaitingForRequests", "ChildFailed", "SyncFailed", "Finalizing"];
const HOST_UPDATED_REASONS: [&str; 3] = ["OnLatestRevision", "RolloutProgressing", "RolloutWaiting"];

const MAX_MESSAGE_BYTES: usize = 2000;

pub(super) fn new(condition_type: &str, is_true: bool, reason: &str, message: &str) -> Value {
    json!({
        "type": condition_type,
        "status": if is_true { "True" } else { "False" },
        "reason": reason,
        "message": text::clip(message, MAX_MESSAGE_BYTES),
    })
}

pub(super) fn type_of(condition: &Value) -> &str {
    condition["type"].as_str().unwrap_or_default()
}

pub(super) fn find<'a>(conditions: &'a [Value], condition_type: &str) -> Option<&'a Value> {
    conditions.iter().find(|condition| type_of(condition) == condition_type)
}

/// For finding many. Of two conditions of one type, the first counts.
pub(super) fn by_type(conditions: &[Value]) -> HashMap<&str, &Value> {
    conditions.iter().rev().map(|condition| (type_of(condition), condition)).collect()
}

/// Whether the host made this condition, even if a hook has since returned it with the rest of the status.
pub(super) fn is_from_host(condition: &Value) -> bool {
    let reason = condition["reason"].as_str().unwrap_or_default();
    match type_of(condition) {
        SYNCED => true,
        READY => HOST_READY_REASONS.contains(&reason),
        UPDATED => HOST_UPDATED_REASONS.contains(&reason),
        _ => false,
    }
}

/// Sets `lastTransitionTime`: to the stored time if the condition's status has not changed, and otherwise to `now`.
pub(super) fn set_transition_time(condition: &mut Value, stored: Option<&Value>, now: u64) {
    // A decorator may set only some fields of another controller's condition.
    let has_same_status = |stored: &&Value| match condition["status"].as_str() {
        None | Some("") => true,
        Some(status) => stored["status"] == status,
    };
    let unchanged = stored.filter(has_same_status);
    condition["lastTransitionTime"] = match unchanged.and_then(|stored| stored.get("lastTransitionTime")) {
        Some(stored_time) => stored_time.clone(),
        None => json!(jiff::Timestamp::from_second((now / 1000) as i64).unwrap_or_default().to_string()),
    };
}

/// The list to apply: `ours`, and the stored conditions of the `foreign` types, in the stored order. New ones go last.
pub(super) fn merge(stored: &[Value], ours: &[Value], foreign: &BTreeSet<&str>) -> Vec<Value> {
    let (stored_by_type, ours_by_type) = (by_type(stored), by_type(ours));
    let mut merged = Vec::new();
    for stored_condition in stored {
        let condition_type = type_of(stored_condition);
        if let Some(&our_condition) = ours_by_type.get(condition_type) {
            merged.push(our_condition.clone());
        } else if foreign.contains(condition_type) {
            merged.push(stored_condition.clone());
        }
    }
    for our_condition in ours {
        if !stored_by_type.contains_key(type_of(our_condition)) {
            merged.push(our_condition.clone());
        }
    }
    merged
}
