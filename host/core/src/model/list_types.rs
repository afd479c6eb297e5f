//! Which of an object's lists are merged item by item, and by which key.

use std::collections::BTreeMap;

use serde_json::Value;

use super::fields::{Fields, Segment};
use crate::json::JsonMap;

/// What is known of the lists at one place in an object, and below it. The items of a list share one of these.
#[derive(Default)]
pub struct ListTypes {
    /// None if this is no list, or is one that is replaced whole.
    pub merge_key: Option<MergeKey>,
    below: BTreeMap<String, ListTypes>,
}

pub enum MergeKey {
    /// `x-kubernetes-list-type: set`: an item is its own key.
    Value,
    /// `x-kubernetes-list-type: map`: these fields of an item identify it.
    Fields(Vec<String>),
}

static UNKNOWN: ListTypes = ListTypes { merge_key: None, below: BTreeMap::new() };

impl ListTypes {
    /// The lists that every kind has, and those that these managedFields entries show.
    pub fn shown_by<'a>(entries: impl IntoIterator<Item = &'a Fields>) -> Self {
        let mut types = Self::default();
        let metadata = types.entry("metadata");
        metadata.entry("finalizers").merge_key = Some(MergeKey::Value);
        metadata.entry("ownerReferences").merge_key = Some(MergeKey::Fields(vec!["uid".into()]));
        for fields in entries {
            types.learn(fields);
        }
        types
    }

    pub fn below(&self, key: &str) -> &Self {
        self.below.get(key).unwrap_or(&UNKNOWN)
    }

    fn entry(&mut self, key: &str) -> &mut Self {
        self.below.entry(key.to_owned()).or_default()
    }

    fn learn(&mut self, fields: &Fields) {
        for (segment, inner) in &fields.below {
            match segment {
                Segment::Key(key) => self.entry(key).learn(inner),
                Segment::SetItem(_) => self.merge_key = Some(MergeKey::Value),
                Segment::KeyedItem(key) => {
                    self.merge_key.get_or_insert_with(|| MergeKey::of_item_key(key));
                    self.learn(inner);
                }
            }
        }
    }
}

impl MergeKey {
    /// `key` is JSON, such as `{"port":80,"protocol":"TCP"}`.
    pub fn of_item_key(key: &str) -> Self {
        let key: JsonMap = serde_json::from_str(key).unwrap_or_default();
        Self::Fields(key.into_iter().map(|(name, _)| name).collect())
    }

    /// How managedFields names this item.
    pub fn segment_of(&self, item: &Value) -> Segment {
        match self {
            Self::Value => Segment::SetItem(item.to_string()),
            Self::Fields(names) => {
                let key = names.iter().filter_map(|name| Some((name.clone(), item.get(name)?.clone())));
                Segment::KeyedItem(Value::Object(key.collect()).to_string())
            }
        }
    }

    /// Whether an applied item lacks a key field that the server defaults, such as a port's protocol.
    pub fn is_incomplete_in(&self, applied: &Value) -> bool {
        matches!(self, Self::Fields(names) if names.iter().any(|name| applied.get(name).is_none()))
    }

    /// Whether two items agree on every key field that the applied one has.
    pub fn may_match(&self, applied: &Value, stored: &Value) -> bool {
        match self {
            Self::Value => applied == stored,
            Self::Fields(names) => names.iter().all(|name| applied.get(name).is_none_or(|own| *own == stored[name])),
        }
    }
}
