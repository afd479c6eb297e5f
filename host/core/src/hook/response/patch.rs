//! The response's `patch`: a partial parent, within what the rule allows.

use serde_json::{Value, json};

use super::child::{fold_string_data, take_texts};
use crate::{
    json::{self, JsonMap},
    k8s::{object::Object, path, selector::Labels},
    marks,
    rule::resolved::ResolvedRule,
};

pub fn check(rule: &ResolvedRule, parent: &Object, patch: JsonMap) -> Result<JsonMap, String> {
    if !rule.is_imported() {
        return check_fields(rule, parent, patch);
    }
    // A merge patch may remove only what it might set.
    let mut as_set = Value::Object(patch.clone());
    blank_nulls(&mut as_set);
    check_fields(rule, parent, json::into_map(as_set)).map(|_| patch)
}

fn blank_nulls(value: &mut Value) {
    match value {
        Value::Null => *value = json!(""),
        Value::Object(map) => map.values_mut().for_each(blank_nulls),
        _ => {}
    }
}

fn check_fields(rule: &ResolvedRule, parent: &Object, mut patch: JsonMap) -> Result<JsonMap, String> {
    json::drop_nulls(&mut patch);
    drop_empty_maps(&mut patch);
    let allowed: Vec<&str> = rule.spec.parent.patch.iter().map(String::as_str).collect();
    if let Some(field) = path::first_outside(&allowed, &patch) {
        return Err(format!("patch: {field} is outside the rule's `parent.patch`, which has {}", json!(allowed)));
    }

    let in_patch = |cause| format!("patch: {cause}");
    let mut metadata = json::into_map(patch.get("metadata").cloned().unwrap_or_default());
    let labels = take_texts(&mut metadata, "labels").map_err(in_patch)?;
    let annotations = take_texts(&mut metadata, "annotations").map_err(in_patch)?;
    let kind = &parent.address.kind;
    if !patch.is_empty()
        && (marks::is_rule_or_status(kind, &(&labels).into()) || marks::is_rule_or_status(kind, &parent.meta.labels))
    {
        return Err("patch: no hook may make or change a rule, or a rule's status".into());
    }
    // With these, one rule could pass off the parent as another's child and have it deleted, or hide a real child.
    let forged = |own: &Labels, key: &str, stored: Option<&str>| {
        own.get(key).is_some_and(|value| Some(value.as_str()) != stored)
    };
    let marks = [
        marks::PARENT_ANNOTATION,
        marks::HASH_ANNOTATION,
        marks::FINALIZING_ANNOTATION,
        marks::MEMBERS_ANNOTATION,
        marks::WAVE_ANNOTATION,
        marks::UPDATE_ANNOTATION,
        marks::DELETION_ANNOTATION,
    ];
    if forged(&labels, marks::MANAGED_BY_LABEL, parent.label(marks::MANAGED_BY_LABEL))
        || marks.into_iter().any(|key| forged(&annotations, key, parent.annotation(key)))
    {
        return Err("patch: no hook may change the labels and annotations that the host keeps on a child".into());
    }
    if kind.group_kind() == ("", "Secret") {
        fold_string_data(&mut patch).map_err(in_patch)?;
    }
    Ok(patch)
}

/// `labels: {}` means that the rule sets no label, not that it owns the map.
fn drop_empty_maps(patch: &mut JsonMap) {
    patch.values_mut().filter_map(Value::as_object_mut).for_each(drop_empty_maps);
    patch.retain(|_, value| !value.as_object().is_some_and(JsonMap::is_empty));
}
