//! Which parents looked up what, indexed so that a change finds its readers without a scan.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use wasmcontroller_core::k8s::{
    kind::{Address, Kind},
    object::Object,
    reader::Query,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    Object(Address),
    List(Query),
}

/// Something that can be read off any object that a topic covers.
#[derive(PartialEq, Eq, Hash)]
enum Bucket {
    Object(Address),
    /// `label` is one that the list's selector requires, if there is any.
    List {
        kind: Arc<Kind>,
        namespace: Option<String>,
        label: Option<(String, String)>,
    },
}

#[derive(Default)]
pub struct Subscriptions {
    readers: HashMap<Bucket, HashMap<Topic, HashSet<Address>>>,
    topics: HashMap<Address, HashSet<Topic>>,
}

impl Subscriptions {
    pub fn add(&mut self, parent: &Address, topic: Topic) {
        if self.topics.entry(parent.clone()).or_default().insert(topic.clone()) {
            let bucket = self.bucket_for(&topic);
            self.readers.entry(bucket).or_default().entry(topic).or_default().insert(parent.clone());
        }
    }

    /// Keeps only these of the parent's topics.
    pub fn replace(&mut self, parent: &Address, kept: HashSet<Topic>) {
        for topic in self.topics.remove(parent).unwrap_or_default().difference(&kept) {
            let bucket = self.bucket_for(topic);
            let Some(topics) = self.readers.get_mut(&bucket) else { continue };
            if topics.get_mut(topic).is_some_and(|readers| readers.remove(parent) && readers.is_empty()) {
                topics.remove(topic);
            }
            if topics.is_empty() {
                self.readers.remove(&bucket);
            }
        }
        if !kept.is_empty() {
            self.topics.insert(parent.clone(), kept);
        }
    }

    /// Where the topic is filed, or else the emptiest place for it: `app=web,owner=NAME` belongs under its owner.
    fn bucket_for(&self, topic: &Topic) -> Bucket {
        let query = match topic {
            Topic::Object(address) => return Bucket::Object(address.clone()),
            Topic::List(query) => query,
        };
        let bucket = |label| Bucket::List { kind: query.kind.clone(), namespace: query.namespace.clone(), label };
        let candidates =
            query.selector.required_labels().map(|(key, value)| bucket(Some((key.to_owned(), value.to_owned()))));
        let crowding = |bucket: &Bucket| {
            self.readers.get(bucket).map_or((true, 0), |filed| (!filed.contains_key(topic), filed.len()))
        };
        candidates.min_by_key(crowding).unwrap_or_else(|| bucket(None))
    }

    /// The parents whose answers held, or would now hold, one of these objects.
    pub fn readers_of<'a>(&self, objects: impl Iterator<Item = &'a Object>) -> HashSet<Address> {
        let mut parents = HashSet::new();
        for object in objects.filter(|_| !self.readers.is_empty()) {
            let mut buckets = vec![Bucket::Object(object.address.clone())];
            for label in
                object.meta.labels.iter().map(|(key, value)| Some((key.to_owned(), value.to_owned()))).chain([None])
            {
                let list =
                    |namespace| Bucket::List { kind: object.address.kind.clone(), namespace, label: label.clone() };
                buckets.extend([list(None), list(object.address.namespace.clone())]);
            }
            for (topic, readers) in buckets.iter().filter_map(|bucket| self.readers.get(bucket)).flatten() {
                if !matches!(topic, Topic::List(query) if !query.matches(object)) {
                    parents.extend(readers.iter().cloned());
                }
            }
        }
        parents
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use wasmcontroller_core::k8s::selector::Selector;

    use super::*;

    fn address(name: &str) -> Address {
        Address::new(&Kind::config_map(), Some("n"), name)
    }

    fn list(namespace: Option<&str>, selector: &str) -> Topic {
        Topic::List(Query {
            kind: Kind::config_map(),
            namespace: namespace.map(Into::into),
            selector: Selector::parse(selector).unwrap(),
        })
    }

    #[test]
    fn a_change_reaches_exactly_the_parents_whose_answer_it_is_in() {
        let mut subscriptions = Subscriptions::default();
        for (parent, topic) in [
            ("by-name", Topic::Object(address("a"))),
            ("by-label", list(Some("n"), "app=web,tier!=db")),
            ("everywhere", list(None, "")),
            ("other-name", Topic::Object(address("b"))),
            ("other-label", list(Some("n"), "app=web,tier=db")),
            ("other-namespace", list(Some("m"), "")),
        ] {
            subscriptions.add(&address(parent), topic);
        }
        let value = json!({"metadata": {"name": "a", "namespace": "n", "labels": {"app": "web"}}});
        let object = Object::from_value(&Kind::config_map(), &value).unwrap();
        assert_eq!(
            subscriptions.readers_of([&object].into_iter()),
            ["by-name", "by-label", "everywhere"].map(address).into()
        );
    }

    #[test]
    fn lists_that_share_a_label_are_spread_out_and_leave_nothing_behind() {
        let mut subscriptions = Subscriptions::default();
        let parents: Vec<String> = (0..100).map(|number| format!("p{number}")).collect();
        parents
            .iter()
            .for_each(|name| subscriptions.add(&address(name), list(Some("n"), &format!("app=web,owner={name}"))));
        assert!(subscriptions.readers.values().all(|topics| topics.len() == 1));
        parents.iter().for_each(|name| subscriptions.replace(&address(name), HashSet::new()));
        assert!(subscriptions.readers.is_empty() && subscriptions.topics.is_empty());
    }
}
