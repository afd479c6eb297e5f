//! Random rules, random responses, and the random things that happen to a cluster between syncs.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{server::OUR_MANAGER, world::World};
use crate::{
    k8s::kind::Address,
    marks::{self, ParentLink},
    testing::{self, kind, pick},
};

const UPDATES: [&str; 5] = ["InPlace", "Recreate", "OnDelete", "RollingInPlace", "RollingRecreate"];
const DELETIONS: [&str; 4] = ["WithParent", "WithParent", "AfterFinalize", "Never"];

/// Where the hook may want children. A Thing is not ready until it says so, and a ConfigMap always is.
pub fn places() -> Vec<Address> {
    let place = |(name, namespace, object)| Address::new(&kind(name), Some(namespace), object);
    let things = ["a", "b", "c"].map(|name| ("Thing", "home", name));
    things.into_iter().chain([("ConfigMap", "home", "a"), ("ConfigMap", "away", "b")]).map(place).collect()
}

pub fn random_world(mut rng: Rng) -> World {
    let mut children = ["Thing", "ConfigMap"].map(|name| {
        json!({
            "apiVersion": kind(name).api_version, "kind": name, "anyNamespace": true, "adopt": rng.u8(..4) == 0,
            "update": pick(&mut rng, &UPDATES), "deletion": pick(&mut rng, &DELETIONS), "setOnce": ["spec.once"],
        })
    });
    children[0]["readyWhen"] = json!([{"type": "Ready"}]);
    let parent = json!({"labelSelector": {"matchLabels": {"selected": "yes"}}, "decorate": rng.u8(..4) == 0});
    let mut rule = testing::rule(json!({"parent": parent, "children": children}));
    rule.finalizes = rng.bool();
    let mut world = World::new(rule, rng);
    world.edit_parent();
    world
}

fn random_response(rng: &mut Rng) -> Value {
    let mut children = Vec::new();
    for address in places() {
        let mut child = json!({"spec": {"version": rng.u8(..2), "once": rng.u8(..)}});
        for (key, values) in [
            (marks::WAVE_ANNOTATION, &["-1", "1", "2"][..]),
            (marks::UPDATE_ANNOTATION, &UPDATES),
            (marks::DELETION_ANNOTATION, &DELETIONS),
        ] {
            if rng.u8(..4) == 0 {
                child["metadata"]["annotations"][key] = pick(rng, values).into();
            }
        }
        children.extend((rng.u8(..3) > 0).then(|| address.object_with(crate::json::into_map(child))));
    }
    rng.shuffle(&mut children);
    let mut response = json!({});
    let patch = json!({"metadata": {"annotations": {rng.u8(..2).to_string(): "set"}}});
    for (key, value) in [("children", children.into()), ("status", json!({"n": rng.u8(..2)})), ("patch", patch)] {
        if rng.u8(..6) > 0 {
            response[key] = value;
        }
    }
    response
}

impl World {
    /// Lets a few things happen.
    pub fn pass_time(&mut self) {
        for _ in 0..self.rng.usize(1..4) {
            let place = pick(&mut self.rng, &places());
            match self.rng.u8(..20) {
                0..5 => self.edit_parent(),
                5..9 => places().iter().for_each(|place| self.set_ready(place, true)),
                9 => self.set_ready(&place, false),
                10..13 => self.tamper(&place),
                13..16 => self.plant_stranger(&place),
                16 => self.collect_garbage(),
                17 => self.server.patch(&self.parent_address(), &json!({"metadata": {"labels": {"selected": null}}})),
                18 => self.server.delete(&self.parent_address()),
                _ => self.delete_parent_and_orphan(),
            }
        }
    }

    pub fn edit_parent(&mut self) {
        let (sync, mut finalize) = (random_response(&mut self.rng), random_response(&mut self.rng));
        finalize["finalized"] = self.rng.bool().into();
        self.set_spec(json!({"sync": sync, "finalize": finalize}));
    }

    fn tamper(&mut self, place: &Address) {
        if self.server.objects.get(place).is_none_or(|object| self.foreign.contains(&object.meta.uid)) {
            return;
        }
        let patch = match self.rng.u8(..6) {
            0 => return self.server.delete(place),
            1 => return self.server.forget_managers(place),
            2 => json!({"metadata": {"labels": {marks::MANAGED_BY_LABEL: null}}}),
            3 => json!({"metadata": {"annotations": {marks::PARENT_ANNOTATION: null}}}),
            4 => json!({"metadata": {"ownerReferences": null}}),
            _ => json!({"spec": {"version": "edited"}}),
        };
        self.server.patch(place, &patch);
    }

    fn delete_parent_and_orphan(&mut self) {
        let Some(parent) = self.parent() else { return };
        for object in self.server.objects.clone().into_values() {
            if object.controller().is_some_and(|owner| owner.uid == parent.meta.uid) {
                self.server.patch(&object.address, &json!({"metadata": {"ownerReferences": null}}));
            }
        }
        self.server.delete(&self.parent_address());
    }

    /// Puts somebody else's object in the place of whatever is there.
    pub fn plant_stranger(&mut self, place: &Address) {
        let Some(parent) = self.parent() else { return };
        let link = ParentLink::to(&parent);
        let marked = |rule: &str, link: &ParentLink| json!({"labels": {marks::MANAGED_BY_LABEL: rule}, "annotations": {marks::PARENT_ANNOTATION: link.annotation()}});
        let controlled = |mut metadata: Value, name: &str, uid: &str| {
            let owner =
                json!({"apiVersion": "example.com/v1", "kind": "Widget", "name": name, "uid": uid, "controller": true});
            metadata["ownerReferences"] = json!([owner]);
            metadata
        };
        let sibling = ParentLink { name: "sibling".into(), uid: "sibling-uid".into(), ..link.clone() };
        let (mut place, mut is_foreign) = (place.clone(), true);
        let (manager, metadata) = match self.rng.u8(..6) {
            0 => {
                is_foreign = !self.rule.child_rule(&place.kind).unwrap().adopt;
                ("someone", json!({}))
            }
            // Another controller's, which has inherited our marks as a ReplicaSet does.
            1 => ("someone", controlled(marked("ours", &link), "other", "other-uid")),
            2 => ("wasmcontroller/theirs", controlled(marked("theirs", &link), "p", &link.uid)),
            3 => (OUR_MANAGER, marked("ours", &sibling)),
            4 => (OUR_MANAGER, controlled(marked("ours", &ParentLink { uid: "old".into(), ..link }), "p", "old")),
            _ => {
                place.name = "copy".into();
                ("someone", controlled(marked("ours", &link), "p", &link.uid))
            }
        };
        self.server.delete(&place);
        self.server.apply(&place, (manager, ""), &json!({"metadata": metadata, "spec": {"version": "theirs"}}));
        self.foreign.extend(is_foreign.then(|| self.server.objects[&place].meta.uid.clone()));
    }
}
