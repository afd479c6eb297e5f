//! What the cluster should contain, worked out without the host.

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

/// An object's kind and name.
pub type ObjectId = (&'static str, String);

#[derive(Default)]
pub struct Model {
    pub parents: BTreeMap<String, Parent>,
    /// The value in the ConfigMap that the hook looks up.
    pub setting: usize,
    /// The version of the hook.
    pub module: usize,
    /// Objects that the rule does not own, as they were created.
    pub foreign: BTreeMap<ObjectId, Value>,
    /// The first uid seen of each child that must never be replaced.
    pub uids: BTreeMap<ObjectId, Value>,
    names_used: usize,
}

#[derive(Default)]
pub struct Parent {
    pub uid: Value,
    /// Tells apart two parents that had the same name, one after the other.
    pub incarnation: String,
    /// Each key names three children. No key is reused, so a child that is wanted now was wanted since its creation.
    pub keys: Vec<String>,
    pub value: usize,
}

pub struct Desired {
    pub parent_uid: Value,
    pub stamp: String,
    /// False for the child that is recreated whenever its stamp changes.
    pub keeps_uid: bool,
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

    /// What the hook puts in the annotation `stamp`. It changes whenever one of the hook's inputs does.
    pub fn stamp(&self, parent: &Parent) -> String {
        format!("{} {} {}", parent.value, self.setting, self.module)
    }

    /// Every child that should exist. There is none where a foreign object already has the name.
    pub fn desired(&self) -> BTreeMap<ObjectId, Desired> {
        let mut children = BTreeMap::new();
        for (name, parent) in &self.parents {
            let mut want = |kind: Kind, name: &String, stamp: String, keeps_uid| {
                children
                    .insert((kind.kind, name.clone()), Desired { parent_uid: parent.uid.clone(), stamp, keeps_uid });
            };
            for kind in [CONFIG_MAP, SECRET, SERVICE_ACCOUNT] {
                parent.keys.iter().for_each(|key| want(kind, key, self.stamp(parent), true));
            }
            want(ROLE, &parent.incarnation, "fixed".into(), true);
            want(ROLE, name, self.stamp(parent), false);
        }
        children.retain(|id, _| !self.foreign.contains_key(id));
        children
    }
}
