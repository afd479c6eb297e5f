//! What the cluster should hold, worked out without the host.

use std::collections::BTreeMap;

use wasmcontroller_tests::*;

const RULE: &str = "
parent: {apiVersion: test.example.com/v1, kind: Widget}
children:
  - {apiVersion: v1, kind: ConfigMap}
  - {apiVersion: v1, kind: Secret, deletion: AfterFinalize}
  - {apiVersion: v1, kind: ServiceAccount, update: RollingInPlace}
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, update: Recreate}
reads: [{apiVersion: v1, kind: ConfigMap}]
module: hook.js";

pub const CHILD_KINDS: [Kind; 4] = [CONFIG_MAP, SECRET, SERVICE_ACCOUNT, ROLE];

/// A kind's name and an object's.
pub type Place = (&'static str, String);

#[derive(Default)]
pub struct Model {
    pub parents: BTreeMap<String, Parent>,
    /// In the ConfigMap that the hook looks up.
    pub setting: usize,
    pub module: usize,
    /// Objects that are not the host's, as they were made.
    pub strangers: BTreeMap<Place, Value>,
    /// The first uid seen of each child that must never be replaced.
    pub uids: BTreeMap<Place, Value>,
    names_used: usize,
}

#[derive(Default)]
pub struct Parent {
    pub uid: Value,
    /// Differs between parents that have had one name.
    pub life: String,
    /// Each names three children. None is used again, so a child that is wanted now has been since it was made.
    pub keys: Vec<String>,
    pub value: usize,
}

pub struct Desired {
    pub parent_uid: Value,
    pub stamp: String,
    /// False for the child that is recreated whenever its stamp changes.
    pub lasting: bool,
}

impl Model {
    pub fn new_name(&mut self, prefix: &str) -> String {
        self.names_used += 1;
        format!("{prefix}-{}", self.names_used)
    }

    pub fn files(&self) -> Files {
        let hook = include_str!("hook.js").replace("$MODULE", &self.module.to_string());
        [("rule.yaml", RULE), ("hook.js", &hook)].into()
    }

    pub fn stamp(&self, parent: &Parent) -> String {
        format!("{} {} {}", parent.value, self.setting, self.module)
    }

    /// Every child that should exist. A name that a stranger holds has none.
    pub fn desired(&self) -> BTreeMap<Place, Desired> {
        let mut children = BTreeMap::new();
        for (name, parent) in &self.parents {
            let mut want = |kind: Kind, name: &String, stamp: String, lasting| {
                children.insert((kind.kind, name.clone()), Desired { parent_uid: parent.uid.clone(), stamp, lasting });
            };
            for kind in [CONFIG_MAP, SECRET, SERVICE_ACCOUNT] {
                parent.keys.iter().for_each(|key| want(kind, key, self.stamp(parent), true));
            }
            want(ROLE, &parent.life, "fixed".into(), true);
            want(ROLE, name, self.stamp(parent), false);
        }
        children.retain(|place, _| !self.strangers.contains_key(place));
        children
    }
}
