//! Checks the `requests` of a response, which are its writes to endpoints.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    endpoint::request::{HttpRequest, Options},
    k8s::kind::Address,
    limits,
    rule::{Rule, endpoints::Method},
    text,
};

const MAX_NAME_BYTES: usize = 253;

/// A write to an endpoint. It must be safe to repeat.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "HttpRequest")]
pub struct RequestDocument {
    /// The key of its reply in the next call's `replies`.
    name: String,
    /// One of the rule's `endpoints`.
    endpoint: String,
    method: Method,
    /// Relative to the endpoint's `url`.
    path: Option<String>,
    /// Each value is text, or a list of text.
    query: Option<BTreeMap<String, Value>>,
    headers: Option<BTreeMap<String, Value>>,
    body: Option<String>,
    /// Sent as `application/json`, in place of `body`.
    json: Option<Value>,
    /// A DNS label for each placeholder in the endpoint's `url` that is not the parent's.
    labels: Option<BTreeMap<String, Value>>,
    /// Statuses that count as success, besides 2xx.
    accept: Option<Vec<u16>>,
}

/// A request that has passed the check.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub name: String,
    pub http: HttpRequest,
    accept: Vec<u16>,
}

impl Request {
    pub fn accepts(&self, status: u16) -> bool {
        (200..300).contains(&status) || self.accept.contains(&status)
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the request {} ({})", self.name, text::clip(&self.http.to_string(), 200))
    }
}

pub(super) fn check(rule: &Rule, parent: &Address, documents: Vec<RequestDocument>) -> Result<Vec<Request>, String> {
    if documents.len() > limits::REQUESTS {
        return Err(format!("it has {} requests, and the limit is {}", documents.len(), limits::REQUESTS));
    }
    let mut requests: Vec<Request> = Vec::new();
    for (index, document) in documents.into_iter().enumerate() {
        let with_index = |cause: String| format!("requests[{index}]: {cause}");
        let request = check_one(rule, parent, document).map_err(with_index)?;
        if requests.iter().any(|earlier| earlier.name == request.name) {
            return Err(with_index(format!("an earlier request has the name {:?}", request.name)));
        }
        requests.push(request);
    }
    Ok(requests)
}

fn check_one(rule: &Rule, parent: &Address, document: RequestDocument) -> Result<Request, String> {
    let RequestDocument { name, endpoint, method, path, query, headers, body, json, labels, accept } = document;
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Err(format!("its name must have 1 to {MAX_NAME_BYTES} bytes"));
    }
    let accept = accept.unwrap_or_default();
    if let Some(status) = accept.iter().find(|status| !(200..600).contains(*status)) {
        return Err(format!("`accept` has {status}, which is not an HTTP status"));
    }
    let options = Options { method: Some(method), query, headers, body, json, labels };
    let http = HttpRequest::new(rule, parent, &endpoint, &path.unwrap_or_default(), options);
    Ok(Request { name, http: http.map_err(|error| error.to_string())?, accept })
}
