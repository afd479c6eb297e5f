//! Just enough of an API server: preconditions, finalizers, and applies by several managers with every list atomic.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};

use crate::{
    json::{self, JsonMap},
    k8s::{kind::Address, managed_fields::FieldSet, object::Object},
    marks,
    sync::action::{Action, Reply, Verb},
};

pub const OUR_MANAGER: &str = "wasmcontroller/ours";

#[derive(Default)]
pub struct Server {
    pub objects: BTreeMap<Address, Arc<Object>>,
    /// What each manager last applied to each object, by the object's uid and then by manager and subresource.
    applied: BTreeMap<String, BTreeMap<(&'static str, &'static str), Value>>,
    version: u64,
}

impl Server {
    pub fn perform(&mut self, Action { address, verb }: &Action) -> Reply {
        if !precondition_holds(verb, self.objects.get(address).map(Arc::as_ref)) {
            return Reply::Conflict;
        }
        match verb {
            Verb::Read => {}
            Verb::Create { body } | Verb::Update { body, .. } | Verb::Patch { body, .. } => {
                self.apply(address, (OUR_MANAGER, ""), body)
            }
            Verb::Status { body, .. } => self.apply(address, (OUR_MANAGER, "status"), body),
            Verb::Replace { .. } | Verb::Delete { .. } => self.delete(address),
            Verb::PatchMetadata { patch, .. } | Verb::Claim { patch, takeover: None } => self.patch(address, patch),
            Verb::Claim { patch, takeover: Some(_) } => {
                let managers = self.applied.entry(self.objects[address].meta.uid.clone()).or_default();
                managers.entry((OUR_MANAGER, "")).or_default()["metadata"]["labels"][marks::MANAGED_BY_LABEL] =
                    json!("ours");
                self.patch(address, patch);
            }
        }
        self.objects.get(address).cloned().map_or(Reply::Gone, Reply::Present)
    }

    pub fn apply(&mut self, address: &Address, manager: (&'static str, &'static str), body: &Value) {
        let mut content = body.clone();
        let identity = json!({"name": null, "namespace": null, "uid": null, "resourceVersion": null});
        json::merge(&mut content, &json!({"apiVersion": null, "kind": null, "metadata": identity}));
        let mut value = self.objects.get(address).map(|object| object.value()).unwrap_or_else(|| {
            address.object_with(json::into_map(json!({"metadata": {"uid": format!("uid-{}", self.version)}})))
        });
        let managers = self.applied.entry(value["metadata"]["uid"].as_str().unwrap().to_owned()).or_default();
        if let Some(earlier) = managers.insert(manager, content.clone()) {
            let dropped = leaves(&earlier, &value, &|_| Value::Null);
            json::merge(&mut value, &dropped.into());
        }
        json::merge(&mut value, &content);
        self.store(address, value);
    }

    /// A merge patch, if there is such an object.
    pub fn patch(&mut self, address: &Address, patch: &Value) {
        let Some(mut value) = self.objects.get(address).map(|object| object.value()) else { return };
        json::merge(&mut value, patch);
        self.store(address, value);
    }

    pub fn delete(&mut self, address: &Address) {
        self.patch(address, &json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
    }

    /// As restoring it from a backup does.
    pub fn forget_managers(&mut self, address: &Address) {
        self.objects.get(address).and_then(|object| self.applied.remove(&object.meta.uid));
        self.patch(address, &json!({}));
    }

    fn store(&mut self, address: &Address, mut value: Value) {
        let old = self.objects.remove(address).map(|old| old.value()).unwrap_or_default();
        let generation = old["metadata"]["generation"].as_i64().unwrap_or(0) + i64::from(old["spec"] != value["spec"]);
        self.version += 1;
        value["metadata"]["generation"] = generation.into();
        value["metadata"]["resourceVersion"] = self.version.to_string().into();
        let managers = self.applied.get(value["metadata"]["uid"].as_str().unwrap()).into_iter().flatten();
        let entries = managers.map(|((manager, subresource), applied)| {
            let fields = FieldSet::of(&leaves(applied, &value, &Value::clone));
            json!({"manager": manager, "operation": "Apply", "subresource": subresource, "fieldsV1": fields})
        });
        value["metadata"]["managedFields"] = entries.collect();
        let object = Object::from_value(&address.kind, &value).unwrap();
        if !object.is_terminating() || !object.meta.finalizers.is_empty() {
            self.objects.insert(address.clone(), Arc::new(object));
        }
    }
}

/// The leaves of `applied` that nobody has changed since, each put through `map`.
fn leaves(applied: &Value, stored: &Value, map: &dyn Fn(&Value) -> Value) -> JsonMap {
    let kept = applied.as_object().into_iter().flatten().filter_map(|(key, value)| {
        let inner = match value {
            Value::Object(_) => Some(leaves(value, &stored[key], map)).filter(|it| !it.is_empty())?.into(),
            _ => (*value == stored[key]).then(|| map(value))?,
        };
        Some((key.clone(), inner))
    });
    kept.collect()
}

/// A write that has no precondition lands on whatever is there.
fn precondition_holds(verb: &Verb, stored: Option<&Object>) -> bool {
    let (uid, version) = match verb {
        Verb::Read => return true,
        Verb::Create { .. } => return stored.is_none(),
        Verb::Replace { precondition, .. } | Verb::Delete { precondition } => {
            (Some(&*precondition.uid), Some(&*precondition.resource_version))
        }
        Verb::Update { body, .. }
        | Verb::Patch { body, .. }
        | Verb::Status { body, .. }
        | Verb::Claim { patch: body, .. }
        | Verb::PatchMetadata { patch: body, .. } => {
            (body["metadata"]["uid"].as_str(), body["metadata"]["resourceVersion"].as_str())
        }
    };
    stored.is_some_and(|Object { meta, .. }| {
        uid.is_none_or(|uid| uid == meta.uid) && version.is_none_or(|version| version == meta.resource_version)
    })
}
