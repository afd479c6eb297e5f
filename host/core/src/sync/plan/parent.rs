//! Writes to the parent outside its status: the finalizer, and the hook's patch.

use serde_json::{Value, json};

use super::{Context, Slot, ownership};
use crate::{
    hook::response::ChildSettings,
    json::{Comparison, JsonMap},
    k8s::object::Part,
    rule::resolved::Mode,
    sync::action::{Action, Change, Precondition, Step, Verb},
};

pub(super) fn add_finalizer(context: &Context<'_>, slots: &[Slot<'_>]) -> Vec<Action> {
    let (parent, finalizer) = (context.parent(), context.rule.finalizer());
    let others = foreign_finalizers(context);
    let is_held = parent.has_finalizer(&finalizer);
    let has_predecessors = others.len() + usize::from(is_held) < parent.meta.finalizers.len();
    if context.mode != Mode::Sync || is_held && !has_predecessors {
        return Vec::new();
    }
    let wanted = slots.iter().map(|slot| (&slot.child.address, slot.child.settings));
    let existing =
        context.observed.children(context.rule).map(|child| (&child.address, ChildSettings::of(context.rule, child)));
    let mut children = wanted.chain(existing);
    if !is_held
        && !context.rule.finalizes
        && !children.any(|(child, settings)| ownership::is_host_deleted(&parent.address, child, settings.deletion))
    {
        return if has_predecessors { release(context) } else { Vec::new() };
    }
    let finalizers: Vec<&String> = others.into_iter().chain([&finalizer]).collect();
    edit(context, Step::AddFinalizer, json!({"finalizers": finalizers}))
}

pub(super) fn release(context: &Context<'_>) -> Vec<Action> {
    edit(context, Step::Release, json!({"finalizers": foreign_finalizers(context)}))
}

fn foreign_finalizers<'a>(context: &'a Context<'_>) -> Vec<&'a String> {
    context.parent().meta.finalizers.iter().filter(|held| !context.rule.owns_finalizer(held)).collect()
}

/// Not an apply: that would bring back a deleted parent, and a later apply by our manager would undo it.
pub(super) fn edit(context: &Context<'_>, step: Step, metadata: Value) -> Vec<Action> {
    let mut patch = json!({"metadata": metadata});
    Precondition::of(context.parent()).add_to(&mut patch);
    context.once(&context.parent().address, Verb::PatchMetadata { patch, step }).into_iter().collect()
}

pub(super) fn patch(context: &Context<'_>) -> Vec<Action> {
    let Some(wanted) = context.response().and_then(|response| response.patch.as_ref()) else { return Vec::new() };
    if context.rule.is_imported() {
        return wanted.get("metadata").map_or_else(Vec::new, |metadata| edit(context, Step::Patch, metadata.clone()));
    }
    let parent = context.parent();
    let stored = parent.value();
    let owned = parent.applied_fields(&context.rule.field_manager(), Part::Main).extract(&stored);
    let Some(change) = change(context, wanted, owned, &stored) else { return Vec::new() };

    let mut body = parent.address.object_with(wanted.clone());
    body["metadata"]["uid"] = json!(parent.meta.uid);
    context.once(&parent.address, Verb::Patch { body, change }).into_iter().collect()
}

/// How the fields that we own on the parent differ from those that we want, if they do.
///
/// A parent has nowhere to keep a hash, so unlike a child's its values are compared.
pub(super) fn change(context: &Context<'_>, wanted: &JsonMap, owned: JsonMap, stored: &Value) -> Option<Change> {
    let (wanted, mut owned) = (Value::Object(wanted.clone()), Value::Object(owned));
    credit_empty_lists(&wanted, stored, &mut owned);
    let exact = Comparison { normalised: context.rule.parent.is_built_in(), allow_extra: false };
    let field = exact.difference(&wanted, &owned)?;
    // Against the stored object the path goes deeper, down to the very value that is wrong.
    let wrong = Comparison { allow_extra: true, ..exact }.difference(&wanted, stored);
    Some(Change::at(Some(wrong.unwrap_or(field)), is_taken(&wanted, &owned, stored)))
}

/// Nobody owns an empty keyed list, so one that is stored counts as ours.
fn credit_empty_lists(wanted: &Value, stored: &Value, owned: &mut Value) {
    for (key, value) in wanted.as_object().into_iter().flatten() {
        let mut inner = owned.get(key).cloned().unwrap_or_default();
        match value {
            Value::Array(items) if items.is_empty() && inner.is_null() && stored[key].is_array() => inner = json!([]),
            Value::Object(_) if inner.is_null() || inner.is_object() => {
                credit_empty_lists(value, &stored[key], &mut inner)
            }
            _ => continue,
        }
        if !inner.is_null() {
            owned[key] = inner;
        }
    }
}

/// Whether another writer holds a field that we want, with another value.
fn is_taken(wanted: &Value, owned: &Value, stored: &Value) -> bool {
    match wanted {
        Value::Object(map) => map.iter().any(|(key, value)| is_taken(value, &owned[key], &stored[key])),
        _ => owned.is_null() && !stored.is_null() && wanted != stored,
    }
}
