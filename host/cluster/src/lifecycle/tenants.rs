//! The leader's work for each tenant: supervises its rules, and lets its Namespace go once that is deleted.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::sleep;
use wasmcontroller_core::{
    k8s::{
        kind::{Address, Kind},
        object::Object,
    },
    marks::RULE_FINALIZER,
    tenant,
    text::one_line,
};

use super::{
    finalizer::remove_finalizer,
    release::{Released, possible_parent_kinds},
    supervise_rules,
};
use crate::{
    client::{Api, ApiError, Detail, access},
    shared::Shared,
    tenants,
};

const NAMESPACE_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Between searches of a terminating namespace. Each lists every kind.
const SEARCH_BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(2))
    .with_max_delay(Duration::from_secs(60))
    .without_max_times();

/// Never returns.
pub async fn supervise(shared: &Shared) {
    tenants::for_each(shared, tenants::possibly_former(shared).await, supervise_tenant).await;
}

async fn supervise_tenant(shared: Arc<Shared>) {
    tokio::select! {
        () = supervise_rules(&shared) => tracing::info!("the namespace is no longer a tenant; its children stay"),
        () = release_once_deleted(&shared) => {}
    }
}

/// A deleted namespace loses its RoleBindings together with its parents, so its rules cannot finalize those.
///
/// This runs until the Namespace has gone, and with it this task.
async fn release_once_deleted(shared: &Shared) {
    let Some(tenant) = &shared.tenant else { return };
    if tenant.state().wait_for(|state| state.is_terminating).await.is_err() {
        return;
    }
    let mut backoff = SEARCH_BACKOFF.build();
    let mut removed_finalizers = BTreeSet::new();
    loop {
        let has_searched = release_if_held_up(shared, &mut removed_finalizers).await.unwrap_or_else(|error| {
            tracing::warn!("could not release the deleted namespace: {}", one_line(&error.to_string()));
            true
        });
        sleep(has_searched.then(|| backoff.next()).flatten().unwrap_or(NAMESPACE_POLL_INTERVAL)).await;
    }
}

/// Returns false if the namespace is not waiting for any finalizer of the host's.
///
/// `removed_finalizers` are those that earlier searches removed, which the Namespace's conditions name for a while longer.
async fn release_if_held_up(shared: &Shared, removed_finalizers: &mut BTreeSet<String>) -> Result<bool, ApiError> {
    let (api, name) = (&shared.api, shared.namespace());
    let namespace =
        api.get(&Address::new(&Kind::namespace(), None, name)).await?.map(|it| it.value()).unwrap_or_default();
    let remaining = tenant::remaining_finalizers(&namespace);
    let of_parents: Vec<&str> = remaining.iter().copied().filter(|it| tenant::is_finalizer_of(name, it)).collect();
    if of_parents.is_empty() && !remaining.contains(&RULE_FINALIZER) {
        return Ok(false);
    }

    if !of_parents.is_empty() && !release_parents(shared, removed_finalizers).await? {
        return Ok(true);
    }
    if let Some(finalizer) = of_parents.into_iter().find(|finalizer| !removed_finalizers.contains(*finalizer)) {
        tracing::warn!(
            "the deleted namespace waits for parents with the finalizer {}, which the host may not list. It needs \
             `list` and `patch` on their kind: in the chart, add that to tenants.parents",
            one_line(finalizer)
        );
        return Ok(true);
    }
    for config_map in list_where(api, &Kind::config_map(), name, |it| it.has_finalizer(RULE_FINALIZER)).await? {
        remove_finalizer(api, &config_map, RULE_FINALIZER).await?;
    }
    Ok(true)
}

/// Returns false if it left some for `finalize`, because the tenant's account has kept its rights to them, as through a
/// ClusterRoleBinding.
async fn release_parents(shared: &Shared, removed_finalizers: &mut BTreeSet<String>) -> Result<bool, ApiError> {
    let (api, namespace) = (&shared.api, shared.namespace());
    // Shards stop a rule whose status has gone, as it has from a deleted namespace.
    let rules_still_run = shared.layout.is_none();
    let as_tenant = api.acting_as(namespace, Some(tenant::ACCOUNT))?;
    let mut has_released_all = true;
    for (kind, parents) in find_parents(api, namespace).await? {
        if rules_still_run && may_finalize(&as_tenant, &kind, namespace).await? {
            has_released_all = false;
            continue;
        }
        for parent in &parents {
            removed_finalizers.extend(release_parent(api, namespace, parent).await?);
        }
        tracing::warn!(
            "released {} {} without `finalize`, which cannot run now that the namespace is deleted",
            parents.len(),
            kind.resource()
        );
    }
    Ok(has_released_all)
}

/// The objects that have a finalizer of any of the tenant's rules, by kind.
///
/// It searches every kind that `api` may list, since the statuses that name the parents' kinds are not trusted, and go
/// with their namespace.
pub(super) async fn find_parents(api: &Api, namespace: &str) -> Result<Vec<(Arc<Kind>, Vec<Arc<Object>>)>, ApiError> {
    let is_parent = |object: &Object| object.meta.finalizers.iter().any(|it| tenant::is_finalizer_of(namespace, it));
    let mut found = Vec::new();
    for kind in possible_parent_kinds(api, &mut Released::default()).await?.into_iter().filter(|kind| kind.namespaced) {
        match list_where(api, &kind, namespace, is_parent).await {
            Ok(parents) if !parents.is_empty() => found.push((kind, parents)),
            Err(error) if error.code().is_none() => return Err(error),
            _ => {}
        }
    }
    Ok(found)
}

/// Removes the finalizers of the tenant's rules, and returns them.
pub(super) async fn release_parent(api: &Api, namespace: &str, parent: &Object) -> Result<Vec<String>, ApiError> {
    let mut finalizers = parent.meta.finalizers.to_vec();
    finalizers.retain(|finalizer| tenant::is_finalizer_of(namespace, finalizer));
    for finalizer in &finalizers {
        remove_finalizer(api, parent, finalizer).await?;
    }
    Ok(finalizers)
}

async fn may_finalize(as_tenant: &Api, kind: &Kind, namespace: &str) -> Result<bool, ApiError> {
    for verb in ["patch", "list", "watch"] {
        if !access::may(as_tenant, verb, kind, Some(namespace)).await? {
            return Ok(false);
        }
    }
    Ok(true)
}

async fn list_where(
    api: &Api,
    kind: &Arc<Kind>,
    namespace: &str,
    wanted: impl Fn(&Object) -> bool,
) -> Result<Vec<Arc<Object>>, ApiError> {
    let (mut pages, mut found) = (api.pages(kind, Some(namespace), "", Detail::Metadata), Vec::new());
    while let Some(page) = pages.next().await? {
        found.extend(page.into_iter().filter(|object| wanted(object)));
    }
    Ok(found)
}
