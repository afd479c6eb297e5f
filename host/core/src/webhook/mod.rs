//! The hooks that answer the API server: `validate` and `mutate`, `convert` and `query`.
//!
//! Each takes one call and writes nothing. The host, `diff`, `render` and `test` all make it through [`Invocation`].

pub mod admission;
pub mod api;
pub mod conversion;
mod numbers;
pub mod registration;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    budget::Reservation,
    hook::{
        call::{Call, Hook, HookError, HookName, LogLine, Lookup, LookupError, NoLookups, Seed},
        lookup::GrantedLookup,
    },
    json, limits,
    rule::Rule,
    text, yaml,
};

/// Who made a request, as the API server has authenticated them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct User {
    pub username: String,
    pub uid: String,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

/// Everything that one call needs, apart from what it is asked.
pub struct Invocation<'a> {
    pub rule_name: &'a str,
    pub rule: &'a Rule,
    pub hook: &'a dyn Hook,
    /// `None` for `convert`, which may read nothing.
    pub lookup: Option<Arc<GrantedLookup>>,
    /// Unix milliseconds.
    pub now: u64,
    pub seed: Seed,
    /// If this is postponed, the caller must disregard the outcome, and call again.
    pub memory: Reservation,
}

/// How a call ended, and what the hook logged.
#[derive(Debug)]
pub struct Answered<T> {
    pub result: Result<T, Failure>,
    pub logs: Vec<LogLine>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The hook called `reject`, with this message.
    #[error("{0}")]
    Rejected(String),
    /// It threw, passed a limit or gave an invalid response. The message names the rule and the hook.
    #[error("{0}")]
    Failed(String),
}

impl Failure {
    pub fn of(rule: &str, hook: HookName, cause: impl std::fmt::Display) -> Self {
        Self::Failed(text::one_line(&format!("the rule {rule}: {hook} failed: {cause}")))
    }
}

impl Invocation<'_> {
    /// `read` makes the result from the response, or says why that is invalid.
    async fn call<D: DeserializeOwned, T: Send>(
        &self,
        hook: HookName,
        request: String,
        read: impl Fn(D) -> Result<T, String> + Send + Sync,
    ) -> Answered<T> {
        let failed = |cause: String| Failure::of(self.rule_name, hook, cause);
        if let Err(postponed) = self.memory.keep(2 * request.len()) {
            return Answered { result: Err(failed(postponed.to_string())), logs: Vec::new() };
        }
        let call = Call { hook, request, now: self.now, seed: self.seed, memory: self.memory.clone() };
        let lookup = match &self.lookup {
            Some(lookup) => lookup.clone(),
            None => no_lookups(),
        };

        // The check runs inside the call, so that the recorder sees its result.
        let mut checked = Err("it was not checked".to_owned());
        let mut check = |response: &str| {
            checked = self.parse(response).and_then(&read);
            checked.as_ref().err().cloned()
        };
        let outcome = self.hook.call_and_check(&call, lookup, &mut check).await;
        let result = match outcome.result {
            Ok(_) => checked.map_err(|cause| failed(format!("its response is invalid: {cause}"))),
            Err(HookError::Reject(message)) => Err(Failure::Rejected(message)),
            Err(error) => Err(failed(error.to_string())),
        };
        Answered { result, logs: outcome.logs }
    }

    fn parse<D: DeserializeOwned>(&self, response: &str) -> Result<D, String> {
        if response.len() > limits::WEBHOOK_RESPONSE_BYTES {
            return Err(format!("it is over the limit of {} MiB", limits::WEBHOOK_RESPONSE_BYTES >> 20));
        }
        self.memory.keep(2 * json::Size::of(response).parsed_bytes()).map_err(|postponed| postponed.to_string())?;
        parse_response(response)
    }
}

fn parse_response<D: DeserializeOwned>(response: &str) -> Result<D, String> {
    let explain = |error: &dyn std::fmt::Display| text::clip(&yaml::explain(&error.to_string()), 500);
    let value: Value = serde_json::from_str(response).map_err(|error| explain(&error))?;
    if !value.is_object() {
        return Err("it must be an object".into());
    }
    serde_path_to_error::deserialize(value).map_err(|error| match error.path().to_string().as_str() {
        "." => explain(error.inner()),
        path => format!("{}: {}", text::clip(path, 200), explain(error.inner())),
    })
}

/// Hooks are shown no `managedFields`, as in a sync.
fn without_managed_fields(mut object: Value) -> Value {
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.remove("managedFields");
    }
    object
}

fn no_lookups() -> Arc<dyn Lookup> {
    let cause = "`convert` may read nothing, because the API server needs it to read anything";
    Arc::new(NoLookups(LookupError::Undeclared(cause.into())))
}
