//! Observation straight from the API server, for commands that sync a parent once and keep no cache.

use std::sync::Arc;

use async_trait::async_trait;
use wasmcontroller_core::{
    hook::lookup::{Objects, Query},
    k8s::{
        kind::{Address, Kind},
        object::Object,
    },
    marks::{self, ParentLink},
    rule::resolved::ResolvedRule,
    sync::observed::Observed,
};

use crate::client::{Api, ApiError, Detail};

#[async_trait]
impl Objects for Api {
    async fn get(&self, address: &Address) -> Result<Option<Arc<Object>>, String> {
        Api::get(self, address).await.map_err(|error| format!("could not read {address}: {error}"))
    }

    async fn list(&self, query: &Query) -> Result<Vec<Arc<Object>>, String> {
        let listed =
            Api::list(self, &query.kind, query.namespace.as_deref(), &query.selector.to_string(), Detail::Whole).await;
        listed.map_err(|error| format!("could not list {}: {error}", query.kind.resource()))
    }
}

/// A parent with its children and revisions as they are now.
pub async fn observe(api: &Api, rule: &ResolvedRule, parent: Arc<Object>) -> Result<Observed, ApiError> {
    let home = parent.address.namespace.as_deref();
    let mut places: Vec<(Arc<Kind>, Option<&str>)> = rule
        .child_kinds()
        .map(|(kind, spec)| (kind.clone(), home.filter(|_| kind.namespaced && !spec.any_namespace)))
        .collect();
    if rule.keeps_revisions() {
        places.push((Kind::controller_revision(), Some(rule.revision_namespace(&parent.address))));
    }
    let (selector, mut objects) = (format!("{}={}", marks::MANAGED_BY_LABEL, rule.name), Vec::new());
    for (kind, namespace) in places {
        objects.extend(api.list(&kind, namespace, &selector, Detail::Whole).await?);
    }
    objects.retain(|object| ParentLink::of(object).is_some_and(|link| link.names(&parent.address)));
    Ok(Observed::new(parent, objects))
}
