//! Sends the planner's actions to the API server.

mod apply;
mod create;
mod managed_fields;
mod replace;

use std::sync::Arc;

pub(crate) use apply::{Applied, Apply};
use async_trait::async_trait;
use futures::{FutureExt, StreamExt, future::BoxFuture, stream};
use http::Method;
use serde_json::json;
use wasmcontroller_core::{
    k8s::{kind::Address, object::Object},
    marks,
    rule::resolved::ResolvedRule,
    sync::{
        action::{Action, Precondition, Reply, Verb},
        driver::Writer,
    },
};

use crate::client::{self, Api, ApiError, Patch, Url};

/// How many of one sync's requests may be in flight at once.
const CONCURRENT_ACTIONS: usize = 8;

/// Writes as one rule's field manager.
pub struct ClusterWriter {
    api: Api,
    rule: Arc<ResolvedRule>,
    manager: String,
    /// Makes a write that prepares an object for an apply. Its entry in managedFields is removed afterwards.
    repair_manager: String,
}

#[async_trait]
impl Writer for ClusterWriter {
    async fn send(&self, actions: &[Action]) -> Vec<Reply> {
        several_at_once(actions.iter().map(|action| self.reply_to(action).boxed()).collect()).await
    }
}

/// Runs the requests of one stage, and returns their replies in the same order.
pub(crate) async fn several_at_once(requests: Vec<BoxFuture<'_, Reply>>) -> Vec<Reply> {
    stream::iter(requests).buffered(CONCURRENT_ACTIONS).collect().await
}

impl ClusterWriter {
    pub fn new(api: Api, rule: &Arc<ResolvedRule>) -> Self {
        Self {
            api,
            rule: rule.clone(),
            manager: rule.field_manager(),
            repair_manager: marks::repair_manager(&rule.name),
        }
    }

    /// Performs one action, and classifies the result for the driver.
    pub(crate) async fn reply_to(&self, action: &Action) -> Reply {
        match self.perform(action).await {
            Ok(Some(object)) => Reply::Present(object),
            Ok(None) => Reply::Gone,
            Err(error) => failure_reply(&action.verb, &error),
        }
    }

    /// Returns the object as it is afterwards, or `None` if it no longer exists.
    async fn perform(&self, action: &Action) -> Result<Option<Arc<Object>>, ApiError> {
        let Action { address, verb } = action;
        let reply = match verb {
            Verb::Read => return self.api.get(address).await,
            Verb::Delete { precondition } => return delete(&self.api, address, precondition).await,
            Verb::Replace { body, precondition, .. } => {
                self.check_replacement(address, body, std::slice::from_ref(address)).await?;
                return delete(&self.api, address, precondition).await;
            }
            Verb::MakeRoom { successor, body, in_the_way, precondition } => {
                self.check_replacement(successor, body, in_the_way).await?;
                return delete(&self.api, address, precondition).await;
            }
            Verb::Create { body } => self.create(address, body).await?,
            Verb::Claim { patch, takeover } => self.claim(address, patch, takeover.as_ref()).await?,
            Verb::PatchMetadata { patch, .. } => {
                self.api.patch(Url::object(address), &self.manager, Patch::Merge(patch)).await?
            }
            Verb::Update { .. } | Verb::Patch { .. } | Verb::Status { .. } => {
                let apply = Apply::of(action).expect("these verbs are applies");
                let (Applied::Done(reply) | Applied::OnlyPrepared(reply)) = self.apply(&apply).await?;
                reply
            }
        };
        let object = client::parse(&address.kind, &reply)?;
        Ok(if has_been_removed(&object) { None } else { Some(object) })
    }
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

/// What the driver is told of a request that failed.
pub(crate) fn failure_reply(verb: &Verb, error: &ApiError) -> Reply {
    if is_conflict(verb, error) { Reply::Conflict } else { Reply::Refused(error.to_refusal()) }
}

/// Whether a request failed because the object is no longer the one that was observed.
fn is_conflict(verb: &Verb, error: &ApiError) -> bool {
    match error.code() {
        Some(409) => true,
        // The object was deleted. Where one is to be created, however, a 404 means that its namespace does not exist.
        Some(404) => !matches!(verb, Verb::Create { .. } | Verb::Replace { .. } | Verb::MakeRoom { .. }),
        // The object was recreated, so the request's uid looks like a change to an immutable field.
        Some(422) => error.causes().any(|(field, _)| field == "metadata.uid"),
        _ => false,
    }
}
