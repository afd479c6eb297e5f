//! Keeps a hook's answer, to stand in for it when the hook trips over an object that was only imitated.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use wasmcontroller_core::hook::call::{Call, Hook, HookName, Lookup, Outcome};

/// The hook of one sync.
pub struct Answers<'a> {
    hook: &'a dyn Hook,
    /// Given in place of the hook's.
    repeated: Option<String>,
    /// A sync's first call is for the parent as it is.
    first: OnceLock<Option<String>>,
}

impl<'a> Answers<'a> {
    pub fn new(hook: &'a dyn Hook, repeated: Option<String>) -> Self {
        Self { hook, repeated, first: OnceLock::new() }
    }

    pub fn into_first(self) -> Option<String> {
        self.first.into_inner().flatten()
    }
}

#[async_trait]
impl Hook for Answers<'_> {
    fn implements(&self, hook: HookName) -> bool {
        self.hook.implements(hook)
    }

    async fn call(&self, call: &Call, lookup: Arc<dyn Lookup>) -> Outcome {
        let outcome = match &self.repeated {
            Some(answer) => Outcome { result: Ok(answer.clone()), logs: Vec::new() },
            None => self.hook.call(call, lookup).await,
        };
        self.first.get_or_init(|| outcome.result.clone().ok());
        outcome
    }
}
