//! Decides whether a child has drifted: whether another field manager changed a field that the hook set.
//!
//! The API server removes a field from our managedFields entry when someone else changes it. So the test is whether the
//! entry still covers everything that the hook returned. Defaults and fields that others add are not drift.

use std::sync::Arc;

use super::Context;
use crate::{
    hook::response::Child,
    json::{Comparison, JsonMap},
    k8s::{
        kind::Kind,
        object::{Object, Part},
        path,
    },
    marks,
};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Drift {
    /// The path of the first field that was changed, such as `.spec.replicas`, if it is known.
    pub field: Option<String>,
}

/// Looks for drift in `stored`, which was last written from the same hook output as `child`.
///
/// A finding of no drift is kept with the object, which never changes: a new resourceVersion is a new [`Object`]. Its hash
/// annotation fixes what it is compared with, and its label which rule compares it. Only the schema may be replaced.
pub(super) fn detect(context: &Context<'_>, child: &Child, stored: &Object) -> Option<Drift> {
    let has_our_label = stored.label(marks::MANAGED_BY_LABEL) == Some(&context.rule.name);
    let Some(schema) = context.rule.schemas.get(&child.address.kind).filter(|_| has_our_label) else {
        return compare(context, child, stored);
    };
    if stored.has_not_drifted_by.get().is_some_and(|judged_by| judged_by.as_ptr() == Arc::as_ptr(schema)) {
        return None;
    }
    let drift = compare(context, child, stored);
    if drift.is_none() {
        stored.has_not_drifted_by.get_or_init(|| Arc::downgrade(schema));
    }
    drift
}

fn compare(context: &Context<'_>, child: &Child, stored: &Object) -> Option<Drift> {
    let kind = &child.address.kind;
    let mut applied = child.content_without_set_once();
    if let Some(field) = field_that_cannot_be_put_back(kind) {
        path::remove(field, applied.to_mut());
    }
    let schema = context.rule.schema_of(kind);
    let owned_fields = stored.applied_fields(&context.rule.field_manager(), Part::Main);
    let taken_field = if owned_fields.rules_out_drift(&applied, schema) {
        None
    } else {
        owned_fields.first_drifted(&applied, &stored.value(), schema)
    };
    let field = taken_field.or_else(|| overwritten_secret_data(kind, &applied, stored));

    // The writer removes this manager's entry at the end of a repair, so one that remains shows an unfinished repair.
    let has_unfinished_repair = || stored.has_manager(&marks::repair_manager(&context.rule.name));
    (field.is_some() || has_unfinished_repair()).then_some(Drift { field })
}

fn field_that_cannot_be_put_back(kind: &Kind) -> Option<&'static str> {
    match kind.group_kind() {
        // A scheduling gate is there for another controller to remove.
        ("", "Pod") => Some("spec.schedulingGates"),
        // The API server ignores these in an update, and so never lists them in managedFields.
        ("", "Namespace") => Some("spec.finalizers"),
        ("certificates.k8s.io", "CertificateSigningRequest") => Some("spec"),
        _ => None,
    }
}

/// The first key of a Secret's `data` whose value is not the one that we applied.
///
/// A write through `stringData` changes `data` without taking it from our managedFields entry, so values are compared.
fn overwritten_secret_data(kind: &Kind, applied: &JsonMap, stored: &Object) -> Option<String> {
    if kind.group_kind() != ("", "Secret") {
        return None;
    }
    let comparison = Comparison { normalised: false, allow_extra: true };
    let key_path = comparison.difference(applied.get("data")?, &stored.value()["data"])?;
    Some(format!(".data{key_path}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        hook::response,
        k8s::schema::Schema,
        sync::plan::Responses,
        testing::{kind, lone_parent, rule},
    };

    #[test]
    fn a_finding_of_no_drift_is_kept_and_holds_only_for_the_schema_that_it_was_made_by() {
        let thing = kind("Thing");
        let rule_with = |map_type: &str| {
            let mut rule = rule(json!({"children": [{"apiVersion": "example.com/v1", "kind": "Thing"}]}));
            let spec = json!({"type": "object", "x-kubernetes-map-type": map_type, "additionalProperties": true});
            let schema = Schema::of_custom_kind(&json!({"type": "object", "properties": {"spec": spec}}));
            rule.schemas.insert(thing.clone(), Arc::new(schema));
            rule
        };
        // The rule owns `spec` and no key in it. That is all of an atomic map, and nothing of a granular one.
        let entry = json!({"manager": "wasmcontroller/ours", "operation": "Apply", "fieldsV1": {"f:spec": {}}});
        let metadata = json!({"name": "a", "labels": {marks::MANAGED_BY_LABEL: "ours"}, "managedFields": [entry]});
        let stored = Object::from_value(&thing, &json!({"metadata": metadata, "spec": {"size": 1}})).unwrap();
        let has_drifted_by = |rule| {
            let child = json!({"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "a"}, "spec": {"size": 1}});
            let observed = lone_parent(rule);
            let response = response::check(rule, &observed, &json!({"children": [child]}).to_string()).unwrap();
            let responses = Responses::new(&observed.parent, Ok(response));
            let context = Context::new(rule, &observed, &responses, 0);
            detect(&context, &context.returned_children().unwrap()[0], &stored).is_some()
        };
        let (granular, atomic) = (rule_with("granular"), rule_with("atomic"));

        assert!(has_drifted_by(&granular));
        assert!(stored.has_not_drifted_by.get().is_none());
        assert!(!has_drifted_by(&atomic));
        assert!(stored.has_not_drifted_by.get().is_some());
        assert_eq!([&atomic, &granular].map(has_drifted_by), [false, true]);
    }
}
