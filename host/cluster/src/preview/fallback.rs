//! Lets a preview repeat a hook's last response, when the hook fails on an object that only the model has made.
//!
//! Such an object lacks what the server would have filled in, such as a Service's cluster IP.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use wasmcontroller_core::hook::call::{Call, Hook, HookName, Lookup, Outcome};

/// The hook of one sync. It remembers its first response, which is the one for the parent as it is now.
pub struct FallbackHook<'a> {
    hook: &'a dyn Hook,
    /// If set, the hook is not called, and this is the response to every call.
    fallback: Option<String>,
    first_response: OnceLock<Option<String>>,
}

impl<'a> FallbackHook<'a> {
    pub fn new(hook: &'a dyn Hook, fallback: Option<String>) -> Self {
        Self { hook, fallback, first_response: OnceLock::new() }
    }

    pub fn into_first_response(self) -> Option<String> {
        self.first_response.into_inner().flatten()
    }
}

#[async_trait]
impl Hook for FallbackHook<'_> {
    fn implements(&self, hook: HookName) -> bool {
        self.hook.implements(hook)
    }

    async fn call(&self, call: &Call, lookup: Arc<dyn Lookup>) -> Outcome {
        let outcome = match &self.fallback {
            Some(response) => Outcome { result: Ok(response.clone()), logs: Vec::new() },
            None => self.hook.call(call, lookup).await,
        };
        self.first_response.get_or_init(|| outcome.result.clone().ok());
        outcome
    }
}
