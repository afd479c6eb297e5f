//! Checks a response's `patch`: the fields of the parent, outside its status, that the hook sets.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    child::HOST_ANNOTATIONS,
    string_maps::{fold_string_data, take_string_map},
};
use crate::{
    json::{self, JsonMap},
    k8s::{
        object::{Object, Part, StringMap},
        path,
    },
    marks,
    rule::resolved::ResolvedRule,
};

/// The annotations with which a hook chooses a child's settings.
const SETTINGS_ANNOTATIONS: [&str; 3] = [marks::WAVE_ANNOTATION, marks::UPDATE_ANNOTATION, marks::DELETION_ANNOTATION];

/// Checks the patch, and returns it as it is to be sent.
pub fn check(rule: &ResolvedRule, parent: &Object, patch: JsonMap) -> Result<JsonMap, String> {
    if !rule.is_imported() {
        return check_fields(rule, parent, patch);
    }
    // An imported rule's patch is a merge patch, in which null removes a field. It may remove only what it may set, so
    // it is checked as if each null were a value, and then sent unchanged.
    let mut without_nulls = Value::Object(patch.clone());
    replace_nulls_with_empty_strings(&mut without_nulls);
    check_fields(rule, parent, json::into_map(without_nulls))?;
    Ok(patch)
}

fn replace_nulls_with_empty_strings(value: &mut Value) {
    match value {
        Value::Null => *value = json!(""),
        Value::Object(map) => map.values_mut().for_each(replace_nulls_with_empty_strings),
        _ => {}
    }
}

fn check_fields(rule: &ResolvedRule, parent: &Object, mut patch: JsonMap) -> Result<JsonMap, String> {
    json::drop_nulls(&mut patch);
    drop_hosts_records(rule, &mut patch);
    drop_empty_maps(&mut patch);
    let allowed: Vec<&str> = rule.spec.parent.patch.iter().map(String::as_str).collect();
    if let Some(field) = path::first_outside(&allowed, &patch) {
        return Err(format!("patch: {field} is outside the rule's `parent.patch`, which has {}", json!(allowed)));
    }

    let in_patch = |cause| format!("patch: {cause}");
    let mut metadata = json::into_map(patch.get("metadata").cloned().unwrap_or_default());
    let labels = take_string_map(&mut metadata, "labels").map_err(in_patch)?;
    let annotations = take_string_map(&mut metadata, "annotations").map_err(in_patch)?;

    let kind = &parent.address.kind;
    let makes_a_rule = marks::is_part_of_a_rule(kind, &StringMap::from(&labels));
    let changes_a_rule = !patch.is_empty() && marks::is_part_of_a_rule(kind, &parent.meta.labels);
    if makes_a_rule || changes_a_rule {
        return Err("patch: no hook may make or change a rule, a rule's status or its accepted copy".into());
    }
    if changes_child_marks(parent, &labels, &annotations) {
        return Err("patch: no hook may change the labels and annotations that the host keeps on a child".into());
    }

    if kind.group_kind() == ("", "Secret") {
        fold_string_data(&mut patch).map_err(in_patch)?;
    }
    Ok(patch)
}

/// A hook that copies the parent's annotations copies those in which the host keeps track of this rule's writes.
fn drop_hosts_records(rule: &ResolvedRule, patch: &mut JsonMap) {
    let annotations = patch.get_mut("metadata").and_then(|metadata| metadata.get_mut("annotations"));
    let Some(Value::Object(annotations)) = annotations else { return };
    annotations.remove(&marks::entries_annotation(&rule.name, Part::Main));
    annotations.remove(&marks::entries_annotation(&rule.name, Part::Status));
    annotations.remove(&marks::hosts_annotation(&rule.name));
}

/// Whether the patch gives a new value to any label or annotation that the host reads on a child.
///
/// With those, a hook could make its parent look like another rule's child and so have it deleted. Or, if the parent is
/// such a child, it could hide it from that rule.
fn changes_child_marks(
    parent: &Object,
    labels: &BTreeMap<String, String>,
    annotations: &BTreeMap<String, String>,
) -> bool {
    let changes_label = |key: &str| labels.get(key).is_some_and(|value| parent.label(key) != Some(value));
    let changes_annotation =
        |key: &str| annotations.get(key).is_some_and(|value| parent.annotation(key) != Some(value));
    changes_label(marks::MANAGED_BY_LABEL)
        || changes_label(marks::BUCKET_LABEL)
        || HOST_ANNOTATIONS.into_iter().chain(SETTINGS_ANNOTATIONS).any(changes_annotation)
}

/// Removes empty maps at any depth. `labels: {}` means that the rule sets no label, not that it owns the map.
fn drop_empty_maps(patch: &mut JsonMap) {
    patch.values_mut().filter_map(Value::as_object_mut).for_each(drop_empty_maps);
    patch.retain(|_, value| !value.as_object().is_some_and(JsonMap::is_empty));
}
