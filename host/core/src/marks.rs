//! The labels, annotations, finalizers and field manager names that the host puts on objects.
//!
//! Existing clusters contain these names, so they must never change.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::{
    json,
    k8s::{
        kind::{Address, Kind},
        object::{Object, Part, StringMap},
    },
};

/// The field manager of the host's writes outside a sync: statuses, registrations, and the finalizers of ConfigMaps.
pub const HOST_FIELD_MANAGER: &str = "wasmcontroller";

/// A ConfigMap with this label set to "true" is a rule.
pub const RULE_LABEL: &str = "wasmcontroller.dev/rule";
/// On the ConfigMap `RULE.status`: the rule's name.
pub const STATUS_LABEL: &str = "wasmcontroller.dev/status-of";
/// On the ConfigMap `RULE.accepted`: the rule's name.
pub const ACCEPTED_LABEL: &str = "wasmcontroller.dev/accepted-of";
/// On the status of a tenant's rule: the namespace of the host that runs it.
pub const TENANT_LABEL: &str = "wasmcontroller.dev/tenant-of";
/// On a CRD that was installed from a crd.yaml: the name of the rule that may update it.
pub const INSTALLED_BY_LABEL: &str = "wasmcontroller.dev/installed-by";
/// On a child: its rule's name.
pub const MANAGED_BY_LABEL: &str = "wasmcontroller.dev/managed-by";
/// On a child that a host with `--shards` has written or labelled: its parent's [`crate::shard::Bucket`].
pub const BUCKET_LABEL: &str = "wasmcontroller.dev/bucket";
/// On a child: a [`ParentLink`].
pub const PARENT_ANNOTATION: &str = "wasmcontroller.dev/parent";
/// On a child: a hash of what the hook returned for it. On a CRD: a hash of its definition in crd.yaml.
pub const HASH_ANNOTATION: &str = "wasmcontroller.dev/hash";
/// On a child: an [`Origin`].
pub const ORIGIN_ANNOTATION: &str = "wasmcontroller.dev/origin";
/// On a ControllerRevision: its parent was deleted with `--cascade=orphan`.
pub const ORPHANED_ANNOTATION: &str = "wasmcontroller.dev/orphaned";
/// On a child that was created while its parent was being finalized. Such a child has no owner reference.
pub const FINALIZING_ANNOTATION: &str = "wasmcontroller.dev/made-while-finalizing";
/// On a ControllerRevision: the children that a rolling update has not yet moved to a newer ControllerRevision.
pub const MEMBERS_ANNOTATION: &str = "wasmcontroller.dev/members";
/// Set by the hook on a child: its wave. A wave is written only once the earlier waves are ready.
pub const WAVE_ANNOTATION: &str = "wasmcontroller.dev/wave";
/// Set by the hook on a child: overrides the rule's `update` for that child.
pub const UPDATE_ANNOTATION: &str = "wasmcontroller.dev/update";
/// Set by the hook on a child: overrides the rule's `deletion` for that child.
pub const DELETION_ANNOTATION: &str = "wasmcontroller.dev/deletion";
/// Set by a user to "true", on a parent or on a rule's ConfigMap.
pub const PAUSED_ANNOTATION: &str = "wasmcontroller.dev/paused";

/// On a rule's ConfigMap: delays its deletion until no parent has the rule's finalizer.
pub const RULE_FINALIZER: &str = "rules.wasmcontroller.dev/release-parents";
/// On the ConfigMap `RULE.status`: the rule's [`crate::lifecycle::managed::ManagedResources`], as JSON.
pub const MANAGED_RESOURCES_ANNOTATION: &str = "wasmcontroller.dev/reach";
/// On the ConfigMap `RULE.status`: the delete guard's [`crate::guard::Hold`], as JSON.
pub const HOLD_ANNOTATION: &str = "wasmcontroller.dev/hold";
/// On the ConfigMap `RULE.status`: the id of the hold that `deleteGuard.window` has set.
pub const WINDOW_HOLD_ANNOTATION: &str = "wasmcontroller.dev/window-hold";
/// On the ConfigMap `RULE.status`: the [`crate::explain::parent_state::FailingParents`] that have no conditions, as JSON.
pub const FAILING_PARENTS_ANNOTATION: &str = "wasmcontroller.dev/failing-parents";
/// On a rule's status: what the rule has registered with the API server, as JSON.
pub const WEBHOOKS_ANNOTATION: &str = "wasmcontroller.dev/webhooks";
/// On a rule's status: the leader's [`crate::shard::instruction::Instruction`], as JSON.
pub const SHARD_INSTRUCTION_ANNOTATION: &str = "wasmcontroller.dev/shard-instruction";
/// On a rule's status, followed by a shard's number: its [`crate::shard::report::ShardReport`], as JSON.
pub const SHARD_REPORT_ANNOTATION_PREFIX: &str = "wasmcontroller.dev/shard-report-";
/// On the leader's Lease: the [`crate::shard::layout::Layout`], as JSON.
pub const SHARD_LAYOUT_ANNOTATION: &str = "wasmcontroller.dev/shards";
/// On an APIService: `HOST_NAMESPACE/RULE`.
pub const SERVED_BY_ANNOTATION: &str = "wasmcontroller.dev/served-by";
/// On the ConfigMap `RULE.accepted`: the ConfigMap or the entry of the controllers folder that defines the rule.
pub const SOURCE_ANNOTATION: &str = "wasmcontroller.dev/source";

/// The name of every field manager that writes for a rule starts with this.
pub(crate) const MANAGER_PREFIX: &str = "wasmcontroller/";

/// The field manager of other people's entries that a rule has withdrawn from, where they would otherwise be pruned.
pub const KEEPER_MANAGER: &str = "wasmcontroller-keeper";

/// The field manager of a rule's writes.
pub fn field_manager(rule: &str) -> String {
    [MANAGER_PREFIX, rule].concat()
}

/// The field manager of a write that prepares an object for a rule's apply.
///
/// Its managedFields entry is removed once the apply has succeeded.
pub fn repair_manager(rule: &str) -> String {
    repair_manager_of(&field_manager(rule))
}

/// The same, from the name of the rule's own field manager.
pub fn repair_manager_of(manager: &str) -> String {
    format!("{manager}/repair")
}

/// The finalizer that a rule puts on its parents.
pub fn finalizer(rule: &str) -> String {
    format!("wasmcontroller.dev/{rule}")
}

/// On a parent whose `status.conditions` is an atomic list: the condition types that other field managers set.
pub fn foreign_conditions_annotation(rule: &str) -> String {
    format!("foreign-conditions.wasmcontroller.dev/{rule}")
}

/// On a parent: what the rule's `patch` or `status` has put into atomic lists and maps, which others may use too.
pub fn entries_annotation(rule: &str, part: Part) -> String {
    match part {
        Part::Main => format!("patch-entries.wasmcontroller.dev/{rule}"),
        Part::Status => format!("status-entries.wasmcontroller.dev/{rule}"),
    }
}

/// On a parent that has children from hosts in several namespaces: whether each of those hosts still runs the rule.
pub fn hosts_annotation(rule: &str) -> String {
    format!("hosts.wasmcontroller.dev/{rule}")
}

/// The keys of all the annotations that a rule may keep on a parent.
pub fn parent_annotations(rule: &str) -> [String; 4] {
    [
        foreign_conditions_annotation(rule),
        entries_annotation(rule, Part::Main),
        entries_annotation(rule, Part::Status),
        hosts_annotation(rule),
    ]
}

/// Whether an object is a rule's ConfigMap, its status or its accepted copy. A module may not create or change any.
pub fn is_part_of_a_rule(kind: &Kind, labels: &StringMap) -> bool {
    let is_config_map = kind.group_kind() == ("", "ConfigMap");
    is_config_map && [RULE_LABEL, STATUS_LABEL, ACCEPTED_LABEL].iter().any(|label| labels.get(label).is_some())
}

/// The value of [`PARENT_ANNOTATION`], which identifies a child's parent.
///
/// An owner reference is not enough: it cannot cross namespaces, and it makes the garbage collector delete the child.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ParentLink {
    /// The kind and its group, such as `Website.extensions.example.com`.
    pub kind: String,
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub uid: String,
}

impl ParentLink {
    /// The link that a child of `parent` should have.
    pub fn to(parent: &Object) -> Self {
        let Address { kind, namespace, name } = &parent.address;
        Self {
            kind: kind_with_group(kind),
            namespace: namespace.clone(),
            name: name.clone(),
            uid: parent.meta.uid.clone(),
        }
    }

    /// The link that `child` has, or `None` if its annotation is missing or malformed.
    pub fn of(child: &Object) -> Option<&Self> {
        child.parent_link.as_deref()
    }

    pub(crate) fn in_annotations(annotations: &StringMap) -> Option<Self> {
        serde_json::from_str(annotations.get(PARENT_ANNOTATION)?).ok()
    }

    /// The link to the parent whose syncs must see `child`. If that was made beside its parent and then copied to another
    /// namespace, it is the parent's copy there.
    pub fn for_syncing(child: &Object) -> Option<Cow<'_, Self>> {
        let mut link = Cow::Borrowed(Self::of(child)?);
        if link.namespace != child.address.namespace
            && Origin::of(child).is_some_and(|origin| link.namespace.as_deref() == Some(origin.namespace))
        {
            link.to_mut().namespace.clone_from(&child.address.namespace);
        }
        Some(link)
    }

    /// Whether the link points at `address`. The uid is not compared, so a deleted parent of the same name matches too.
    pub fn names(&self, address: &Address) -> bool {
        let (kind, group) = self.kind.split_once('.').unwrap_or((&self.kind, ""));
        self.name == address.name && self.namespace == address.namespace && (group, kind) == address.kind.group_kind()
    }

    /// Whether the link points at this very object.
    pub fn is_to(&self, parent: &Object) -> bool {
        self.uid == parent.meta.uid && self.names(&parent.address)
    }

    /// The link as the annotation's value. Every release writes its keys in alphabetical order.
    pub fn annotation(&self) -> String {
        json::to_string(self)
    }
}

/// The value of [`ORIGIN_ANNOTATION`], `HOST_NAMESPACE/NAMESPACE/NAME`: which host wrote a child, and where.
///
/// A child lacks it until its next write if an earlier release made it.
pub struct Origin<'a> {
    pub host_namespace: &'a str,
    /// Empty for a cluster-scoped child.
    namespace: &'a str,
    name: &'a str,
}

impl<'a> Origin<'a> {
    pub fn new(host_namespace: &'a str, child: &'a Address) -> Self {
        Self { host_namespace, namespace: child.namespace.as_deref().unwrap_or_default(), name: &child.name }
    }

    /// The origin that `child` has, or `None` if its annotation is missing or malformed.
    pub fn of(child: &'a Object) -> Option<Self> {
        let mut parts = child.annotation(ORIGIN_ANNOTATION)?.splitn(3, '/');
        Some(Self { host_namespace: parts.next()?, namespace: parts.next()?, name: parts.next()? })
    }

    /// Whether the child was written at this address. An object that has another's origin is a copy.
    pub fn is_at(&self, address: &Address) -> bool {
        self.name == address.name && self.namespace == address.namespace.as_deref().unwrap_or_default()
    }

    pub fn annotation(&self) -> String {
        format!("{}/{}/{}", self.host_namespace, self.namespace, self.name)
    }
}

fn kind_with_group(kind: &Kind) -> String {
    if kind.group().is_empty() { kind.kind.clone() } else { format!("{}.{}", kind.kind, kind.group()) }
}
