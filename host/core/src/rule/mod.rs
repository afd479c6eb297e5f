//! The types of rule.yaml, which says what a controller watches and what it may own and read.
//!
//! [`Rule::parse`] reads and validates the file. [`resolved::ResolvedRule`] adds the results of API discovery.
//! The doc comments of the `JsonSchema` types are the descriptions in schemas/rule.json, which users see in editors.

pub mod admission;
pub mod api;
pub mod crd;
pub mod endpoints;
mod namespaces;
mod ready_when;
pub mod resolved;
mod short_schema;
mod units;
mod validate;

use std::{collections::BTreeMap, time::Duration};

pub use namespaces::Namespaces;
pub use ready_when::{ConditionCheck, ReadyWhen};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
pub use short_schema::{MetadataSchema, ShortSchema};
pub use units::{ByteSize, Period, UnitError};

use self::{admission::Admission, api::ApiRule, endpoints::Endpoint};
use crate::{
    hook::call::{Hook, HookName},
    k8s::selector::{AnnotationSelector, LabelSelector},
    metacontroller::Original,
    tenant,
    yaml::{self, SourceError},
};

/// A controller's rule.yaml.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rule {
    /// The rule's identity, a DNS label. Defaults to the name of its ConfigMap, folder or file.
    pub name: Option<String>,
    /// Earlier names of this rule. It takes over their children, fields and finalizers, once no such rule exists.
    #[serde(default)]
    pub formerly: Vec<String>,
    /// A rule with `api` needs none.
    #[schemars(with = "Option<ParentRule>")]
    pub parent: ParentRule,
    /// The kinds that the hook may return.
    #[serde(default)]
    pub children: Vec<ChildRule>,
    /// The kinds that the hook may look up.
    #[serde(default)]
    pub reads: Vec<ReadRule>,
    /// The services outside the cluster that the hook may read and send requests to, by name.
    #[serde(default)]
    pub endpoints: BTreeMap<String, Endpoint>,
    #[serde(default)]
    pub admission: Admission,
    /// Calls `convert` between the versions of the parent's CRD, which must be in crd.yaml.
    #[serde(default)]
    pub conversion: bool,
    pub api: Option<ApiRule>,
    /// A file beside the rule, `file:NAME.wasm` in the host's controllers folder, or `oci://REF`.
    pub module: String,
    /// A Secret beside the rule, with credentials for the module's registry.
    pub pull_secret: Option<String>,
    /// The hooks that the module implements, if it is a WASI command. Defaults to `[sync]`.
    pub hooks: Option<Vec<HookName>>,
    /// Limits the rule to parents in these namespaces. Empty means all namespaces.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub namespaces: Namespaces,
    /// Settings that are passed to the hook in every request.
    #[serde(default)]
    pub config: Map<String, Value>,
    /// Syncs every parent this often, even if nothing changed.
    pub resync: Option<Period>,
    /// The parent's fields whose changes are rolled out gradually, to children with a rolling `update`.
    #[serde(default = "default_revision_fields")]
    pub revision_fields: Vec<String>,
    #[serde(default)]
    pub limits: Limits,
    /// A service account in the host's namespace. The host impersonates it for the rule's reads and writes.
    pub service_account: Option<String>,
    #[serde(default)]
    pub delete_guard: DeleteGuard,
    /// The Metacontroller controller that `import` made this rule from. The hook uses Metacontroller's protocol.
    pub metacontroller: Option<Original>,
    /// The CRD that [`Rule::parse`] made of `parent.schema`.
    #[serde(skip)]
    pub crd: Option<Value>,
    /// The namespace that [`crate::tenant::confine`] has confined it to.
    #[serde(skip)]
    pub tenant: Option<String>,
}

/// The kind that the rule watches.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ParentRule {
    pub api_version: String,
    pub kind: Option<String>,
    /// The plural name, in place of `kind`.
    pub resource: Option<String>,
    /// Defines the kind, in place of a crd.yaml.
    pub schema: Option<ShortSchema>,
    /// Limits the rule to parents of these names.
    pub names: Option<Vec<String>>,
    #[serde(default)]
    pub label_selector: LabelSelector,
    #[serde(default)]
    pub annotation_selector: AnnotationSelector,
    /// Another controller owns this kind, so the host adds nothing to its status. Always true for built-in kinds.
    #[serde(default)]
    pub decorate: bool,
    /// The paths in the parent that the hook's `patch` may set.
    #[serde(default = "default_patch")]
    pub patch: Vec<String>,
    /// A change to the parent's status alone causes no sync.
    #[serde(default)]
    pub ignore_status_changes: bool,
    /// Lets the hook return `deleteParent: true`.
    #[serde(default)]
    pub delete: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ChildRule {
    pub api_version: String,
    pub kind: Option<String>,
    /// The plural name, in place of `kind`.
    pub resource: Option<String>,
    #[serde(default)]
    pub update: Update,
    /// Defaults to Never for Namespaces and CRDs, and to WithParent for other kinds.
    pub deletion: Option<Deletion>,
    /// The conditions that make a child ready, in place of its kind's default, or `always`.
    pub ready_when: Option<ReadyWhen>,
    /// Fields that are set at creation, and never repaired or removed.
    #[serde(default)]
    pub set_once: Vec<String>,
    /// Adopts an existing object that has a child's name, if no other controller owns it.
    #[serde(default)]
    pub adopt: bool,
    /// Lets a namespaced parent own children of this kind that are in other namespaces or cluster-scoped.
    #[serde(default)]
    pub any_namespace: bool,
    /// Lets the rule run while this kind is not installed in the cluster.
    #[serde(default)]
    pub optional: bool,
    /// A change to a child's status alone causes no sync, unless it changes the child's readiness.
    #[serde(default)]
    pub ignore_status_changes: bool,
    /// At and under these paths, `null` is sent as it is, and does not stand for a key that is not set.
    #[serde(default)]
    pub keep_nulls: Vec<String>,
    /// Writes the `status` that the hook returns for a child, which is otherwise ignored.
    #[serde(default)]
    pub write_status: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReadRule {
    pub api_version: String,
    pub kind: Option<String>,
    /// The plural name, in place of `kind`.
    pub resource: Option<String>,
    /// Lets a namespaced parent's hook look up this kind in other namespaces.
    #[serde(default)]
    pub any_namespace: bool,
}

/// What happens to a child when the hook's output for it changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Update {
    #[default]
    InPlace,
    Recreate,
    OnDelete,
    RollingInPlace,
    RollingRecreate,
}

/// What happens to a child when its parent is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Deletion {
    WithParent,
    AfterFinalize,
    Never,
}

/// The memory and time that one call to the hook may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Limits {
    pub memory: ByteSize,
    pub timeout: Period,
}

impl Limits {
    pub fn capped_at(self, caps: Self) -> Self {
        Self { memory: self.memory.min(caps.memory), timeout: self.timeout.min(caps.timeout) }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory: ByteSize(64 << 20), timeout: Period(Duration::from_secs(5)) }
    }
}

/// Holds a new revision that would delete more than both `count` and `percent` of the rule's children.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct DeleteGuard {
    pub count: u32,
    pub percent: f64,
    /// Also holds the deletes that no edit of a parent caused, once as many fall within this time.
    pub window: Option<Period>,
    /// The id of a hold, as the rule's status shows it. Setting it lets what was held go ahead.
    pub approve: Option<String>,
}

impl Default for DeleteGuard {
    fn default() -> Self {
        Self { count: 10, percent: 20.0, window: None, approve: None }
    }
}

impl DeleteGuard {
    /// Whether deleting `deletes` of the rule's `children` is over both thresholds.
    pub fn is_exceeded_by(&self, deletes: usize, children: usize) -> bool {
        let is_over_count = deletes > self.count as usize;
        let is_over_percent = deletes as f64 * 100.0 > self.percent * children as f64;
        is_over_count && is_over_percent
    }
}

fn default_revision_fields() -> Vec<String> {
    vec!["spec".into()]
}

fn default_patch() -> Vec<String> {
    vec!["metadata.labels".into(), "metadata.annotations".into()]
}

impl Rule {
    /// Parses and validates a rule.yaml. `file` is the name to use in errors.
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Self, SourceError> {
        let mut document = yaml::read_one(file, bytes)?;
        // What a rule's hooks may look up goes by its parent's kind, so the served kind stands in for a missing one.
        if document.value["parent"].is_null() && document.value["api"].is_object() {
            let ApiRule { api_version, kind, .. } = document.field("api").parse()?;
            document.value["parent"] = json!({"apiVersion": api_version, "kind": kind});
        }
        let mut rule: Self = document.parse()?;
        validate::validate(&rule).map_err(|error| document.error_at(&error.pointer, error.cause.to_string()))?;
        let crd = rule.parent.schema.as_ref().map(|schema| schema.to_crd(&rule)).transpose();
        rule.crd = crd.map_err(|mistake| document.error_at(&mistake.pointer, mistake.message))?;
        Ok(rule)
    }

    /// The hooks with which it answers the API server.
    pub fn webhooks(&self) -> Vec<HookName> {
        let admission = Admission::HOOKS.into_iter().filter(|hook| self.admission.of(*hook).is_some());
        admission
            .chain(self.conversion.then_some(HookName::Convert))
            .chain(self.api.as_ref().map(|_| HookName::Query))
            .collect()
    }

    /// The hooks that its module must have.
    pub fn required_hooks(&self) -> Vec<HookName> {
        let mut hooks = self.webhooks();
        if hooks.is_empty() || !self.children.is_empty() {
            hooks.insert(0, HookName::Sync);
        }
        hooks
    }

    /// False for a rule that only serves a kind.
    pub fn has_parent(&self) -> bool {
        self.api.as_ref().is_none_or(|api| api.kind_ref() != self.parent.kind_ref())
    }

    /// False if rule.yaml alone shows that it only answers the API server.
    pub fn may_sync(&self) -> bool {
        self.has_parent() && self.hooks.as_ref().is_none_or(|hooks| hooks.contains(&HookName::Sync))
    }

    /// Whether it syncs its parents with this module, and does not only answer the API server.
    pub fn syncs_with(&self, module: &dyn Hook) -> bool {
        self.has_parent() && module.implements(HookName::Sync)
    }

    /// Whether some children may have no owner reference, so that the host must delete them, not the garbage collector.
    pub fn has_host_deleted_children(&self) -> bool {
        self.children.iter().any(|child| child.any_namespace || child.deletion == Some(Deletion::AfterFinalize))
    }

    /// What its labels, finalizer and field manager are named for, if its own name is `name`.
    pub fn name_in_marks(&self, name: &str) -> String {
        self.tenant.as_ref().map_or_else(|| name.to_owned(), |namespace| tenant::name_in_marks(namespace, name))
    }

    /// `name` and then the rule's earlier names. A child's label may have any of them.
    pub fn all_names<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        std::iter::once(name).chain(self.former_names(name))
    }

    /// `name` is the rule's own, which a ConfigMap may have given it, and which is never a former one.
    pub fn former_names<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.formerly.iter().map(String::as_str).filter(move |former| *former != name)
    }

    /// Whether the rule names a kind of this API version other than as an `optional` child.
    pub fn requires(&self, api_version: &str) -> bool {
        self.parent.api_version == api_version
            || self.children.iter().any(|child| child.api_version == api_version && !child.optional)
            || self.reads.iter().any(|read| read.api_version == api_version)
    }

    /// Every kind that the rule names: the parent's, the children's, then those it reads.
    pub fn kind_refs(&self) -> impl Iterator<Item = KindRef<'_>> {
        std::iter::once(self.parent.kind_ref())
            .chain(self.children.iter().map(ChildRule::kind_ref))
            .chain(self.reads.iter().map(ReadRule::kind_ref))
    }
}

impl Update {
    /// Whether children are updated gradually rather than all at once.
    pub fn rolls(self) -> bool {
        matches!(self, Self::RollingInPlace | Self::RollingRecreate)
    }

    /// Whether a child is updated by deleting it and creating it again.
    pub fn recreates(self) -> bool {
        matches!(self, Self::Recreate | Self::RollingRecreate)
    }
}

/// A kind as a rule names it: by `kind` or by `resource`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KindRef<'a> {
    pub api_version: &'a str,
    pub kind: Option<&'a str>,
    pub resource: Option<&'a str>,
}

impl std::fmt::Display for KindRef<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.kind.or(self.resource).unwrap_or_default(), self.api_version)
    }
}

// Each of these types declares `apiVersion`, `kind` and `resource` itself. A shared struct would need serde's
// `flatten`, which does not work together with `deny_unknown_fields`.
macro_rules! impl_kind_ref {
    ($($entry:ty),*) => {$(
        impl $entry {
            pub fn kind_ref(&self) -> KindRef<'_> {
                KindRef {
                    api_version: &self.api_version,
                    kind: self.kind.as_deref(),
                    resource: self.resource.as_deref(),
                }
            }
        }
    )*};
}
impl_kind_ref!(ParentRule, ChildRule, ReadRule);

#[cfg(test)]
mod tests;
