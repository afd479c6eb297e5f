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

/// How many of one sync's requests may be in flight at once.
const CONCURRENT_ACTIONS: usize = 8;

/// If an object's managedFields have been cleared, the next apply gives all of its existing fields to this manager.
const PLACEHOLDER_MANAGER: &str = "before-first-apply";

/// Writes as one rule's field manager.
pub struct ClusterWriter {
    api: Api,
    manager: String,
    /// Makes the patch that unblocks a refused apply. Its entry in managedFields is removed afterwards.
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

    /// Performs one action, and classifies the result for the driver.
    pub(crate) async fn reply_to(&self, action: &Action) -> Reply {
        match self.perform(action).await {
            Ok(Some(object)) => Reply::Present(object),
            Ok(None) => Reply::Gone,
            Err(error) if is_conflict(&action.verb, &error) => Reply::Conflict,
            Err(error) => Reply::Refused(Refusal { message: error.to_string(), invalid: error.is_invalid() }),
        }
    }

    /// Returns the object as it is afterwards, or `None` if it no longer exists.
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
        let object = client::parse(&address.kind, &reply)?;
        Ok(if has_been_removed(&object) { None } else { Some(object) })
    }

    async fn update(&self, address: &Address, body: &Value) -> Result<String, ApiError> {
        let reply = match self.api.patch(Url::object(address), &self.manager, Patch::Apply(body)).await {
            Err(refusal) if refusal.code() == Some(422) => self.repair_and_apply(address, body, refusal).await?,
            other => other?,
        };
        if self.api.dry_run {
            return Ok(reply);
        }
        self.remove_temporary_managers(address, reply).await
    }

    /// Handles an apply that may be invalid only in combination with the stored object: see [`repair`].
    ///
    /// It patches the stored object and applies again. If no patch can help, it returns the apply's own `refusal`.
    async fn repair_and_apply(&self, address: &Address, body: &Value, refusal: ApiError) -> Result<String, ApiError> {
        let url = Url::object(address);
        let Ok(Some(stored)) = self.api.get_value(&url).await else { return Err(refusal) };
        let refused_fields = refusal.causes().map(|(field, _)| field);
        let Some(repaired) = repair::repaired(&stored, body, refused_fields) else { return Err(refusal) };

        let patch = repair_patch(&stored, &repaired, &body["metadata"]["resourceVersion"]);
        let patched = match self.api.patch(url.clone(), &self.repair_manager, Patch::Json(&patch)).await {
            Err(error) if error.is_invalid() => return Err(refusal),
            other => other?,
        };
        // A dry run has not stored the patch, so the apply would be refused again. The preview simulates it instead.
        if self.api.dry_run {
            return Ok(patched);
        }

        let patched = client::parse(&address.kind, &patched)?;
        let mut body = body.clone();
        Precondition::of(&patched).add_to(&mut body);
        self.api.patch(url, &self.manager, Patch::Apply(&body)).await
    }

    /// Removes the repair and placeholder managers from the object in `reply`, and returns the object as it is then.
    ///
    /// A field that one of them shared with the rule would stay on the object after the rule stopped applying it.
    async fn remove_temporary_managers(&self, address: &Address, reply: String) -> Result<String, ApiError> {
        let temporary = [self.repair_manager.as_str(), PLACEHOLDER_MANAGER];
        // Almost no reply mentions either, and this check saves parsing it.
        if !temporary.iter().any(|manager| reply.contains(manager)) {
            return Ok(reply);
        }
        let object: Value = serde_json::from_str(&reply)?;
        let metadata = &object["metadata"];
        let entries = items(&metadata["managedFields"]);
        let is_temporary = |entry: &Value| temporary.iter().any(|manager| entry["manager"] == *manager);
        let kept: Vec<&Value> = entries.iter().filter(|entry| !is_temporary(entry)).collect();
        if kept.len() == entries.len() {
            return Ok(reply);
        }
        let patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "managedFields": kept}});
        self.api.patch(Url::object(address), &self.manager, Patch::Merge(&patch)).await
    }

    /// Patches the rule's marks onto an object. With `takeover`, the same patch gives other managers' fields to the
    /// rule.
    async fn claim(&self, address: &Address, patch: &Value, takeover: Option<&Takeover>) -> Result<String, ApiError> {
        let (url, mut patch) = (Url::object(address), patch.clone());
        if let Some(takeover) = takeover {
            // This may be newer than the object that was observed. The patch then conflicts on its resourceVersion.
            let stored = self.api.get_value(&url).await?.unwrap_or_default();
            let entries = items(&stored["metadata"]["managedFields"]);
            patch["metadata"]["managedFields"] =
                managed_fields::take_over(entries, takeover, &self.manager, &address.kind.api_version).into();
        }
        self.api.patch(url, &self.manager, Patch::Merge(&patch)).await
    }

    /// Checks by dry runs that a child's replacement can be created, before the existing child is deleted.
    async fn check_replacement(&self, address: &Address, body: &Value) -> Result<(), ApiError> {
        // An apply catches mistakes that a create accepts, such as a duplicate environment variable. But it also
        // answers 422 to a change of an immutable field, which is valid in a replacement, so after a 422 a create
        // decides.
        let url = Url::object(address).with("dryRun", "All");
        match self.api.patch(url, &self.manager, Patch::Apply(body)).await {
            Err(error) if error.code() == Some(422) => {}
            other => return other.map(drop),
        }
        let url = Url::collection(&address.kind, address.namespace.as_deref())
            .with("dryRun", "All")
            .with("fieldValidation", "Strict");
        let Err(error) = self.api.send(Method::POST, &url, body).await else { return Ok(()) };
        // The existing child still has the name, and may be using the last of a quota or the same node port. Deleting
        // it frees those, so they are no reason to keep it.
        if error.code() == Some(409) || error.is_quota_exceeded() || error.is_already_allocated() {
            return Ok(());
        }
        Err(error)
    }
}

/// A JSON patch from `stored` to `repaired`, which conflicts unless the object still has `observed_version`.
fn repair_patch(stored: &Value, repaired: &Value, observed_version: &Value) -> Value {
    let mut operations = vec![json!({"op": "replace", "path": "/metadata/resourceVersion", "value": observed_version})];
    operations.extend(json_patch::diff(stored, repaired).iter().map(|operation| json!(operation)));
    Value::Array(operations)
}

/// Deletes an object. Returns it if it is still terminating, and `None` if it is gone.
pub(crate) async fn delete(
    api: &Api,
    address: &Address,
    precondition: &Precondition,
) -> Result<Option<Arc<Object>>, ApiError> {
    // The policy is explicit because by default, deleting a Job orphans its Pods.
    let options = json!({
        "propagationPolicy": "Background",
        "preconditions": {"uid": precondition.uid, "resourceVersion": precondition.resource_version},
    });
    let reply = match api.send(Method::DELETE, &Url::object(address), &options).await {
        Err(error) if error.code() == Some(404) => return Ok(None),
        other => other?,
    };
    let object = client::parse(&address.kind, &reply)?;
    let still_exists = object.is_terminating() && !has_been_removed(&object);
    Ok(still_exists.then_some(object))
}

/// Whether the object in a reply no longer exists. The API server still returns an object from the write that removes
/// it, such as the removal of its last finalizer.
pub(crate) fn has_been_removed(object: &Object) -> bool {
    object.is_terminating() && object.meta.finalizers.is_empty() && object.meta.deletion_grace_period_seconds == Some(0)
}

/// Whether a request failed because the object is no longer the one that was observed.
fn is_conflict(verb: &Verb, error: &ApiError) -> bool {
    match error.code() {
        Some(409) => true,
        // The object was deleted. For a create, however, a 404 means that the namespace does not exist.
        Some(404) => !matches!(verb, Verb::Create { .. }),
        // The object was recreated, so the request's uid looks like a change to an immutable field.
        Some(422) => error.causes().any(|(field, _)| field == "metadata.uid"),
        _ => false,
    }
}
