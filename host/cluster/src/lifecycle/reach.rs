//! What an earlier revision of a rule has left where the present one does not look.

use std::sync::Arc;

use wasmcontroller_core::{
    k8s::{kind::Kind, object::Object},
    marks,
    rule::resolved::ResolvedRule,
    text::one_line,
};

use super::status::Reach;
use crate::{
    client::{Api, ApiError, Detail},
    lifecycle::release,
};

impl Reach {
    pub fn has_the_parents_of(&self, rule: &ResolvedRule) -> bool {
        self.parent.group_kind() == rule.parent.group_kind() && self.namespaces == rule.spec.namespaces
    }

    /// With the rights that the rule had.
    pub fn api(&self, host: &Api, host_namespace: &str) -> Result<Api, ApiError> {
        host.acting_as(host_namespace, self.account.as_deref())
    }

    /// The namespaces to list a kind in. None is all of them.
    pub fn scopes(&self, kind: &Kind) -> Vec<Option<&str>> {
        self.namespaces.scopes(kind, false)
    }
}

/// The rule's reach from now on, and notes for its status.
///
/// Parents that it no longer watches are released, since nothing would ever remove their finalizer. Children of
/// kinds that it no longer declares stay, and are reported for as long as they do.
pub async fn succeed(
    api: &Api,
    earlier: Option<&Reach>,
    rule: &ResolvedRule,
) -> Result<(Reach, Vec<String>), ApiError> {
    let mut reach = Reach {
        parent: rule.parent.clone(),
        namespaces: rule.spec.namespaces.clone(),
        children: rule.child_kinds().map(|(kind, _)| kind.clone()).collect(),
        account: rule.spec.service_account.clone(),
        finalizers: rule.uses_finalizers() || earlier.is_some_and(|earlier| earlier.finalizers),
    };
    let Some(earlier) = earlier.filter(|earlier| **earlier != reach) else { return Ok((reach, Vec::new())) };
    let api = &earlier.api(api, &rule.host_namespace)?;

    let same_kind = earlier.parent.group_kind() == rule.parent.group_kind();
    let narrowed = earlier
        .scopes(&earlier.parent)
        .into_iter()
        .filter(|scope| !same_kind || !rule.spec.namespaces.contains(*scope));
    for scope in narrowed {
        let is_dropped =
            |parent: &Object| !same_kind || !rule.spec.namespaces.contains(parent.address.namespace.as_deref());
        match release::release_in(api, &rule.name, &earlier.parent, scope, is_dropped).await {
            // The rights usually go with the namespace, and waiting for them would leave the new reach unrecorded.
            Err(error) if error.code() == Some(403) => {
                let error = one_line(&error.to_string());
                tracing::warn!(rule = %rule.name, "parents that the rule no longer watches may keep its finalizer: {error}");
            }
            released => drop(released?),
        }
    }

    let mut notes = Vec::new();
    let is_declared =
        |kind: &Arc<Kind>| rule.child_kinds().any(|(declared, _)| declared.group_kind() == kind.group_kind());
    for kind in earlier.children.iter().filter(|kind| !is_declared(kind)) {
        if may_have_children(api, &rule.name, kind, earlier).await? {
            notes.push(format!(
                "{kind} is no longer under `children`, so the objects of it that this rule made stay as they are"
            ));
            reach.children.push(kind.clone());
        }
    }
    Ok((reach, notes))
}

async fn may_have_children(api: &Api, rule: &str, kind: &Arc<Kind>, earlier: &Reach) -> Result<bool, ApiError> {
    let selector = format!("{}={rule}", marks::MANAGED_BY_LABEL);
    for scope in earlier.scopes(kind) {
        match api.list(kind, scope, &selector, Detail::Metadata).await {
            Ok(objects) if objects.iter().any(|object| object.annotation(marks::PARENT_ANNOTATION).is_some()) => {
                return Ok(true);
            }
            // The right to list the kind often goes with the kind.
            Err(error) if error.code() == Some(403) => return Ok(true),
            Err(error) if error.code() != Some(404) => return Err(error),
            _ => {}
        }
    }
    Ok(false)
}
