//! Checks `convert` on a case's objects: whole ones must survive every version, and parts must not make it fail.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use wasmcontroller_core::{
    json::JsonMap,
    k8s::{kind::Address, reader::Query},
    text,
};

use crate::{World, changes, input::Input, limits, webhooks::Webhooks};

#[derive(Default)]
pub struct RoundTrips {
    /// The JSON of each object and each part that has been tried.
    tried: BTreeSet<String>,
}

impl RoundTrips {
    /// Tries the objects of the parent's kind that a step has `applied`, and those that are stored. Stops at a fault.
    pub async fn check(&mut self, webhooks: &Webhooks, world: &dyn World, applied: &[Input]) -> Result<(), String> {
        let Some(versions) = webhooks.catalog.converted() else { return Ok(()) };
        // What is lost on the way to storage shows only in the object as it was given.
        for Input { address, value } in applied.iter().filter(|input| versions.served.contains(&input.address.kind)) {
            let mut object = value.clone();
            if let Some(schema) = webhooks.catalog.schema(&address.kind) {
                schema.decode(&mut object);
            }
            self.check_object(webhooks, address, &object).await?;
        }
        let all = Query { kind: versions.of_rule.clone(), namespace: None, selector: Default::default() };
        for stored in world.list(&all).await? {
            self.check_object(webhooks, &stored.address, &stored.value()).await?;
        }
        Ok(())
    }

    async fn check_object(&mut self, webhooks: &Webhooks, address: &Address, object: &Value) -> Result<(), String> {
        if !self.tried.insert(object.to_string()) {
            return Ok(());
        }
        let mut parts = parts_of(object);
        parts.retain(|part| !self.tried.contains(&part.to_string()));
        parts.truncate(limits::CONVERTED_PARTS);
        self.tried.extend(parts.iter().map(Value::to_string));

        let versions = webhooks.catalog.converted().into_iter().flat_map(|versions| versions.all());
        let others: Vec<_> = versions.filter(|kind| **kind != address.kind).collect();
        for other in others {
            let way = format!("from {} to {} and back", address.kind.version(), other.version());
            let there_and_back = async |object: &Value| {
                let there = webhooks.convert(object, &other.api_version).await?;
                webhooks.convert(&there, &address.kind.api_version).await
            };
            let back = there_and_back(object).await.map_err(|cause| format!("{address}, {way}: {cause}"))?;
            if let Some(change) = changes::first(object, &back) {
                return Err(format!("{address} does not survive convert {way}: {change}"));
            }
            for part in &parts {
                there_and_back(part).await.map_err(|cause| {
                    let part = text::clip(&part.to_string(), 300);
                    format!("server-side apply may convert only part of {address}, such as {part}, {way}: {cause}")
                })?;
            }
        }
        Ok(())
    }
}

/// What one field manager could own of an object: nothing, or any one field. None of these has metadata.
fn parts_of(object: &Value) -> Vec<Value> {
    let mut content = object.as_object().cloned().unwrap_or_default();
    content.retain(|key, _| !["apiVersion", "kind", "metadata"].contains(&key.as_str()));
    let mut parts = single_fields(&content);
    for part in &mut parts {
        part["apiVersion"] = object["apiVersion"].clone();
        part["kind"] = object["kind"].clone();
    }
    parts
}

/// An empty map, and a map for each field at any depth that has only that field. A list counts as one field.
fn single_fields(map: &JsonMap) -> Vec<Value> {
    let mut parts = vec![json!({})];
    for (key, value) in map {
        let inner_parts = value.as_object().map_or_else(|| vec![value.clone()], single_fields);
        parts.extend(inner_parts.into_iter().map(|inner| json!({key: inner})));
    }
    parts
}
