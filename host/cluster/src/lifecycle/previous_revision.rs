//! Deals with the parents and children that an earlier revision managed and the new one does not.

use std::sync::Arc;

use wasmcontroller_core::{
    k8s::{kind::Kind, object::Object},
    lifecycle::managed::{ManagedResources, is_dropped_parent},
    marks,
    rule::resolved::ResolvedRule,
    text::one_line,
};

use super::release::release_parents;
use crate::client::{Api, ApiError, Detail};

pub struct CleanedUp {
    /// What the rule manages from now on.
    pub managed: ManagedResources,
    /// A note for the rule's status on each kind that it no longer declares and still has children of.
    pub notes: Vec<String>,
}

/// Releases the parents that `rule` no longer watches, since nothing else would ever remove their finalizer.
///
/// Children of kinds that it no longer declares are not deleted, and are reported for as long as they exist.
pub async fn clean_up(
    host_api: &Api,
    previous: Option<&ManagedResources>,
    rule: &ResolvedRule,
) -> Result<CleanedUp, ApiError> {
    let mut managed = ManagedResources::of(rule, previous);
    let mut notes = Vec::new();
    if let Some(previous) = previous
        && *previous != managed
    {
        // The new revision's service account may have no access to what the previous one managed.
        let api = host_api.acting_as(&rule.host_namespace, previous.account.as_deref())?;
        release_dropped_parents(&api, previous, rule).await?;
        for kind in previous.dropped_child_kinds(rule) {
            if may_have_children(&api, &rule.name, kind, previous).await? {
                notes.push(managed.keep_dropped_child_kind(kind));
            }
        }
    }
    Ok(CleanedUp { managed, notes })
}

async fn release_dropped_parents(api: &Api, previous: &ManagedResources, rule: &ResolvedRule) -> Result<(), ApiError> {
    for scope in previous.scopes_with_dropped_parents(rule) {
        let is_dropped = |parent: &Object| is_dropped_parent(rule, &parent.address);
        match release_parents(api, &rule.name, &previous.parent, scope, is_dropped).await {
            Ok(_) => {}
            // A namespace is usually dropped together with the permissions in it. Waiting for those would keep the
            // new revision from ever starting.
            Err(error) if error.code() == Some(403) => {
                let error = one_line(&error.to_string());
                tracing::warn!(
                    rule = %rule.name,
                    "parents that the rule no longer watches may keep its finalizer: {error}"
                );
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// False only if it is certain that the rule has no child of `kind` left.
async fn may_have_children(
    api: &Api,
    rule: &str,
    kind: &Arc<Kind>,
    previous: &ManagedResources,
) -> Result<bool, ApiError> {
    let selector = format!("{}={rule}", marks::MANAGED_BY_LABEL);
    for scope in previous.scopes(kind) {
        let objects = match api.list(kind, scope, &selector, Detail::Metadata).await {
            Ok(objects) => objects,
            // A kind is often dropped together with the permission to list it.
            Err(error) if error.code() == Some(403) => return Ok(true),
            // The kind is no longer served.
            Err(error) if error.code() == Some(404) => continue,
            Err(error) => return Err(error),
        };
        if objects.iter().any(|object| object.annotation(marks::PARENT_ANNOTATION).is_some()) {
            return Ok(true);
        }
    }
    Ok(false)
}
