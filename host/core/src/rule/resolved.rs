//! A rule together with what the cluster says of its kinds.

use std::sync::Arc;

use crate::{
    k8s::{
        kind::{Address, Kind},
        object::Object,
        selector::Selector,
        status_schema::StatusSchema,
    },
    marks::{self, ParentLink},
    rule::{ChildRule, KindRef, ReadRule, Rule},
    sync::predecessor::Predecessor,
};

#[derive(Clone, Debug, PartialEq)]
pub struct ResolvedRule {
    pub name: String,
    pub spec: Arc<Rule>,
    pub host_namespace: String,
    pub parent: Arc<Kind>,
    pub status: StatusSchema,
    pub children: Vec<Declared<ChildRule>>,
    pub reads: Vec<Declared<ReadRule>>,
    /// Whether the module has a `finalize` hook.
    pub finalizes: bool,
    /// The rule is being removed: it finishes the finalizing under way, and releases the other parents.
    pub retiring: bool,
    labels: Selector,
    annotations: Selector,
}

/// An entry of the rule, and its kind if the cluster serves it.
#[derive(Clone, Debug, PartialEq)]
pub struct Declared<T> {
    pub spec: T,
    pub kind: Option<Arc<Kind>>,
}

/// What resolving a rule needs to know of its surroundings.
pub struct ResolveContext<'a> {
    pub host_namespace: &'a str,
    /// At least those of the rule's kinds that are served.
    pub kinds: &'a [Arc<Kind>],
    pub status: StatusSchema,
    pub finalizes: bool,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ResolveError {
    #[error("the parent kind {0} is not served")]
    ParentMissing(String),
    #[error("{0}")]
    Invalid(String),
}

impl ResolvedRule {
    pub fn new(name: &str, spec: &Arc<Rule>, around: ResolveContext<'_>) -> Result<Self, ResolveError> {
        let find = |name: KindRef<'_>| around.kinds.iter().find(|kind| kind.is_named_by(name)).cloned();
        let parent_ref = spec.parent.kind_ref();
        let parent = find(parent_ref).ok_or_else(|| ResolveError::ParentMissing(parent_ref.to_string()))?;
        if !parent.namespaced && !spec.namespaces.is_all() {
            return Err(ResolveError::Invalid(format!("`namespaces` cannot select {parent}, which is cluster-scoped")));
        }
        let rule = Self {
            name: name.to_owned(),
            spec: spec.clone(),
            host_namespace: around.host_namespace.to_owned(),
            parent,
            status: around.status,
            children: spec
                .children
                .iter()
                .map(|spec| Declared { kind: find(spec.kind_ref()), spec: spec.clone() })
                .collect(),
            reads: spec.reads.iter().map(|spec| Declared { kind: find(spec.kind_ref()), spec: spec.clone() }).collect(),
            finalizes: around.finalizes,
            retiring: false,
            labels: spec.parent.label_selector.compile().map_err(ResolveError::Invalid)?,
            annotations: spec.parent.annotation_selector.compile().map_err(ResolveError::Invalid)?,
        };
        // Each entry would see the other's objects as unwanted, and delete them.
        let kinds: Vec<_> = rule.child_kinds().map(|(kind, _)| kind.group_kind()).collect();
        if let Some((_, (_, kind))) = kinds.iter().enumerate().find(|(index, kind)| kinds[..*index].contains(kind)) {
            return Err(ResolveError::Invalid(format!("{kind} is under `children` twice; keep one version of it")));
        }
        Ok(rule)
    }

    /// The child kinds that are served.
    pub fn child_kinds(&self) -> impl Iterator<Item = (&Arc<Kind>, &ChildRule)> {
        self.children.iter().filter_map(|child| Some((child.kind.as_ref()?, &child.spec)))
    }

    pub fn child_rule(&self, kind: &Kind) -> Option<&ChildRule> {
        self.child_kinds().find(|(candidate, _)| ***candidate == *kind).map(|(_, spec)| spec)
    }

    /// The kinds without which the rule can only finalize.
    pub fn missing_kinds(&self) -> Vec<String> {
        let children = self.children.iter().filter(|child| child.kind.is_none() && !child.spec.optional);
        let reads = self.reads.iter().filter(|read| read.kind.is_none());
        let names = children.map(|child| child.spec.kind_ref()).chain(reads.map(|read| read.spec.kind_ref()));
        names.map(|name| name.to_string()).collect()
    }

    pub fn has_selector(&self) -> bool {
        !self.labels.is_empty() || !self.annotations.is_empty()
    }

    pub fn selects(&self, parent: &Object) -> bool {
        self.spec.namespaces.contains(parent.address.namespace.as_deref())
            && self.labels.matches(&parent.meta.labels)
            && self.annotations.matches(&parent.meta.annotations)
    }

    /// The kinds that a sync observes beside the parent, each with the namespaces to list or watch it in.
    pub fn observed_kinds(&self) -> Vec<(Arc<Kind>, Vec<Option<&str>>)> {
        let mut kinds: Vec<_> = self.child_kinds().map(|(kind, spec)| (kind.clone(), spec.any_namespace)).collect();
        if self.keeps_controller_revisions() && self.child_rule(&Kind::controller_revision()).is_none() {
            kinds.push((Kind::controller_revision(), false));
        }
        let with_scopes = |(kind, any_namespace): (Arc<Kind>, bool)| {
            let scopes = self.spec.namespaces.scopes(&kind, any_namespace);
            (kind, scopes)
        };
        kinds.into_iter().map(with_scopes).collect()
    }

    /// The namespaces to list or watch parents in.
    pub fn parent_scopes(&self) -> Vec<Option<&str>> {
        self.spec.namespaces.scopes(&self.parent, false)
    }

    /// The parent that an object's annotation names, if that is of this rule's parent kind.
    pub fn parent_named_by(&self, child: &Object) -> Option<Address> {
        let link = ParentLink::of(child)?;
        let parent = Address::new(&self.parent, link.namespace.as_deref(), &link.name);
        link.names(&parent).then_some(parent)
    }

    pub fn decorates(&self) -> bool {
        self.spec.parent.decorate || self.parent.is_built_in()
    }

    /// Whether the parent's earlier fields are kept in ControllerRevisions.
    pub fn keeps_controller_revisions(&self) -> bool {
        self.spec.children.iter().any(|child| child.update.rolls())
    }

    /// Where the ControllerRevisions of a parent live.
    pub fn controller_revision_namespace<'a>(&'a self, parent: &'a Address) -> &'a str {
        parent.namespace.as_deref().unwrap_or(&self.host_namespace)
    }

    /// Whether the rule itself, whatever its hook returns, leads to finalizers on parents.
    pub fn uses_finalizers(&self) -> bool {
        self.finalizes || self.spec.has_host_deleted_children()
    }

    pub fn field_manager(&self) -> String {
        marks::field_manager(&self.name)
    }

    pub fn finalizer(&self) -> String {
        marks::finalizer(&self.name)
    }

    /// The controller that this rule takes over from.
    pub fn predecessor(&self) -> Option<&dyn Predecessor> {
        self.spec.metacontroller.as_ref().map(|original| original as _)
    }

    /// Whether the hook's `patch` is a merge patch, and an OnDelete child is never written once it exists.
    pub fn is_imported(&self) -> bool {
        self.spec.metacontroller.is_some()
    }

    /// Whether a finalizer is this rule's to remove.
    pub fn owns_finalizer(&self, finalizer: &str) -> bool {
        finalizer == self.finalizer() || self.predecessor().is_some_and(|earlier| earlier.finalizer() == finalizer)
    }

    pub fn mode(&self, parent: &Object) -> Mode {
        let held = parent.meta.finalizers.iter().any(|finalizer| self.owns_finalizer(finalizer));
        if parent.is_terminating() || !self.selects(parent) {
            let reason = if parent.is_terminating() { FinalizeReason::Deleted } else { FinalizeReason::Unselected };
            return if held { Mode::Finalize(reason) } else { Mode::Ignore };
        }
        match (self.retiring, held) {
            (true, true) => Mode::Release,
            (false, _) if self.missing_kinds().is_empty() => Mode::Sync,
            _ => Mode::Ignore,
        }
    }
}

/// What a rule does with a parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Sync,
    Finalize(FinalizeReason),
    /// Removes the finalizer and nothing else.
    Release,
    Ignore,
}

/// Why a parent is being finalized.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, schemars::JsonSchema)]
#[schemars(rename = "Reason")]
pub enum FinalizeReason {
    Deleted,
    Unselected,
}
