//! Records what each parent's hook looked up, so that a change to an object finds the parents to sync without a scan.
//!
//! A call may make 10,000 lookups, for each of any number of parents. So once a rule's subscriptions take
//! [`RULE_BYTES`], a parent that has many subscribes to the whole kind instead. It is synced more often, and misses nothing.

use std::{
    borrow::Borrow,
    collections::{HashMap, HashSet},
    hash::{Hash, Hasher},
    sync::Arc,
};

use wasmcontroller_core::k8s::{
    kind::{Address, Kind},
    object::Object,
    reader::Query,
    selector::Selector,
};

const RULE_BYTES: usize = 16 << 20;
/// What one parent's subscriptions may take even past [`RULE_BYTES`]. That is enough for eight objects.
const PARENT_BYTES: usize = 8 << 10;
/// The copies of a topic and of its parent's address in the maps below.
const TOPIC_BYTES: usize = 1 << 10;
const KEPT_OBJECT_BYTES: usize = 16;

/// A lookup that a parent can subscribe to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    Object(Address),
    List(Query),
}

impl Topic {
    fn bytes(&self) -> usize {
        match self {
            Self::Object(_) => TOPIC_BYTES,
            Self::List(query) => TOPIC_BYTES + query.selector.parsed_bytes(),
        }
    }

    /// All objects of the same kind: in the parent's namespace if this topic is, and otherwise everywhere.
    fn widened(&self, parent: &Address) -> Self {
        let (kind, namespace) = match self {
            Self::Object(address) => (&address.kind, &address.namespace),
            Self::List(query) => (&query.kind, &query.namespace),
        };
        let namespace = namespace.clone().filter(|_| *namespace == parent.namespace);
        Self::List(Query { kind: kind.clone(), namespace, selector: Selector::default() })
    }
}

/// A topic is indexed under one key, which can also be computed from any object that the topic matches.
#[derive(PartialEq, Eq, Hash)]
enum IndexKey {
    Object(Address),
    List {
        kind: Arc<Kind>,
        /// `None` for a list across all namespaces.
        namespace: Option<String>,
        /// One of the labels that the list's selector requires, or `None` if it requires none.
        label: Option<(String, String)>,
    },
}

impl IndexKey {
    fn list(kind: &Arc<Kind>, namespace: Option<&str>, label: Option<(&str, &str)>) -> Self {
        Self::List {
            kind: kind.clone(),
            namespace: namespace.map(str::to_owned),
            label: label.map(|(key, value)| (key.to_owned(), value.to_owned())),
        }
    }

    /// Every key under which a topic that matches this object could be indexed.
    fn all_for(object: &Object) -> Vec<Self> {
        let address = &object.address;
        let mut keys = vec![Self::Object(address.clone())];
        for label in object.meta.labels.iter().map(Some).chain([None]) {
            keys.push(Self::list(&address.kind, None, label));
            keys.push(Self::list(&address.kind, address.namespace.as_deref(), label));
        }
        keys
    }
}

#[derive(Default)]
pub struct Subscriptions {
    index: HashMap<IndexKey, HashMap<Topic, Subscribers>>,
    by_parent: HashMap<Address, ParentTopics>,
    /// About how much memory all this takes, without the objects themselves.
    bytes: usize,
}

#[derive(Default)]
struct Subscribers {
    parents: HashSet<Address>,
    /// What they have read. A metadata-only cache keeps an object's body only while something else refers to it, so
    /// these references save the next sync from fetching it again.
    objects: HashSet<ByAddress>,
}

#[derive(Default)]
struct ParentTopics {
    topics: HashSet<Topic>,
    bytes: usize,
}

struct ByAddress(Arc<Object>);

impl PartialEq for ByAddress {
    fn eq(&self, other: &Self) -> bool {
        self.0.address == other.0.address
    }
}

impl Eq for ByAddress {}

impl Hash for ByAddress {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.address.hash(hasher);
    }
}

impl Borrow<Address> for ByAddress {
    fn borrow(&self) -> &Address {
        &self.0.address
    }
}

impl Subscriptions {
    /// Subscribes the parent to `wanted` or to a wider topic, and returns which.
    pub fn add(&mut self, parent: &Address, wanted: Topic) -> Topic {
        if self.by_parent.get(parent).is_some_and(|known| known.topics.contains(&wanted)) {
            return wanted;
        }
        let topic = if self.has_room(parent, wanted.bytes()) { wanted } else { wanted.widened(parent) };
        self.subscribe(parent, &topic);
        topic
    }

    /// Keeps what the parent has read under `topic`, or under a wider one, for as long as that has subscribers.
    pub fn keep_in_cache(&mut self, parent: &Address, topic: Topic, objects: &[Arc<Object>]) -> Topic {
        let new_objects = objects.len().saturating_sub(self.subscribe(parent, &topic).objects.len());
        let fits = new_objects == 0 || self.has_room(parent, new_objects * KEPT_OBJECT_BYTES);
        let topic = if fits { topic } else { topic.widened(parent) };

        #[expect(clippy::mutable_key_type, reason = "an object is hashed by its address, which never changes")]
        let kept = &mut self.subscribe(parent, &topic).objects;
        let count_before = kept.len();
        for object in objects {
            kept.replace(ByAddress(object.clone()));
        }
        self.bytes += (kept.len() - count_before) * KEPT_OBJECT_BYTES;
        topic
    }

    /// Ends all of the parent's subscriptions except `kept`.
    pub fn retain(&mut self, parent: &Address, kept: &HashSet<Topic>) {
        let Some(mut known) = self.by_parent.remove(parent) else { return };
        for topic in known.topics.extract_if(|topic| !kept.contains(topic)) {
            known.bytes -= topic.bytes();
            self.remove_from_index(parent, &topic);
        }
        if !known.topics.is_empty() {
            known.topics.shrink_to_fit();
            self.by_parent.insert(parent.clone(), known);
        }
    }

    /// Drops what is kept of an object that has changed, and returns the parents with a lookup that matches it.
    ///
    /// Pass both its old and its new version.
    pub fn record_change<'a>(&mut self, versions: impl Iterator<Item = &'a Object>) -> HashSet<Address> {
        let mut parents = HashSet::new();
        if self.index.is_empty() {
            return parents;
        }
        for object in versions {
            for key in IndexKey::all_for(object) {
                for (topic, subscribers) in self.index.get_mut(&key).into_iter().flatten() {
                    if matches!(topic, Topic::List(query) if !query.matches(object)) {
                        continue;
                    }
                    parents.extend(subscribers.parents.iter().cloned());
                    if subscribers.objects.remove(&object.address) {
                        self.bytes -= KEPT_OBJECT_BYTES;
                    }
                }
            }
        }
        parents
    }

    fn has_room(&self, parent: &Address, bytes: usize) -> bool {
        let parents_bytes = self.by_parent.get(parent).map_or(0, |known| known.bytes);
        self.bytes + bytes <= RULE_BYTES || parents_bytes + bytes <= PARENT_BYTES
    }

    fn subscribe(&mut self, parent: &Address, topic: &Topic) -> &mut Subscribers {
        let key = self.index_key(topic);
        let subscribers = self.index.entry(key).or_default().entry(topic.clone()).or_default();
        if subscribers.parents.insert(parent.clone()) {
            let known = self.by_parent.entry(parent.clone()).or_default();
            known.topics.insert(topic.clone());
            known.bytes += topic.bytes();
            self.bytes += topic.bytes();
        }
        subscribers
    }

    fn remove_from_index(&mut self, parent: &Address, topic: &Topic) {
        self.bytes -= topic.bytes();
        let key = self.index_key(topic);
        let Some(topics) = self.index.get_mut(&key) else { return };
        let Some(subscribers) = topics.get_mut(topic) else { return };
        subscribers.parents.remove(parent);
        if subscribers.parents.is_empty() {
            self.bytes -= subscribers.objects.len() * KEPT_OBJECT_BYTES;
            topics.remove(topic);
        }
        if topics.is_empty() {
            self.index.remove(&key);
        }
    }

    /// The key that the topic is indexed under, or for a new topic, the possible key that has the fewest topics.
    ///
    /// Lists by `app=web,owner=NAME` thus go under their `owner`, and a change to one object does not check them all.
    fn index_key(&self, topic: &Topic) -> IndexKey {
        let query = match topic {
            Topic::Object(address) => return IndexKey::Object(address.clone()),
            Topic::List(query) => query,
        };
        let namespace = query.namespace.as_deref();
        let mut candidates = Vec::new();
        for label in query.selector.required_labels() {
            let key = IndexKey::list(&query.kind, namespace, Some(label));
            if self.index.get(&key).is_some_and(|topics| topics.contains_key(topic)) {
                return key;
            }
            candidates.push(key);
        }
        let least_used = candidates.into_iter().min_by_key(|key| self.index.get(key).map_or(0, HashMap::len));
        least_used.unwrap_or_else(|| IndexKey::list(&query.kind, namespace, None))
    }
}

#[cfg(test)]
mod tests;
