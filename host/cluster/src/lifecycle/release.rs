//! Releasing: removing a rule's finalizer from its parents without calling `finalize`.
//!
//! The command `wasmcontroller release` does this when no host is left. The leader does it for parents that no
//! revision will sync again.

use std::{fmt, sync::Arc};

use wasmcontroller_bundle::Source;
use wasmcontroller_core::{
    json::items,
    k8s::{
        kind::{Address, Kind},
        object::Object,
    },
    lifecycle::rule_names::RuleNames,
    marks,
    tenant::{self, RuleNamespace},
    webhook::conversion::Versions,
};

use super::{finalizer::remove_finalizer, status::StatusConfigMap, unregister::unregister};
use crate::{
    client::{Api, ApiError, Detail, Url, discovery},
    rules::config_map_origin,
};

#[derive(Debug, Default)]
pub struct Released {
    /// The parents and ConfigMaps whose finalizer was removed.
    pub objects: Vec<Address>,
    /// What the API server no longer calls.
    pub registrations: Vec<String>,
    pub failures: Vec<ReleaseFailure>,
    /// Those of a host's tenants, none of which may keep it from being uninstalled.
    pub tenants_failures: Vec<ReleaseFailure>,
    /// The rules that were not released, because their CRD needs `convert`.
    pub still_converting: Vec<(String, Versions)>,
}

/// A place where parents may still have the finalizer, because it could not be listed or written.
#[derive(Debug)]
pub struct ReleaseFailure {
    /// Set only where several rules are released together.
    pub rule: Option<String>,
    /// A resource such as `deployments.apps`, or an API version whose discovery failed.
    pub place: String,
    pub cause: ApiError,
}

impl fmt::Display for ReleaseFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(rule) = &self.rule {
            write!(f, "the rule {rule}: ")?;
        }
        write!(f, "{}: {}", self.place, self.cause)
    }
}

impl Released {
    pub(super) fn add_failure(&mut self, place: String, cause: ApiError) {
        self.failures.push(ReleaseFailure { rule: None, place, cause });
    }
}

/// Removes the rule's webhooks, releases its parents, then its ConfigMaps, and deletes its status. No child is deleted.
///
/// Where `api` lacks the permissions, this impersonates the rule's service account, or else `host_account`.
pub async fn release(
    api: &Api,
    rules_in: RuleNamespace<'_>,
    rule: &str,
    host_account: Option<&str>,
) -> Result<Released, ApiError> {
    let (namespace, name_in_marks) = (rules_in.name, rules_in.name_in_marks(rule));
    let host_account = if rules_in.is_tenant { Some(tenant::ACCOUNT) } else { host_account };
    let mut released = Released::default();
    let status = StatusConfigMap::new(api, rules_in, rule);
    let (managed, registered) = status.read().await?.map(|it| (it.managed, it.registered)).unwrap_or_default();
    if !unregister(api, namespace, rule, &registered, host_account, &mut released).await? {
        return Ok(released);
    }

    let places: Vec<(Arc<Kind>, Option<&str>)> = match &managed {
        Some(managed) => managed.parent_scopes().into_iter().map(|scope| (managed.parent.clone(), scope)).collect(),
        None if !registered.is_empty() => Vec::new(),
        None => {
            let scope = rules_in.is_tenant.then_some(namespace);
            let kinds = possible_parent_kinds(api, &mut released).await?.into_iter();
            kinds.filter(|kind| kind.namespaced || scope.is_none()).map(|kind| (kind, scope)).collect()
        }
    };
    let account = managed.as_ref().and_then(|managed| managed.account.as_deref()).or(host_account);
    for (kind, scope) in places {
        let result = match release_parents(api, &name_in_marks, &kind, scope, |_| true).await {
            Err(error) if error.code() == Some(403) && account.is_some() => {
                release_parents(&api.acting_as(namespace, account)?, &name_in_marks, &kind, scope, |_| true).await
            }
            result => result,
        };
        match result {
            Ok(parents) => released.objects.extend(parents),
            // A tenant's rule has no parents of a kind that its account may not list.
            Err(error) if error.code() == Some(403) && rules_in.is_tenant && managed.is_none() => {}
            Err(error) => released.add_failure(kind.resource(), error),
        }
    }
    // The status says where the parents are, so it is kept for another attempt.
    if managed.is_some() && !released.failures.is_empty() {
        return Ok(released);
    }

    released.objects.extend(release_config_maps(api, namespace, rule).await?);
    status.delete().await?;
    Ok(released)
}

/// Removes the host's finalizer from each ConfigMap that defines `rule`, and returns those.
async fn release_config_maps(api: &Api, namespace: &str, rule: &str) -> Result<Vec<Address>, ApiError> {
    let mut released = Vec::new();
    let config_maps = api.list(&Kind::config_map(), Some(namespace), "", Detail::Metadata).await?;
    let known_names = RuleNames::from_accepted_copies(&config_maps);
    for listed in config_maps {
        if !listed.has_finalizer(marks::RULE_FINALIZER) {
            continue;
        }
        let Some(config_map) = api.get(&listed.address).await? else { continue };
        if rule_defined_by(&config_map, &known_names) == rule {
            remove_finalizer(api, &config_map, marks::RULE_FINALIZER).await?;
            released.push(listed.address.clone());
        }
    }
    Ok(released)
}

/// The `name` in a ConfigMap's rule.yaml, or else the rule that it last defined, or else the ConfigMap's own name.
pub(crate) fn rule_defined_by(config_map: &Object, known_names: &RuleNames) -> String {
    let stated_name = Source::from_config_map(&config_map.value()).rule_name();
    let known_name = known_names.rule_of(&config_map_origin(config_map));
    stated_name.unwrap_or_else(|| known_name.unwrap_or(&config_map.address.name).to_owned())
}

/// Removes the rule's finalizer from the objects of `kind` that `should_release` picks, and returns those.
pub(super) async fn release_parents(
    api: &Api,
    rule: &str,
    kind: &Arc<Kind>,
    namespace: Option<&str>,
    should_release: impl Fn(&Object) -> bool,
) -> Result<Vec<Address>, ApiError> {
    let mut released = Vec::new();
    for parent in list_parents_with_finalizer(api, rule, kind, namespace).await? {
        if should_release(&parent) {
            remove_finalizer(api, &parent, &marks::finalizer(rule)).await?;
            released.push(parent.address.clone());
        }
    }
    Ok(released)
}

/// The objects of `kind` that have the rule's finalizer, as the API server has them now.
pub(super) async fn list_parents_with_finalizer(
    api: &Api,
    rule: &str,
    kind: &Arc<Kind>,
    namespace: Option<&str>,
) -> Result<Vec<Arc<Object>>, ApiError> {
    let finalizer = marks::finalizer(rule);
    let mut parents = list_in_any_version(api, kind, namespace).await?;
    parents.retain(|parent| parent.has_finalizer(&finalizer));
    Ok(parents)
}

/// The version that the rule used may no longer be served, while its objects still exist in another.
async fn list_in_any_version(
    api: &Api,
    kind: &Arc<Kind>,
    namespace: Option<&str>,
) -> Result<Vec<Arc<Object>>, ApiError> {
    if let Some(objects) = list_if_served(api, kind, namespace).await? {
        return Ok(objects);
    }
    let group = api.get_value(&Url::raw("/apis").join(kind.group())).await?.unwrap_or_default();
    for api_version in api_versions_of(&group).into_iter().rev() {
        if api_version == kind.api_version {
            continue;
        }
        let other_version = Kind::new(api_version, &kind.kind, &kind.plural, kind.namespaced);
        if let Some(objects) = list_if_served(api, &other_version, namespace).await? {
            return Ok(objects);
        }
    }
    Ok(Vec::new())
}

async fn list_if_served(
    api: &Api,
    kind: &Arc<Kind>,
    namespace: Option<&str>,
) -> Result<Option<Vec<Arc<Object>>>, ApiError> {
    match api.list(kind, namespace, "", Detail::Metadata).await {
        Ok(objects) => Ok(Some(objects)),
        Err(error) if error.code() == Some(404) => Ok(None),
        Err(error) => Err(error),
    }
}

/// The API versions in an APIGroup from discovery.
fn api_versions_of(group: &serde_json::Value) -> Vec<&str> {
    items(&group["versions"]).iter().filter_map(|version| version["groupVersion"].as_str()).collect()
}

/// Every kind that can be watched and patched, in one version each. It is for a rule whose status names no parent kind.
pub(super) async fn possible_parent_kinds(api: &Api, released: &mut Released) -> Result<Vec<Arc<Kind>>, ApiError> {
    let group_list = api.get_value(&Url::raw("/apis")).await?.unwrap_or_default();
    let mut api_versions = vec!["v1"];
    for group in items(&group_list["groups"]) {
        api_versions.extend(api_versions_of(group));
    }

    let mut kinds: Vec<Arc<Kind>> = Vec::new();
    for api_version in api_versions {
        let resources = match discovery::served(api, api_version).await {
            Ok(resources) => resources,
            Err(error) => {
                released.add_failure(api_version.to_owned(), error);
                continue;
            }
        };
        for resource in resources {
            let supports = |verb: &str| resource.verbs.iter().any(|supported| supported == verb);
            let is_known = kinds.iter().any(|known| known.group_kind() == resource.kind.group_kind());
            if supports("watch") && supports("patch") && !is_known {
                kinds.push(resource.kind);
            }
        }
    }
    Ok(kinds)
}
