//! The observed state of one parent, and the decision of which objects are its children and which it may adopt.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    endpoint::history::RequestHistory,
    k8s::{kind::Address, object::Object},
    marks::{self, Origin, ParentLink},
    rule::resolved::ResolvedRule,
    sync::{
        action::{Refusal, Step},
        plan::should_have_owner,
    },
};

/// A parent and the objects around it. A sync starts from the cache's view, and updates it from each reply.
#[derive(Clone, Debug)]
pub struct Observed {
    pub parent: Arc<Object>,
    /// The parent's children and ControllerRevisions, and any other object with its marks or a desired child's name.
    pub objects: BTreeMap<Address, Arc<Object>>,
    /// The steps that this sync has sent so far, each with its refusal if it failed. The planner does not repeat them.
    pub attempts: BTreeMap<(Address, Step), Option<Refusal>>,
    /// Children that the hook is no longer shown, although they exist: see `plan/orphans.rs`.
    pub hidden: BTreeSet<Address>,
    /// Known only where [`crate::sync::pause::depends_on_namespace`], and otherwise false.
    pub namespace_is_terminating: bool,
    /// Whoever syncs the parent again must carry this over from the last sync's report.
    pub requests: RequestHistory,
}

/// Whether an object belongs to a parent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ownership {
    /// This rule or its predecessor wrote it for this parent. This includes an object that was orphaned by an earlier
    /// parent of the same name.
    Ours,
    /// It has a child's marks, but the rule did not make it: it is restored from a backup, or is someone's copy of a
    /// child. It is claimed if the hook returns it, and otherwise left alone.
    Copy,
    /// It has no other controller, and the rule may adopt it. It is claimed if the hook returns it.
    Adoptable,
    /// It belongs to an earlier parent of this name, and the garbage collector will remove it.
    Leftover,
    /// The rule does not own it and never changes it. The text tells the user why.
    Foreign(String),
}

impl Observed {
    pub fn new(parent: Arc<Object>, objects: impl IntoIterator<Item = Arc<Object>>) -> Self {
        let objects = objects.into_iter().map(|object| (object.address.clone(), object)).collect();
        let (attempts, hidden, requests) = Default::default();
        Self { parent, objects, attempts, hidden, namespace_is_terminating: false, requests }
    }

    /// The children that the hook sees.
    pub fn children<'a>(&'a self, rule: &'a ResolvedRule) -> impl Iterator<Item = &'a Arc<Object>> {
        self.objects.values().filter(|object| self.is_child(rule, object))
    }

    /// Whether the object is ours and of a child kind. The host's own ControllerRevisions are never children.
    pub fn is_child(&self, rule: &ResolvedRule, object: &Object) -> bool {
        rule.child_rule(&object.address.kind).is_some()
            && object.annotation(marks::MEMBERS_ANNOTATION).is_none()
            && self.ownership(rule, object) == Ownership::Ours
    }

    /// Whether this is a child that the rule's predecessor made, and that has yet to be claimed.
    pub fn is_from_predecessor(&self, rule: &ResolvedRule, object: &Object) -> bool {
        rule.predecessor().is_some() && !object.was_written_by(&rule.name) && self.is_child(rule, object)
    }

    /// Decides whether an object is this parent's, may be adopted by it, or must be left alone.
    pub fn ownership(&self, rule: &ResolvedRule, object: &Object) -> Ownership {
        let parent = &self.parent;
        if marks::is_part_of_a_rule(&object.address.kind, &object.meta.labels) {
            return Ownership::Foreign("it configures a host".into());
        }
        if let Some(owning_rule) = owning_rule(object)
            && owning_rule != rule.name
        {
            return Ownership::Foreign(format!("it belongs to the rule {owning_rule}"));
        }

        // The annotation that names the object's parent. It matches by name, so its uid may be an earlier parent's.
        let link = ParentLink::of(object);
        let link_to_parent = link.filter(|link| link.names(&parent.address));

        let has_our_field_manager = object.was_written_by(&rule.name);
        if let Some(controller) = object.controller()
            && controller.uid != parent.meta.uid
        {
            if link_to_parent.is_some_and(|link| link.uid == controller.uid) {
                return Ownership::Leftover;
            }
            // Another controller may put its reference on a child that has none of ours, as Cluster API does. One that
            // removes our reference to do so has taken the child.
            let was_taken = should_have_owner(rule, parent, object) && !object.is_owned_by(parent);
            if link_to_parent.is_none() || !has_our_field_manager || was_taken {
                return Ownership::Foreign(format!("{} {} controls it", controller.kind, controller.name));
            }
        }

        if let Some(link) = link_to_parent {
            // A terminating parent does not reclaim an earlier parent's orphans, as it would then delete them.
            if link.uid != parent.meta.uid && parent.is_terminating() {
                return Ownership::Foreign("an earlier parent of this name left it".into());
            }
            let is_genuine = has_our_field_manager
                && rule.reaches_namespace_of(&parent.address, &object.address)
                && is_where_it_was_made(rule, &parent.address, object);
            return if is_genuine { Ownership::Ours } else { Ownership::Copy };
        }

        // A child that has lost its annotation, or that the predecessor made, is known by its owner reference.
        let made_by_predecessor = || rule.predecessor().is_some_and(|predecessor| predecessor.made(parent, object));
        let is_controlled =
            object.controller().is_some() && rule.reaches_namespace_of(&parent.address, &object.address);
        if is_controlled && (has_our_field_manager || made_by_predecessor()) {
            return Ownership::Ours;
        }

        if self.was_copied_with_parent(rule, object) {
            return Ownership::Copy;
        }
        if let Some(other_parent) = link {
            return Ownership::Foreign(format!("it belongs to {} {}", other_parent.kind, other_parent.name));
        }
        if self.may_adopt(rule, object) {
            return Ownership::Adoptable;
        }
        Ownership::Foreign("this rule did not make it; `adopt: true` would take it over".into())
    }

    /// Whether the object and the parent were both copied here from another namespace, whose parent the object names.
    fn was_copied_with_parent(&self, rule: &ResolvedRule, object: &Object) -> bool {
        let parent = &self.parent.address;
        let Some(original) = rule.parent_named_by(object) else { return false };
        let is_copy =
            object.is_restored || !object.was_written_by(&rule.name) || !is_where_it_was_made(rule, &original, object);
        is_copy
            && original.name == parent.name
            && object.address.namespace == parent.namespace
            && !self.parent.is_terminating()
    }

    /// Whether the parent may adopt an object that no other rule, parent or controller owns.
    fn may_adopt(&self, rule: &ResolvedRule, object: &Object) -> bool {
        let parent = &self.parent;
        if parent.is_terminating() {
            return false;
        }
        if rule.child_rule(&object.address.kind).is_some_and(|spec| spec.adopt) {
            return true;
        }
        let in_parents_scope =
            parent.address.namespace.is_none() || parent.address.namespace == object.address.namespace;
        in_parents_scope && rule.predecessor().is_some_and(|predecessor| predecessor.adopts(parent, object))
    }

    /// Whether both have the same objects, in the same versions.
    pub fn has_the_versions_of(&self, other: &Self) -> bool {
        fn versions(observed: &Observed) -> impl Iterator<Item = (&String, &String)> {
            observed.objects.values().chain([&observed.parent]).map(|it| (&it.meta.uid, &it.meta.resource_version))
        }
        versions(self).eq(versions(other))
    }

    /// Whether this sync has sent this step for this object, with any result other than a conflict.
    pub fn attempted(&self, address: &Address, step: Step) -> bool {
        self.attempt(address, step).is_some()
    }

    /// Why this step failed for this object, if this sync sent it and it failed.
    pub fn refusal(&self, address: &Address, step: Step) -> Option<&Refusal> {
        self.attempt(address, step)?.as_ref()
    }

    /// Whether this sync has sent this step for this object, and the API server accepted it.
    pub fn succeeded(&self, address: &Address, step: Step) -> bool {
        self.attempt(address, step).is_some_and(Option::is_none)
    }

    fn attempt(&self, address: &Address, step: Step) -> Option<&Option<Refusal>> {
        // Most syncs send nothing, and are spared making the key.
        if self.attempts.is_empty() { None } else { self.attempts.get(&(address.clone(), step)) }
    }
}

/// Whether the rule may have made `object` for `parent` at the address that it has. Marks are copied with an object.
fn is_where_it_was_made(rule: &ResolvedRule, parent: &Address, object: &Object) -> bool {
    let address = &object.address;
    if let Some(origin) = Origin::of(object) {
        return origin.is_at(address);
    }
    let any_namespace = rule.child_rule(&address.kind).is_some_and(|spec| spec.any_namespace);
    any_namespace || parent.namespace.is_none() || parent.namespace == address.namespace
}

/// The name of the rule that made an object, if any did.
fn owning_rule(object: &Object) -> Option<&str> {
    // Labels get copied, so the label counts only if that rule's field manager is there too.
    let labelled = object.label(marks::MANAGED_BY_LABEL).filter(|rule| object.was_written_by(rule));
    labelled.or_else(|| object.rule_that_linked_it())
}
