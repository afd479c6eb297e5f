//! The format of `answers` and `requests` in a case. The doc comments here are descriptions in schemas/case.json.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Number, Value};

use crate::cases::OneOrMany;

pub type AnswerMap = BTreeMap<String, OneOrMany<AnswerDocument>>;

/// What an endpoint says.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[schemars(rename = "Answer")]
pub struct AnswerDocument {
    /// Defaults to 200.
    pub status: Option<u16>,
    pub headers: BTreeMap<String, Text>,
    pub body: Option<String>,
    /// The body, as a value.
    pub json: Option<Value>,
    /// There is no answer, for this cause.
    pub error: Option<String>,
    /// It is given only to a request that has these fields.
    pub when: RequestFields,
    /// Answers that take effect once this one has been given.
    #[schemars(with = "AnswerMap")]
    #[serde(rename = "then")]
    _then: Value,
}

/// Fields that a request must have. It may have more.
#[derive(Clone, Default, Deserialize, serde::Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct RequestFields {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub query: BTreeMap<String, Value>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, Value>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub json: Option<Value>,
}

/// `METHOD ENDPOINT/PATH`, alone or as the key of the fields that the request must have.
#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
pub enum ExpectedRequest {
    Name(String),
    WithFields(BTreeMap<String, RequestFields>),
}

/// YAML reads a header such as `Retry-After: 5` as a number.
#[derive(Deserialize, serde::Serialize, JsonSchema)]
#[serde(untagged, expecting = "a header's value must be text")]
#[schemars(inline)]
pub enum Text {
    String(String),
    Number(Number),
    Bool(bool),
}

impl Text {
    pub fn into_text(self) -> String {
        match self {
            Self::String(text) => text,
            Self::Number(number) => number.to_string(),
            Self::Bool(flag) => flag.to_string(),
        }
    }
}
