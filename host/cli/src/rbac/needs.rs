//! The requests that the host makes for a rule, by namespace.

use std::collections::{BTreeMap, BTreeSet};

use wasmcontroller_core::{
    k8s::kind::Kind,
    rule::{ChildRule, Deletion, Rule},
};
use wasmcontroller_harness::catalog::Catalog;

const READ: &[&str] = &["get", "list", "watch"];
/// Creating by apply takes both verbs.
const APPLY: &[&str] = &["create", "patch"];

/// A namespace, or the whole cluster.
pub type Scope = Option<String>;
pub type Rights = BTreeMap<Target, BTreeSet<&'static str>>;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub group: String,
    pub resource: String,
    pub name: Option<String>,
}

#[derive(Default)]
pub struct Needs(pub BTreeMap<Scope, Rights>);

impl Target {
    pub fn all(group: &str, resource: &str) -> Self {
        Self { group: group.to_owned(), resource: resource.to_owned(), name: None }
    }

    pub fn one(kind: &Kind, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..Self::all(kind.group(), &kind.plural) }
    }
}

impl Needs {
    /// `crds` names those that the host is to apply.
    pub fn of(rule: &Rule, crds: &[&str], catalog: &Catalog, host_namespace: &str) -> Self {
        let mut needs = Self::default();
        let mut on = |kind: &Kind, subresource: &str, scopes: &[Scope], verbs: &[&'static str]| {
            for scope in scopes {
                needs.add(scope.clone(), Target::all(kind.group(), &format!("{}{subresource}", kind.plural)), verbs);
            }
        };
        let watched = |kind: &Kind, any_namespace: bool| -> Vec<Scope> {
            rule.namespaces.scopes(kind, any_namespace).into_iter().map(|scope| scope.map(str::to_owned)).collect()
        };

        let parent = catalog.kind(rule.parent.kind_ref());
        let parents = watched(&parent, false);
        // Any hook may return a patch, or a child that calls for a finalizer.
        on(&parent, "", &parents, &[READ, &["patch"]].concat());
        if catalog.has_status(&parent) {
            on(&parent, "/status", &parents, &["patch"]);
        }
        if !rule.children.is_empty() {
            // Where OwnerReferencesPermissionEnforcement is on, as in OpenShift, blockOwnerDeletion takes this.
            on(&parent, "/finalizers", &parents, &["update"]);
        }
        let beside_parents =
            |otherwise: &str| if parent.namespaced { parents.clone() } else { vec![Some(otherwise.into())] };
        on(&Kind::new("events.k8s.io/v1", "Event", "events", true), "", &beside_parents("default"), &["create"]);

        for child in &rule.children {
            let kind = catalog.kind(child.kind_ref());
            let delete: &[&str] = if is_ever_deleted(child, &kind) { &["delete"] } else { &[] };
            on(&kind, "", &watched(&kind, child.any_namespace), &[READ, APPLY, delete].concat());
        }
        if rule.children.iter().any(|child| child.update.rolls()) {
            let revision = Kind::controller_revision();
            on(&revision, "", &parents, &["list", "watch"]);
            on(&revision, "", &beside_parents(host_namespace), &[APPLY, &["get", "delete"]].concat());
        }
        for read in &rule.reads {
            let kind = catalog.kind(read.kind_ref());
            on(&kind, "", &watched(&kind, read.any_namespace), READ);
        }
        for name in crds {
            // Unlike a POST, an apply that creates has a name for RBAC to check.
            needs.add(None, Target::one(&Kind::crd(), name), &[APPLY, &["get"]].concat());
        }
        needs
    }

    pub fn add(&mut self, scope: Scope, target: Target, verbs: &[&'static str]) {
        self.0.entry(scope).or_default().entry(target).or_default().extend(verbs);
    }
}

fn is_ever_deleted(child: &ChildRule, kind: &Kind) -> bool {
    let kept = child.deletion.map_or(kind.contains_other_objects(), |deletion| deletion == Deletion::Never);
    !kept || child.update.recreates()
}
