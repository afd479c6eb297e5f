//! Moves what a rule wrote under a name in `formerly` to its present name, before its hook sees any of it.
//!
//! Only labels, annotations and managedFields change. A child keeps its hash, so none is recreated. The parent's
//! finalizer is replaced later in the sync, as a predecessor's is.

use serde_json::{Value, json};

use crate::{
    k8s::{managed_fields::Takeover, object::Object},
    marks::{self, Origin},
    rule::resolved::ResolvedRule,
    sync::{
        action::{Action, Precondition, Verb},
        observed::Observed,
    },
};

/// A claim of each object that still has the marks of an earlier name.
pub fn claims(rule: &ResolvedRule, observed: &Observed) -> Vec<Action> {
    let mut claims = Vec::new();
    if rule.spec.formerly.is_empty() {
        return claims;
    }
    let is_in_reach = |object: &Object| rule.reaches_namespace_of(&observed.parent.address, &object.address);
    for child in observed.objects.values().filter(|object| has_former_name(rule, object) && is_in_reach(object)) {
        claims.push(claim(rule, child, json!({"metadata": {"labels": {marks::MANAGED_BY_LABEL: rule.name}}})));
    }

    let parent = &observed.parent;
    let patch = renamed_annotations(rule, parent);
    if !patch.is_null() || rule.former_names().any(|former| parent.was_written_by(former)) {
        claims.push(claim(rule, parent, patch));
    }
    claims
}

/// Whether this host made the object as a child of the rule, under an earlier name.
pub fn has_former_name(rule: &ResolvedRule, object: &Object) -> bool {
    let made_it = |former: &str| object.label(marks::MANAGED_BY_LABEL) == Some(former) && object.was_written_by(former);
    rule.former_names().any(made_it)
        && Origin::of(object).is_none_or(|origin| origin.host_namespace == rule.host_namespace)
}

/// A merge patch, or null if the parent has no annotation of an earlier name.
fn renamed_annotations(rule: &ResolvedRule, parent: &Object) -> Value {
    let mut patch = Value::Null;
    for former in rule.former_names() {
        for (old, new) in marks::parent_annotations(former).iter().zip(&marks::parent_annotations(&rule.name)) {
            if let Some(value) = parent.annotation(old) {
                patch["metadata"]["annotations"][old] = Value::Null;
                patch["metadata"]["annotations"][new] = value.into();
            }
        }
    }
    patch
}

fn claim(rule: &ResolvedRule, object: &Object, mut patch: Value) -> Action {
    Precondition::of(object).add_to(&mut patch);
    let takeover = Takeover::Renamed(rule.former_names().map(marks::field_manager).collect());
    Action { address: object.address.clone(), verb: Verb::Claim { patch, takeover: Some(takeover) } }
}
