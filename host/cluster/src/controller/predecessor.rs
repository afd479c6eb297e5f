//! Finds the children that a rule's predecessor made, which no watch by label shows.

use std::collections::{BTreeSet, HashMap};

use tokio::sync::Mutex;
use wasmcontroller_core::{
    k8s::{kind::Address, object::Object},
    marks,
    rule::resolved::ResolvedRule,
};

use crate::client::{Api, ApiError, Detail};

/// By the uid of their controller, the objects that may be inherited. They are listed once, on first use.
#[derive(Default)]
pub struct Inheritance(Mutex<Option<HashMap<String, BTreeSet<Address>>>>);

impl Inheritance {
    /// What to read for a parent's sync, beside the caches.
    pub async fn of(&self, api: &Api, rule: &ResolvedRule, parent: &str) -> Result<BTreeSet<Address>, ApiError> {
        if rule.predecessor().is_none() {
            return Ok(BTreeSet::new());
        }
        let mut known = self.0.lock().await;
        let known = match &mut *known {
            Some(known) => known,
            unknown => unknown.insert(survey(api, rule).await?),
        };
        Ok(known.get(parent).cloned().unwrap_or_default())
    }

    /// Forgets an object that has been claimed, has gone, or turns out to be somebody else's.
    pub async fn forget(&self, parent: &str, child: &Address) {
        if let Some(known) = &mut *self.0.lock().await
            && known.get_mut(parent).is_some_and(|children| children.remove(child) && children.is_empty())
        {
            known.remove(parent);
        }
    }
}

async fn survey(api: &Api, rule: &ResolvedRule) -> Result<HashMap<String, BTreeSet<Address>>, ApiError> {
    let unmarked = format!("{}!={}", marks::MANAGED_BY_LABEL, rule.name);
    let owner = |object: &Object| Some(object.controller().filter(|it| it.kind == rule.parent.kind)?.uid.clone());
    let mut found: HashMap<String, BTreeSet<Address>> = HashMap::new();
    for (kind, _) in rule.child_kinds() {
        // A predecessor's children are beside their parents, whatever `anyNamespace` says.
        for scope in rule.spec.namespaces.scopes(kind, false) {
            for object in api.list(kind, scope, &unmarked, Detail::Metadata).await? {
                if let Some(parent) = owner(&object) {
                    found.entry(parent).or_default().insert(object.address.clone());
                }
            }
        }
    }
    Ok(found)
}
