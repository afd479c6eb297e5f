//! Taking over from a rule's predecessor, without disturbing what it made.

use serde_json::{Value, json};

use super::{Context, Slot};
use crate::{
    hook::response::Child,
    json::Comparison,
    k8s::{
        managed_fields::Takeover,
        object::{Object, Part},
    },
    marks,
    sync::{
        action::{Action, Precondition, Verb},
        predecessor::Predecessor,
    },
};

/// What the claim of an inherited child adds to our marks: a patch of its annotations, and the fields to take.
pub(super) fn terms(context: &Context<'_>, slots: &[Slot<'_>], child: &Object) -> Option<(Value, Takeover)> {
    let predecessor = context.rule.predecessor()?;
    // The note is about to go, so it must first be compared with what the hook wants.
    context.response()?;
    let wanted = slots.iter().map(|slot| slot.child).find(|wanted| wanted.address == child.address);
    // With the hash it counts as written by us, so no strategy replaces it.
    let hash = wanted.filter(|wanted| is_up_to_date(predecessor, wanted, child)).map(|wanted| &wanted.hash);
    let annotations = json!({predecessor.record_annotation(): null, marks::HASH_ANNOTATION: hash});
    Some((annotations, Takeover::From(predecessor.manager())))
}

fn is_up_to_date(predecessor: &dyn Predecessor, wanted: &Child, child: &Object) -> bool {
    let content = Value::Object(wanted.steady_content().into_owned());
    let is_stored = || contains(&child.value(), &content);
    match predecessor.last_written(child).map(Value::Object) {
        Some(written) => contains(&content, &written) && (contains(&written, &content) || is_stored()),
        // Only an update would show whether the hook has dropped a field. It is not worth the child's life.
        None => (wanted.settings.update.recreates() || child.address.kind.group_kind() == ("", "Pod")) && is_stored(),
    }
}

/// Whether `part` is all there, whatever defaults and admission have added to maps and lists.
fn contains(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (_, Value::Null) => true,
        (Value::Object(_) | Value::Null, Value::Object(part)) => {
            part.iter().all(|(key, value)| contains(&whole[key], value))
        }
        (Value::Array(whole), Value::Array(part)) => {
            let mut rest = whole.iter();
            part.iter().all(|item| rest.any(|candidate| contains(candidate, item)))
        }
        _ => Comparison { normalised: true, allow_extra: true }.difference(part, whole).is_none(),
    }
}

/// Makes the predecessor's fields of the parent ours, so that the status loses those that the hook drops.
pub(super) fn claim_parent(context: &Context<'_>) -> Option<Action> {
    let (manager, parent) = (context.rule.predecessor()?.manager(), context.parent());
    let is_ours = |part: &Part| match part {
        // The same manager may have made the parent itself, for a controller that has not moved.
        Part::Main => parent.controller().is_none(),
        Part::Status => context.response().is_some_and(|response| response.status.is_some()),
    };
    let parts = [Part::Main, Part::Status].into_iter().filter(|part| parent.has_manager_of(manager, *part));
    let parts: Vec<Part> = parts.filter(is_ours).collect();
    if parts.is_empty() {
        return None;
    }
    let mut patch = Value::Null;
    Precondition::of(parent).add_to(&mut patch);
    context.once(&parent.address, Verb::Claim { patch, takeover: Some(Takeover::OfParent(manager, parts)) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn additions_are_forgiven_and_changes_are_not() {
        let stored = json!({"tolerations": [{"key": "a"}, {"key": "added"}], "cpu": "1", "args": ["x", "y"]});
        assert!(contains(&stored, &json!({"tolerations": [{"key": "a"}], "cpu": "1000m", "hostNetwork": false})));
        for changed in [json!({"cpu": "2"}), json!({"args": ["y", "x"]}), json!({"new": {"a": 1}})] {
            assert!(!contains(&stored, &changed), "{changed}");
        }
    }
}
