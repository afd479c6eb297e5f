//! Works out the RBAC permissions that the host needs to run a rule, in each namespace.

use std::collections::{BTreeMap, BTreeSet};

use wasmcontroller_core::{
    k8s::kind::{Address, Kind},
    rule::{
        ChildRule, Deletion, Rule,
        endpoints::{Endpoint, Source},
    },
    webhook::registration::api_service_address,
};
use wasmcontroller_harness::catalog::Catalog;

const READ: &[&str] = &["get", "list", "watch"];
const READ_WITHOUT_CACHE: &[&str] = &["get", "list"];
/// A server-side apply that creates an object needs both verbs.
const APPLY: &[&str] = &["create", "patch"];

/// A namespace, or `None` for the whole cluster.
pub type Scope = Option<String>;
/// The `rules` of one Role or ClusterRole: the verbs allowed on each resource.
pub type PolicyRules = BTreeMap<Resource, BTreeSet<&'static str>>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    pub group: String,
    /// The plural, with the subresource if there is one: `widgets` or `widgets/status`.
    pub resource: String,
    /// Limits the permission to the object of this name.
    pub name: Option<String>,
}

impl Resource {
    fn all(kind: &Kind) -> Self {
        Self { group: kind.group().to_owned(), resource: kind.plural.clone(), name: None }
    }

    fn subresource(kind: &Kind, subresource: &str) -> Self {
        Self { resource: format!("{}/{subresource}", kind.plural), ..Self::all(kind) }
    }

    pub fn named(kind: &Kind, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..Self::all(kind) }
    }
}

#[derive(Default)]
pub struct Permissions {
    pub by_scope: BTreeMap<Scope, PolicyRules>,
}

impl Permissions {
    /// `crds` has the names of the CRDs that the host will apply.
    pub fn for_rule(rule: &Rule, crds: &[&str], catalog: &Catalog, host_namespace: &str) -> Self {
        let mut permissions = Self::default();
        let parent = catalog.kind(rule.parent.kind_ref());
        if rule.may_sync() {
            permissions.allow_parent(rule, &parent, catalog);
        }
        for child in &rule.children {
            permissions.allow_child(rule, child, &catalog.kind(child.kind_ref()));
        }
        let may_need_witness = |child: &ChildRule| {
            let has_no_owner = child.any_namespace || child.deletion == Some(Deletion::AfterFinalize);
            has_no_owner && may_be_deleted(child, &catalog.kind(child.kind_ref()))
        };
        if rule.children.iter().any(|child| child.update.rolls()) {
            permissions.allow_controller_revisions(rule, &parent, host_namespace);
        } else if rule.children.iter().any(may_need_witness) {
            permissions.allow_witnesses(rule, &parent, host_namespace);
        }
        for read in &rule.reads {
            let kind = catalog.kind(read.kind_ref());
            let verbs = if rule.may_sync() { READ } else { READ_WITHOUT_CACHE };
            permissions.allow(&watched_scopes(rule, &kind, read.any_namespace), Resource::all(&kind), verbs);
        }
        for source in rule.endpoints.values().flat_map(Endpoint::sources) {
            permissions.allow_credential(rule, source, host_namespace);
        }
        for name in crds {
            // RBAC cannot limit a POST by name. It can limit an apply that creates, which has the name in its URL.
            permissions.allow(&[None], Resource::named(&Kind::crd(), name), &[APPLY, &["get"]].concat());
        }
        if let Some(api) = &rule.api {
            let Address { kind, name, .. } = api_service_address(&api.served_kind());
            permissions.allow(&[None], Resource::named(&kind, &name), &[APPLY, &["get", "delete"]].concat());
        }
        permissions
    }

    fn allow_parent(&mut self, rule: &Rule, parent: &Kind, catalog: &Catalog) {
        let scopes = watched_scopes(rule, parent, false);
        self.allow(&scopes, Resource::all(parent), READ);
        // Any hook may return a patch for the parent, or a child that makes the host add a finalizer to the parent.
        self.allow(&scopes, Resource::all(parent), &["patch"]);
        if rule.parent.delete {
            self.allow(&scopes, Resource::all(parent), &["delete"]);
        }
        if catalog.has_status(parent) {
            self.allow(&scopes, Resource::subresource(parent, "status"), &["patch"]);
        }
        if !rule.children.is_empty() {
            // Setting blockOwnerDeletion needs this where OwnerReferencesPermissionEnforcement is on, as in OpenShift.
            self.allow(&scopes, Resource::subresource(parent, "finalizers"), &["update"]);
        }
        let event = Kind::new("events.k8s.io/v1", "Event", "events", true);
        self.allow(&scopes_beside_parents(rule, parent, "default"), Resource::all(&event), &["create"]);
    }

    fn allow_child(&mut self, rule: &Rule, child: &ChildRule, kind: &Kind) {
        let scopes = watched_scopes(rule, kind, child.any_namespace);
        self.allow(&scopes, Resource::all(kind), &[READ, APPLY].concat());
        if child.write_status {
            self.allow(&scopes, Resource::subresource(kind, "status"), &["patch"]);
        }
        if may_be_deleted(child, kind) {
            self.allow(&scopes, Resource::all(kind), &["delete"]);
        }
    }

    fn allow_credential(&mut self, rule: &Rule, source: Source<'_>, host_namespace: &str) {
        let beside_rule = vec![Some(host_namespace.to_owned())];
        let beside_parents = watched_scopes(rule, &Kind::secret(), false);
        let (scopes, resource) = match source {
            Source::ConfigMap(name) => (beside_rule, Resource::named(&Kind::config_map(), name)),
            Source::Secret(name) => (beside_rule, Resource::named(&Kind::secret(), name)),
            Source::ParentSecret(_) if source.differs_by_parent() => (beside_parents, Resource::all(&Kind::secret())),
            Source::ParentSecret(name) => (beside_parents, Resource::named(&Kind::secret(), name)),
        };
        self.allow(&scopes, resource, &["get"]);
    }

    /// A rolling update keeps its progress in ControllerRevisions.
    fn allow_controller_revisions(&mut self, rule: &Rule, parent: &Kind, host_namespace: &str) {
        let resource = Resource::all(&Kind::controller_revision());
        self.allow(&watched_scopes(rule, parent, false), resource, &["list", "watch"]);
        self.allow_witnesses(rule, parent, host_namespace);
    }

    /// A parent whose children have no owner references gets a ControllerRevision, to show an orphan deletion.
    fn allow_witnesses(&mut self, rule: &Rule, parent: &Kind, host_namespace: &str) {
        let scopes = scopes_beside_parents(rule, parent, host_namespace);
        self.allow(&scopes, Resource::all(&Kind::controller_revision()), &[APPLY, &["get", "delete"]].concat());
    }

    fn allow(&mut self, scopes: &[Scope], resource: Resource, verbs: &[&'static str]) {
        for scope in scopes {
            let rules = self.by_scope.entry(scope.clone()).or_default();
            rules.entry(resource.clone()).or_default().extend(verbs);
        }
    }
}

/// Where the host watches a kind for this rule.
fn watched_scopes(rule: &Rule, kind: &Kind, any_namespace: bool) -> Vec<Scope> {
    rule.namespaces.scopes(kind, any_namespace).into_iter().map(|scope| scope.map(str::to_owned)).collect()
}

/// Where the host creates objects that go in their parent's namespace, or in `fallback` if the parent has none.
fn scopes_beside_parents(rule: &Rule, parent: &Kind, fallback: &str) -> Vec<Scope> {
    if parent.namespaced { watched_scopes(rule, parent, false) } else { vec![Some(fallback.to_owned())] }
}

/// Whether the host may ever delete such a child, to prune it or to recreate it.
fn may_be_deleted(child: &ChildRule, kind: &Kind) -> bool {
    let is_never_pruned = match child.deletion {
        Some(deletion) => deletion == Deletion::Never,
        None => kind.contains_other_objects(),
    };
    !is_never_pruned || child.update.recreates()
}
