//! A Kubernetes object as the host keeps it in memory: JSON text, with only the metadata parsed.

mod fields_text;
mod outline;
mod string_map;

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{Arc, OnceLock, Weak},
};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

pub use self::string_map::StringMap;
use self::{
    fields_text::FieldsText,
    outline::{ManagedFieldsEntry, Outline, Text},
};
use crate::{
    k8s::{
        kind::{Address, Kind},
        managed_fields::FieldSet,
        schema::Schema,
    },
    marks::{self, ParentLink},
    metacontroller,
};

/// An object that was read from a cluster or a file.
#[derive(Debug)]
pub struct Object {
    pub address: Address,
    pub meta: Meta,
    /// The whole object, without managedFields and [`marks::BUCKET_LABEL`]. This is what hooks see.
    json: Box<RawValue>,
    /// Where `json` has the text of `status`. Every plan reads that of each child, to tell whether it is ready.
    status: Range<usize>,
    /// The managedFields entries of rules and of Metacontroller.
    ///
    /// Other managers' entries are dropped, because they are most of an object's size.
    managers: Box<[Manager]>,
    /// Every write that managedFields records for a rule came well before this object was created. So it is a copy,
    /// made by a tool that restores managedFields too.
    pub is_restored: bool,
    /// The annotation that names a child's parent. It is parsed only once, as a sync asks for it dozens of times.
    pub(crate) parent_link: Option<Box<ParentLink>>,
    /// Set once this version of a child has been found not to have drifted, to the schema that it was judged by.
    pub(crate) has_not_drifted_by: OnceLock<Weak<Schema>>,
}

/// The fields of `metadata` that the host uses. The name and namespace are in the object's [`Address`].
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Meta {
    pub uid: String,
    pub resource_version: String,
    pub generation: Option<i64>,
    pub creation_timestamp: Option<String>,
    pub deletion_timestamp: Option<String>,
    pub deletion_grace_period_seconds: Option<i64>,
    pub labels: StringMap,
    #[serde(deserialize_with = "StringMap::without_last_applied")]
    pub annotations: StringMap,
    pub finalizers: Vec<String>,
    pub owner_references: Box<[OwnerReference]>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

/// What the host keeps of one managedFields entry.
#[derive(Clone, Debug)]
struct Manager {
    name: Box<str>,
    /// Whether the entry's operation is `Apply` rather than `Update`.
    is_apply: bool,
    /// `None` for a subresource other than status, such as scale.
    part: Option<Part>,
    /// The entry's `fieldsV1`. It is kept only for rules.
    fields: Option<FieldsText>,
    /// When the entry last changed something.
    time: Option<Timestamp>,
}

/// Whether a write goes to an object's main resource or to its status subresource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Main,
    Status,
}

impl Part {
    /// The `subresource` of a managedFields entry for this part.
    pub fn subresource(self) -> &'static str {
        match self {
            Self::Main => "",
            Self::Status => "status",
        }
    }
}

impl Manager {
    /// Returns `None` unless the entry belongs to a rule or to Metacontroller.
    fn from_entry(entry: &ManagedFieldsEntry<'_>, owner_uid: Option<&str>) -> Option<Self> {
        let is_rule = entry.manager.starts_with(marks::MANAGER_PREFIX);
        if !is_rule && entry.manager != metacontroller::FIELD_MANAGER {
            return None;
        }
        Some(Self {
            name: entry.manager.as_ref().into(),
            is_apply: entry.operation == "Apply",
            part: [Part::Main, Part::Status].into_iter().find(|part| part.subresource() == entry.subresource),
            time: entry.time.as_ref().and_then(|time| time.0.parse().ok()),
            fields: entry.fields.filter(|_| is_rule).map(|fields| FieldsText::new(fields.get(), owner_uid)),
        })
    }

    fn is(&self, name: &str, part: Part) -> bool {
        *self.name == *name && self.part == Some(part)
    }

    /// The manager's name without the prefix that every rule's has, or `None` if it is not a rule's.
    fn rule_name(&self) -> Option<&str> {
        self.name.strip_prefix(marks::MANAGER_PREFIX)
    }
}

impl Object {
    /// Parses only the metadata, so an object can be cached however deeply the rest of it is nested.
    pub fn parse(kind: &Arc<Kind>, json: &str) -> serde_json::Result<Self> {
        let outline: Outline<'_> = serde_json::from_str(json)?;
        let metadata = outline.metadata();
        let namespace: Option<Text<'_>> = metadata.field("namespace")?;
        let name: Text<'_> = metadata.field("name")?;
        let meta: Meta = metadata.parse()?;
        // A hook that copies labels into a Pod template would otherwise restart Pods when sharding is turned on.
        let hidden_label = meta.labels.get(marks::BUCKET_LABEL).map(|_| marks::BUCKET_LABEL);
        let json = outline.to_json(kind, hidden_label)?;
        let status = outline.text_of("status").unwrap_or_default();
        // If the same text comes again in a later field, that serves just as well.
        let status_start = json.get().rfind(status).expect("the JSON has the text of each field");
        let owner_uid = meta.owner_references.first().map(|owner| owner.uid.as_str());
        let managers = metadata.managed_fields().iter().filter_map(|it| Manager::from_entry(it, owner_uid)).collect();
        Ok(Self {
            address: Address::new(kind, namespace.as_ref().map(|namespace| &*namespace.0), &name.0),
            is_restored: rules_wrote_before_creation(metadata.managed_fields(), &meta).unwrap_or(false),
            parent_link: ParentLink::in_annotations(&meta.annotations).map(Box::new),
            has_not_drifted_by: OnceLock::new(),
            meta,
            json,
            status: status_start..status_start + status.len(),
            managers,
        })
    }

    pub fn from_value(kind: &Arc<Kind>, value: &Value) -> serde_json::Result<Self> {
        Self::parse(kind, &value.to_string())
    }

    /// A copy with only `address` and `meta`, for metadata-only caches. Its JSON is null.
    pub fn metadata_only(&self) -> Self {
        let json = RawValue::NULL.to_owned();
        Self {
            address: self.address.clone(),
            meta: self.meta.clone(),
            json,
            status: 0..0,
            managers: Box::default(),
            is_restored: false,
            parent_link: self.parent_link.clone(),
            has_not_drifted_by: OnceLock::new(),
        }
    }

    /// A copy with a JSON merge patch applied. Its managedFields entries stay as they were.
    pub fn patched(&self, patch: &Value) -> serde_json::Result<Self> {
        let mut value = self.value();
        crate::json::merge(&mut value, patch);
        self.with_value(&value)
    }

    /// A copy with other content. Its managedFields entries stay as they were.
    pub fn with_value(&self, value: &Value) -> serde_json::Result<Self> {
        let (managers, is_restored) = (self.managers.clone(), self.is_restored);
        Ok(Self { managers, is_restored, ..Self::from_value(&self.address.kind, value)? })
    }

    /// The object's JSON text, without managedFields.
    pub fn json(&self) -> &RawValue {
        &self.json
    }

    /// Parses the whole object. Gives null if it is nested too deeply to parse.
    pub fn value(&self) -> Value {
        serde_json::from_str(self.json.get()).unwrap_or_default()
    }

    /// Parses only `status`. Gives null if there is none.
    pub fn status(&self) -> Value {
        match &self.json.get()[self.status.clone()] {
            "" => Value::Null,
            text => serde_json::from_str(text).unwrap_or_default(),
        }
    }

    /// About how much memory it takes in a cache.
    pub fn memory_bytes(&self) -> usize {
        const FIXED_BYTES: usize = 1 << 10;
        let Meta { labels, annotations, finalizers, owner_references, .. } = &self.meta;
        let maps = labels.iter().chain(annotations.iter()).map(|(key, value)| key.len() + value.len());
        let finalizers = finalizers.iter().map(|finalizer| size_of::<String>() + finalizer.len());
        let owners = owner_references.iter().map(|OwnerReference { api_version, kind, name, uid, .. }| {
            size_of::<OwnerReference>() + api_version.len() + kind.len() + name.len() + uid.len()
        });
        let managed_fields = self.managers.iter().flat_map(|entry| &entry.fields).map(FieldsText::len);
        FIXED_BYTES + self.json.get().len() + maps.chain(finalizers).chain(owners).chain(managed_fields).sum::<usize>()
    }

    pub fn is_terminating(&self) -> bool {
        self.meta.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.meta.finalizers.iter().any(|present| present == finalizer)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.meta.annotations.get(key)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.meta.labels.get(key)
    }

    /// The owner reference that has `controller: true`.
    pub fn controller(&self) -> Option<&OwnerReference> {
        self.meta.owner_references.iter().find(|owner| owner.controller == Some(true))
    }

    /// Whether any owner reference points to `owner`, as its controller or not.
    pub fn is_owned_by(&self, owner: &Self) -> bool {
        self.meta.owner_references.iter().any(|reference| reference.uid == owner.meta.uid)
    }

    /// Whether managedFields has an entry for `manager`, which must be a rule's or Metacontroller's.
    pub fn has_manager(&self, manager: &str) -> bool {
        self.managers.iter().any(|entry| *entry.name == *manager)
    }

    /// Like [`Self::has_manager`], but only for the main resource or only for the status.
    pub fn has_manager_of(&self, manager: &str, part: Part) -> bool {
        self.managers.iter().any(|entry| entry.is(manager, part))
    }

    /// Whether managedFields has an entry for the field manager of the rule with this name.
    pub fn was_written_by(&self, rule: &str) -> bool {
        self.managers.iter().any(|entry| entry.rule_name() == Some(rule))
    }

    /// The name of the rule whose field manager owns this object's [`marks::PARENT_ANNOTATION`].
    ///
    /// This identifies a child's rule even after somebody has removed the managed-by label.
    pub fn rule_that_linked_it(&self) -> Option<&str> {
        let field = format!("\"f:{}\"", marks::PARENT_ANNOTATION);
        let owns_annotation =
            |entry: &&Manager| entry.fields.as_ref().is_some_and(|owned| owned.json().contains(&field));
        self.managers.iter().filter(owns_annotation).find_map(Manager::rule_name)
    }

    /// The fields that a rule's `manager` applied and that no other field manager has changed since.
    pub fn applied_fields(&self, manager: &str, part: Part) -> FieldSet {
        self.fields_of(manager, part, true)
    }

    /// The same for the fields that it set by other writes than an apply.
    pub fn updated_fields(&self, manager: &str, part: Part) -> FieldSet {
        self.fields_of(manager, part, false)
    }

    /// When an apply by a rule's `manager` last changed the object, outside its status.
    pub fn last_applied_at(&self, manager: &str) -> Option<Timestamp> {
        self.managers.iter().find(|entry| entry.is_apply && entry.is(manager, Part::Main))?.time
    }

    fn fields_of(&self, manager: &str, part: Part, is_apply: bool) -> FieldSet {
        let entry = self.managers.iter().find(|entry| entry.is_apply == is_apply && entry.is(manager, part));
        match entry.and_then(|entry| entry.fields.as_ref()) {
            Some(fields) => serde_json::from_str(&fields.json()).unwrap_or_default(),
            None => FieldSet::default(),
        }
    }

    /// Whether two versions of an object differ only in `status` and `resourceVersion`.
    pub fn same_apart_from_status(&self, other: &Self) -> bool {
        let without_resource_version = |meta: &Meta| Meta { resource_version: String::new(), ..meta.clone() };
        if without_resource_version(&self.meta) != without_resource_version(&other.meta) {
            return false;
        }
        // Some kinds have no generation, and binding a Pod to a node does not raise its own. So the generation counts
        // only where nothing but the metadata is cached.
        match (self.content_fields(), other.content_fields()) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => self.meta.generation.is_some(),
        }
    }

    /// The JSON text of each top-level field except `metadata` and `status`. `None` for a metadata-only object.
    fn content_fields(&self) -> Option<Vec<(String, &str)>> {
        let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(self.json.get()).ok()?;
        fields.remove("metadata");
        fields.remove("status");
        Some(fields.into_iter().map(|(key, raw)| (key, raw.get())).collect())
    }
}

/// Gives `None` if a time is missing.
fn rules_wrote_before_creation(entries: &[ManagedFieldsEntry<'_>], meta: &Meta) -> Option<bool> {
    /// The API server stamps an entry before it calls mutating webhooks, and the creation time after them.
    const LONGEST_CREATE: SignedDuration = SignedDuration::from_secs(60);
    let of_rules = entries.iter().filter(|entry| entry.manager.starts_with(marks::MANAGER_PREFIX));
    let last_write: Timestamp = of_rules.filter_map(|entry| entry.time.as_ref()).max()?.0.parse().ok()?;
    let created: Timestamp = meta.creation_timestamp.as_ref()?.parse().ok()?;
    Some(created.duration_since(last_write) > LONGEST_CREATE)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn parsing_adds_api_version_and_kind_and_removes_managed_fields() {
        let item =
            r#"{"metadata":{"name":"a","namespace":"n","managedFields":[{"manager":"kubectl"}]},"n":9007199254740993}"#;
        let object = Object::parse(&Kind::config_map(), item).unwrap();
        let expected =
            r#"{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a","namespace":"n"},"n":9007199254740993}"#;
        assert_eq!(object.json().get(), expected);
        assert_eq!(object.address.to_string(), "ConfigMap n/a");
    }

    #[test]
    fn escapes_are_decoded_in_the_parsed_metadata_and_kept_in_the_json() {
        let item = r#"{"z":"\u0041","metadata":{"name":"\u0061","annotations":{"b":"\"\n","\u00e9":""}}}"#;
        let object = Object::parse(&Kind::config_map(), item).unwrap();
        assert_eq!(object.meta.annotations.iter().collect::<Vec<_>>(), [("b", "\"\n"), ("é", "")]);
        assert_eq!(object.address.name, "a");
        assert!(object.json().get().ends_with(r#""name":"\u0061"},"z":"\u0041"}"#), "{}", object.json());
    }

    #[test]
    fn the_status_is_the_top_level_one_wherever_its_key_sorts() {
        let status_of = |fields: &str| {
            let object =
                Object::parse(&Kind::config_map(), &format!(r#"{{"metadata":{{"name":"é"}},{fields}}}"#)).unwrap();
            assert_eq!(object.metadata_only().status(), Value::Null);
            object.status()
        };
        assert_eq!(status_of(r#""z":{"status":2},"status":{"a":1},"spec":{"status":3}"#), json!({"a": 1}));
        assert_eq!(status_of(r#""status":1,"z":21"#), json!(1));
        assert_eq!(status_of(r#""spec":{"status":3}"#), Value::Null);
    }

    #[test]
    fn an_object_too_deep_to_parse_can_still_be_cached() {
        let item = format!(r#"{{"metadata":{{"name":"a"}},"spec":{}{}}}"#, "[".repeat(5000), "]".repeat(5000));
        let object = Object::parse(&Kind::config_map(), &item).unwrap();
        assert_eq!((object.address.name.as_str(), object.value()), ("a", Value::Null));
    }

    #[test]
    fn an_object_that_a_rule_wrote_long_before_its_creation_is_restored() {
        let is_restored = |time: &str| {
            let entry = json!({"manager": "wasmcontroller/r", "time": time});
            let metadata = json!({"name": "a", "creationTimestamp": "2026-01-01T12:00:00Z", "managedFields": [entry]});
            Object::from_value(&Kind::config_map(), &json!({"metadata": metadata})).unwrap().is_restored
        };
        assert_eq!(["2026-01-01T11:00:00Z", "2026-01-01T11:59:58Z"].map(is_restored), [true, false]);
    }

    #[test]
    fn objects_of_the_same_generation_are_compared_by_content() {
        let service = |port, status| {
            let value = json!({"metadata": {"name": "a", "generation": 1}, "spec": {"port": port}, "status": status});
            Object::from_value(&Kind::new("v1", "Service", "services", true), &value).unwrap()
        };
        assert!(service(80, "old").same_apart_from_status(&service(80, "new")));
        assert!(!service(80, "old").same_apart_from_status(&service(81, "old")));
    }
}
