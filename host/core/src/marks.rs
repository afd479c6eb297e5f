//! The names that the host stores in clusters. They can never change.

use serde::{Deserialize, Serialize};

use crate::{
    json,
    k8s::{
        kind::{Address, Kind},
        object::{Object, StringMap},
    },
};

/// Makes a ConfigMap a rule, when "true".
pub const RULE_LABEL: &str = "wasmcontroller.dev/rule";
/// On the ConfigMap `RULE.status`: the rule's name.
pub const STATUS_LABEL: &str = "wasmcontroller.dev/status-of";
/// On a CRD from a crd.yaml: the rule that may update it.
pub const INSTALLED_BY_LABEL: &str = "wasmcontroller.dev/installed-by";
/// On a child: its rule's name.
pub const MANAGED_BY_LABEL: &str = "wasmcontroller.dev/managed-by";
/// On a child: a [`ParentLink`].
pub const PARENT_ANNOTATION: &str = "wasmcontroller.dev/parent";
/// On a child: a hash of the hook's output for it.
pub const HASH_ANNOTATION: &str = "wasmcontroller.dev/hash";
/// On a child that was first made while finalizing, which has no owner reference.
pub const FINALIZING_ANNOTATION: &str = "wasmcontroller.dev/made-while-finalizing";
/// On a ControllerRevision: the children that have not moved on from it.
pub const MEMBERS_ANNOTATION: &str = "wasmcontroller.dev/members";
pub const WAVE_ANNOTATION: &str = "wasmcontroller.dev/wave";
pub const UPDATE_ANNOTATION: &str = "wasmcontroller.dev/update";
pub const DELETION_ANNOTATION: &str = "wasmcontroller.dev/deletion";

pub(crate) const MANAGER_PREFIX: &str = "wasmcontroller/";

pub fn field_manager(rule: &str) -> String {
    format!("{MANAGER_PREFIX}{rule}")
}

/// The manager of the patch that clears the way for an apply. Its entry is dropped after that apply.
pub fn repair_manager(rule: &str) -> String {
    format!("{MANAGER_PREFIX}{rule}/repair")
}

pub fn finalizer(rule: &str) -> String {
    format!("wasmcontroller.dev/{rule}")
}

/// On a parent whose conditions are one atomic list: the types in it that other writers set.
pub fn foreign_conditions_annotation(rule: &str) -> String {
    format!("foreign-conditions.wasmcontroller.dev/{rule}")
}

/// Whether an object is a rule or a rule's status. No module may make or change one.
pub fn is_rule_or_status(kind: &Kind, labels: &StringMap) -> bool {
    kind.group_kind() == ("", "ConfigMap") && labels.get(RULE_LABEL).or(labels.get(STATUS_LABEL)).is_some()
}

/// Names a child's parent, where an owner reference cannot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ParentLink {
    /// With its group: `Website.extensions.example.com`.
    pub kind: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
    pub uid: String,
}

impl ParentLink {
    pub fn to(parent: &Object) -> Self {
        let Address { kind, namespace, name } = &parent.address;
        Self { kind: qualified(kind), namespace: namespace.clone(), name: name.clone(), uid: parent.meta.uid.clone() }
    }

    pub fn of(child: &Object) -> Option<Self> {
        serde_json::from_str(child.meta.annotations.get(PARENT_ANNOTATION)?).ok()
    }

    /// Whether this is the parent at `address`, or an earlier one that had its name.
    pub fn names(&self, address: &Address) -> bool {
        let (kind, group) = self.kind.split_once('.').unwrap_or((&self.kind, ""));
        self.name == address.name && self.namespace == address.namespace && (group, kind) == address.kind.group_kind()
    }

    pub fn annotation(&self) -> String {
        json::to_sorted_string(serde_json::json!(self))
    }
}

fn qualified(kind: &Kind) -> String {
    if kind.group().is_empty() { kind.kind.clone() } else { format!("{}.{}", kind.kind, kind.group()) }
}
