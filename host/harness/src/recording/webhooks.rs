//! What is particular to a recorded call of `validate`, `mutate`, `convert` or `query`, whose request has no parent.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;
use wasmcontroller_core::{
    hook::call::{Call, Hook, HookName, Lookup, Outcome},
    k8s::kind::Address,
    rule::admission::Operation,
    webhook::{Failure, Invocation, User, admission::Review},
};

use super::format::Recording;
use crate::{Controller, catalog::Catalog};

/// The keys of all four requests.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct WebhookRequest {
    pub operation: Option<Operation>,
    pub object: Value,
    pub old_object: Value,
    pub user: User,
    /// The version that `convert` was asked for.
    pub api_version: String,
    /// What `query` was asked for.
    pub name: String,
    pub namespace: Option<String>,
}

impl WebhookRequest {
    /// The name of the object that the call was about, if there is one and it has one.
    pub fn subject(&self) -> Option<&str> {
        let names = [&self.object, &self.old_object].map(|object| object["metadata"]["name"].as_str());
        names.into_iter().flatten().chain([self.name.as_str()]).find(|name| !name.is_empty())
    }
}

/// Gives one response to any call, so that the host's own code can judge it.
struct Responds<'a>(&'a str);

#[async_trait]
impl Hook for Responds<'_> {
    fn implements(&self, _: HookName) -> bool {
        true
    }

    async fn call(&self, _: &Call, _: Arc<dyn Lookup>) -> Outcome {
        Outcome { result: Ok(self.0.to_owned()), logs: Vec::new() }
    }
}

impl Recording {
    pub(super) async fn check_webhook_response(&self, response: &str, controller: &Controller) -> Result<(), String> {
        let request: WebhookRequest = serde_json::from_str(&self.request).map_err(|error| error.to_string())?;
        let invocation = Invocation {
            rule_name: &controller.name,
            rule: &controller.rule,
            hook: &Responds(response),
            lookup: None,
            now: self.now,
            seed: Default::default(),
            memory: Default::default(),
        };
        let catalog = Catalog::new(controller, std::iter::empty());
        let failure = match self.hook {
            HookName::Convert => invocation.convert(&request.object, &request.api_version).await.result.err(),
            HookName::Query => {
                let kind = catalog.served().ok_or("its rule has no `api`")?;
                let asked = Address::new(kind, request.namespace.as_deref(), &request.name);
                invocation.query(&asked, &request.user).await.result.err()
            }
            hook => {
                let kind = catalog.kind(controller.rule.parent.kind_ref());
                let review = Review {
                    address: Address::new(&kind, None, request.subject().unwrap_or_default()),
                    operation: request.operation.unwrap_or(Operation::Create),
                    object: request.object,
                    old_object: request.old_object,
                    user: request.user,
                    dry_run: false,
                };
                invocation.admit(hook, &review).await.failure.map(Failure::Failed)
            }
        };
        // The caller names the rule and the hook itself.
        let Some(message) = failure.map(|failure| failure.to_string()) else { return Ok(()) };
        Err(message.split_once("its response is invalid: ").map_or(message.as_str(), |(_, cause)| cause).to_owned())
    }
}
