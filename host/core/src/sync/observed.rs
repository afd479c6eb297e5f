//! What the host knows of one parent.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    k8s::{kind::Address, object::Object},
    marks::{self, ParentLink},
    rule::resolved::ResolvedRule,
    sync::action::{Refusal, Step},
};

#[derive(Clone, Debug)]
pub struct Observed {
    pub parent: Arc<Object>,
    /// The parent's children and revisions, and whatever else was found where one of them might be.
    pub objects: BTreeMap<Address, Arc<Object>>,
    /// What this sync has sent so far, and the refusal if there was one. Nothing is sent twice.
    pub attempts: BTreeMap<(Address, Step), Option<Refusal>>,
}

/// What an object is to a parent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ownership {
    /// This rule wrote it for this parent, or for an earlier one of the same name that let it go. Or the rule's
    /// predecessor did.
    Ours,
    /// It names this parent, but without our field manager it may be someone's copy. It is claimed only if wanted.
    Unproven,
    /// Nobody controls it, and the rule adopts its kind.
    Adoptable,
    /// It belongs to an earlier parent of this name, and the garbage collector will remove it.
    Leftover,
    /// Somebody else's, for the reason given.
    Foreign(String),
}

impl Observed {
    pub fn new(parent: Arc<Object>, objects: impl IntoIterator<Item = Arc<Object>>) -> Self {
        let objects = objects.into_iter().map(|object| (object.address.clone(), object)).collect();
        Self { parent, objects, attempts: BTreeMap::new() }
    }

    /// The children that the hook sees.
    pub fn children<'a>(&'a self, rule: &'a ResolvedRule) -> impl Iterator<Item = &'a Arc<Object>> {
        self.objects.values().filter(|object| self.is_child(rule, object))
    }

    pub fn is_child(&self, rule: &ResolvedRule, object: &Object) -> bool {
        rule.child_rule(&object.address.kind).is_some()
            && object.annotation(marks::MEMBERS_ANNOTATION).is_none()
            && self.ownership(rule, object) == Ownership::Ours
    }

    /// Whether this is a child that the rule's predecessor made, and that has yet to be claimed.
    pub fn is_from_predecessor(&self, rule: &ResolvedRule, object: &Object) -> bool {
        rule.predecessor().is_some() && !object.was_written_by(&rule.name) && self.is_child(rule, object)
    }

    pub fn ownership(&self, rule: &ResolvedRule, object: &Object) -> Ownership {
        let parent = &self.parent;
        let stranger = |why: String| Ownership::Foreign(why);
        if marks::is_rule_or_status(&object.address.kind, &object.meta.labels) {
            return stranger("it configures a host".into());
        }
        let labelled = object.label(marks::MANAGED_BY_LABEL).filter(|rule| object.was_written_by(rule));
        if let Some(other) = labelled.or_else(|| object.rule_that_linked_it()).filter(|other| *other != rule.name) {
            return stranger(format!("it belongs to the rule {other}"));
        }
        let link = ParentLink::of(object);
        let own_link = link.as_ref().filter(|link| link.names(&parent.address));
        let controlled = match object.controller() {
            Some(owner) if owner.uid == parent.meta.uid => true,
            Some(owner) if own_link.is_some_and(|link| link.uid == owner.uid) => return Ownership::Leftover,
            Some(owner) => return stranger(format!("{} {} controls it", owner.kind, owner.name)),
            None => false,
        };
        let managed = object.was_written_by(&rule.name);
        let adopts = || {
            let same_place = parent.address.namespace.is_none() || parent.address.namespace == object.address.namespace;
            rule.child_rule(&object.address.kind).is_some_and(|child| child.adopt)
                || same_place && rule.predecessor().is_some_and(|earlier| earlier.adopts(parent, object))
        };
        match (own_link, &link) {
            // A parent on its way out takes on nothing that was not its own.
            (Some(link), _) if link.uid != parent.meta.uid && parent.is_terminating() => {
                stranger("an earlier parent of this name left it".into())
            }
            (Some(_), _) if managed => Ownership::Ours,
            (Some(_), _) => Ownership::Unproven,
            _ if controlled && managed => Ownership::Ours,
            _ if controlled && rule.predecessor().is_some_and(|earlier| earlier.made(parent, object)) => {
                Ownership::Ours
            }
            (None, Some(link)) => stranger(format!("it belongs to {} {}", link.kind, link.name)),
            _ if adopts() && !parent.is_terminating() => Ownership::Adoptable,
            _ => stranger("this rule did not make it; `adopt: true` would take it over".into()),
        }
    }

    /// Whether both hold the same objects, in the same versions.
    pub fn has_the_versions_of(&self, other: &Self) -> bool {
        fn versions(observed: &Observed) -> impl Iterator<Item = (&String, &String)> {
            observed.objects.values().chain([&observed.parent]).map(|it| (&it.meta.uid, &it.meta.resource_version))
        }
        versions(self).eq(versions(other))
    }

    pub fn attempted(&self, address: &Address, step: Step) -> bool {
        self.attempts.contains_key(&(address.clone(), step))
    }

    pub fn refusal(&self, address: &Address, step: Step) -> Option<&Refusal> {
        self.attempts.get(&(address.clone(), step))?.as_ref()
    }

    pub fn succeeded(&self, address: &Address, step: Step) -> bool {
        self.attempts.get(&(address.clone(), step)).is_some_and(Option::is_none)
    }
}
