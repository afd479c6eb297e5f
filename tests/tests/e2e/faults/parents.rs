//! Creates and deletes the parents that churn, and the foreign objects around them.

use wasmcontroller_tests::*;

use super::{
    Occurrence, Run,
    model::{Claim, Parent},
};

pub const CHURNING_PARENTS: usize = 8;
/// Foreign objects have the names of two of this parent's children. It is never edited, because the host deletes none
/// of a parent's children of a kind while one of that kind is missing.
pub const BLOCKED: &str = "blocked";
/// These take no part in the churn, so that every run has orphans of both sorts of parent.
const ORPHANED_IN_TURN: [(&str, bool); 2] = [("every-kind", false), ("only-secrets", true)];

impl Run<'_> {
    pub(super) fn populate(&mut self) {
        let test = self.test;
        let labelled = "metadata: {labels: {wasmcontroller.dev/managed-by: $RULE}}";
        let other_owner = test.apply(CONFIG_MAP.object("only-labelled", labelled));
        // The rule may adopt a ConfigMap, but not one that has a controller. It may adopt no Secret.
        let controlled = json!({"metadata": {"ownerReferences": [owner_reference(&other_owner)]}});
        self.add_foreign_object(test.apply(CONFIG_MAP.object("taken", controlled)));
        self.add_foreign_object(test.apply(SECRET.object("taken", "stringData: {theirs: 'yes'}")));
        self.add_foreign_object(other_owner);
        self.edit_looked_up_object();
        test.rule().put(self.model.files(&self.service));

        let blocked = Parent { keys: vec!["taken".into()], ..self.new_parent() };
        self.put_parent(BLOCKED, blocked);
        for (name, only_secrets) in ORPHANED_IN_TURN {
            let parent = Parent { only_secrets, ..self.new_parent() };
            self.put_parent(name, parent);
        }
        for number in 0..CHURNING_PARENTS {
            self.create_parent(&format!("parent-{number}"));
        }
    }

    /// The host must not take a copy of a child for its own, though it has the same labels and annotations.
    pub(super) fn copy_children(&mut self) {
        let key = self.model.parents["parent-0"].keys[0].clone();
        for kind in [CONFIG_MAP, SECRET] {
            let original = &self.test.get(kind.named(&key))["metadata"];
            let marks = json!({"metadata": {"labels": original["labels"], "annotations": original["annotations"]}});
            self.add_foreign_object(self.test.create(kind.object("copy", marks)));
        }
    }

    pub(super) fn edit_looked_up_object(&mut self) {
        self.model.setting += 1;
        let data = json!({"data": {"setting": self.model.setting.to_string()}});
        self.add_foreign_object(self.test.apply(CONFIG_MAP.object("settings", data)));
    }

    fn add_foreign_object(&mut self, object: Value) {
        let Ref { kind, name, .. } = Ref::from(&object);
        self.model.foreign.insert((kind.kind, name), object);
    }

    /// Creates a parent, unless the last one of this name is still being deleted. If that one left orphans, the new one
    /// wants the same children. Returns whether it was created.
    pub(super) fn create_parent(&mut self, name: &str) -> bool {
        if self.test.find(WIDGET.named(name)).is_some() {
            return false;
        }
        let parent = match self.model.orphaned.remove(name) {
            Some(old) => {
                let orphans = self.model.known_children_of(name, &old);
                let claims = orphans.into_iter().map(|id| (Claim::Reclaimed, id)).collect();
                Parent { value: old.value + 1, claims, is_taking_over: true, ..old }
            }
            None => self.new_parent(),
        };
        self.put_parent(name, parent);
        true
    }

    fn new_parent(&mut self) -> Parent {
        Parent { incarnation: self.new_name("incarnation"), keys: vec![self.new_name("key")], ..Parent::default() }
    }

    pub(super) fn put_parent(&mut self, name: &str, mut parent: Parent) {
        let Parent { incarnation, keys, value, only_secrets, .. } = &parent;
        let spec = json!({"incarnation": incarnation, "keys": keys, "value": value, "onlySecrets": only_secrets});
        let children = keys.iter().chain([incarnation]).map(String::as_str);
        self.ownership.add_parent(WIDGET, self.test.namespace(), name, children);
        let metadata = &self.test.apply(WIDGET.object(name, json!({"spec": spec})))["metadata"];
        self.note(format!("{name} is {spec} at generation {}, uid {}", metadata["generation"], metadata["uid"]));
        if parent.uid != metadata["uid"] {
            self.parent_uids.push(metadata["uid"].as_str().unwrap().to_owned());
        }
        parent.uid = metadata["uid"].clone();
        self.model.parents.insert(name.to_owned(), parent);
    }

    pub(super) fn delete_parent(&mut self, name: &str, propagation: Propagation) {
        let parent = self.model.parents.remove(name).unwrap();
        self.test.delete_with(WIDGET.named(name), propagation);
        self.note(format!("{name} is deleted: {propagation:?}"));
        if let Propagation::Orphan = propagation {
            self.model.orphaned.insert(name.to_owned(), parent);
        }
    }

    /// Each of these parents is deleted in one episode, and created again in the next.
    pub(super) fn orphan_or_reclaim(&mut self) {
        for (name, _) in ORPHANED_IN_TURN {
            if self.model.parents.contains_key(name) {
                self.delete_parent(name, Propagation::Orphan);
            } else if self.create_parent(name) {
                self.count(Occurrence::ParentRecreated, 1);
            }
        }
    }

    /// Orphans are reclaimed first, so that nothing at all should be left.
    pub(super) fn delete_every_parent(&mut self) {
        for name in Vec::from_iter(self.model.orphaned.keys().cloned()) {
            self.create_parent(&name);
        }
        self.settle();
        for name in Vec::from_iter(self.model.parents.keys().cloned()) {
            self.delete_parent(&name, Propagation::Background);
        }
    }
}
