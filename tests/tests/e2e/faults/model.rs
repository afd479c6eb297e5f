//! What the cluster should contain, worked out without the host.

use std::collections::BTreeMap;

use wasmcontroller_tests::*;

use super::stacks::Stacks;

/// The delete guard rehearses each new module, and never holds it.
const RULE: &str = "
parent: {apiVersion: test.example.com/v1, kind: Widget}
children:
  - {apiVersion: v1, kind: ConfigMap, adopt: true}
  - {apiVersion: v1, kind: Secret, deletion: AfterFinalize}
  - {apiVersion: v1, kind: ServiceAccount, update: RollingInPlace}
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, update: Recreate}
reads: [{apiVersion: v1, kind: ConfigMap}]
deleteGuard: {count: 1000}
module: hook.js";

pub const CHILD_KINDS: [Kind; 4] = [CONFIG_MAP, SECRET, SERVICE_ACCOUNT, ROLE];

/// An object's kind and name.
pub type ObjectId = (&'static str, String);

/// When etcd is restored, this goes back to a clone that was made with the snapshot.
#[derive(Clone, Default)]
pub struct Model {
    pub parents: BTreeMap<String, Parent>,
    /// The parents that were deleted with `--cascade=orphan`, until a new parent takes the name.
    pub orphaned: BTreeMap<String, Parent>,
    /// The value in the ConfigMap that the hook looks up.
    pub setting: usize,
    /// The version of the hook.
    pub module: usize,
    /// Objects that the rule does not own, as they were created.
    pub foreign: BTreeMap<ObjectId, Value>,
    /// The first uid seen of each child that must never be replaced.
    pub uids: BTreeMap<ObjectId, Value>,
    pub stacks: Stacks,
}

#[derive(Clone, Default)]
pub struct Parent {
    pub uid: Value,
    /// Tells apart two parents that had the same name, one after the other.
    pub incarnation: String,
    /// Each key names three children. No key is reused, so a child that is wanted now was wanted since its creation.
    pub keys: Vec<String>,
    pub value: usize,
    /// None of its children has an owner reference, so none of them shows an orphan deletion.
    pub only_secrets: bool,
    /// The objects with known uids that it has been given to take over since the cluster last settled.
    pub claims: Vec<(Claim, ObjectId)>,
    /// The host may have yet to adopt or reclaim one of its children. The parent gives up no child meanwhile, because
    /// the host would rightly leave that object behind.
    pub is_taking_over: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    Adopted,
    Reclaimed,
}

pub struct Desired {
    pub parent_uid: Value,
    pub stamp: String,
    /// False for the child that is recreated whenever its stamp changes.
    pub keeps_uid: bool,
}

impl Model {
    pub fn files(&self, service: &Service) -> Files {
        let rule = format!("{RULE}\nendpoints: {{records: {{url: '{}records'}}}}", service.url());
        let hook = include_str!("hook.js").replace("$MODULE", &self.module.to_string());
        [("rule.yaml", rule), ("hook.js", hook)].into()
    }

    /// What the hook puts in the annotation `stamp`. It changes whenever one of the hook's inputs does.
    pub fn stamp(&self, parent: &Parent) -> String {
        format!("{} {} {}", parent.value, self.setting, self.module)
    }

    /// Every child that should exist. There is none where a foreign object already has the name.
    pub fn desired(&self) -> BTreeMap<ObjectId, Desired> {
        let children = self.parents.iter().flat_map(|(name, parent)| self.children_of(name, parent));
        children.filter(|(id, _)| !self.foreign.contains_key(id)).collect()
    }

    /// The children of this parent whose uids are known, and must not change.
    pub fn known_children_of(&self, name: &str, parent: &Parent) -> Vec<ObjectId> {
        self.children_of(name, parent).into_keys().filter(|id| self.uids.contains_key(id)).collect()
    }

    fn children_of(&self, name: &str, parent: &Parent) -> BTreeMap<ObjectId, Desired> {
        let mut children = BTreeMap::new();
        let mut want = |kind: Kind, name: &str, stamp: String, keeps_uid| {
            children.insert((kind.kind, name.to_owned()), Desired { parent_uid: parent.uid.clone(), stamp, keeps_uid });
        };
        parent.keys.iter().for_each(|key| want(SECRET, key, self.stamp(parent), true));
        if !parent.only_secrets {
            for kind in [CONFIG_MAP, SERVICE_ACCOUNT] {
                parent.keys.iter().for_each(|key| want(kind, key, self.stamp(parent), true));
            }
            want(ROLE, &parent.incarnation, "fixed".into(), true);
            want(ROLE, name, self.stamp(parent), false);
        }
        children
    }
}

pub fn name_of(object: &Value) -> String {
    object["metadata"]["name"].as_str().unwrap().to_owned()
}
