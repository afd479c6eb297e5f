//! Makes a recorded call again, and compares the outcome with the recording.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;
use wasmcontroller_core::{
    hook::{
        call::{Call, Hook, Lookup, LookupError, Outcome},
        response,
    },
    k8s::object::Object,
    sync::observed::Observed,
    yaml,
};

use super::format::{self, CallResult, LookupRequest, RecordedLookup, Recording};
use crate::{Controller, catalog::Catalog, diff};

pub struct Replay {
    pub outcome: Outcome,
    /// How the result and the logs differ from those recorded, if they do, as lines that are safe to print.
    pub difference: Option<String>,
}

impl Recording {
    /// The recorded call, or `None` if its seed is malformed.
    pub(super) fn call(&self) -> Option<Call> {
        let seed = hex::decode(&self.seed).ok()?.try_into().ok()?;
        Some(Call { hook: self.hook, request: self.request.clone(), now: self.now, seed, memory: Default::default() })
    }

    /// Calls `hook` with the recorded request, time and seed, and answers its lookups as they were answered then.
    pub async fn replay(&self, hook: &dyn Hook) -> Replay {
        let call = self.call().expect("the seed was checked when the recording was read");
        let answers = RecordedAnswers { remaining: Mutex::new(self.lookups.clone()) };
        let outcome = hook.call(&call, Arc::new(answers)).await;
        let difference = self.difference_from(&outcome);
        Replay { outcome, difference }
    }

    fn difference_from(&self, outcome: &Outcome) -> Option<String> {
        let (result, logs) = format::result_and_logs(outcome);
        if result == self.result && logs == self.logs {
            return None;
        }
        let lines = diff(&to_yaml(&self.result, &self.logs), &to_yaml(&result, &logs));
        Some(if lines.is_empty() { "only the JSON's spacing or order differs\n".into() } else { lines })
    }

    /// Fails with the reason if a host that runs `controller` would refuse `response` to the recorded request.
    pub async fn check_response(&self, response: &str, controller: &Controller) -> Result<(), String> {
        if self.hook.is_webhook() {
            return self.check_webhook_response(response, controller).await;
        }
        let (parent, children) = self.parent_and_children().map_err(|error| error.to_string())?;
        let catalog = Catalog::new(controller, children.iter().chain([&parent]));
        let rule = catalog.resolve(controller).map_err(|error| error.to_string())?;
        let to_object = |value: &Value| Object::from_value(&catalog.kind_of(value), value).map(Arc::new);
        let parent = to_object(&parent).map_err(|error| error.to_string())?;
        let observed = Observed::new(parent, children.iter().flat_map(to_object));
        response::check(&rule, &observed, response)?;
        Ok(())
    }

    /// The objects in the recorded request.
    pub(super) fn parent_and_children(&self) -> serde_json::Result<(Value, Vec<Value>)> {
        let request: Value = serde_json::from_str(&self.request)?;
        let mut children = Vec::new();
        // The request has children by kind, and then by name.
        for (_, by_name) in request["children"].as_object().into_iter().flatten() {
            if let Value::Object(by_name) = by_name {
                children.extend(by_name.values().cloned());
            }
        }
        Ok((request["parent"].clone(), children))
    }
}

/// A result and its logs as YAML. A response that is valid JSON is expanded, so that it can be compared line by line.
fn to_yaml(result: &CallResult, logs: &[(String, String)]) -> String {
    let mut document = serde_json::json!(result);
    if let CallResult::Response(text) = result
        && let Ok(response) = serde_json::from_str(text)
    {
        document["response"] = response;
    }
    document["logs"] = logs.iter().map(|(level, message)| format!("{level}: {message}")).collect();
    yaml::write(&document)
}

/// Answers a module's lookups and reads from a recording.
struct RecordedAnswers {
    remaining: Mutex<Vec<RecordedLookup>>,
}

impl RecordedAnswers {
    /// A lookup that was made several times may have had different answers, which are given in their recorded order.
    /// The last one is repeated if the module asks more often.
    fn answer(&self, request: &LookupRequest) -> Result<Option<String>, LookupError> {
        let mut remaining = self.remaining.lock();
        let Some(index) = remaining.iter().position(|lookup| lookup.request == *request) else {
            return Err(LookupError::Unavailable(format!(
                "the recording has no answer to {}; make it a case with --as-case, and add it there",
                serde_json::json!(request)
            )));
        };
        let has_later_answer = remaining[index + 1..].iter().any(|lookup| lookup.request == *request);
        let answer = if has_later_answer { remaining.remove(index).answer } else { remaining[index].answer.clone() };
        answer.into()
    }
}

#[async_trait]
impl Lookup for RecordedAnswers {
    async fn get(
        &self,
        api_version: &str,
        kind: &str,
        name: &str,
        namespace: Option<&str>,
    ) -> Result<Option<String>, LookupError> {
        self.answer(&LookupRequest::get(api_version, kind, name, namespace))
    }

    async fn list(&self, api_version: &str, kind: &str, options: &str) -> Result<String, LookupError> {
        self.answer(&LookupRequest::list(api_version, kind, options)).map(Option::unwrap_or_default)
    }

    async fn read_endpoint(&self, endpoint: &str, path: &str, options: &str) -> Result<String, LookupError> {
        self.answer(&LookupRequest::read(endpoint, path, options)).map(Option::unwrap_or_default)
    }
}
