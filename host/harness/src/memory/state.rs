//! The objects, and what an API server does to each write.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::{Value, json};
use wasmcontroller_core::{
    digest,
    hook::response,
    json::{self, JsonMap},
    k8s::{
        kind::{Address, Kind},
        managed_fields::FieldSet,
        object::{Object, Part},
    },
};

use super::owned;
use crate::{catalog::Catalog, input, timestamp};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Manager {
    Host,
    HostStatus,
    User,
}

/// An object, and the fields that each manager has applied.
#[derive(Clone, Default)]
pub struct Entry {
    pub value: Value,
    pub owned: BTreeMap<Manager, JsonMap>,
}

/// What a write leaves at its address, or why it is invalid.
pub type Written = Result<Option<Arc<Object>>, String>;

pub struct State {
    catalog: Arc<Catalog>,
    field_manager: String,
    pub now: u64,
    version: u64,
    pub entries: BTreeMap<Address, (Entry, Arc<Object>)>,
    /// The uids of deleted objects. An owner that was never here may well exist.
    gone: BTreeSet<String>,
    pub warnings: BTreeSet<String>,
}

impl State {
    pub fn new(catalog: Arc<Catalog>, field_manager: String, now: u64) -> Self {
        let (entries, gone, warnings) = Default::default();
        Self { catalog, field_manager, now, version: 0, entries, gone, warnings }
    }

    pub fn get(&self, address: &Address) -> Option<Arc<Object>> {
        self.entries.get(address).map(|(_, object)| object.clone())
    }

    pub fn entry(&self, address: &Address) -> Result<Entry, String> {
        self.entries.get(address).map(|(entry, _)| entry.clone()).ok_or_else(|| format!("there is no {address}"))
    }

    pub fn apply(&mut self, address: &Address, manager: Manager, body: &Value) -> Written {
        let mut entry = self.entry(address).unwrap_or_default();
        let content = owned::content_of(body);
        let earlier = entry.owned.insert(manager, content.clone()).unwrap_or_default();
        owned::remove_unowned(&mut entry.value, &earlier, &entry.owned.values().collect::<Vec<_>>());
        json::merge(&mut entry.value, &address.object_with(content));
        let part = if manager == Manager::HostStatus { Part::Status } else { Part::Main };
        self.update(address, entry, Some(manager), part)
    }

    pub fn patch(&mut self, address: &Address, patch: &Value, part: Part) -> Written {
        let (mut entry, mut patch) = (self.entry(address)?, patch.clone());
        input::drop_server_metadata(&mut patch);
        json::merge(&mut entry.value, &patch);
        if !entry.value["metadata"].is_object() {
            return Err("metadata must be a map".into());
        }
        entry.value = address.object_with(json::into_map(entry.value));
        self.update(address, entry, None, part)
    }

    pub fn delete(&mut self, address: &Address) -> Written {
        let mut entry = self.entry(address)?;
        let metadata = &mut entry.value["metadata"];
        if metadata["deletionTimestamp"].is_null() {
            json::merge(metadata, &json!({"deletionTimestamp": timestamp(self.now), "deletionGracePeriodSeconds": 0}));
            next_generation(metadata);
        }
        self.store(address, entry)
    }

    /// Defaults and validates an object. A write of status is not held to account for the rest.
    pub fn admit(&mut self, kind: &Kind, value: &mut Value, old: Option<&Value>, part: Part) -> Result<(), String> {
        if let (("", "Secret"), Value::Object(secret)) = (kind.group_kind(), &mut *value) {
            response::fold_string_data(secret)?;
        }
        let Some(schema) = self.catalog.schema(kind) else { return Ok(()) };
        let mut verdict = schema.admit(value, old);
        verdict
            .faults
            .retain(|(pointer, _)| part == Part::Main || pointer.is_empty() || pointer.starts_with("/status"));
        self.warnings.extend(verdict.warnings.iter().map(|warning| format!("{}: {warning}", kind.kind)));
        verdict.refusal().map_or(Ok(()), Err)
    }

    fn update(&mut self, address: &Address, mut entry: Entry, writer: Option<Manager>, part: Part) -> Written {
        let old = self.entry(address).ok().map(|old| old.value);
        self.admit(&address.kind, &mut entry.value, old.as_ref(), part)?;
        if let Some(old) = old {
            for (_, fields) in entry.owned.iter_mut().filter(|(manager, _)| Some(**manager) != writer) {
                owned::retain_leaves(fields, &old, &entry.value, &PartialEq::eq);
            }
            if self.spec_of(&address.kind, &old) != self.spec_of(&address.kind, &entry.value) {
                next_generation(&mut entry.value["metadata"]);
            }
        }
        self.store(address, entry)
    }

    /// What a change to raises the generation.
    fn spec_of(&self, kind: &Kind, object: &Value) -> JsonMap {
        let mut spec = json::into_map(object.clone());
        spec.retain(|key, _| key != "metadata" && (key != "status" || !self.catalog.has_status(kind)));
        if kind.group_kind() == ("apps", "Deployment") {
            spec.insert("annotations".into(), object["metadata"]["annotations"].clone());
        }
        spec
    }

    /// Stores an entry unchecked, with whatever server-set metadata it lacks.
    pub fn store(&mut self, address: &Address, mut entry: Entry) -> Written {
        entry.owned.retain(|_, fields| !fields.is_empty());
        let has_generation = match address.kind.group_kind() {
            ("", kind) => kind == "Pod" || kind == "ReplicationController",
            _ => !address.kind.is_built_in() || entry.value.get("spec").is_some(),
        };
        let mut metadata = json::into_map(entry.value["metadata"].take());
        metadata.entry("uid").or_insert_with(|| self.new_uid(address).into());
        metadata.entry("creationTimestamp").or_insert_with(|| timestamp(self.now).into());
        if has_generation {
            metadata.entry("generation").or_insert(json!(1));
        }
        metadata.retain(|_, value| *value != json!([]) && *value != json!({}));
        entry.value["metadata"] = metadata.into();

        if self.entries.get(address).is_none_or(|(old, _)| old.value != entry.value || old.owned != entry.owned) {
            self.version += 1;
            entry.value["metadata"]["resourceVersion"] = self.version.to_string().into();
        }
        let object = Arc::new(self.observe(address, &entry).map_err(|error| format!("metadata: {error}"))?);
        if object.is_terminating() && object.meta.finalizers.is_empty() {
            self.entries.remove(address);
            self.gone.insert(object.meta.uid.clone());
            if address.kind.group_kind() == ("", "Namespace") {
                self.delete_where(|inner| inner.address.namespace.as_ref() == Some(&address.name));
            }
            return Ok(None);
        }
        self.entries.insert(address.clone(), (entry, object.clone()));
        Ok(Some(object))
    }

    /// The object with the managedFields that the planner reads.
    fn observe(&self, address: &Address, entry: &Entry) -> serde_json::Result<Object> {
        let parts = [(Manager::Host, ""), (Manager::HostStatus, "status")].into_iter();
        let managed = parts.filter_map(|(manager, subresource)| {
            let fields = FieldSet::of(entry.owned.get(&manager)?);
            Some(json!({"manager": self.field_manager, "operation": "Apply", "subresource": subresource, "fieldsV1": fields}))
        });
        let mut value = entry.value.clone();
        value["metadata"]["managedFields"] = managed.collect();
        Object::from_value(&address.kind, &value)
    }

    /// The same in every run, whatever else is stored, and new for each object at the address.
    pub fn new_uid(&self, address: &Address) -> String {
        let uids = (0u32..).map(|life| {
            let hex = digest::sha256(format!("{} {address} {life}", address.kind.group()));
            format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[12..15], &hex[15..18], &hex[18..30])
        });
        { uids }.find(|uid| !self.gone.contains(uid)).unwrap_or_default()
    }

    pub fn collect_garbage(&mut self) {
        loop {
            let gone = self.gone.clone();
            let is_garbage = |object: &Object| {
                let owners = &object.meta.owner_references;
                !owners.is_empty() && owners.iter().all(|owner| gone.contains(&owner.uid))
            };
            self.delete_where(is_garbage);
            if self.gone.len() == gone.len() {
                return;
            }
        }
    }

    fn delete_where(&mut self, doomed: impl Fn(&Object) -> bool) {
        let objects = self.entries.values().map(|(_, object)| object);
        for object in objects.filter(|object| doomed(object)).cloned().collect::<Vec<_>>() {
            // It fails only if it has gone with its namespace meanwhile.
            let _ = self.delete(&object.address);
        }
    }
}

fn next_generation(metadata: &mut Value) {
    if let Some(generation) = metadata["generation"].as_i64() {
        metadata["generation"] = generation.saturating_add(1).into();
    }
}
