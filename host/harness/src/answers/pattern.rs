//! Describes a request by its name and some of its fields: to choose its answer, or to check that it was sent.

use serde_json::{Value, json};
use wasmcontroller_core::{
    endpoint::request::{HttpRequest, unknown_endpoint},
    json::Comparison,
    rule::{Rule, endpoints::Method},
    yaml::{Document, SourceError},
};

use super::format::RequestFields;
use crate::cases::subset;

#[derive(Clone)]
pub struct RequestPattern {
    /// As an [`HttpRequest`] is displayed.
    pub name: String,
    fields: Value,
}

impl RequestPattern {
    pub(super) fn named(rule: &Rule, name: &str) -> Result<Self, String> {
        let malformed = || format!("{name:?} must be METHOD ENDPOINT/PATH, such as GET dns/records/www");
        let (method, target) = name.split_once(' ').ok_or_else(malformed)?;
        let method: Method = serde_json::from_value(method.into()).map_err(|_| malformed())?;
        let (endpoint, path) = target.split_once('/').unwrap_or((target, ""));
        if target.contains('?') {
            return Err(format!("{name:?} has a query: give that under `query`, which in an answer is under `when`"));
        }
        if !rule.endpoints.contains_key(endpoint) {
            return Err(unknown_endpoint(rule, endpoint));
        }
        Ok(Self { name: format!("{method} {endpoint}/{path}"), fields: json!({}) })
    }

    /// Reads an item of a step's `requests`.
    pub fn load(rule: &Rule, item: &Document) -> Result<Self, SourceError> {
        let (name, fields) = match &item.value {
            Value::String(name) => (name, RequestFields::default()),
            Value::Object(map) if map.len() == 1 => {
                let name = map.keys().next().expect("it has one key");
                (name, item.field(name).parse()?)
            }
            _ => {
                return Err(
                    item.error_at("", "a request is a name such as PUT dns/records/www, alone or with its fields")
                );
            }
        };
        Ok(Self::named(rule, name).map_err(|cause| item.error_at("", cause))?.with_fields(fields))
    }

    pub(super) fn with_fields(&self, mut fields: RequestFields) -> Self {
        fields.headers = fields.headers.into_iter().map(|(name, value)| (name.to_ascii_lowercase(), value)).collect();
        for map in [&mut fields.query, &mut fields.headers, &mut fields.labels] {
            map.values_mut().for_each(as_sent);
        }
        Self { name: self.name.clone(), fields: json!(fields) }
    }

    pub fn matches(&self, request: &HttpRequest) -> bool {
        self.name == request.to_string() && self.same_fields_of(request) == self.fields
    }

    /// As it is written in a case.
    pub fn to_value(&self) -> Value {
        as_in_case(self.name.clone(), self.fields.clone())
    }

    /// A request as it would be written in a case, with only the fields that `pattern` has.
    pub fn show(pattern: Option<&Self>, request: &HttpRequest) -> Value {
        let pattern = pattern.filter(|pattern| pattern.name == request.to_string());
        as_in_case(request.to_string(), pattern.map_or(json!({}), |pattern| pattern.same_fields_of(request)))
    }

    fn same_fields_of(&self, request: &HttpRequest) -> Value {
        let mut all = request.details();
        all["headers"] = json!(request.headers);
        all["body"] = json!(request.body);
        all["json"] = json!(request.json());
        subset::project(&self.fields, &all, Comparison { normalised: false, allow_extra: false })
    }
}

fn as_in_case(name: String, fields: Value) -> Value {
    if fields == json!({}) { name.into() } else { json!({name: fields}) }
}

/// A query, a header or a label is text once it is sent, and a list of one is that one.
fn as_sent(value: &mut Value) {
    match value {
        Value::Number(_) | Value::Bool(_) => *value = value.to_string().into(),
        Value::Array(items) => {
            items.iter_mut().for_each(as_sent);
            if items.len() == 1 {
                *value = items.remove(0);
            }
        }
        _ => {}
    }
}
