//! Removing a rule's finalizers without finalizing, for when no host is left to.

use std::sync::Arc;

use wasmcontroller_bundle::Source;
use wasmcontroller_core::{
    json::items,
    k8s::{
        kind::{Address, Kind},
        object::Object,
    },
    marks,
};

use crate::{
    client::{Api, ApiError, Detail, Url, discovery},
    lifecycle::{RULE_FINALIZER, set_finalizer, status::Board},
};

#[derive(Debug, Default)]
pub struct Released {
    pub objects: Vec<Address>,
    /// Where it could not look or write, and why.
    pub failures: Vec<String>,
}

/// Releases the rule's parents, then its ConfigMap. No child is deleted.
///
/// Where `api` lacks the rights, it acts as the rule's account, or else as `host_account`.
pub async fn release(api: &Api, namespace: &str, rule: &str, host_account: Option<&str>) -> Result<Released, ApiError> {
    let mut released = Released::default();
    let board = Board::new(api, namespace, rule);
    let reach = board.read().await?.and_then(|status| status.reach);
    let places: Vec<(Arc<Kind>, Option<&str>)> = match &reach {
        Some(reach) => reach.scopes(&reach.parent).into_iter().map(|scope| (reach.parent.clone(), scope)).collect(),
        None => every_kind(api, &mut released.failures).await?.into_iter().map(|kind| (kind, None)).collect(),
    };
    let account = reach.as_ref().and_then(|reach| reach.account.as_deref()).or(host_account);
    for (kind, scope) in places {
        let outcome = match release_in(api, rule, &kind, scope, |_| true).await {
            Err(error) if error.code() == Some(403) && account.is_some() => {
                release_in(&api.acting_as(namespace, account)?, rule, &kind, scope, |_| true).await
            }
            outcome => outcome,
        };
        match outcome {
            Ok(parents) => released.objects.extend(parents),
            Err(error) => released.failures.push(format!("{}: {error}", kind.resource())),
        }
    }
    if !released.failures.is_empty() && reach.is_some() {
        return Ok(released);
    }

    let config_maps = api.list(&Kind::config_map(), Some(namespace), "", Detail::Metadata).await?;
    for listed in config_maps.iter().filter(|config_map| config_map.has_finalizer(RULE_FINALIZER)) {
        let Some(config_map) = api.get(&listed.address).await? else { continue };
        if Source::from_config_map(&config_map.value()).rule_name().as_ref().unwrap_or(&listed.address.name) == rule {
            set_finalizer(api, &config_map, RULE_FINALIZER, false).await?;
            released.objects.push(listed.address.clone());
        }
    }
    board.remove().await?;
    Ok(released)
}

pub(crate) async fn release_in(
    api: &Api,
    rule: &str,
    kind: &Arc<Kind>,
    namespace: Option<&str>,
    chosen: impl Fn(&Object) -> bool,
) -> Result<Vec<Address>, ApiError> {
    let mut parents = held_parents(api, rule, kind, namespace).await?;
    parents.retain(|parent| chosen(parent));
    for parent in &parents {
        set_finalizer(api, parent, &marks::finalizer(rule), false).await?;
    }
    Ok(parents.iter().map(|parent| parent.address.clone()).collect())
}

/// The objects that have the rule's finalizer, in whichever version their kind is served now.
pub(crate) async fn held_parents(
    api: &Api,
    rule: &str,
    kind: &Arc<Kind>,
    namespace: Option<&str>,
) -> Result<Vec<Arc<Object>>, ApiError> {
    let (finalizer, mut candidates) = (marks::finalizer(rule), vec![kind.clone()]);
    while let Some(candidate) = candidates.pop() {
        match api.list(&candidate, namespace, "", Detail::Metadata).await {
            Ok(parents) => return Ok(parents.into_iter().filter(|parent| parent.has_finalizer(&finalizer)).collect()),
            Err(error) if error.code() != Some(404) => return Err(error),
            Err(_) if candidate == *kind => {
                let group = api.get_value(&Url::raw("/apis").join(kind.group())).await?.unwrap_or_default();
                let versions = items(&group["versions"]).iter().filter_map(|version| version["groupVersion"].as_str());
                let others = versions.filter(|version| *version != kind.api_version);
                candidates.extend(others.map(|version| Kind::new(version, &kind.kind, &kind.plural, kind.namespaced)));
            }
            Err(_) => {}
        }
    }
    Ok(Vec::new())
}

/// Every kind that could be a parent, once, for when the rule's status is not there to say which is.
async fn every_kind(api: &Api, failures: &mut Vec<String>) -> Result<Vec<Arc<Kind>>, ApiError> {
    let groups = api.get_value(&Url::raw("/apis")).await?.unwrap_or_default();
    let versions = items(&groups["groups"]).iter().flat_map(|group| items(&group["versions"]));
    let versions: Vec<&str> =
        ["v1"].into_iter().chain(versions.filter_map(|version| version["groupVersion"].as_str())).collect();
    let mut kinds: Vec<Arc<Kind>> = Vec::new();
    for api_version in versions {
        let served = discovery::served(api, api_version).await.unwrap_or_else(|error| {
            failures.push(format!("{api_version}: {error}"));
            Vec::new()
        });
        for served in served
            .into_iter()
            .filter(|served| ["watch", "patch"].iter().all(|verb| served.verbs.iter().any(|it| it == verb)))
        {
            if kinds.iter().all(|known| known.group_kind() != served.kind.group_kind()) {
                kinds.push(served.kind);
            }
        }
    }
    Ok(kinds)
}
