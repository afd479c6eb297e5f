//! An observed object: compact JSON beside its parsed metadata.

mod outline;
mod string_map;

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use self::outline::{Entry, Outline, Text};
pub use self::string_map::StringMap;
use crate::{
    k8s::{
        kind::{Address, Kind},
        managed_fields::FieldSet,
    },
    marks, metacontroller,
};

#[derive(Debug)]
pub struct Object {
    pub address: Address,
    pub meta: Meta,
    /// Without managedFields.
    json: Box<RawValue>,
    /// The managedFields entries of rules and their predecessors. Other managers' are dropped, as they are most of an object's size.
    managers: Box<[Manager]>,
}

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

#[derive(Clone, Debug)]
struct Manager {
    name: Box<str>,
    applied: bool,
    /// None for any other subresource.
    part: Option<Part>,
    fields: Option<Box<RawValue>>,
}

/// Which of an object's two halves a write goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Main,
    Status,
}

impl Part {
    /// As managedFields name it.
    pub fn subresource(self) -> &'static str {
        if self == Self::Status { "status" } else { "" }
    }
}

impl Manager {
    fn keep(entry: &Entry<'_>) -> Option<Self> {
        let is_rule = entry.manager.starts_with(marks::MANAGER_PREFIX);
        (is_rule || entry.manager == metacontroller::FIELD_MANAGER).then(|| Self {
            name: entry.manager.as_ref().into(),
            applied: entry.operation == "Apply",
            part: [Part::Main, Part::Status].into_iter().find(|part| part.subresource() == entry.subresource),
            fields: entry.fields.filter(|_| is_rule).map(ToOwned::to_owned),
        })
    }
}

impl Object {
    /// Only the metadata is parsed, so no body is too deep or too odd to cache.
    pub fn parse(kind: &Arc<Kind>, json: &str) -> serde_json::Result<Self> {
        let outline: Outline<'_> = serde_json::from_str(json)?;
        let metadata = &outline.inner;
        let (namespace, name): (Option<Text<'_>>, Text<'_>) = (metadata.field("namespace")?, metadata.field("name")?);
        Ok(Self {
            address: Address::new(kind, namespace.as_ref().map(|namespace| &*namespace.0), &name.0),
            meta: metadata.parse()?,
            json: outline.to_json(kind)?,
            managers: metadata.inner.iter().filter_map(Manager::keep).collect(),
        })
    }

    pub fn from_value(kind: &Arc<Kind>, value: &Value) -> serde_json::Result<Self> {
        Self::parse(kind, &value.to_string())
    }

    /// The same object with no body, for caches that follow only metadata.
    pub fn metadata_only(&self) -> Self {
        let json = RawValue::NULL.to_owned();
        Self { address: self.address.clone(), meta: self.meta.clone(), json, managers: Box::default() }
    }

    /// The same object and managers, with a merge patch laid over its content.
    pub fn patched(&self, patch: &Value) -> serde_json::Result<Self> {
        let mut value = self.value();
        crate::json::merge(&mut value, patch);
        Ok(Self { managers: self.managers.clone(), ..Self::from_value(&self.address.kind, &value)? })
    }

    pub fn json(&self) -> &RawValue {
        &self.json
    }

    /// The parsed body, or null if it is nested too deeply to parse.
    pub fn value(&self) -> Value {
        serde_json::from_str(self.json.get()).unwrap_or_default()
    }

    /// The parsed status alone, or null.
    pub fn status(&self) -> Value {
        #[derive(Deserialize)]
        struct Outline {
            status: Value,
        }
        serde_json::from_str(self.json.get()).map_or(Value::Null, |Outline { status }| status)
    }

    pub fn is_terminating(&self) -> bool {
        self.meta.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.meta.finalizers.iter().any(|held| held == finalizer)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.meta.annotations.get(key)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.meta.labels.get(key)
    }

    pub fn controller(&self) -> Option<&OwnerReference> {
        self.meta.owner_references.iter().find(|owner| owner.controller == Some(true))
    }

    pub fn has_manager(&self, manager: &str) -> bool {
        self.managers.iter().any(|entry| *entry.name == *manager)
    }

    /// Whether it has this rule's field manager.
    pub fn was_written_by(&self, rule: &str) -> bool {
        self.managers.iter().any(|entry| entry.name.strip_prefix(marks::MANAGER_PREFIX) == Some(rule))
    }

    /// The rule that set the parent's annotation, which tells whose child this is even with its label gone.
    pub fn rule_that_linked_it(&self) -> Option<&str> {
        let key = format!("\"f:{}\"", marks::PARENT_ANNOTATION);
        let linked = |entry: &&Manager| entry.fields.as_ref().is_some_and(|fields| fields.get().contains(&key));
        self.managers.iter().filter(linked).find_map(|entry| entry.name.strip_prefix(marks::MANAGER_PREFIX))
    }

    pub fn has_manager_of(&self, manager: &str, part: Part) -> bool {
        self.managers.iter().any(|entry| *entry.name == *manager && entry.part == Some(part))
    }

    /// The fields that `manager` applied and that nobody has changed since.
    pub fn applied_fields(&self, manager: &str, part: Part) -> FieldSet {
        self.managers
            .iter()
            .find(|entry| *entry.name == *manager && entry.applied && entry.part == Some(part))
            .and_then(|entry| serde_json::from_str(entry.fields.as_ref()?.get()).ok())
            .unwrap_or_default()
    }

    /// Whether nothing but status differs, where the metadata can tell.
    pub fn same_apart_from_status(&self, other: &Self) -> bool {
        let versionless = |meta: &Meta| Meta { resource_version: String::new(), ..meta.clone() };
        if versionless(&self.meta) != versionless(&other.meta) {
            return false;
        }
        if self.meta.generation.is_some() {
            return true;
        }
        fn body(object: &Object) -> Option<Vec<(String, &str)>> {
            let mut top: BTreeMap<String, &RawValue> = serde_json::from_str(object.json.get()).ok()?;
            top.retain(|key, _| key != "status" && key != "metadata");
            Some(top.into_iter().map(|(key, raw)| (key, raw.get())).collect())
        }
        body(self).is_some_and(|mine| Some(mine) == body(other))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_item_gains_its_type_and_loses_its_managed_fields() {
        let item =
            r#"{"metadata":{"name":"a","namespace":"n","managedFields":[{"manager":"kubectl"}]},"n":9007199254740993}"#;
        let object = Object::parse(&Kind::config_map(), item).unwrap();
        let expected =
            r#"{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a","namespace":"n"},"n":9007199254740993}"#;
        assert_eq!(object.json().get(), expected);
        assert_eq!(object.address.to_string(), "ConfigMap n/a");
    }

    #[test]
    fn escapes_in_the_metadata_are_read_and_the_body_keeps_its_own() {
        let item = r#"{"z":"\u0041","metadata":{"name":"\u0061","annotations":{"b":"\"\n","\u00e9":""}}}"#;
        let object = Object::parse(&Kind::config_map(), item).unwrap();
        assert_eq!(object.meta.annotations.iter().collect::<Vec<_>>(), [("b", "\"\n"), ("é", "")]);
        assert_eq!(object.address.name, "a");
        assert!(object.json().get().ends_with(r#""name":"\u0061"},"z":"\u0041"}"#), "{}", object.json());
    }

    #[test]
    fn an_object_too_deep_to_parse_can_still_be_cached() {
        let item = format!(r#"{{"metadata":{{"name":"a"}},"spec":{}{}}}"#, "[".repeat(5000), "]".repeat(5000));
        let object = Object::parse(&Kind::config_map(), &item).unwrap();
        assert_eq!((object.address.name.as_str(), object.value()), ("a", Value::Null));
    }

    #[test]
    fn without_a_generation_the_body_tells_whether_only_status_changed() {
        let service = |port, status| {
            let value = json!({"metadata": {"name": "a"}, "spec": {"port": port}, "status": status});
            Object::from_value(&Kind::new("v1", "Service", "services", true), &value).unwrap()
        };
        assert!(service(80, "old").same_apart_from_status(&service(80, "new")));
        assert!(!service(80, "old").same_apart_from_status(&service(81, "old")));
    }
}
