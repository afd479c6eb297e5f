//! The changes that users make to parents and children while the faults happen.

use std::{iter, thread, time::Duration};

use fastrand::Rng;
use wasmcontroller_tests::*;

use super::{Occurrence, Run, model::Parent, shuffled::Shuffled};

const PARENTS: usize = 8;
const MOST_KEYS: usize = 3;
/// The rate of churn. Nothing waits on it.
const PAUSE: Duration = Duration::from_millis(150);
/// This parent wants a Secret whose name a foreign object has. It is never edited, because the host deletes none of a
/// parent's Secrets while one is missing.
const BLOCKED: &str = "blocked";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    EditLookedUpObject,
    DeleteParentInBackground,
    DeleteParentInForeground,
    EditChild,
    RemoveChildsLabel,
    DeleteChild,
    AddKey,
    RemoveKey,
    ReplaceKey,
    EditValue,
}

impl Change {
    /// How often each change is tried, in every forty.
    pub const WEIGHTS: [(Self, usize); 10] = [
        (Self::EditLookedUpObject, 1),
        (Self::DeleteParentInBackground, 2),
        (Self::DeleteParentInForeground, 1),
        (Self::EditChild, 3),
        (Self::RemoveChildsLabel, 1),
        (Self::DeleteChild, 3),
        (Self::AddKey, 7),
        (Self::RemoveKey, 7),
        (Self::ReplaceKey, 5),
        (Self::EditValue, 10),
    ];

    pub fn shuffled(rng: Rng) -> Shuffled<Self> {
        let changes: Vec<Self> =
            Self::WEIGHTS.into_iter().flat_map(|(change, weight)| iter::repeat_n(change, weight)).collect();
        Shuffled::new(&changes, rng)
    }
}

impl Run<'_> {
    pub(super) fn populate(&mut self) {
        self.add_foreign_object(self.test.apply(SECRET.object("taken", "stringData: {theirs: 'yes'}")));
        let labelled = "metadata: {labels: {wasmcontroller.dev/managed-by: $RULE}}";
        self.add_foreign_object(self.test.apply(CONFIG_MAP.object("only-labelled", labelled)));
        self.edit_looked_up_object();
        self.test.rule().put(self.model.files());
        self.create_parent(BLOCKED, "taken".into());
        for number in 0..PARENTS {
            let key = self.model.new_name("key");
            self.create_parent(&format!("parent-{number}"), key);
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

    fn add_foreign_object(&mut self, object: Value) {
        let Ref { kind, name, .. } = Ref::from(&object);
        self.model.foreign.insert((kind.kind, name), object);
    }

    pub(super) fn churn(&mut self, changes: usize) {
        for _ in 0..changes {
            self.change_something();
            thread::sleep(PAUSE);
        }
    }

    /// Keeps making changes until `done`.
    pub(super) fn churn_until(&mut self, what: &str, done: impl Fn(&Self) -> bool) {
        let test = self.test;
        let look = || {
            let is_done = done(self);
            if !is_done {
                self.churn(1);
            }
            is_done
        };
        test.eventually(what, look, |done| *done);
    }

    fn change_something(&mut self) {
        let name = format!("parent-{}", self.rng.usize(..PARENTS));
        if self.model.parents.contains_key(&name) {
            let change = self.changes.draw();
            if let Some(made) = self.make_change(&name, change) {
                self.count(Occurrence::Change(made), 1);
            }
        } else if self.test.find(WIDGET.named(&name)).is_none() {
            // The last parent that had this name has been finalized.
            let key = self.model.new_name("key");
            self.create_parent(&name, key);
            self.count(Occurrence::ParentRecreated, 1);
        }
    }

    /// Returns the change that took effect. There is none if it concerns a child that the host has yet to create.
    fn make_change(&mut self, name: &str, change: Change) -> Option<Change> {
        let parent = &self.model.parents[name];
        let index = self.rng.usize(..parent.keys.len());
        let (key, incarnation) = (parent.keys[index].clone(), parent.incarnation.clone());
        match change {
            Change::EditLookedUpObject => self.edit_looked_up_object(),
            Change::DeleteParentInBackground => self.delete_parent(name, Propagation::Background),
            Change::DeleteParentInForeground => self.delete_parent(name, Propagation::Foreground),
            Change::EditChild => {
                let patch = "metadata: {annotations: {stamp: edited}}";
                return self.try_patch(CONFIG_MAP.named(&key), patch).then_some(change);
            }
            Change::RemoveChildsLabel => {
                let patch = "metadata: {labels: {wasmcontroller.dev/managed-by: null}}";
                return self.try_patch(ROLE.named(&incarnation), patch).then_some(change);
            }
            Change::DeleteChild => {
                let kind = [CONFIG_MAP, SECRET, SERVICE_ACCOUNT][self.rng.usize(..3)];
                return self.try_delete_child(kind.named(&key)).then_some(change);
            }
            Change::AddKey | Change::RemoveKey | Change::ReplaceKey | Change::EditValue => {
                return Some(self.edit_parent(name, change, index));
            }
        }
        Some(change)
    }

    /// Edits the value instead if the parent would get too many keys, or none. Returns the change that it made.
    fn edit_parent(&mut self, name: &str, mut change: Change, key_index: usize) -> Change {
        let new_key = self.model.new_name("key");
        let parent = self.model.parents.get_mut(name).unwrap();
        match change {
            Change::AddKey if parent.keys.len() < MOST_KEYS => parent.keys.push(new_key),
            Change::RemoveKey if parent.keys.len() > 1 => drop(parent.keys.remove(key_index)),
            Change::ReplaceKey => parent.keys[key_index] = new_key,
            _ => {
                parent.value += 1;
                change = Change::EditValue;
            }
        }
        self.write_parent(name);
        change
    }

    fn create_parent(&mut self, name: &str, key: String) {
        let parent = Parent { incarnation: self.model.new_name("incarnation"), keys: vec![key], ..Parent::default() };
        self.model.parents.insert(name.to_owned(), parent);
        self.write_parent(name);
    }

    fn write_parent(&mut self, name: &str) {
        let parent = self.model.parents.get_mut(name).unwrap();
        let spec = json!({"incarnation": parent.incarnation, "keys": parent.keys, "value": parent.value});
        parent.uid = self.test.apply(WIDGET.object(name, json!({"spec": spec})))["metadata"]["uid"].clone();
    }

    fn delete_parent(&mut self, name: &str, propagation: Propagation) {
        self.model.parents.remove(name);
        self.test.delete_with(WIDGET.named(name), propagation);
    }

    pub(super) fn delete_every_parent(&mut self) {
        let names: Vec<String> = self.model.parents.keys().cloned().collect();
        for name in names {
            self.delete_parent(&name, Propagation::Background);
        }
    }

    fn edit_looked_up_object(&mut self) {
        self.model.setting += 1;
        let data = json!({"data": {"setting": self.model.setting.to_string()}});
        self.add_foreign_object(self.test.apply(CONFIG_MAP.object("settings", data)));
    }

    /// Returns whether the child existed.
    fn try_patch(&self, child: Ref, patch: &str) -> bool {
        self.test.write("PATCH", &self.test.path(child), "application/merge-patch+json", patch).code == 200
    }

    /// Returns whether the child existed.
    fn try_delete_child(&mut self, child: Ref) -> bool {
        let existed = self.test.request("DELETE", &self.test.path(&child), &[], "").code == 200;
        if existed {
            self.model.uids.remove(&(child.kind.kind, child.name));
        }
        existed
    }
}
