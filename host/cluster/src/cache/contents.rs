//! What a watch holds: its events, with the replies to the host's own requests laid over them.
//!
//! Waiting for the watch to reach a version can hang, so the two are merged: the higher resourceVersion wins, and
//! a deleted uid stays buried until the watch catches up. Where versions are not numbers, the later arrival wins.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    hash::{BuildHasher, RandomState},
    sync::{Arc, Weak},
};

use wasmcontroller_core::{
    k8s::{kind::Address, object::Object},
    marks::{self, ParentLink},
};

use super::View;

/// The namespace, a NUL and the name. One copy serves every index.
type Name = Arc<str>;
/// A keyed hash of a rule's name and a parent's. Were two ever to collide, the planner would see a stranger.
type Family = u64;

/// An object before and after.
pub type Transition = (Option<Arc<Object>>, Option<Arc<Object>>);

pub struct Contents {
    view: View,
    objects: BTreeMap<Name, Entry>,
    families: BTreeSet<(Family, Name)>,
    hasher: RandomState,
    buried: HashSet<String>,
    /// The highest version that the watch has delivered.
    watched: Option<u64>,
    listing: Option<Listing>,
    lists_ended: u64,
}

/// A list that is under way.
#[derive(Default)]
struct Listing {
    listed: HashSet<Name>,
    /// These may be newer than the list.
    laid_over: HashSet<Name>,
}

struct Entry {
    object: Arc<Object>,
    /// In a view of metadata, the whole object while someone holds it.
    whole: Weak<Object>,
}

fn name_of(address: &Address) -> Name {
    [address.namespace.as_deref().unwrap_or_default(), "\0", &address.name].concat().into()
}

fn version(object: &Object) -> Option<u64> {
    object.meta.resource_version.parse().ok()
}

fn is_older(object: &Object, than: &Object) -> bool {
    version(object).zip(version(than)).is_some_and(|(own, other)| own < other)
}

fn is_same(a: &Object, b: &Object) -> bool {
    a.meta.resource_version == b.meta.resource_version && a.meta.uid == b.meta.uid
}

impl Contents {
    pub fn new(view: View) -> Self {
        let (objects, families, hasher, buried) = Default::default();
        Self { view, objects, families, hasher, buried, watched: None, listing: None, lists_ended: 0 }
    }

    pub fn get(&self, address: &Address) -> Option<&Arc<Object>> {
        self.objects.get(&name_of(address)).map(|entry| &entry.object)
    }

    /// The whole object, if it is cached and is no older than the metadata.
    pub fn whole(&self, address: &Address) -> Option<Arc<Object>> {
        let entry = self.objects.get(&name_of(address))?;
        entry.whole.upgrade().filter(|whole| is_same(whole, &entry.object))
    }

    pub fn in_namespace<'a>(&'a self, namespace: Option<&'a str>) -> impl Iterator<Item = &'a Arc<Object>> {
        let prefix = namespace.map_or_else(String::new, |namespace| format!("{namespace}\0"));
        let from_start = self.objects.range(Name::from(prefix.as_str())..);
        from_start.take_while(move |(name, _)| name.starts_with(&prefix)).map(|(_, entry)| &entry.object)
    }

    pub fn children_of(&self, rule: &str, parent: &Address) -> Vec<Arc<Object>> {
        let family = self.family(rule, parent.namespace.as_deref(), &parent.name);
        let members = self.families.range((family, Name::default())..).take_while(|(own, _)| *own == family);
        members.filter_map(|(_, name)| Some(self.objects.get(name)?.object.clone())).collect()
    }

    fn family(&self, rule: &str, namespace: Option<&str>, parent: &str) -> Family {
        self.hasher.hash_one((rule, namespace, parent))
    }

    fn family_of(&self, child: &Object) -> Option<Family> {
        let rule = child.label(marks::MANAGED_BY_LABEL).filter(|_| self.view == View::Managed)?;
        let link = ParentLink::of(child)?;
        Some(self.family(rule, link.namespace.as_deref(), &link.name))
    }

    pub fn size(&self) -> (usize, usize) {
        let bodies = self.objects.values().filter_map(|entry| entry.whole.upgrade());
        (self.objects.len(), bodies.map(|object| object.json().get().len()).sum())
    }

    pub fn begin_list(&mut self) {
        // Versions start again when a cluster is restored from a backup.
        (self.listing, self.watched) = (Some(Listing::default()), None);
        self.buried.clear();
    }

    /// What the list did not have was deleted while nobody watched, or is so new that the watch will bring it.
    /// Nothing tells the two apart, and no event would ever remove the first.
    pub fn end_list(&mut self) -> Vec<Transition> {
        let listed = self.listing.take().unwrap_or_default().listed;
        self.lists_ended += 1;
        let missing: Vec<Name> = self.objects.keys().filter(|name| !listed.contains(*name)).cloned().collect();
        missing.iter().map(|name| (self.remove(name), None)).collect()
    }

    pub fn lists_ended(&self) -> u64 {
        self.lists_ended
    }

    /// An item of a list, or an added or modified object.
    pub fn watched(&mut self, object: Arc<Object>) -> Option<Transition> {
        let name = name_of(&object.address);
        let overrides = self
            .listing
            .as_mut()
            .is_some_and(|list| list.listed.insert(name.clone()) && !list.laid_over.contains(&name));
        if self.listing.is_none() {
            self.watched = version(&object);
        }
        let outdated = !overrides && self.objects.get(&name).is_some_and(|cached| is_older(&object, &cached.object));
        if outdated || self.buried.contains(&object.meta.uid) {
            return None;
        }
        let whole = if self.view == View::Metadata { Weak::new() } else { Arc::downgrade(&object) };
        self.put(name, object, whole)
    }

    /// The object was deleted, or lost the label that the watch selects.
    pub fn watched_removal(&mut self, object: &Object) -> Option<Transition> {
        self.watched = version(object);
        self.buried.remove(&object.meta.uid);
        let name = name_of(&object.address);
        let cached = &self.objects.get(&name)?.object;
        (!is_older(object, cached)).then(|| (self.remove(&name), None))
    }

    /// Whether a list that ended since a request was made lacks the object in its reply, which may therefore be gone.
    pub fn has_overtaken(&self, reply: &Object, lists_ended_before: u64) -> bool {
        self.lists_ended != lists_ended_before && self.get(&reply.address).is_none()
    }

    pub fn lay_over(&mut self, object: &Arc<Object>) -> Option<Transition> {
        let name = name_of(&object.address);
        let cached = self.objects.get(&name).map(|entry| &entry.object);
        let is_news = match cached {
            Some(cached) => !is_older(object, cached),
            // If the watch is past this version and does not have the object, it has seen it go.
            None => version(object).zip(self.watched).is_none_or(|(own, watched)| own > watched),
        };
        if !is_news || self.buried.contains(&object.meta.uid) {
            return None;
        }
        if self.view == View::Managed && object.label(marks::MANAGED_BY_LABEL).is_none() {
            return self.remove(&name).map(|old| (Some(old), None));
        }
        self.listing.iter_mut().for_each(|list| list.laid_over.extend([name.clone()]));
        let kept = if self.view == View::Metadata { Arc::new(object.metadata_only()) } else { object.clone() };
        self.put(name, kept, Arc::downgrade(object))
    }

    pub fn bury(&mut self, object: &Object) -> Option<Transition> {
        let name = name_of(&object.address);
        self.objects.get(&name).filter(|cached| cached.object.meta.uid == object.meta.uid)?;
        self.buried.insert(object.meta.uid.clone());
        Some((self.remove(&name), None))
    }

    fn put(&mut self, name: Name, object: Arc<Object>, whole: Weak<Object>) -> Option<Transition> {
        if let Some(cached) = self.objects.get_mut(&name).filter(|cached| is_same(&cached.object, &object)) {
            if cached.whole.strong_count() == 0 {
                cached.whole = whole;
            }
            return None;
        }
        let old = self.remove(&name);
        if let Some(family) = self.family_of(&object) {
            self.families.insert((family, name.clone()));
        }
        self.objects.insert(name, Entry { object: object.clone(), whole });
        Some((old, Some(object)))
    }

    fn remove(&mut self, name: &Name) -> Option<Arc<Object>> {
        let old = self.objects.remove(name)?.object;
        if let Some(family) = self.family_of(&old) {
            self.families.remove(&(family, name.clone()));
        }
        Some(old)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use wasmcontroller_core::k8s::kind::Kind;

    use super::*;

    fn object(uid: &str, version: u64) -> Arc<Object> {
        let metadata = json!({"name": "a", "namespace": "n", "uid": uid, "resourceVersion": version.to_string()});
        Arc::new(Object::from_value(&Kind::config_map(), &json!({"metadata": metadata})).unwrap())
    }

    fn held(contents: &Contents) -> Option<&str> {
        contents.in_namespace(Some("n")).next().map(|object| object.meta.resource_version.as_str())
    }

    #[test]
    fn namespaces_and_families_whose_names_begin_alike_stay_apart() {
        let mut contents = Contents::new(View::Managed);
        for (namespace, name, rule, parent) in [
            ("a", "1", "r", "p"),
            ("a", "2", "r", "pp"),
            ("a", "3", "rp", "p"),
            ("a-b", "4", "r", "p"),
            ("a", "5", "r", "p"),
        ] {
            let link = json!({"kind": "ConfigMap", "namespace": namespace, "name": parent, "uid": ""}).to_string();
            let (labels, annotations) =
                (json!({marks::MANAGED_BY_LABEL: rule}), json!({marks::PARENT_ANNOTATION: link}));
            let metadata = json!({"name": name, "namespace": namespace, "labels": labels, "annotations": annotations});
            contents
                .watched(Arc::new(Object::from_value(&Kind::config_map(), &json!({"metadata": metadata})).unwrap()));
        }
        let names = |objects: Vec<&Arc<Object>>| objects.iter().map(|it| it.address.name.as_str()).collect::<String>();
        assert_eq!(names(contents.in_namespace(Some("a")).collect()), "1235");
        assert_eq!(names(contents.in_namespace(None).collect()), "12354");
        let children = contents.children_of("r", &Address::new(&Kind::config_map(), Some("a"), "p"));
        assert_eq!(names(children.iter().collect()), "15");
    }

    #[test]
    fn a_late_event_does_not_undo_a_reply_and_its_echo_is_no_change() {
        let mut contents = Contents::new(View::Whole);
        contents.lay_over(&object("u", 5));
        assert!(contents.watched(object("u", 4)).is_none() && contents.watched(object("u", 5)).is_none());
        assert_eq!(held(&contents), Some("5"));
    }

    #[test]
    fn a_late_reply_does_not_bring_back_what_the_watch_saw_deleted() {
        let mut contents = Contents::new(View::Whole);
        contents.watched(object("u", 5));
        contents.watched_removal(&object("u", 6));
        contents.lay_over(&object("u", 5));
        assert_eq!(held(&contents), None);
    }

    #[test]
    fn a_deleted_object_stays_buried_and_its_successor_survives_the_late_events() {
        let mut contents = Contents::new(View::Whole);
        contents.lay_over(&object("old", 5));
        contents.bury(&object("old", 5));
        contents.watched(object("old", 5));
        assert_eq!(held(&contents), None);
        contents.lay_over(&object("new", 7));
        contents.watched_removal(&object("old", 6));
        assert_eq!(held(&contents), Some("7"));
    }

    #[test]
    fn a_list_does_not_undo_a_write_that_was_made_during_it() {
        let mut contents = Contents::new(View::Whole);
        contents.begin_list();
        contents.lay_over(&object("u", 5));
        contents.watched(object("u", 4));
        assert!(contents.end_list().is_empty());
        assert_eq!(held(&contents), Some("5"));
    }

    #[test]
    fn what_a_list_lacks_goes_even_if_it_was_written_during_the_list() {
        let mut contents = Contents::new(View::Whole);
        contents.begin_list();
        contents.lay_over(&object("u", 5));
        assert_eq!(contents.end_list().len(), 1);
        assert_eq!(held(&contents), None);
        assert!(contents.watched(object("u", 5)).is_some());
    }

    #[test]
    fn a_reply_from_before_a_list_does_not_prove_that_its_object_exists() {
        let mut contents = Contents::new(View::Whole);
        let before = contents.lists_ended();
        contents.begin_list();
        contents.end_list();
        assert!(contents.has_overtaken(&object("u", 5), before));
        assert!(!contents.has_overtaken(&object("u", 5), contents.lists_ended()));
    }

    #[test]
    fn a_view_of_metadata_keeps_a_body_only_while_it_is_held_and_current() {
        let (mut contents, whole) = (Contents::new(View::Metadata), object("u", 5));
        let address = whole.address.clone();
        contents.lay_over(&whole);
        assert!(contents.whole(&address).is_some());
        drop(whole);
        assert!(contents.whole(&address).is_none());
        let whole = object("u", 5);
        contents.lay_over(&whole);
        contents.watched(object("u", 6));
        assert!(contents.whole(&address).is_none());
    }
}
