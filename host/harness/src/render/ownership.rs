//! Which inputs are whose children. None comes with managedFields, so what the rule owns is worked out here.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};
use wasmcontroller_core::{
    hook::{
        call::{Call, Seed},
        lookup::GrantedLookup,
        request,
        response::{self, Child, Response},
    },
    json::{self, Comparison},
    k8s::{
        kind::{Address, Kind},
        object::Object,
    },
    marks::{self, ParentLink},
    rule::{Deletion, resolved::ResolvedRule},
    sync::{gather::observe_all, observed::Observed},
};

use super::scene::Scene;
use crate::{
    memory::{Manager, Memory, owned},
    simulation::Simulation,
};

/// Marks the parents' children as the host would have.
pub async fn establish(simulation: &Simulation, memory: &Memory, scene: &Scene) -> Result<(), String> {
    let rule = &*simulation.rule;
    let objects: Vec<Arc<Object>> = memory.state().entries.values().map(|(_, object)| object.clone()).collect();
    let parents: BTreeMap<&Address, Arc<Object>> = scene
        .parents
        .iter()
        .filter_map(|parent| Some((&parent.address, memory.state().get(&parent.address)?)))
        .collect();

    let mut doubtful = BTreeMap::new();
    for object in objects.iter().filter(|object| !parents.contains_key(&object.address)) {
        let label = object.label(marks::MANAGED_BY_LABEL);
        let is_revision = rule.keeps_controller_revisions() && object.address.kind == Kind::controller_revision();
        let by_hand = scene.by_hand.contains(&object.address);
        if !(is_revision || rule.child_rule(&object.address.kind).is_some())
            || !label.map_or(by_hand, |label| label == rule.name)
        {
            continue;
        }
        if object.controller().is_some() || object.annotation(marks::PARENT_ANNOTATION).is_some() {
            if let Some(parent) = named_parent(rule, object).and_then(|parent| parents.get(&parent)) {
                mark(memory, scene, rule, parent, object)?;
            }
        } else if by_hand && !is_revision {
            let mut candidates = parents.values().filter(|parent| could_own(rule, &parent.address, &object.address));
            let is_read = rule.reads.iter().any(|read| read.kind.as_ref() == Some(&object.address.kind));
            match (candidates.next(), candidates.next()) {
                (Some(parent), None) if !is_read => mark(memory, scene, rule, parent, object)?,
                (Some(_), _) => doubtful.extend([(&object.address, object)]),
                (None, _) => {}
            }
        }
    }

    // Seeing one more child can change what a hook returns, so it is asked until it names no new one.
    let mut has_new_child = true;
    while std::mem::take(&mut has_new_child) {
        let mut all = observe_all(rule, memory).await?;
        for observed in scene.parents.iter().filter_map(|parent| all.remove(&parent.address)) {
            if observed.objects.is_empty() && doubtful.is_empty() {
                continue;
            }
            let response = ask(simulation, &observed, simulation.next_seed(&observed.parent.address)).await;
            for child in response.and_then(|response| response.children).unwrap_or_default() {
                if let Some(object) = doubtful.remove(&child.address) {
                    mark(memory, scene, rule, &observed.parent, object)?;
                    has_new_child = true;
                } else if observed.objects.contains_key(&child.address) {
                    credit(memory, &child, scene.by_hand.contains(&child.address))?;
                }
            }
        }
    }
    Ok(())
}

/// What the hook says of a parent, with nothing written. A failure is left for the sync to report.
pub async fn ask(simulation: &Simulation, observed: &Observed, seed: Seed) -> Option<Response> {
    let rule = &simulation.rule;
    let request = request::requests(rule, observed).into_iter().next()?;
    let call = Call { hook: request.hook, request: request.document, now: simulation.now(), seed };
    let lookup = GrantedLookup::new(rule.clone(), observed.parent.address.clone(), simulation.world.clone());
    let answer = simulation.hook.call(&call, Arc::new(lookup)).await.result.ok()?;
    response::check(rule, observed, &answer).ok()
}

fn named_parent(rule: &ResolvedRule, child: &Object) -> Option<Address> {
    match child.controller() {
        Some(owner) if owner.kind != rule.parent.kind => None,
        Some(owner) => Some(Address::new(&rule.parent, child.address.namespace.as_deref(), &owner.name)),
        None => rule.parent_named_by(child),
    }
}

fn could_own(rule: &ResolvedRule, parent: &Address, child: &Address) -> bool {
    parent.namespace.is_none()
        || parent.namespace == child.namespace
        || rule.child_rule(&child.kind).is_some_and(|spec| spec.any_namespace)
}

fn mark(memory: &Memory, scene: &Scene, rule: &ResolvedRule, parent: &Object, child: &Object) -> Result<(), String> {
    let mut state = memory.state();
    let mut entry = state.entry(&child.address)?;
    let label = json!({"metadata": {"labels": {marks::MANAGED_BY_LABEL: rule.name}}});
    json::merge(&mut entry.value, &label);
    entry.owned.insert(Manager::Host, json::into_map(label));

    // Between two real uids, a mismatch is a fact: the child is an earlier parent's.
    if scene.by_hand.contains(&parent.address) || scene.by_hand.contains(&child.address) {
        let metadata = &mut entry.value["metadata"];
        metadata["annotations"][marks::PARENT_ANNOTATION] = ParentLink::to(parent).annotation().into();
        let others = child.meta.owner_references.iter().filter(|owner| owner.controller != Some(true));
        let (kind, home) = (&parent.address.kind, &parent.address.namespace);
        let ours = json!({
            "apiVersion": kind.api_version, "kind": kind.kind, "name": parent.address.name, "uid": parent.meta.uid,
            "controller": true, "blockOwnerDeletion": true,
        });
        let goes_with_parent = response::ChildSettings::of(rule, child).deletion == Deletion::WithParent;
        let is_owned =
            child.controller().is_some() || goes_with_parent && (home.is_none() || *home == child.address.namespace);
        metadata["ownerReferences"] = others.map(|owner| json!(owner)).chain(is_owned.then_some(ours)).collect();
    }
    state.store(&child.address, entry).map(drop)
}

/// Has the rule own those fields of a stored child that are as the hook wants them. The others have drifted.
fn credit(memory: &Memory, child: &Child, by_hand: bool) -> Result<(), String> {
    let mut state = memory.state();
    let mut entry = state.entry(&child.address)?;
    let loosely = Comparison { normalised: child.address.kind.is_built_in(), allow_extra: true };
    let agrees = |wanted: &Value, stored: &Value| loosely.difference(wanted, stored).is_none();

    let mut fields = child.content.clone();
    let steady = Value::Object(child.steady_content().into_owned());
    owned::retain_leaves(&mut fields, &steady, &entry.value, &|wanted, stored| {
        wanted.is_null() || agrees(wanted, stored)
    });
    let mut fields = Value::Object(fields);
    let label = &entry.value["metadata"]["labels"][marks::MANAGED_BY_LABEL];
    json::merge(&mut fields, &json!({"metadata": {"labels": {marks::MANAGED_BY_LABEL: label}}}));
    entry.owned.insert(Manager::Host, json::into_map(fields));

    if by_hand {
        // Any other hash says that the host once wrote it, and that the hook has changed its mind since.
        let hash = if agrees(&steady, &entry.value) { child.hash.as_str() } else { "0" };
        entry.value["metadata"]["annotations"][marks::HASH_ANNOTATION] = hash.into();
    }
    state.store(&child.address, entry).map(drop)
}
