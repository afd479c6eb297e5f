//! Serves a computed kind: asks `query` for its objects, and puts them in the forms that clients expect.

pub mod discovery;
pub mod table;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Answered, Invocation, User};
use crate::{
    hook::call::HookName,
    json::{self, JsonMap},
    k8s::{
        kind::Address,
        object::StringMap,
        selector::{Labels, Selector},
    },
    text,
};

const SELECTABLE_FIELDS: [&str; 2] = ["metadata.name", "metadata.namespace"];

/// What `query` is given.
#[derive(Serialize, JsonSchema)]
pub struct QueryRequest<'a> {
    /// Absent for a list.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    /// Absent for a cluster-scoped kind, and for a list of all namespaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<&'a str>,
    user: &'a User,
    /// The rule's `config`.
    config: &'a JsonMap,
}

/// What `query` returns.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct QueryResponse {
    /// Each needs a `metadata.name`. The host leaves out those that were not asked for.
    items: Vec<JsonMap>,
}

impl Invocation<'_> {
    /// The objects at `asked`, sorted. Its name is empty for a list.
    pub async fn query(&self, asked: &Address, user: &User) -> Answered<Vec<Value>> {
        if asked.namespace.is_some() && !self.rule.namespaces.contains(asked.namespace.as_deref()) {
            return Answered { result: Ok(Vec::new()), logs: Vec::new() };
        }
        let name = Some(asked.name.as_str()).filter(|name| !name.is_empty());
        let request = QueryRequest { name, namespace: asked.namespace.as_deref(), user, config: &self.rule.config };
        let request = serde_json::to_string(&request).expect("a request has only text keys");
        self.call(HookName::Query, request, |response: QueryResponse| self.items_asked_for(asked, response.items)).await
    }

    /// The caller's right is for one namespace or one name, so nothing else may reach them.
    fn items_asked_for(&self, asked: &Address, items: Vec<JsonMap>) -> Result<Vec<Value>, String> {
        let mut by_address = std::collections::BTreeMap::new();
        for (index, item) in items.into_iter().enumerate() {
            let (address, object) = completed(asked, item).map_err(|cause| format!("items[{index}]: {cause}"))?;
            let is_asked_for = (asked.name.is_empty() || asked.name == address.name)
                && (asked.namespace.is_none() || asked.namespace == address.namespace)
                && (address.namespace.is_none() || self.rule.namespaces.contains(address.namespace.as_deref()));
            if is_asked_for && by_address.insert(address.clone(), object).is_some() {
                return Err(format!("items[{index}]: {address} is there twice"));
            }
        }
        Ok(by_address.into_values().collect())
    }
}

fn completed(asked: &Address, mut item: JsonMap) -> Result<(Address, Value), String> {
    let mut metadata = json::into_map(item.remove("metadata").unwrap_or_default());
    json::drop_nulls(&mut metadata);
    let name = metadata.get("name").and_then(Value::as_str).filter(|name| text::is_object_name(name));
    let name = name.ok_or("it needs a metadata.name")?.to_owned();
    let namespace = metadata.remove("namespace");
    let namespace = namespace.as_ref().and_then(Value::as_str).or(asked.namespace.as_deref());
    if asked.kind.namespaced && !namespace.is_some_and(text::is_dns_label) {
        return Err("it needs a metadata.namespace".into());
    }
    for key in ["labels", "annotations"] {
        if metadata.get(key).is_some_and(|entries| Labels::deserialize(entries).is_err()) {
            return Err(format!("metadata.{key} must be a map of text"));
        }
    }
    let address = Address::new(&asked.kind, namespace, &name);
    item.insert("metadata".into(), metadata.into());
    Ok((address.clone(), address.object_with(item)))
}

/// A list's `labelSelector` and `fieldSelector`.
#[derive(Default)]
pub struct ListFilter {
    labels: Selector,
    /// Each field, whether it must equal the value or differ from it, and the value.
    fields: Vec<(&'static str, bool, String)>,
}

impl ListFilter {
    pub fn parse(label_selector: &str, field_selector: &str) -> Result<Self, String> {
        let labels = Selector::parse(label_selector).map_err(|error| format!("labelSelector: {error}"))?;
        let mut fields = Vec::new();
        for term in field_selector.split(',').filter(|term| !term.is_empty()) {
            let (field, value) = term.split_once('=').unwrap_or_default();
            let known = SELECTABLE_FIELDS.into_iter().find(|known| *known == field.trim_end_matches('!'));
            let unknown = || {
                format!("fieldSelector: {:?} must compare metadata.name or metadata.namespace", text::clip(term, 100))
            };
            fields.push((known.ok_or_else(unknown)?, !field.ends_with('!'), value.trim_start_matches('=').to_owned()));
        }
        Ok(Self { labels, fields })
    }

    pub fn matches(&self, object: &Value) -> bool {
        let metadata = &object["metadata"];
        let labels = StringMap::from(&Labels::deserialize(&metadata["labels"]).unwrap_or_default());
        let value_of = |field: &str| metadata[field.trim_start_matches("metadata.")].as_str().unwrap_or_default();
        self.labels.matches(&labels)
            && self.fields.iter().all(|(field, equals, value)| (value_of(field) == value) == *equals)
    }
}

pub fn list_of(asked: &Address, items: Vec<Value>) -> Value {
    let mut list =
        json!({"apiVersion": asked.kind.api_version, "kind": format!("{}List", asked.kind.kind), "metadata": {}});
    list["items"] = items.into();
    list
}
