//! Sends the planner's actions to the API server.

use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, future::BoxFuture, stream};
use http::Method;
use serde_json::{Value, json};
use wasmcontroller_core::{
    json::items,
    k8s::{
        kind::Address,
        managed_fields::{self, Takeover},
        object::Object,
    },
    marks,
    sync::{
        action::{Action, Precondition, Refusal, Reply, Verb},
        driver::Writer,
        repair,
    },
};

use crate::client::{self, Api, ApiError, Patch, Url};

/// Requests in flight for one stage of one sync.
const CONCURRENT_ACTIONS: usize = 8;

/// The server gives this manager every field of an object whose managedFields were wiped.
const PLACEHOLDER_MANAGER: &str = "before-first-apply";

pub struct ClusterWriter {
    api: Api,
    manager: String,
    repair_manager: String,
}

#[async_trait]
impl Writer for ClusterWriter {
    async fn send(&self, actions: &[Action]) -> Vec<Reply> {
        let replies: Vec<BoxFuture<'_, Reply>> =
            actions.iter().map(|action| Box::pin(self.reply_to(action)) as _).collect();
        stream::iter(replies).buffered(CONCURRENT_ACTIONS).collect().await
    }
}

impl ClusterWriter {
    pub fn new(api: Api, rule: &str) -> Self {
        Self { api, manager: marks::field_manager(rule), repair_manager: marks::repair_manager(rule) }
    }

    pub(crate) async fn reply_to(&self, action: &Action) -> Reply {
        match self.perform(action).await {
            Ok(Some(object)) => Reply::Present(object),
            Ok(None) => Reply::Gone,
            Err(error) if is_conflict(&action.verb, &error) => Reply::Conflict,
            Err(error) => Reply::Refused(Refusal { message: error.to_string(), invalid: error.is_invalid() }),
        }
    }

    async fn perform(&self, Action { address, verb }: &Action) -> Result<Option<Arc<Object>>, ApiError> {
        let url = Url::object(address);
        let reply = match verb {
            Verb::Read => return self.api.get(address).await,
            Verb::Delete { precondition } => return delete(&self.api, address, precondition).await,
            Verb::Replace { body, precondition, .. } => {
                self.check_replacement(address, body).await?;
                return delete(&self.api, address, precondition).await;
            }
            Verb::Create { body } => self.api.create(url, &self.manager, body).await?,
            Verb::Update { body, .. } => self.update(address, body).await?,
            Verb::Claim { patch, takeover } => self.claim(address, patch, takeover.as_ref()).await?,
            Verb::PatchMetadata { patch, .. } => self.api.patch(url, &self.manager, Patch::Merge(patch)).await?,
            Verb::Patch { body, .. } => self.api.patch(url, &self.manager, Patch::Apply(body)).await?,
            Verb::Status { body, .. } => self.api.patch(url.join("status"), &self.manager, Patch::Apply(body)).await?,
        };
        Ok(Some(client::parse(&address.kind, &reply)?).filter(|object| !has_been_removed(object)))
    }

    async fn update(&self, address: &Address, body: &Value) -> Result<String, ApiError> {
        let reply = match self.api.patch(Url::object(address), &self.manager, Patch::Apply(body)).await {
            Err(error) if error.code() == Some(422) => {
                self.repair_and_apply(address, body, &error).await.ok_or(error)??
            }
            reply => reply?,
        };
        if self.api.dry_run || !reply.contains(&self.repair_manager) && !reply.contains(PLACEHOLDER_MANAGER) {
            return Ok(reply);
        }
        // A field that one of these shares with us would outlive our dropping it.
        let object: Value = serde_json::from_str(&reply)?;
        let entries = items(&object["metadata"]["managedFields"]);
        let is_temporary =
            |entry: &Value| entry["manager"] == self.repair_manager || entry["manager"] == PLACEHOLDER_MANAGER;
        let kept: Vec<&Value> = entries.iter().filter(|entry| !is_temporary(entry)).collect();
        if kept.len() == entries.len() {
            return Ok(reply);
        }
        let patch =
            json!({"metadata": {"resourceVersion": object["metadata"]["resourceVersion"], "managedFields": kept}});
        self.api.patch(Url::object(address), &self.manager, Patch::Merge(&patch)).await
    }

    /// Gives nothing where no repair can help, so that the apply's own refusal is reported.
    async fn repair_and_apply(
        &self,
        address: &Address,
        body: &Value,
        refusal: &ApiError,
    ) -> Option<Result<String, ApiError>> {
        let url = Url::object(address);
        let stored = self.api.get_value(&url).await.ok()??;
        let repaired = repair::repaired(&stored, body, refusal.causes().map(|(field, _)| field))?;
        let replace = |path: &str, value| json!({"op": "replace", "path": path, "value": value});
        let changed = repaired.as_object()?.iter().filter(|(key, value)| stored[key] != **value);
        let mut operations = vec![replace("/metadata/resourceVersion", &body["metadata"]["resourceVersion"])];
        operations.extend(
            changed.map(|(key, value)| replace(&format!("/{}", key.replace('~', "~0").replace('/', "~1")), value)),
        );

        let patched = match self.api.patch(url.clone(), &self.repair_manager, Patch::Json(&json!(operations))).await {
            Err(error) if error.is_invalid() => return None,
            // The apply would meet the object unrepaired, so the preview does that part itself.
            patched if self.api.dry_run => return Some(patched),
            patched => patched.and_then(|text| client::parse(&address.kind, &text)),
        };
        let apply = async {
            let mut body = body.clone();
            Precondition::of(&*patched?).add_to(&mut body);
            self.api.patch(url, &self.manager, Patch::Apply(&body)).await
        };
        Some(apply.await)
    }

    async fn claim(&self, address: &Address, patch: &Value, takeover: Option<&Takeover>) -> Result<String, ApiError> {
        let (url, mut patch) = (Url::object(address), patch.clone());
        if let Some(takeover) = takeover {
            // If this is newer than what was observed, the patch's resourceVersion refuses it.
            let stored = self.api.get_value(&url).await?.unwrap_or_default();
            let entries = items(&stored["metadata"]["managedFields"]);
            patch["metadata"]["managedFields"] =
                managed_fields::take_over(entries, takeover, &self.manager, &address.kind.api_version).into();
        }
        self.api.patch(url, &self.manager, Patch::Merge(&patch)).await
    }

    /// Makes sure that a child's replacement can be created, before the one that works is deleted.
    async fn check_replacement(&self, address: &Address, body: &Value) -> Result<(), ApiError> {
        // An apply finds what a create misses, such as a doubled variable, but says 422 to a valid immutable change too.
        let url = Url::object(address).with("dryRun", "All");
        match self.api.patch(url, &self.manager, Patch::Apply(body)).await {
            Err(error) if error.code() == Some(422) => {}
            other => return other.map(drop),
        }
        let url = Url::collection(&address.kind, address.namespace.as_deref())
            .with("dryRun", "All")
            .with("fieldValidation", "Strict");
        let Err(error) = self.api.send(Method::POST, &url, body).await else { return Ok(()) };
        // The child itself holds the name, and perhaps the last of a quota or its node port.
        let only_taken =
            error.causes().next().is_some() && error.causes().all(|(_, cause)| cause.contains("already allocated"));
        match error.code() {
            Some(409) => Ok(()),
            Some(403) if error.to_string().contains("exceeded quota") => Ok(()),
            Some(422) if only_taken => Ok(()),
            _ => Err(error),
        }
    }
}

/// Gives the object back if it is only terminating.
pub(crate) async fn delete(
    api: &Api,
    address: &Address,
    precondition: &Precondition,
) -> Result<Option<Arc<Object>>, ApiError> {
    // By default a Job would orphan its Pods.
    let options = json!({
        "propagationPolicy": "Background",
        "preconditions": {"uid": precondition.uid, "resourceVersion": precondition.resource_version},
    });
    match api.send(Method::DELETE, &Url::object(address), &options).await {
        Err(error) if error.code() == Some(404) => Ok(None),
        reply => Ok(Some(client::parse(&address.kind, &reply?)?)
            .filter(|object| object.is_terminating() && !has_been_removed(object))),
    }
}

/// The write that ends an object's life still returns it.
pub(crate) fn has_been_removed(object: &Object) -> bool {
    object.is_terminating() && object.meta.finalizers.is_empty() && object.meta.deletion_grace_period_seconds == Some(0)
}

fn is_conflict(verb: &Verb, error: &ApiError) -> bool {
    match error.code() {
        Some(409) => true,
        // For a create, it is the namespace that is missing.
        Some(404) => !matches!(verb, Verb::Create { .. }),
        Some(422) => error.causes().any(|(field, _)| field == "metadata.uid"),
        _ => false,
    }
}
