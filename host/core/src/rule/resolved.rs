//! A rule combined with what API discovery says about its kinds, and the questions that a sync asks of it.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use crate::{
    k8s::{
        kind::{Address, Kind},
        object::{Object, Part, StringMap},
        readiness::{Readiness, readiness},
        schema::Schema,
        selector::{Selector, SelectorError},
        status_schema::StatusSchema,
    },
    marks::{self, ParentLink},
    rule::{ChildRule, KindRef, ReadRule, Rule},
    sync::{pause::Pausing, predecessor::Predecessor},
};

/// A rule whose parent kind the cluster serves.
#[derive(Clone, Debug, PartialEq)]
pub struct ResolvedRule {
    /// As it is in the rule's marks, which for a tenant's rule is `RULE.HASH`.
    pub name: String,
    /// The parsed rule.yaml.
    pub spec: Arc<Rule>,
    /// Where the rule and its Secrets are. For a tenant's rule, that is the tenant's namespace.
    pub host_namespace: String,
    pub parent: Arc<Kind>,
    pub status: StatusSchema,
    pub children: Vec<Declared<ChildRule>>,
    pub reads: Vec<Declared<ReadRule>>,
    /// Whether the module has a `finalize` hook.
    pub finalizes: bool,
    /// The rule is being removed. It finishes finalizing the parents that need it, and releases all the others.
    pub retiring: bool,
    /// This is the running host, so it checks whether another host still runs the rule before it touches that host's
    /// children. `diff`, `render` and `test` stand in for whichever host made them.
    pub minds_other_hosts: bool,
    /// A shard runs it, so its children have [`marks::BUCKET_LABEL`].
    pub is_sharded: bool,
    pub pausing: Pausing,
    pub schemas: Schemas,
    kinds_with_status: Vec<Arc<Kind>>,
    label_selector: Selector,
    annotation_selector: Selector,
}

/// The schemas of a rule's parent and child kinds, as far as they are known.
pub type Schemas = BTreeMap<Arc<Kind>, Arc<Schema>>;

/// An entry under `children` or `reads`. Its `kind` is `None` if the cluster does not serve that kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Declared<T> {
    pub spec: T,
    pub kind: Option<Arc<Kind>>,
}

/// What resolving a rule needs to know about the host, the cluster and the module.
pub struct ResolveContext<'a> {
    pub host_namespace: &'a str,
    /// Kinds that the cluster serves. This must include every served kind that the rule names.
    pub kinds: &'a [Arc<Kind>],
    /// Those of them that have a status subresource.
    pub kinds_with_status: Vec<Arc<Kind>>,
    pub schemas: Schemas,
    /// The schema of the parent's status.
    pub status: StatusSchema,
    /// Whether the module has a `finalize` hook.
    pub finalizes: bool,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ResolveError {
    /// The rule may resolve later, once its parent's CRD is installed.
    #[error("the parent kind {0} is not served")]
    ParentMissing(String),
    /// The rule does not suit the kinds that the cluster serves.
    #[error("{0}")]
    Invalid(String),
}

impl ResolvedRule {
    pub fn new(name: &str, spec: &Arc<Rule>, context: ResolveContext<'_>) -> Result<Self, ResolveError> {
        let served = |kind_ref: KindRef<'_>| context.kinds.iter().find(|kind| kind.is_named_by(kind_ref)).cloned();
        if spec.tenant.is_some() {
            check_kinds_are_namespaced(spec, served)?;
        }
        let Some(parent) = served(spec.parent.kind_ref()) else {
            return Err(ResolveError::ParentMissing(spec.parent.kind_ref().to_string()));
        };
        if !parent.namespaced && !spec.namespaces.is_all() {
            return Err(ResolveError::Invalid(format!("`namespaces` cannot select {parent}, which is cluster-scoped")));
        }
        if !parent.namespaced
            && let Some((name, _)) = spec.endpoints.iter().find(|(_, endpoint)| endpoint.needs_parent_namespace())
        {
            let cause = format!("{parent} is cluster-scoped, so it has no {{namespace}} and no `parentSecret`");
            return Err(ResolveError::Invalid(format!("endpoint {name}: {cause}")));
        }
        let children =
            spec.children.iter().map(|child| Declared { kind: served(child.kind_ref()), spec: child.clone() });
        let reads = spec.reads.iter().map(|read| Declared { kind: served(read.kind_ref()), spec: read.clone() });
        let invalid_selector = |error: SelectorError| ResolveError::Invalid(error.to_string());
        let rule = Self {
            name: spec.name_in_marks(name),
            spec: spec.clone(),
            host_namespace: context.host_namespace.to_owned(),
            parent,
            status: context.status,
            children: children.collect(),
            reads: reads.collect(),
            finalizes: context.finalizes,
            retiring: false,
            minds_other_hosts: false,
            is_sharded: false,
            pausing: Pausing::AnnotatedParents,
            schemas: context.schemas,
            kinds_with_status: context.kinds_with_status,
            label_selector: spec.parent.label_selector.compile().map_err(invalid_selector)?,
            annotation_selector: spec.parent.annotation_selector.compile().map_err(invalid_selector)?,
        };
        rule.check_child_kinds_are_distinct()?;
        Ok(rule)
    }

    /// Two versions of one kind are the same objects. Each entry would see the other's as unwanted, and delete them.
    fn check_child_kinds_are_distinct(&self) -> Result<(), ResolveError> {
        let mut seen = HashSet::new();
        for (kind, _) in self.child_kinds() {
            if !seen.insert(kind.group_kind()) {
                let message = format!("{} is under `children` twice; keep one version of it", kind.kind);
                return Err(ResolveError::Invalid(message));
            }
        }
        Ok(())
    }

    /// The child kinds that the cluster serves, each with its entry in the rule.
    pub fn child_kinds(&self) -> impl Iterator<Item = (&Arc<Kind>, &ChildRule)> {
        self.children.iter().filter_map(|child| Some((child.kind.as_ref()?, &child.spec)))
    }

    pub fn child_rule(&self, kind: &Kind) -> Option<&ChildRule> {
        self.child_kinds().find(|(candidate, _)| candidate.as_ref() == kind).map(|(_, spec)| spec)
    }

    /// Whether the rule lets `parent` have a child in the namespace that `child` is in.
    ///
    /// Anybody who can write to a namespace can put a child's marks on an object there, and name another's parent.
    pub fn reaches_namespace_of(&self, parent: &Address, child: &Address) -> bool {
        let (Some(own), Some(other)) = (&parent.namespace, &child.namespace) else { return true };
        own == other || self.child_rule(&child.kind).is_some_and(|spec| spec.any_namespace)
    }

    pub fn schema_of(&self, kind: &Kind) -> &Schema {
        self.schemas.get(kind).map_or(Schema::of_unknown_kind(), Arc::as_ref)
    }

    pub fn has_status_subresource(&self, kind: &Arc<Kind>) -> bool {
        self.kinds_with_status.contains(kind)
    }

    /// Whether a child is ready, by its kind's `readyWhen` or else by the default for its kind.
    pub fn readiness_of(&self, child: &Object) -> Readiness {
        readiness(child, self.child_rule(&child.address.kind).and_then(|spec| spec.ready_when.as_ref()))
    }

    /// Whether `ignoreStatusChanges` spares the hook this change of a child.
    pub fn ignores_child_change(&self, old: &Object, new: &Object) -> bool {
        let owned = |child: &Object, part| child.applied_fields(&self.field_manager(), part);
        let status_fields = |child: &Object| [Part::Status, Part::Main].map(|part| owned(child, part));
        self.child_rule(&new.address.kind).is_some_and(|spec| spec.ignore_status_changes)
            && old.same_apart_from_status(new)
            && self.readiness_of(old) == self.readiness_of(new)
            // Whoever changes a field that `writeStatus` set takes it out of these.
            && status_fields(old) == status_fields(new)
    }

    /// The rule's name, and then those in `formerly`.
    pub fn all_names(&self) -> impl Iterator<Item = &str> {
        self.spec.all_names(&self.name)
    }

    pub fn former_names(&self) -> impl Iterator<Item = &str> {
        self.spec.former_names(&self.name)
    }

    /// The required kinds that the cluster does not serve. While there are any, the rule finalizes but does not sync.
    pub fn missing_kinds(&self) -> Vec<String> {
        let children = self.children.iter().filter(|child| child.kind.is_none() && !child.spec.optional);
        let reads = self.reads.iter().filter(|read| read.kind.is_none());
        let names = children.map(|child| child.spec.kind_ref()).chain(reads.map(|read| read.spec.kind_ref()));
        names.map(|name| name.to_string()).collect()
    }

    pub fn has_selector(&self) -> bool {
        self.spec.parent.names.is_some() || !self.label_selector.is_empty() || !self.annotation_selector.is_empty()
    }

    /// Whether an object of the parent kind matches the rule's namespaces, names and selectors.
    pub fn selects(&self, parent: &Object) -> bool {
        self.selects_metadata(&parent.address, &parent.meta.labels, &parent.meta.annotations)
    }

    /// The same for an object that may not be stored yet.
    pub fn selects_metadata(&self, address: &Address, labels: &StringMap, annotations: &StringMap) -> bool {
        self.spec.namespaces.contains(address.namespace.as_deref())
            && self.spec.parent.names.as_ref().is_none_or(|names| names.contains(&address.name))
            && self.label_selector.matches(labels)
            && self.annotation_selector.matches(annotations)
    }

    /// The kinds that a sync observes apart from the parent, each with the namespaces to list or watch it in.
    pub fn observed_kinds(&self) -> Vec<(Arc<Kind>, Vec<Option<&str>>)> {
        let mut kinds = Vec::new();
        for (kind, child) in self.child_kinds() {
            kinds.push((kind.clone(), self.spec.namespaces.scopes(kind, child.any_namespace)));
        }
        let controller_revision = Kind::controller_revision();
        if self.keeps_controller_revisions() && self.child_rule(&controller_revision).is_none() {
            let scopes = self.spec.namespaces.scopes(&controller_revision, false);
            kinds.push((controller_revision, scopes));
        }
        kinds
    }

    /// The namespaces to list or watch parents in.
    pub fn parent_scopes(&self) -> Vec<Option<&str>> {
        self.spec.namespaces.scopes(&self.parent, false)
    }

    /// The address in a child's parent annotation, if it is of this rule's parent kind.
    pub fn parent_named_by(&self, child: &Object) -> Option<Address> {
        self.linked_parent(ParentLink::of(child)?)
    }

    /// The same, or the parent's copy if the child has been copied to another namespace.
    pub fn parent_to_sync(&self, child: &Object) -> Option<Address> {
        self.linked_parent(&*ParentLink::for_syncing(child)?)
    }

    fn linked_parent(&self, link: &ParentLink) -> Option<Address> {
        let parent = Address::new(&self.parent, link.namespace.as_deref(), &link.name);
        link.names(&parent).then_some(parent)
    }

    /// Whether another controller owns the parent kind, so that the host adds nothing of its own to a parent's status.
    pub fn decorates(&self) -> bool {
        self.spec.parent.decorate || self.parent.is_built_in()
    }

    /// Whether the host reports on each parent in its `Synced` and `Ready` conditions.
    pub fn keeps_conditions(&self) -> bool {
        let synced = serde_json::json!([{
            "type": "Synced", "status": "True", "reason": "Synced", "message": "",
            "lastTransitionTime": "1970-01-01T00:00:00Z",
        }]);
        !self.decorates() && self.status != StatusSchema::Missing && self.status.has_room_for("conditions", &synced)
    }

    /// Whether some children have rolling updates, which store the parent's earlier fields in ControllerRevisions.
    pub fn keeps_controller_revisions(&self) -> bool {
        self.spec.children.iter().any(|child| child.update.rolls())
    }

    /// The namespace of a parent's ControllerRevisions: its own, or the host's if the parent is cluster-scoped.
    pub fn controller_revision_namespace<'a>(&'a self, parent: &'a Address) -> &'a str {
        parent.namespace.as_deref().unwrap_or(&self.host_namespace)
    }

    /// Whether rule.yaml or the module calls for a finalizer on parents. A child's annotation can call for one too.
    pub fn uses_finalizers(&self) -> bool {
        self.finalizes || self.spec.has_host_deleted_children()
    }

    pub fn has_endpoints(&self) -> bool {
        !self.spec.endpoints.is_empty()
    }

    pub fn field_manager(&self) -> String {
        marks::field_manager(&self.name)
    }

    pub fn finalizer(&self) -> String {
        marks::finalizer(&self.name)
    }

    /// The controller that this rule takes over from.
    pub fn predecessor(&self) -> Option<&dyn Predecessor> {
        self.spec.metacontroller.as_ref().map(|original| original as &dyn Predecessor)
    }

    /// Whether the rule was imported from Metacontroller.
    ///
    /// If so, the hook's `patch` is a merge patch, and an OnDelete child is never written once it exists.
    pub fn is_imported(&self) -> bool {
        self.spec.metacontroller.is_some()
    }

    /// Whether this rule may remove a finalizer: its own under any of its names, or its predecessor's.
    pub fn owns_finalizer(&self, finalizer: &str) -> bool {
        self.all_names().any(|name| finalizer == marks::finalizer(name))
            || self.predecessor().is_some_and(|earlier| earlier.finalizer() == finalizer)
    }

    /// Whether a sync of this parent calls `sync` or `finalize`.
    pub fn calls_hook_for(&self, parent: &Object) -> bool {
        match self.mode(parent) {
            Mode::Sync => true,
            Mode::Finalize(_) => self.finalizes,
            Mode::Release | Mode::Ignore => false,
        }
    }

    /// Decides what to do with a parent in its current state.
    pub fn mode(&self, parent: &Object) -> Mode {
        let has_our_finalizer = parent.meta.finalizers.iter().any(|finalizer| self.owns_finalizer(finalizer));
        let if_it_has_our_finalizer = |mode| if has_our_finalizer { mode } else { Mode::Ignore };
        if parent.is_terminating() {
            return if_it_has_our_finalizer(Mode::Finalize(FinalizeReason::Deleted));
        }
        if !self.selects(parent) {
            return if_it_has_our_finalizer(Mode::Finalize(FinalizeReason::Unselected));
        }
        if self.retiring {
            return if_it_has_our_finalizer(Mode::Release);
        }
        if self.missing_kinds().is_empty() { Mode::Sync } else { Mode::Ignore }
    }
}

/// A tenant's rule may use no other kinds.
pub fn check_kinds_are_namespaced(
    rule: &Rule,
    served: impl Fn(KindRef<'_>) -> Option<Arc<Kind>>,
) -> Result<(), ResolveError> {
    let children = rule.children.iter().map(|child| ("children", child.kind_ref()));
    let reads = rule.reads.iter().map(|read| ("reads", read.kind_ref()));
    for (key, name) in [("parent", rule.parent.kind_ref())].into_iter().chain(children).chain(reads) {
        if let Some(kind) = served(name).filter(|kind| !kind.namespaced) {
            let message = format!("`{key}`: a tenant's rule may not use {kind}, which is cluster-scoped");
            return Err(ResolveError::Invalid(message));
        }
    }
    Ok(())
}

/// What a rule does with a parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Calls the `sync` hook, and writes what it returns.
    Sync,
    /// Cleans up after the parent, and then removes the finalizer.
    Finalize(FinalizeReason),
    /// Removes the finalizer without cleaning up, because the rule is being removed.
    Release,
    /// Does nothing.
    Ignore,
}

/// Why a parent is being finalized.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, schemars::JsonSchema)]
#[schemars(rename = "Reason")]
pub enum FinalizeReason {
    Deleted,
    Unselected,
}
