//! Reads of a rule's endpoints, and the writes to them that a hook returns.

use std::{collections::BTreeMap, rc::Rc};

use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json};

use crate::{LookupError, context::Host, dispatch::parse};

/// Reads of the services under the rule's `endpoints`. A read is not a subscription.
pub struct Http {
    pub(crate) host: Rc<dyn Host>,
}

impl Http {
    /// `path` is relative to the endpoint's `url`. Any status is an answer. With no answer, the host ends the call.
    pub fn get(&self, endpoint: &str, path: &str, options: HttpOptions) -> Result<Answer, LookupError> {
        let answer = self.host.read(endpoint, path, &json!(options).to_string())?;
        parse(&answer).map_err(|cause| LookupError::Type(format!("the answer of {endpoint}: {cause}")))
    }
}

/// The optional parts of a read. The default is a plain GET.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[must_use]
pub struct HttpOptions {
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    query: BTreeMap<String, Vec<String>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    headers: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    json: Option<Value>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<String, String>,
}

impl HttpOptions {
    /// One of the endpoint's `readMethods`.
    pub fn method(self, method: impl Into<String>) -> Self {
        Self { method: Some(method.into()), ..self }
    }

    /// Adds a query parameter, which the host encodes. A name may be added several times.
    pub fn query(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.query.entry(name.into()).or_default().push(value.into());
        self
    }

    /// Sets a header. It cannot replace one of the endpoint's own.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    /// Text to send.
    pub fn body(self, body: impl Into<String>) -> Self {
        Self { body: Some(body.into()), ..self }
    }

    /// In place of `body`: a value to send as `application/json`. Panics on one that JSON cannot hold.
    #[track_caller]
    pub fn json(self, value: impl Serialize) -> Self {
        Self { json: Some(serde_json::to_value(value).expect("the body must be JSON")), ..self }
    }

    /// The DNS label for one of the hook's placeholders in the endpoint's `url`.
    pub fn label(mut self, placeholder: impl Into<String>, label: impl Into<String>) -> Self {
        self.labels.insert(placeholder.into(), label.into());
        self
    }
}

/// What an endpoint said, whatever the status.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Answer {
    /// Such as 200 or 404.
    pub status: u16,
    /// The names are in lower case.
    pub headers: BTreeMap<String, String>,
    /// Empty if there is none.
    pub body: String,
}

impl Answer {
    /// For unit tests: an answer with no headers.
    pub fn new(status: u16, body: impl Into<String>) -> Self {
        Self { status, headers: BTreeMap::new(), body: body.into() }
    }

    /// Parses the body. The error is [`LookupError::Type`].
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, LookupError> {
        // `parse` stops after one value, and would take "404 page not found" for a number.
        serde_json::from_str::<IgnoredAny>(&self.body)
            .map_err(|cause| LookupError::Type(format!("the body is not JSON: {cause}")))?;
        parse(&self.body).map_err(|cause| LookupError::Type(format!("the body does not fit the hook's type: {cause}")))
    }
}

/// A write to an endpoint, which the host sends after the call. It must be safe to repeat.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[must_use]
pub struct HttpRequest {
    name: String,
    endpoint: String,
    path: String,
    #[serde(flatten)]
    options: HttpOptions,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    accept: Vec<u16>,
}

impl HttpRequest {
    /// `name` is the key of its [`Reply`], and `path` is relative to the endpoint's `url`.
    pub fn new(
        name: impl Into<String>,
        endpoint: impl Into<String>,
        method: impl Into<String>,
        path: impl Into<String>,
    ) -> Self {
        let options = HttpOptions::default().method(method);
        Self { name: name.into(), endpoint: endpoint.into(), path: path.into(), options, accept: Vec::new() }
    }

    /// As [`HttpOptions::query`].
    pub fn query(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        Self { options: self.options.query(name, value), ..self }
    }

    /// As [`HttpOptions::header`].
    pub fn header(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        Self { options: self.options.header(name, value), ..self }
    }

    /// As [`HttpOptions::body`].
    pub fn body(self, body: impl Into<String>) -> Self {
        Self { options: self.options.body(body), ..self }
    }

    /// As [`HttpOptions::json`].
    #[track_caller]
    pub fn json(self, value: impl Serialize) -> Self {
        Self { options: self.options.json(value), ..self }
    }

    /// As [`HttpOptions::label`].
    pub fn label(self, placeholder: impl Into<String>, label: impl Into<String>) -> Self {
        Self { options: self.options.label(placeholder, label), ..self }
    }

    /// Adds statuses that count as success besides 2xx.
    pub fn accept(mut self, statuses: impl IntoIterator<Item = u16>) -> Self {
        self.accept.extend(statuses);
        self
    }
}

/// What came of an [`HttpRequest`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reply {
    /// The answer, or why there was none.
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The parent's `metadata.generation` when the hook returned the request. It may have been edited since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generation: Option<i64>,
}

impl Reply {
    /// The answer, with any status, if there was one.
    pub fn answer(&self) -> Option<&Answer> {
        match &self.outcome {
            Outcome::Answered(answer) => Some(answer),
            Outcome::Unanswered { .. } => None,
        }
    }
}

/// Whether an [`HttpRequest`] was answered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Outcome {
    /// The endpoint answered, with any status.
    Answered(Answer),
    /// The request may or may not have taken effect.
    Unanswered {
        /// Why there was no answer.
        error: String,
    },
}
