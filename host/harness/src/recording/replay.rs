//! Making a recorded call again.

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

use super::format::{self, Ending, Exchange, Question, Recording};
use crate::{Controller, catalog::Catalog, diff};

pub struct Replay {
    pub outcome: Outcome,
    /// How the result and the logs differ from those recorded, as lines that are safe to print.
    pub difference: Option<String>,
}

impl Recording {
    pub(super) fn call(&self) -> Option<Call> {
        let seed = hex::decode(&self.seed).ok()?.try_into().ok()?;
        Some(Call { hook: self.hook, request: self.request.clone(), now: self.now, seed })
    }

    /// Calls `hook` with the recorded request, time and seed, and answers its lookups as they were answered then.
    pub async fn replay(&self, hook: &dyn Hook) -> Replay {
        let call = self.call().expect("the seed was checked when the recording was read");
        let outcome = hook.call(&call, Arc::new(Answers(Mutex::new(self.lookups.clone())))).await;
        let (result, logs) = format::recorded(&outcome);
        let difference = ((&result, &logs) != (&self.result, &self.logs)).then(|| {
            let lines = diff(&account(&self.result, &self.logs), &account(&result, &logs));
            if lines.is_empty() { "only the JSON's spacing or order differs\n".into() } else { lines }
        });
        Replay { outcome, difference }
    }

    /// Why a host that runs `controller` would refuse `response` to the recorded request, if it would.
    pub fn fault_in(&self, response: &str, controller: &Controller) -> Option<String> {
        let check = || {
            let (parent, children) = self.parent_and_children().map_err(|error| error.to_string())?;
            let catalog = Catalog::new(controller, children.iter().chain([&parent]));
            let rule = catalog.resolve(controller).map_err(|error| error.to_string())?;
            let stored = |value: &Value| Object::from_value(&catalog.kind_of(value), value).map(Arc::new);
            let parent = stored(&parent).map_err(|error| error.to_string())?;
            response::check(&rule, &Observed::new(parent, children.iter().flat_map(stored)), response)
        };
        check().err()
    }

    pub(super) fn parent_and_children(&self) -> serde_json::Result<(Value, Vec<Value>)> {
        let request: Value = serde_json::from_str(&self.request)?;
        let values =
            |map: &Value| map.as_object().into_iter().flat_map(|map| map.values().cloned()).collect::<Vec<_>>();
        Ok((request["parent"].clone(), values(&request["children"]).iter().flat_map(values).collect()))
    }
}

fn account(result: &Ending, logs: &[(String, String)]) -> String {
    let mut account = serde_json::json!(result);
    if let Ok(response) = serde_json::from_str::<Value>(result.text()) {
        account.get_mut("response").into_iter().for_each(|text| *text = response.clone());
    }
    account["logs"] = logs.iter().map(|(level, message)| format!("{level}: {message}")).collect();
    yaml::write(&account)
}

/// The recorded answers that are yet to be given.
struct Answers(Mutex<Vec<Exchange>>);

impl Answers {
    /// A question that was asked twice may have had two answers. The last stays, for a module that asks more often.
    fn answer(&self, question: &Question) -> Result<Option<String>, LookupError> {
        let mut left = self.0.lock();
        let mut places = left.iter().enumerate().filter(|(_, exchange)| exchange.question == *question);
        match (places.next().map(|(place, _)| place), places.next().is_some()) {
            (Some(place), true) => left.remove(place).answer.into(),
            (Some(place), false) => left[place].answer.clone().into(),
            (None, _) => Err(LookupError::Unavailable(format!(
                "the recording has no answer to {}; make it a case with --as-case, and add the object there",
                serde_json::json!(question)
            ))),
        }
    }
}

#[async_trait]
impl Lookup for Answers {
    async fn get(
        &self,
        api_version: &str,
        kind: &str,
        name: &str,
        namespace: Option<&str>,
    ) -> Result<Option<String>, LookupError> {
        self.answer(&Question::get(api_version, kind, name, namespace))
    }

    async fn list(&self, api_version: &str, kind: &str, options: &str) -> Result<String, LookupError> {
        self.answer(&Question::list(api_version, kind, options)).map(Option::unwrap_or_default)
    }
}
