//! A sync's result as objects that are safe to hand to `kubectl apply`.

use serde_json::{Value, json};
use wasmcontroller_core::{
    hook::response::Child, json, marks, model, rule::resolved::ResolvedRule, sync::driver::Report,
};

use super::inputs::Inputs;
use crate::input::{self, Input};

/// The children that the hook wants, then the parent if a hook changes it.
pub fn of(rule: &ResolvedRule, inputs: &Inputs, parent: &Input, report: &Report) -> Vec<Value> {
    let Some(response) = report.response.as_ref().filter(|_| report.problems.is_empty()) else { return Vec::new() };
    let is_gone = (response.finalized && report.observed.parent.is_terminating()) || response.delete_parent;
    let children = response.children.iter().flatten().filter(|_| !is_gone);
    let mut objects: Vec<Value> = children.map(|wanted| child(rule, inputs, wanted)).collect();

    let patch = response.patch.clone().unwrap_or_default();
    let sets_status = rule.decorates() && response.status.as_ref().is_some_and(|status| !status.is_empty());
    if sets_status || !patch.is_empty() || !inputs.mutated_fields(&parent.address).is_empty() {
        // The whole parent is printed, because a client-side apply removes the fields that it no longer lists.
        let mut object = admitted(parent);
        let mut patch = Value::Object(patch);
        take_merged_lists(&mut patch, &report.observed.parent.value());
        json::merge(&mut object, &patch);
        if let Some(status) = input::take(&mut report.observed.parent.value(), "status").filter(|_| sets_status) {
            object["status"] = status;
        }
        objects.push(object);
    }
    objects
}

/// An input as `mutate` left it, without what the API server and controllers set.
pub fn admitted(input: &Input) -> Value {
    let mut object = input.value.clone();
    model::drop_server_metadata(&mut object);
    input::take(&mut object, "status");
    object
}

/// Replaces each list in `patch` with the one in the patched parent, which also has everybody else's items.
fn take_merged_lists(patch: &mut Value, patched: &Value) {
    match patch {
        Value::Object(map) => map.iter_mut().for_each(|(key, inner)| take_merged_lists(inner, &patched[key])),
        Value::Array(_) if patched.is_array() => *patch = patched.clone(),
        _ => {}
    }
}

/// A child with the rule's label, but without the marks that contain the parent's uid.
fn child(rule: &ResolvedRule, inputs: &Inputs, child: &Child) -> Value {
    let mut object = child.address.object_with(child.content().into_owned());
    if let Some(status) = &child.status {
        object["status"] = serde_json::from_str(status).unwrap_or_default();
    }
    let metadata = &mut object["metadata"];
    metadata["labels"][marks::MANAGED_BY_LABEL] = json!(rule.name);
    // The garbage collector deletes an object whose owner's uid does not exist.
    let is_real = |owner: &&Value| owner["uid"].as_str().is_none_or(|uid| !inputs.made_up_uids.contains(uid));
    let owners = input::take(metadata, "ownerReferences").unwrap_or_default();
    let owners: Vec<&Value> = json::items(&owners).iter().filter(is_real).collect();
    if !owners.is_empty() {
        metadata["ownerReferences"] = json!(owners);
    }
    object
}
