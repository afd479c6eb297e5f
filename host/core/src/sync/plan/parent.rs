//! Decides whether the hook's `patch` must be written to the parent, by comparing it with the fields that we own there.
//!
//! The status uses the same comparison.

use serde_json::{Value, json};

use super::Context;
use crate::{
    json::{Comparison, JsonMap},
    k8s::object::Part,
    sync::action::{Action, Change, Precondition, Step, Verb},
};

/// Applies the hook's `patch`, if it differs from what the rule has already set on the parent.
pub(super) fn patch(context: &Context<'_>) -> Vec<Action> {
    let Some(desired) = context.response().and_then(|response| response.patch.as_ref()) else {
        return Vec::new();
    };
    // For a rule imported from Metacontroller, `patch` is a merge patch of labels and annotations.
    if context.rule.is_imported() {
        return match desired.get("metadata") {
            Some(metadata) => patch_metadata(context, Step::Patch, metadata.clone()),
            None => Vec::new(),
        };
    }

    let parent = context.parent();
    let stored = parent.value();
    let owned = parent.applied_fields(&context.rule.field_manager(), Part::Main).extract(&stored);
    let Some(change) = find_change(context, desired, owned, &stored) else {
        return Vec::new();
    };
    let mut body = parent.address.object_with(desired.clone());
    body["metadata"]["uid"] = json!(parent.meta.uid);
    context.unless_attempted(&parent.address, Verb::Patch { body, change }).into_iter().collect()
}

/// Changes the parent's metadata by merge patch.
///
/// An apply would not do: it would recreate a deleted parent, and our next apply of the hook's `patch` would undo it.
pub(super) fn patch_metadata(context: &Context<'_>, step: Step, metadata: Value) -> Vec<Action> {
    let parent = context.parent();
    let mut patch = json!({"metadata": metadata});
    Precondition::of(parent).add_to(&mut patch);
    context.unless_attempted(&parent.address, Verb::PatchMetadata { patch, step }).into_iter().collect()
}

/// How the `desired` fields differ from the `owned` part of `stored`, if they do.
///
/// A child is compared by its hash annotation. The host stores no hash on a parent, so here the values are compared.
pub(super) fn find_change(context: &Context<'_>, desired: &JsonMap, owned: JsonMap, stored: &Value) -> Option<Change> {
    let desired = Value::Object(desired.clone());
    let mut owned = Value::Object(owned);
    count_empty_lists_as_owned(&desired, stored, &mut owned);

    let normalised = context.rule.parent.is_built_in();
    let differs_from_owned = Comparison { normalised, allow_extra: false }.difference(&desired, &owned)?;
    // The comparison with the stored object gives a more exact path, down to the value that is wrong. It finds nothing
    // if only ownership differs, or if a field is to be removed.
    let differs_from_stored = Comparison { normalised, allow_extra: true }.difference(&desired, stored);
    let field = differs_from_stored.unwrap_or(differs_from_owned);
    Some(Change::at(Some(field), has_drifted(&desired, &owned, stored)))
}

/// Adds to `owned` each desired empty list for which a list is stored.
///
/// managedFields never record an empty keyed list. Without this, it would be applied again in every sync.
fn count_empty_lists_as_owned(desired: &Value, stored: &Value, owned: &mut Value) {
    let Value::Object(desired) = desired else { return };
    for (key, desired_value) in desired {
        let mut owned_value = owned.get(key).cloned().unwrap_or_default();
        match desired_value {
            Value::Array(items) if items.is_empty() && owned_value.is_null() && stored[key].is_array() => {
                owned[key] = json!([]);
            }
            Value::Object(_) if owned_value.is_null() || owned_value.is_object() => {
                count_empty_lists_as_owned(desired_value, &stored[key], &mut owned_value);
                if !owned_value.is_null() {
                    owned[key] = owned_value;
                }
            }
            _ => {}
        }
    }
}

/// Whether another field manager has set a desired field to a different value.
fn has_drifted(desired: &Value, owned: &Value, stored: &Value) -> bool {
    match desired {
        Value::Object(map) => map.iter().any(|(key, value)| has_drifted(value, &owned[key], &stored[key])),
        _ => owned.is_null() && !stored.is_null() && desired != stored,
    }
}
