//! What users do meanwhile.

use std::{thread, time::Duration};

use wasmcontroller_tests::*;

use super::{Run, model::Parent};

const PARENTS: usize = 8;
const MOST_KEYS: usize = 3;
/// The rate of churn. Nothing waits on it.
const PAUSE: Duration = Duration::from_millis(150);
/// This parent wants a Secret whose name a stranger has. It keeps its keys, as that holds back deletes of Secrets.
const BLOCKED: &str = "blocked";

impl Run<'_> {
    pub(super) fn populate(&mut self) {
        self.add_stranger(self.test.apply(SECRET.object("taken", "stringData: {theirs: 'yes'}")));
        let labelled = "metadata: {labels: {wasmcontroller.dev/managed-by: $RULE}}";
        self.add_stranger(self.test.apply(CONFIG_MAP.object("only-labelled", labelled)));
        self.change_setting();
        self.test.rule().put(self.model.files());
        self.create_parent(BLOCKED, "taken".into());
        for number in 0..PARENTS {
            let key = self.model.new_name("key");
            self.create_parent(&format!("parent-{number}"), key);
        }
    }

    /// Copies of children, with their labels and annotations, are strangers too.
    pub(super) fn copy_children(&mut self) {
        let key = self.model.parents["parent-0"].keys[0].clone();
        for kind in [CONFIG_MAP, SECRET] {
            let original = &self.test.get(kind.named(&key))["metadata"];
            let marks = json!({"metadata": {"labels": original["labels"], "annotations": original["annotations"]}});
            self.add_stranger(self.test.create(kind.object("copy", marks)));
        }
    }

    fn add_stranger(&mut self, object: Value) {
        let Ref { kind, name, .. } = Ref::from(&object);
        self.model.strangers.insert((kind.kind, name), object);
    }

    pub(super) fn churn(&mut self, changes: usize) {
        for _ in 0..changes {
            self.change_something();
            thread::sleep(PAUSE);
        }
    }

    /// The churn goes on while the test waits.
    pub(super) fn churn_until(&mut self, what: &str, done: impl Fn(&Self) -> bool) {
        let test = self.test;
        let look = || {
            done(self) || {
                self.churn(1);
                false
            }
        };
        test.eventually(what, look, |done| *done);
    }

    fn change_something(&mut self) {
        let (name, choice) = (format!("parent-{}", self.rng.usize(..PARENTS)), self.rng.usize(..40));
        let (key, place) = (self.model.new_name("key"), self.rng.usize(..));
        let Some(parent) = self.model.parents.get_mut(&name) else {
            // The name is free once the last parent that had it has been finalized.
            if self.test.find(WIDGET.named(&name)).is_none() {
                self.create_parent(&name, key);
            }
            return;
        };
        let (place, life) = (place % parent.keys.len(), parent.life.clone());
        let old_key = parent.keys[place].clone();
        match choice {
            0 => return self.change_setting(),
            1 | 2 => return self.delete_parent(&name, Propagation::Background),
            3 => return self.delete_parent(&name, Propagation::Foreground),
            4..7 => return self.edit_child(CONFIG_MAP.named(&old_key), "metadata: {annotations: {stamp: edited}}"),
            7 => {
                return self.edit_child(ROLE.named(&life), "metadata: {labels: {wasmcontroller.dev/managed-by: null}}");
            }
            8..11 => return self.delete_child([CONFIG_MAP, SECRET, SERVICE_ACCOUNT][choice % 3].named(&old_key)),
            11..18 if parent.keys.len() < MOST_KEYS => parent.keys.push(key),
            18..25 if parent.keys.len() > 1 => drop(parent.keys.remove(place)),
            25..30 => parent.keys[place] = key,
            _ => parent.value += 1,
        }
        self.write_parent(&name);
        self.count("parents edited", 1);
    }

    fn create_parent(&mut self, name: &str, key: String) {
        let parent = Parent { life: self.model.new_name("life"), keys: vec![key], ..Parent::default() };
        self.model.parents.insert(name.to_owned(), parent);
        self.write_parent(name);
        self.count("parents created", 1);
    }

    fn write_parent(&mut self, name: &str) {
        let parent = self.model.parents.get_mut(name).unwrap();
        let spec = json!({"life": parent.life, "keys": parent.keys, "value": parent.value});
        parent.uid = self.test.apply(WIDGET.object(name, json!({"spec": spec})))["metadata"]["uid"].clone();
    }

    fn delete_parent(&mut self, name: &str, propagation: Propagation) {
        self.model.parents.remove(name);
        self.test.delete_with(WIDGET.named(name), propagation);
        self.count("parents deleted", 1);
    }

    pub(super) fn delete_every_parent(&mut self) {
        let names: Vec<String> = self.model.parents.keys().cloned().collect();
        names.iter().for_each(|name| self.delete_parent(name, Propagation::Background));
    }

    fn change_setting(&mut self) {
        self.model.setting += 1;
        let data = json!({"data": {"setting": self.model.setting.to_string()}});
        self.add_stranger(self.test.apply(CONFIG_MAP.object("settings", data)));
        self.count("changes to the looked-up object", 1);
    }

    /// The host may not have made the child yet.
    fn edit_child(&mut self, child: Ref, patch: &str) {
        let reply = self.test.write("PATCH", &self.test.path(child), "application/merge-patch+json", patch);
        self.count("children edited by others", usize::from(reply.code == 200));
    }

    fn delete_child(&mut self, child: Ref) {
        let reply = self.test.request("DELETE", &self.test.path(&child), &[], "");
        if reply.code == 200 {
            self.model.uids.remove(&(child.kind.kind, child.name));
            self.count("children deleted by others", 1);
        }
    }
}
