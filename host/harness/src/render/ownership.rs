//! Works out which inputs of `render` are the children of which parent.
//!
//! In a cluster the host knows that from its marks and from managedFields. Inputs have no managedFields, and
//! handwritten ones have no marks either, so this adds what the host would have left on them.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};
use wasmcontroller_core::{
    hook::{
        call::{Call, Seed},
        lookup::GrantedLookup,
        request,
        response::{self, Child, Response},
    },
    json::{self, Comparison, JsonMap},
    k8s::{
        kind::{Address, Kind},
        object::{Object, Part},
        schema::{Schema, Structure},
    },
    marks::{self, ParentLink},
    model::WriteError,
    rule::{Deletion, resolved::ResolvedRule},
    sync::{gather::observe_all, observed::Observed},
};

use super::inputs::Inputs;
use crate::{memory::Memory, simulation::Simulation};

/// Any hash but the right one says that the host once wrote a child, and that the hook's output has changed since.
const OUTDATED_HASH: &str = "0";

/// Handwritten objects that more than one parent could own, or that the hook may only look up.
type Undecided = BTreeMap<Address, Arc<Object>>;

/// Marks the parents' children as the host would have.
pub async fn mark_children(simulation: &Simulation, memory: &Memory, inputs: &Inputs) -> Result<(), String> {
    let rule = &*simulation.rule;
    let mut undecided = mark_evident_children(rule, memory, inputs)?;

    // Seeing one more child can change what a hook returns, so it is asked until it names no new one.
    loop {
        let undecided_before = undecided.len();
        let mut all = observe_all(rule, memory).await?;
        for observed in inputs.parents.iter().filter_map(|parent| all.remove(&parent.address)) {
            if observed.objects.is_empty() && undecided.is_empty() {
                continue;
            }
            let response = call_hook(simulation, &observed, simulation.next_seed(&observed.parent.address)).await;
            for child in response.and_then(|response| response.children).unwrap_or_default() {
                if let Some(object) = undecided.remove(&child.address) {
                    mark(rule, memory, inputs, &observed.parent, &object)?;
                } else if observed.objects.contains_key(&child.address) {
                    own_matching_fields(rule, memory, &child, inputs.handwritten.contains(&child.address))?;
                }
            }
        }
        if undecided.len() == undecided_before {
            return Ok(());
        }
    }
}

/// Marks the objects that name their parent, or that only one parent could own. The hook decides on the others.
fn mark_evident_children(rule: &ResolvedRule, memory: &Memory, inputs: &Inputs) -> Result<Undecided, WriteError> {
    let mut objects = memory.store().objects().clone();
    let parents: BTreeMap<Address, Arc<Object>> =
        inputs.parents.iter().filter_map(|parent| objects.remove_entry(&parent.address)).collect();
    let observed_kinds = rule.observed_kinds();

    let mut undecided = Undecided::new();
    for (address, object) in objects {
        let is_handwritten = inputs.handwritten.contains(&address);
        let may_be_ours = match object.label(marks::MANAGED_BY_LABEL) {
            Some(label) => label == rule.name,
            None => is_handwritten,
        };
        if !may_be_ours || !observed_kinds.iter().any(|(kind, _)| *kind == address.kind) {
            continue;
        }
        if object.controller().is_some() || object.annotation(marks::PARENT_ANNOTATION).is_some() {
            if let Some(parent) = named_parent(rule, &object).and_then(|parent| parents.get(&parent)) {
                mark(rule, memory, inputs, parent, &object)?;
            }
            continue;
        }
        let is_controller_revision = rule.keeps_controller_revisions() && address.kind == Kind::controller_revision();
        if !is_handwritten || is_controller_revision {
            continue;
        }
        let mut candidates = parents.values().filter(|parent| could_own(rule, &parent.address, &address));
        let Some(first) = candidates.next() else { continue };
        let may_be_looked_up = rule.reads.iter().any(|read| read.kind.as_ref() == Some(&address.kind));
        if candidates.next().is_some() || may_be_looked_up {
            undecided.insert(address, object);
        } else {
            mark(rule, memory, inputs, first, &object)?;
        }
    }
    Ok(undecided)
}

/// Calls the hook for a parent, and writes nothing. A failure gives `None`: the sync that follows reports it.
pub async fn call_hook(simulation: &Simulation, observed: &Observed, seed: Seed) -> Option<Response> {
    let rule = &simulation.rule;
    let request = request::latest(rule, observed)?;
    let call =
        Call { hook: request.hook, request: request.document, now: simulation.now(), seed, memory: Default::default() };
    let lookup = GrantedLookup::new(
        rule.clone(),
        observed.parent.address.clone(),
        simulation.world.clone(),
        Some(simulation.endpoints_of(&observed.parent.address)),
        call.memory.clone(),
    );
    let answer = simulation.hook.call(&call, Arc::new(lookup)).await.result.ok()?;
    response::check(rule, observed, &answer).ok()
}

fn named_parent(rule: &ResolvedRule, child: &Object) -> Option<Address> {
    match child.controller() {
        Some(owner) if owner.kind != rule.parent.kind => None,
        Some(owner) => Some(Address::new(&rule.parent, child.address.namespace.as_deref(), &owner.name)),
        None => rule.parent_to_sync(child),
    }
}

fn could_own(rule: &ResolvedRule, parent: &Address, child: &Address) -> bool {
    parent.namespace.is_none()
        || parent.namespace == child.namespace
        || rule.child_rule(&child.kind).is_some_and(|spec| spec.any_namespace)
}

/// Gives a child the rule's label and field manager, and links it to its parent.
fn mark(
    rule: &ResolvedRule,
    memory: &Memory,
    inputs: &Inputs,
    parent: &Object,
    child: &Object,
) -> Result<(), WriteError> {
    let mut store = memory.store();
    let mut stored = store.stored(&child.address)?.clone();
    let label = json!({"metadata": {"labels": {marks::MANAGED_BY_LABEL: rule.name}}});
    json::merge(&mut stored.value, &label);
    stored.forget_managers();
    stored.set_applied(&rule.field_manager(), Part::Main, &label, rule.schema_of(&child.address.kind));

    // If both came from a cluster, their uids are real, and a mismatch shows that the child is an earlier parent's.
    if inputs.handwritten.contains(&parent.address) || inputs.handwritten.contains(&child.address) {
        let metadata = &mut stored.value["metadata"];
        metadata["annotations"][marks::PARENT_ANNOTATION] = ParentLink::to(parent).annotation().into();
        json::merge(metadata, &json!({"annotations": {marks::ORIGIN_ANNOTATION: null}}));
        metadata["ownerReferences"] = owner_references(rule, parent, child).into();
    }
    store.put(stored)?;
    Ok(())
}

/// The child's owners, with `parent` as its controller if the host would have made it so.
fn owner_references(rule: &ResolvedRule, parent: &Object, child: &Object) -> Vec<Value> {
    let others = child.meta.owner_references.iter().filter(|owner| owner.controller != Some(true));
    let mut owners: Vec<Value> = others.map(|owner| json!(owner)).collect();

    let Address { kind, namespace, name } = &parent.address;
    let goes_with_parent = response::ChildSettings::of(rule, child).deletion == Deletion::WithParent;
    let can_refer_to_parent = namespace.is_none() || *namespace == child.address.namespace;
    if child.controller().is_some() || (goes_with_parent && can_refer_to_parent) {
        owners.push(json!({
            "apiVersion": kind.api_version, "kind": kind.kind, "name": name, "uid": parent.meta.uid,
            "controller": true, "blockOwnerDeletion": true,
        }));
    }
    owners
}

/// Has the rule own those fields of a stored child that are as the hook wants them. The others count as drift.
fn own_matching_fields(
    rule: &ResolvedRule,
    memory: &Memory,
    child: &Child,
    is_handwritten: bool,
) -> Result<(), WriteError> {
    let mut store = memory.store();
    let mut stored = store.stored(&child.address)?.clone();
    let comparison = Comparison { normalised: child.address.kind.is_built_in(), allow_extra: true };

    // The `setOnce` fields are missing from this, so that they are owned whatever their value.
    let compared = Value::Object(child.content_without_set_once().into_owned());
    let mut owned = child.content().into_owned();
    let schema = rule.schema_of(&child.address.kind);
    retain_matching(&mut owned, &compared, &stored.value, comparison, schema);
    let mut owned = Value::Object(owned);
    let label = &stored.value["metadata"]["labels"][marks::MANAGED_BY_LABEL];
    json::merge(&mut owned, &json!({"metadata": {"labels": {marks::MANAGED_BY_LABEL: label}}}));
    stored.forget_managers();
    stored.set_applied(&rule.field_manager(), Part::Main, &owned, schema);

    if is_handwritten {
        let is_up_to_date = comparison.difference(&compared, &stored.value).is_none();
        let hash = if is_up_to_date { child.hash.as_str() } else { OUTDATED_HASH };
        stored.value["metadata"]["annotations"][marks::HASH_ANNOTATION] = hash.into();
    }
    store.put(stored)?;
    Ok(())
}

/// Keeps those of `fields` for which `stored` has the value that is `wanted`, or for which none is wanted.
fn retain_matching(fields: &mut JsonMap, wanted: &Value, stored: &Value, comparison: Comparison, schema: &Schema) {
    fields.retain(|key, inner| match inner {
        Value::Object(inner) if !inner.is_empty() && schema.field(key).structure != Structure::AtomicMap => {
            retain_matching(inner, &wanted[key], &stored[key], comparison, schema.field(key));
            !inner.is_empty()
        }
        Value::Object(inner) if inner.is_empty() => stored[key].is_object(),
        _ => wanted[key].is_null() || comparison.difference(&wanted[key], &stored[key]).is_none(),
    });
}
