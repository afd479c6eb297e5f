//! Makes a hook that speaks Metacontroller's protocol look like any other.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use serde_json::{Value, json};

use super::{
    Original,
    original::Endpoint,
    related::{self, Related},
    request::Native,
    response,
};
use crate::{
    hook::call::{Call, Hook, HookError, HookName, LogLine, Lookup, Outcome},
    json::JsonMap,
};

/// How a request reaches the module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// As it is. The `sync` export also gets the calls for which the module has none.
    Document,
    /// Through `sync`, after a line of JSON with the `hook`, `path` and `env` that a web server would have known.
    Post,
}

pub fn adapt(module: Arc<dyn Hook>, original: Original, transport: Transport) -> Arc<dyn Hook> {
    Arc::new(Adapter { module, original, transport })
}

struct Adapter {
    module: Arc<dyn Hook>,
    original: Original,
    transport: Transport,
}

#[async_trait]
impl Hook for Adapter {
    fn implements(&self, hook: HookName) -> bool {
        hook == HookName::Sync || self.original.endpoint(hook).is_some()
    }

    async fn call(&self, call: &Call, lookup: Arc<dyn Lookup>) -> Outcome {
        let mut session = Session { adapter: self, call, lookup, logs: Vec::new() };
        Outcome { result: session.run().await, logs: session.logs }
    }
}

/// One call of ours, which is up to two of the module's.
struct Session<'a> {
    adapter: &'a Adapter,
    call: &'a Call,
    lookup: Arc<dyn Lookup>,
    logs: Vec<LogLine>,
}

impl Session<'_> {
    async fn run(&mut self) -> Result<String, HookError> {
        let (original, call) = (&self.adapter.original, self.call);
        let Some(endpoint) = original.endpoint(call.hook) else { return Ok(json!({"children": []}).to_string()) };
        let unreadable = |error: serde_json::Error| HookError::Aborted(format!("the request is unreadable: {error}"));
        let native: Native<'_> = serde_json::from_str(&call.request).map_err(unreadable)?;
        let parent: Value = serde_json::from_str(native.parent.get()).map_err(unreadable)?;

        let mut related = Related::new();
        if let Some(customize) = &original.hooks.customize {
            let scope = related::Scope {
                kinds: &native.readable,
                home: parent["metadata"]["namespace"].as_str(),
                anywhere: customize.is_v2() && endpoint.is_v2(),
                qualified: endpoint.is_v2(),
            };
            let ask = async {
                let reply = self.post("customize", customize, &native.config, native.to_customize(original)).await?;
                let reply = response::parse(customize, &reply, &["relatedResources"]).map_err(HookError::Retry)?;
                related::find(&scope, reply, &*self.lookup).await
            };
            related = ask.await.map_err(|error| match error {
                HookError::Retry(cause) => HookError::Retry(format!("customize: {cause}")),
                other => other,
            })?;
        }
        let request = native.to_sync(original, endpoint, &related).map_err(unreadable)?;
        let reply = self.post(call.hook.as_str(), endpoint, &native.config, request).await?;
        response::translate(original, endpoint, &parent, &reply).map_err(HookError::Retry)
    }

    async fn post(&mut self, name: &str, to: &Endpoint, config: &JsonMap, body: String) -> Result<String, HookError> {
        let Adapter { module, transport, .. } = self.adapter;
        let (hook, request) = match transport {
            Transport::Post => {
                let head = json!({"hook": name, "path": to.path(), "env": environment(config)});
                (HookName::Sync, format!("{head}\n{body}"))
            }
            Transport::Document if name == "finalize" && module.implements(HookName::Finalize) => {
                (HookName::Finalize, body)
            }
            Transport::Document => (HookName::Sync, body),
        };
        let call = Call { hook, request, now: self.call.now, seed: self.call.seed };
        let outcome = module.call(&call, self.lookup.clone()).await;
        self.logs.extend(outcome.logs);
        outcome.result
    }
}

/// Text stays as it is, and other values become JSON. What no environment can hold is left out.
fn environment(config: &JsonMap) -> BTreeMap<&str, String> {
    let set = config.iter().filter(|(name, value)| !value.is_null() && !name.is_empty() && !name.contains(['=', '\0']));
    let texts = set.map(|(name, value)| (name.as_str(), value.as_str().map_or_else(|| value.to_string(), Into::into)));
    texts.filter(|(_, text): &(_, String)| !text.contains('\0')).collect()
}
