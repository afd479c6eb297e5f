//! Finds the children that a rule's predecessor, such as Metacontroller, created.
//!
//! They lack the rule's label until a sync claims them, so the watches of children do not show them.

use std::collections::{BTreeSet, HashMap};

use tokio::sync::Mutex;
use wasmcontroller_core::{k8s::kind::Address, marks, rule::resolved::ResolvedRule};

use crate::client::{Api, ApiError, Detail};

type ChildrenByParentUid = HashMap<String, BTreeSet<Address>>;

/// The objects that a parent controls and that lack the rule's label. They are listed once, on first use.
#[derive(Default)]
pub struct PredecessorChildren {
    unclaimed: Mutex<Option<ChildrenByParentUid>>,
}

impl PredecessorChildren {
    /// The objects that a sync of this parent must read from the API server, in addition to its cached children.
    pub async fn of(&self, api: &Api, rule: &ResolvedRule, parent_uid: &str) -> Result<BTreeSet<Address>, ApiError> {
        if rule.predecessor().is_none() {
            return Ok(BTreeSet::new());
        }
        let mut unclaimed = self.unclaimed.lock().await;
        let by_parent = match &mut *unclaimed {
            Some(listed) => listed,
            not_listed => not_listed.insert(list_unclaimed(api, rule).await?),
        };
        Ok(by_parent.get(parent_uid).cloned().unwrap_or_default())
    }

    /// Forgets an object that has been claimed or deleted, or that the predecessor turns out not to have created.
    pub async fn forget(&self, parent_uid: &str, child: &Address) {
        let mut unclaimed = self.unclaimed.lock().await;
        let Some(by_parent) = &mut *unclaimed else { return };
        let Some(children) = by_parent.get_mut(parent_uid) else { return };
        children.remove(child);
        if children.is_empty() {
            by_parent.remove(parent_uid);
        }
    }
}

async fn list_unclaimed(api: &Api, rule: &ResolvedRule) -> Result<ChildrenByParentUid, ApiError> {
    let without_label = format!("{}!={}", marks::MANAGED_BY_LABEL, rule.name);
    let mut by_parent = ChildrenByParentUid::new();
    for (kind, _) in rule.child_kinds() {
        // A predecessor's children are in their parents' namespaces, whatever `anyNamespace` says.
        for scope in rule.spec.namespaces.scopes(kind, false) {
            for object in api.list(kind, scope, &without_label, Detail::Metadata).await? {
                if let Some(owner) = object.controller()
                    && owner.kind == rule.parent.kind
                {
                    by_parent.entry(owner.uid.clone()).or_default().insert(object.address.clone());
                }
            }
        }
    }
    Ok(by_parent)
}
