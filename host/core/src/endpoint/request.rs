//! Checks what a hook asks of an endpoint against its rule, and builds the URL. Reads and writes pass the same checks.

use std::{collections::BTreeMap, fmt, time::Duration};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::{NoAnswer, path, template};
use crate::{
    k8s::kind::Address,
    limits,
    rule::{
        Rule,
        endpoints::{Endpoint, Method, check_header},
    },
    text,
};

/// What is encoded of a parent's name in a URL's path.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// What a hook may say about a read or a request, apart from its endpoint and its path.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Options {
    pub method: Option<Method>,
    pub query: Option<BTreeMap<String, Value>>,
    pub headers: Option<BTreeMap<String, Value>>,
    pub body: Option<String>,
    pub json: Option<Value>,
    pub labels: Option<BTreeMap<String, Value>>,
}

/// A request that the rule allows. It has no credentials yet.
#[derive(Clone, Debug, PartialEq)]
pub struct HttpRequest {
    /// Its name in the rule.
    pub endpoint: String,
    pub method: Method,
    /// As the hook gave it.
    pub path: String,
    pub url: Url,
    pub query: BTreeMap<String, Vec<String>>,
    pub labels: BTreeMap<String, String>,
    /// The hook's own, by name in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Option<String>,
    pub timeout: Duration,
    pub max_answer_bytes: usize,
}

/// Why a hook may not make a request.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequestError {
    #[error("{0}")]
    Undeclared(String),
    #[error("{0}")]
    Invalid(String),
}

impl HttpRequest {
    pub fn new(rule: &Rule, parent: &Address, name: &str, path: &str, options: Options) -> Result<Self, RequestError> {
        let Some(endpoint) = rule.endpoints.get(name) else {
            return Err(RequestError::Undeclared(unknown_endpoint(rule, name)));
        };
        let invalid = |cause: String| RequestError::Invalid(format!("endpoint {name}: {}", text::clip(&cause, 300)));
        path::check(path).map_err(invalid)?;
        let labels = text_map("labels", options.labels).map_err(invalid)?;
        let query = query_map(options.query).map_err(invalid)?;
        let url = build_url(endpoint, parent, &labels, path, &query).map_err(invalid)?;
        let mut headers = hook_headers(endpoint, options.headers).map_err(invalid)?;

        let body = match (options.body, options.json) {
            (Some(_), Some(_)) => return Err(invalid("give `body` or `json`, and not both".into())),
            (None, Some(json)) => {
                if !endpoint.has_header("content-type") {
                    headers.entry("content-type".into()).or_insert("application/json".into());
                }
                Some(json.to_string())
            }
            (body, None) => body,
        };
        let header_bytes: usize = headers.iter().map(|(name, value)| name.len() + value.len()).sum();
        if url.as_str().len() + header_bytes + body.as_ref().map_or(0, String::len) > limits::HTTP_REQUEST_BYTES {
            return Err(invalid(format!("the request is over the limit of {} MiB", limits::HTTP_REQUEST_BYTES >> 20)));
        }
        Ok(Self {
            endpoint: name.to_owned(),
            method: options.method.unwrap_or(Method::Get),
            path: path.to_owned(),
            url,
            query,
            labels,
            headers,
            body,
            timeout: endpoint.timeout.0,
            max_answer_bytes: limits::HTTP_ANSWER_BYTES,
        })
    }

    pub fn unanswered(&self, cause: impl ToString) -> NoAnswer {
        NoAnswer { endpoint: self.endpoint.clone(), cause: cause.to_string() }
    }

    /// The endpoint and the server behind it. Connections are counted, and `Retry-After` is obeyed, for each of these.
    pub fn server(&self) -> String {
        format!("{} {}", self.endpoint, self.url.origin().ascii_serialization())
    }

    /// The body as a value, if it is JSON.
    pub fn json(&self) -> Option<Value> {
        serde_json::from_str(self.body.as_ref()?).ok()
    }

    /// Its name and its details, for a command's output. They may have a Secret's values, so not for a log.
    pub fn with_details(&self) -> String {
        match self.details() {
            details if details == serde_json::json!({}) => self.to_string(),
            details => format!("{self} {details}"),
        }
    }

    /// What the hook gave besides the method, the endpoint and the path, under the keys of [`Options`].
    pub fn details(&self) -> Value {
        let one_or_many = |values: &Vec<String>| match &values[..] {
            [only] => Value::from(only.as_str()),
            all => Value::from(all),
        };
        let query = self.query.iter().map(|(name, values)| (name.clone(), one_or_many(values)));
        let mut details = serde_json::json!({"query": Value::from_iter(query), "labels": self.labels});
        let mut headers = self.headers.clone();
        match self.json() {
            Some(json) if headers.get("content-type").is_some_and(|it| it == "application/json") => {
                headers.remove("content-type");
                details["json"] = json;
            }
            _ => details["body"] = self.body.clone().into(),
        }
        details["headers"] = serde_json::json!(headers);
        let is_given =
            |key: &str, value: &Value| key == "json" || !(value.is_null() || *value == serde_json::json!({}));
        Value::from_iter(crate::json::into_map(details).into_iter().filter(|(key, value)| is_given(key, value)))
    }
}

/// Such as `PUT dns/records/www`. The query is left out, since it often has what should not be in a log.
impl fmt::Display for HttpRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.method, self.endpoint, self.path)
    }
}

pub fn unknown_endpoint(rule: &Rule, name: &str) -> String {
    let shown = text::clip(name, 100);
    match text::nearest(name, rule.endpoints.keys().map(String::as_str)) {
        Some(nearest) => format!("the rule has no endpoint {shown:?}; did you mean {nearest:?}?"),
        None => format!("the rule has no endpoint {shown:?}: add it under `endpoints`"),
    }
}

fn build_url(
    endpoint: &Endpoint,
    parent: &Address,
    labels: &BTreeMap<String, String>,
    path: &str,
    query: &BTreeMap<String, Vec<String>>,
) -> Result<Url, String> {
    let is_hooks_to_fill = |word: &String| {
        ![template::NAME, template::NAMESPACE].contains(&word.as_str()) && endpoint.url.contains(&format!("{{{word}}}"))
    };
    if let Some(unused) = labels.keys().find(|word| !is_hooks_to_fill(word)) {
        return Err(format!("`labels` has {unused:?}, and the url has no such placeholder for the hook to fill"));
    }
    let prefix = template::fill(&endpoint.url, |word, before| placeholder_value(word, before, parent, labels))?;
    let mut url: Url = prefix.parse().map_err(|error| format!("{prefix} is not a URL: {error}"))?;
    if !path.is_empty() {
        url.set_path(&format!("{}/{path}", url.path().trim_end_matches('/')));
    }
    for (name, values) in query {
        for value in values {
            url.query_pairs_mut().append_pair(name, value);
        }
    }
    Ok(url)
}

/// No value can end the host or a segment of the path, so none changes what the rest of the URL means.
fn placeholder_value(
    word: &str,
    before: &str,
    parent: &Address,
    labels: &BTreeMap<String, String>,
) -> Result<String, String> {
    let Some(value) = template::of_parent(word, parent) else {
        return match labels.get(word) {
            Some(label) if text::is_dns_label(label) => Ok(label.clone()),
            Some(label) => Err(format!("labels.{word} is {label:?}, which is not a DNS label")),
            None => Err(format!("the url has {{{word}}}, so give it under `labels`")),
        };
    };
    let is_in_path = before.split_once("://").is_some_and(|(_, rest)| rest.contains('/'));
    if is_in_path {
        path::check(&utf8_percent_encode(value, RESERVED).to_string())?;
    } else if !value.split('.').all(text::is_dns_label) {
        return Err(format!("the parent's {word}, {value:?}, cannot be part of a host's name"));
    }
    Ok(utf8_percent_encode(value, RESERVED).to_string())
}

fn hook_headers(
    endpoint: &Endpoint,
    given: Option<BTreeMap<String, Value>>,
) -> Result<BTreeMap<String, String>, String> {
    let mut headers = BTreeMap::new();
    for (name, value) in text_map("headers", given)? {
        check_header(&name, &value)?;
        if endpoint.has_header(&name) {
            return Err(format!("the header {name} is the rule's to set"));
        }
        if headers.insert(name.to_ascii_lowercase(), value).is_some() {
            return Err(format!("the header {name} is given twice"));
        }
    }
    Ok(headers)
}

/// An entry whose value is null counts as not set.
fn text_map(key: &str, given: Option<BTreeMap<String, Value>>) -> Result<BTreeMap<String, String>, String> {
    let mut map = BTreeMap::new();
    for (name, value) in given.into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        let value = as_text(value).ok_or_else(|| format!("{key}.{name} must be text"))?;
        map.insert(name, value);
    }
    Ok(map)
}

fn query_map(given: Option<BTreeMap<String, Value>>) -> Result<BTreeMap<String, Vec<String>>, String> {
    let mut query = BTreeMap::new();
    for (name, value) in given.into_iter().flatten() {
        let values = match value {
            Value::Null => continue,
            Value::Array(items) => items,
            single => vec![single],
        };
        let values: Option<Vec<String>> = values.into_iter().map(as_text).collect();
        let values = values.ok_or_else(|| format!("query.{name} must be text, or a list of text"))?;
        query.insert(name, values);
    }
    Ok(query)
}

fn as_text(value: Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

#[cfg(test)]
mod tests;
