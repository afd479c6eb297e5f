//! Random rules, random responses, and the random things that happen to a cluster between syncs.

use fastrand::Rng;
use serde_json::{Value, json};

use super::world::{OUR_MANAGER, World};
use crate::{
    k8s::{kind::Address, object::Part},
    marks::{self, ParentLink},
    testing::{self, kind, pick},
};

const UPDATES: [&str; 5] = ["InPlace", "Recreate", "OnDelete", "RollingInPlace", "RollingRecreate"];
const DELETIONS: [&str; 4] = ["WithParent", "WithParent", "AfterFinalize", "Never"];

/// Where the hook may want children. A Thing is not ready until it says so, and a ConfigMap always is.
pub fn child_addresses() -> Vec<Address> {
    let address = |(name, namespace, object)| Address::new(&kind(name), Some(namespace), object);
    let things = ["a", "b", "c"].map(|name| ("Thing", "home", name));
    things.into_iter().chain([("ConfigMap", "home", "a"), ("ConfigMap", "away", "b")]).map(address).collect()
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
    for address in child_addresses() {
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
            let address = pick(&mut self.rng, &child_addresses());
            match self.rng.u8(..20) {
                0..5 => self.edit_parent(),
                5..9 => child_addresses().iter().for_each(|address| self.set_ready(address, true)),
                9 => self.set_ready(&address, false),
                10..13 => self.tamper(&address),
                13..16 => self.create_foreign_object(&address),
                16 => self.collect_garbage(),
                17 => self.patch(&self.parent_address(), &json!({"metadata": {"labels": {"selected": null}}})),
                18 => self.delete(&self.parent_address()),
                _ => self.delete_parent_and_orphan(),
            }
        }
    }

    pub fn edit_parent(&mut self) {
        let (sync, mut finalize) = (random_response(&mut self.rng), random_response(&mut self.rng));
        finalize["finalized"] = self.rng.bool().into();
        self.set_spec(json!({"sync": sync, "finalize": finalize}));
    }

    fn tamper(&mut self, address: &Address) {
        if self.store.objects().get(address).is_none_or(|object| self.foreign.contains(&object.meta.uid)) {
            return;
        }
        let patch = match self.rng.u8(..6) {
            0 => return self.delete(address),
            1 => return self.forget_managers(address),
            2 => json!({"metadata": {"labels": {marks::MANAGED_BY_LABEL: null}}}),
            3 => json!({"metadata": {"annotations": {marks::PARENT_ANNOTATION: null}}}),
            4 => json!({"metadata": {"ownerReferences": null}}),
            _ => json!({"spec": {"version": "edited"}}),
        };
        self.patch(address, &patch);
    }

    fn delete_parent_and_orphan(&mut self) {
        let Some(parent) = self.parent() else { return };
        for object in self.store.objects().clone().into_values() {
            if object.controller().is_some_and(|owner| owner.uid == parent.meta.uid) {
                self.patch(&object.address, &json!({"metadata": {"ownerReferences": null}}));
            }
        }
        self.delete(&self.parent_address());
    }

    /// Puts somebody else's object in the place of whatever is there.
    pub fn create_foreign_object(&mut self, address: &Address) {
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
        let (mut address, mut is_foreign) = (address.clone(), true);
        let (manager, metadata) = match self.rng.u8(..6) {
            0 => {
                is_foreign = !self.rule.child_rule(&address.kind).unwrap().adopt;
                ("someone", json!({}))
            }
            // Another controller's, which has inherited our marks as a ReplicaSet does.
            1 => ("someone", controlled(marked("ours", &link), "other", "other-uid")),
            2 => ("wasmcontroller/theirs", controlled(marked("theirs", &link), "p", &link.uid)),
            3 => (OUR_MANAGER, marked("ours", &sibling)),
            4 => (OUR_MANAGER, controlled(marked("ours", &ParentLink { uid: "old".into(), ..link }), "p", "old")),
            _ => {
                address.name = "copy".into();
                ("someone", controlled(marked("ours", &link), "p", &link.uid))
            }
        };
        self.delete(&address);
        self.store
            .apply(&address, manager, Part::Main, &json!({"metadata": metadata, "spec": {"version": "theirs"}}))
            .unwrap();
        self.foreign.extend(is_foreign.then(|| self.store.objects()[&address].meta.uid.clone()));
    }
}
