//! The objects in one store, merged from two sources: the watch, and the replies to the host's own requests.
//!
//! Waiting for the watch to reach a reply's resourceVersion can hang, so the reply is cached at once. Of two versions
//! of an object, the higher resourceVersion wins, or the later arrival if they are not numbers. An object that a reply
//! shows to be deleted gets a tombstone, so that older events cannot bring it back before the watch catches up.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    sync::{Arc, Weak},
};

use wasmcontroller_core::{
    k8s::{kind::Address, object::Object},
    marks::{self, ParentLink},
    shard::{Bucket, Shard},
};

use super::{View, limit::Usage};

/// An object's namespace, a NUL and its name, so that keys sort by namespace. All indexes share one allocation.
type Key = Arc<str>;
/// A randomly keyed hash of a rule's name and a parent's namespace and name. A collision would do no harm: the planner
/// checks each object's ownership, and leaves another parent's children alone.
type ParentHash = u64;

pub struct Contents {
    view: View,
    shard: Option<Shard>,
    objects: HashMap<Key, Entry>,
    /// The keys of `objects`, for lists. Finding one object in a sorted map would compare it with a dozen others.
    sorted_keys: BTreeSet<Key>,
    /// An index of children by their parent. Only a [`View::Managed`] store fills it.
    children_by_parent: BTreeSet<(ParentHash, Key)>,
    hasher: RandomState,
    /// The uids of objects that are known to be deleted, but whose deletion the watch has not delivered yet.
    tombstones: HashSet<String>,
    /// The resourceVersion of the latest watch event since the last list.
    watch_version: Option<u64>,
    list_in_progress: Option<ListInProgress>,
    completed_lists: ListCount,
    /// Set for a tenant's cache.
    usage: Option<Usage>,
    /// The latest list had objects that there was no room for.
    has_skipped_objects: bool,
}

struct Entry {
    /// In a metadata-only store, this has only the metadata.
    object: Arc<Object>,
    /// The whole object. In a metadata-only store, it lasts only while a reader keeps it.
    whole: Weak<Object>,
}

#[derive(Default)]
struct ListInProgress {
    /// The objects that the list has delivered so far.
    listed: HashSet<Key>,
    /// The objects that a reply has updated since the list began. Their cached versions may be newer than the list's.
    updated_by_reply: HashSet<Key>,
}

/// How many lists a store has completed. Comparing two counts shows whether a list ended during a request.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct ListCount(u64);

/// An object before and after a change to the cache.
pub struct Delta {
    pub old: Option<Arc<Object>>,
    pub new: Option<Arc<Object>>,
}

impl Delta {
    pub fn removed(old: Arc<Object>) -> Self {
        Self { old: Some(old), new: None }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct CacheSize {
    pub objects: usize,
    /// The JSON of the objects that are cached whole.
    pub json_bytes: usize,
}

impl Contents {
    pub fn new(view: View) -> Self {
        Self {
            view,
            shard: None,
            objects: HashMap::new(),
            sorted_keys: BTreeSet::new(),
            children_by_parent: BTreeSet::new(),
            hasher: RandomState::new(),
            tombstones: HashSet::new(),
            watch_version: None,
            list_in_progress: None,
            completed_lists: ListCount::default(),
            usage: None,
            has_skipped_objects: false,
        }
    }

    pub fn counted_in(self, usage: Option<Usage>) -> Self {
        Self { usage, ..self }
    }

    pub fn in_shard(self, shard: Option<Shard>) -> Self {
        Self { shard, ..self }
    }

    /// Whether it has the labels that the watch selects.
    fn selects(&self, object: &Object) -> bool {
        let is_in = |shard: Shard| Bucket::in_label_of(object).is_some_and(|bucket| shard.contains(bucket));
        self.view != View::Managed || (object.label(marks::MANAGED_BY_LABEL).is_some() && self.shard.is_none_or(is_in))
    }

    /// If so, the cache must not count as synced.
    pub fn is_over_limit(&self) -> bool {
        self.has_skipped_objects || self.usage.as_ref().is_some_and(Usage::is_over_limit)
    }

    pub fn get(&self, address: &Address) -> Option<&Arc<Object>> {
        self.get_by_key(&key_of(address))
    }

    /// The whole object, if it is cached and is the same version as the cached metadata.
    pub fn whole(&self, address: &Address) -> Option<Arc<Object>> {
        let entry = self.objects.get(&key_of(address))?;
        entry.whole.upgrade().filter(|whole| is_same_version(whole, &entry.object))
    }

    /// `None` means all namespaces.
    pub fn in_namespace<'a>(&'a self, namespace: Option<&'a str>) -> impl Iterator<Item = &'a Arc<Object>> {
        let prefix = namespace.map_or_else(String::new, |namespace| format!("{namespace}\0"));
        let from_prefix = self.sorted_keys.range(Key::from(prefix.as_str())..);
        from_prefix.take_while(move |key| key.starts_with(&prefix)).filter_map(|key| self.get_by_key(key))
    }

    pub fn children_of(&self, rule: &str, parent: &Address) -> Vec<Arc<Object>> {
        let wanted = self.parent_hash(rule, parent.namespace.as_deref(), &parent.name);
        let from_first_child = self.children_by_parent.range((wanted, Key::default())..);
        let children = from_first_child.take_while(|(hash, _)| *hash == wanted);
        children.filter_map(|(_, key)| self.get_by_key(key).cloned()).collect()
    }

    pub fn size(&self) -> CacheSize {
        let whole_objects = self.objects.values().filter_map(|entry| entry.whole.upgrade());
        let json_bytes = whole_objects.map(|object| object.json().get().len()).sum();
        CacheSize { objects: self.objects.len(), json_bytes }
    }

    pub fn begin_list(&mut self) {
        self.list_in_progress = Some(ListInProgress::default());
        // A cluster that is restored from a backup has lower resourceVersions, and may bring deleted objects back.
        self.watch_version = None;
        self.tombstones.clear();
        self.has_skipped_objects = false;
    }

    /// Removes every object that the list did not contain.
    ///
    /// Such an object was either deleted while no watch was running, or created after the list began. The two cannot
    /// be told apart. No event would ever remove the first, whereas the watch will add the second again.
    pub fn end_list(&mut self) -> Vec<Delta> {
        let listed = self.list_in_progress.take().unwrap_or_default().listed;
        self.completed_lists.0 += 1;
        let missing: Vec<Key> = self.sorted_keys.iter().filter(|key| !listed.contains(*key)).cloned().collect();
        missing.iter().filter_map(|key| self.remove(key)).map(Delta::removed).collect()
    }

    pub fn completed_lists(&self) -> ListCount {
        self.completed_lists
    }

    /// Handles an item of a list, or a watch event for an added or modified object.
    pub fn watch_applied(&mut self, mut object: Arc<Object>) -> Option<Delta> {
        let key = key_of(&object.address);
        // The list goes on all the same, because its end removes the deleted objects, which may make room.
        if self.list_in_progress.is_some() && self.lacks_room_for(&key, &object) {
            self.has_skipped_objects = true;
            object = self.get_by_key(&key)?.clone();
        }
        let mut is_stale = self.get_by_key(&key).is_some_and(|cached| is_older(&object, cached));
        match &mut self.list_in_progress {
            Some(list) => {
                // A listed object replaces one that was cached before the list began, even if its version is lower.
                let is_first_listing = list.listed.insert(key.clone());
                if is_first_listing && !list.updated_by_reply.contains(&key) {
                    is_stale = false;
                }
            }
            None => self.watch_version = version(&object),
        }
        if is_stale || self.tombstones.contains(&object.meta.uid) {
            return None;
        }
        let whole = if self.view == View::Metadata { Weak::new() } else { Arc::downgrade(&object) };
        self.insert(key, object, whole)
    }

    /// Handles a watch event for an object that was deleted, or that lost the label which the watch selects.
    pub fn watch_deleted(&mut self, object: &Object) -> Option<Delta> {
        self.watch_version = version(object);
        self.tombstones.remove(&object.meta.uid);
        let key = key_of(&object.address);
        if is_older(object, self.get_by_key(&key)?) {
            return None;
        }
        self.remove(&key).map(Delta::removed)
    }

    /// Whether a list has ended since a request was sent, and the object in its reply is not cached. That object may
    /// have been deleted before the list, in which case no event would ever remove it, so it must not be cached.
    pub fn is_missing_from_later_list(&self, reply: &Object, lists_before: ListCount) -> bool {
        self.completed_lists != lists_before && self.get(&reply.address).is_none()
    }

    /// Caches an object that the API server returned to the host, unless something newer is known.
    pub fn record_reply(&mut self, object: &Arc<Object>) -> Option<Delta> {
        let key = key_of(&object.address);
        let is_stale = match self.get_by_key(&key) {
            Some(cached) => is_older(object, cached),
            // If the watch has passed this version and the object is not cached, the watch has seen it removed.
            None => self.watch_has_reached(object),
        };
        if is_stale || self.tombstones.contains(&object.meta.uid) {
            return None;
        }
        if !self.selects(object) {
            return self.remove(&key).map(Delta::removed);
        }
        if let Some(list) = &mut self.list_in_progress {
            list.updated_by_reply.insert(key.clone());
        }
        let stored = if self.view == View::Metadata { Arc::new(object.metadata_only()) } else { object.clone() };
        self.insert(key, stored, Arc::downgrade(object))
    }

    /// Removes an object that a reply has shown to be deleted. Another object that has since taken its name stays.
    pub fn record_deletion(&mut self, object: &Object) -> Option<Delta> {
        let key = key_of(&object.address);
        if self.get_by_key(&key)?.meta.uid != object.meta.uid {
            return None;
        }
        self.tombstones.insert(object.meta.uid.clone());
        self.remove(&key).map(Delta::removed)
    }

    fn get_by_key(&self, key: &Key) -> Option<&Arc<Object>> {
        self.objects.get(key).map(|entry| &entry.object)
    }

    fn lacks_room_for(&self, key: &Key, object: &Object) -> bool {
        self.usage.as_ref().is_some_and(Usage::is_over_limit)
            && self.get_by_key(key).is_none_or(|cached| cached.memory_bytes() < object.memory_bytes())
    }

    fn watch_has_reached(&self, object: &Object) -> bool {
        match (self.watch_version, version(object)) {
            (Some(watch_version), Some(version)) => watch_version >= version,
            _ => false,
        }
    }

    /// Returns `None` if this version was already cached.
    fn insert(&mut self, key: Key, object: Arc<Object>, whole: Weak<Object>) -> Option<Delta> {
        if let Some(entry) = self.objects.get_mut(&key)
            && is_same_version(&entry.object, &object)
        {
            if entry.whole.strong_count() == 0 {
                entry.whole = whole;
            }
            return None;
        }
        let old = self.remove(&key);
        if let Some(parent) = self.parent_hash_of(&object) {
            self.children_by_parent.insert((parent, key.clone()));
        }
        if let Some(usage) = &mut self.usage {
            usage.add(&object);
        }
        self.sorted_keys.insert(key.clone());
        self.objects.insert(key, Entry { object: object.clone(), whole });
        Some(Delta { old, new: Some(object) })
    }

    fn remove(&mut self, key: &Key) -> Option<Arc<Object>> {
        let old = self.objects.remove(key)?.object;
        self.sorted_keys.remove(key);
        if let Some(usage) = &mut self.usage {
            usage.remove(&old);
        }
        if let Some(parent) = self.parent_hash_of(&old) {
            self.children_by_parent.remove(&(parent, key.clone()));
        }
        Some(old)
    }

    fn parent_hash(&self, rule: &str, namespace: Option<&str>, name: &str) -> ParentHash {
        self.hasher.hash_one((rule, namespace, name))
    }

    fn parent_hash_of(&self, child: &Object) -> Option<ParentHash> {
        if self.view != View::Managed {
            return None;
        }
        let rule = child.label(marks::MANAGED_BY_LABEL)?;
        let parent = ParentLink::for_syncing(child)?;
        Some(self.parent_hash(rule, parent.namespace.as_deref(), &parent.name))
    }
}

fn key_of(address: &Address) -> Key {
    [address.namespace.as_deref().unwrap_or_default(), "\0", &address.name].concat().into()
}

/// The resourceVersion, if it is a number.
fn version(object: &Object) -> Option<u64> {
    object.meta.resource_version.parse().ok()
}

/// False if the versions cannot be compared.
fn is_older(object: &Object, other: &Object) -> bool {
    match (version(object), version(other)) {
        (Some(version), Some(other_version)) => version < other_version,
        _ => false,
    }
}

fn is_same_version(a: &Object, b: &Object) -> bool {
    a.meta.resource_version == b.meta.resource_version && a.meta.uid == b.meta.uid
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

    fn cached_version(contents: &Contents) -> Option<&str> {
        contents.in_namespace(Some("n")).next().map(|object| object.meta.resource_version.as_str())
    }

    #[test]
    fn namespaces_rules_and_parents_whose_names_share_a_prefix_are_not_confused() {
        let mut contents = Contents::new(View::Managed);
        for (namespace, name, rule, parent) in [
            ("a", "1", "r", "p"),
            ("a", "2", "r", "pp"),
            ("a", "3", "rp", "p"),
            ("a-b", "4", "r", "p"),
            ("a", "5", "r", "p"),
        ] {
            let link = json!({"kind": "ConfigMap", "namespace": namespace, "name": parent, "uid": ""}).to_string();
            let labels = json!({marks::MANAGED_BY_LABEL: rule});
            let annotations = json!({marks::PARENT_ANNOTATION: link});
            let metadata = json!({"name": name, "namespace": namespace, "labels": labels, "annotations": annotations});
            let child = Object::from_value(&Kind::config_map(), &json!({"metadata": metadata})).unwrap();
            contents.watch_applied(Arc::new(child));
        }
        let names = |objects: Vec<&Arc<Object>>| objects.iter().map(|it| it.address.name.as_str()).collect::<String>();
        assert_eq!(names(contents.in_namespace(Some("a")).collect()), "1235");
        assert_eq!(names(contents.in_namespace(None).collect()), "12354");
        let children = contents.children_of("r", &Address::new(&Kind::config_map(), Some("a"), "p"));
        assert_eq!(names(children.iter().collect()), "15");
    }

    #[test]
    fn an_event_for_an_older_or_the_same_version_as_a_reply_changes_nothing() {
        let mut contents = Contents::new(View::Whole);
        contents.record_reply(&object("u", 5));
        assert!(contents.watch_applied(object("u", 4)).is_none() && contents.watch_applied(object("u", 5)).is_none());
        assert_eq!(cached_version(&contents), Some("5"));
    }

    #[test]
    fn a_late_reply_does_not_bring_back_what_the_watch_saw_deleted() {
        let mut contents = Contents::new(View::Whole);
        contents.watch_applied(object("u", 5));
        contents.watch_deleted(&object("u", 6));
        contents.record_reply(&object("u", 5));
        assert_eq!(cached_version(&contents), None);
    }

    #[test]
    fn late_events_neither_bring_back_a_deleted_object_nor_remove_its_replacement() {
        let mut contents = Contents::new(View::Whole);
        contents.record_reply(&object("old", 5));
        contents.record_deletion(&object("old", 5));
        contents.watch_applied(object("old", 5));
        assert_eq!(cached_version(&contents), None);
        contents.record_reply(&object("new", 7));
        contents.watch_deleted(&object("old", 6));
        assert_eq!(cached_version(&contents), Some("7"));
    }

    #[test]
    fn a_list_does_not_undo_a_write_that_was_made_during_it() {
        let mut contents = Contents::new(View::Whole);
        contents.begin_list();
        contents.record_reply(&object("u", 5));
        contents.watch_applied(object("u", 4));
        assert!(contents.end_list().is_empty());
        assert_eq!(cached_version(&contents), Some("5"));
    }

    #[test]
    fn an_object_missing_from_a_list_is_removed_even_if_it_was_written_during_the_list() {
        let mut contents = Contents::new(View::Whole);
        contents.begin_list();
        contents.record_reply(&object("u", 5));
        assert_eq!(contents.end_list().len(), 1);
        assert_eq!(cached_version(&contents), None);
        assert!(contents.watch_applied(object("u", 5)).is_some());
    }

    #[test]
    fn a_reply_from_before_a_list_does_not_prove_that_its_object_exists() {
        let mut contents = Contents::new(View::Whole);
        let before = contents.completed_lists();
        contents.begin_list();
        contents.end_list();
        assert!(contents.is_missing_from_later_list(&object("u", 5), before));
        assert!(!contents.is_missing_from_later_list(&object("u", 5), contents.completed_lists()));
    }

    #[test]
    fn a_metadata_store_keeps_a_whole_object_only_while_it_is_in_use_and_current() {
        let (mut contents, whole) = (Contents::new(View::Metadata), object("u", 5));
        let address = whole.address.clone();
        contents.record_reply(&whole);
        assert!(contents.whole(&address).is_some());
        drop(whole);
        assert!(contents.whole(&address).is_none());
        let whole = object("u", 5);
        contents.record_reply(&whole);
        contents.watch_applied(object("u", 6));
        assert!(contents.whole(&address).is_none());
    }
}
