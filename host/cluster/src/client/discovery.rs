//! Resolves the kinds that a rule names against the API server's discovery.
//!
//! Only the rule's own API versions are requested, so a broken aggregated API elsewhere in the cluster does not matter.

use std::{collections::BTreeSet, sync::Arc};

use serde::Deserialize;
use wasmcontroller_bundle::Definition;
use wasmcontroller_core::{
    json,
    k8s::{kind::Kind, status_schema::StatusSchema},
    rule::{
        Rule,
        resolved::{ResolveContext, ResolveError, ResolvedRule, Schemas},
    },
};

use crate::client::{Api, ApiError, Url, schemas};

#[derive(Debug, thiserror::Error)]
pub enum DiscoveryError {
    #[error("cannot discover {api_version}: {cause}")]
    Unavailable { api_version: String, cause: ApiError },
    #[error(transparent)]
    Rule(#[from] ResolveError),
}

/// A kind that the API server serves.
pub(crate) struct Served {
    pub kind: Arc<Kind>,
    /// Whether it has a status subresource.
    pub has_status: bool,
    pub verbs: Vec<String>,
}

/// The kinds of one API version. The list is empty if the version is not served.
pub(crate) async fn served(api: &Api, api_version: &str) -> Result<Vec<Served>, ApiError> {
    #[derive(Deserialize)]
    struct Resource {
        name: String,
        kind: String,
        namespaced: bool,
        verbs: Option<Vec<String>>,
    }
    let list = api.get_value(&Url::api_version(api_version)).await?.unwrap_or_default();
    let resources: Vec<Resource> =
        json::items(&list["resources"]).iter().map(Resource::deserialize).collect::<Result<_, _>>()?;
    let mut kinds = Vec::new();
    for resource in &resources {
        let is_subresource = resource.name.contains('/');
        if is_subresource {
            continue;
        }
        let status_name = format!("{}/status", resource.name);
        kinds.push(Served {
            kind: Kind::new(api_version, &resource.kind, &resource.name, resource.namespaced),
            has_status: resources.iter().any(|other| other.name == status_name),
            verbs: resource.verbs.clone().unwrap_or_default(),
        });
    }
    Ok(kinds)
}

/// What the cluster says about the kinds that a rule names.
pub(crate) struct Discovered {
    pub kinds: Vec<Arc<Kind>>,
    pub kinds_with_status: Vec<Arc<Kind>>,
    pub schemas: Schemas,
    /// The schema of the parent's status.
    pub status: StatusSchema,
}

impl Discovered {
    pub fn resolve(
        self,
        name: &str,
        rule: &Arc<Rule>,
        host_namespace: &str,
        finalizes: bool,
    ) -> Result<ResolvedRule, ResolveError> {
        let Self { kinds, kinds_with_status, schemas, status } = self;
        ResolvedRule::new(
            name,
            rule,
            ResolveContext { host_namespace, kinds: &kinds, kinds_with_status, schemas, status, finalizes },
        )
    }
}

/// Finds the rule's kinds and their schemas. `finalizes` says whether its module has that hook.
pub async fn resolve(
    api: &Api,
    name: &str,
    rule: &Arc<Rule>,
    host_namespace: &str,
    finalizes: bool,
) -> Result<ResolvedRule, DiscoveryError> {
    Ok(discover(api, rule).await?.resolve(name, rule, host_namespace, finalizes)?)
}

/// Finds only the kinds, which is quick. The result is not fit for a sync.
pub(crate) async fn resolve_for_webhooks(
    api: &Api,
    Definition { name, rule, .. }: &Definition,
    host_namespace: &str,
) -> Result<ResolvedRule, DiscoveryError> {
    let kinds = with_own_kind(rule, served_kinds(api, rule).await?);
    let discovered =
        Discovered { kinds, kinds_with_status: Vec::new(), schemas: Schemas::new(), status: StatusSchema::Missing };
    Ok(discovered.resolve(name, rule, host_namespace, false)?)
}

/// A rule that only serves a kind has that as its parent. The cluster knows it only once the rule runs.
fn with_own_kind(rule: &Rule, found: Vec<Served>) -> Vec<Arc<Kind>> {
    let own_kind = rule.api.iter().filter(|_| !rule.has_parent()).map(|api| api.served_kind());
    found.into_iter().map(|served| served.kind).chain(own_kind).collect()
}

pub(crate) async fn discover(api: &Api, rule: &Rule) -> Result<Discovered, DiscoveryError> {
    let found = served_kinds(api, rule).await?;
    for served in &found {
        if !served.verbs.iter().any(|verb| verb == "watch") {
            return Err(ResolveError::Invalid(format!("{} cannot be watched", served.kind)).into());
        }
    }

    let (mut schemas, mut status) = (Schemas::new(), StatusSchema::Missing);
    for served in &found {
        let kind = &served.kind;
        let unavailable = |cause| DiscoveryError::Unavailable { api_version: kind.api_version.clone(), cause };
        let mut schema = None;
        if kind.is_named_by(rule.parent.kind_ref()) {
            (schema, status) = schemas::of_parent(api, served).await.map_err(unavailable)?;
        } else if rule.children.iter().any(|child| kind.is_named_by(child.kind_ref())) {
            schema = schemas::published(api, kind).await.map_err(unavailable)?;
        }
        schemas.extend(schema.map(|schema| (kind.clone(), schema)));
    }
    let kinds_with_status = found.iter().filter(|served| served.has_status).map(|served| served.kind.clone()).collect();
    Ok(Discovered { kinds: with_own_kind(rule, found), kinds_with_status, schemas, status })
}

/// Those of the rule's kinds that are served now.
async fn served_kinds(api: &Api, rule: &Rule) -> Result<Vec<Served>, DiscoveryError> {
    let mut api_versions: BTreeSet<&str> = rule.kind_refs().map(|kind| kind.api_version).collect();
    if !rule.has_parent() {
        api_versions.remove(rule.parent.api_version.as_str());
    }
    let mut found = Vec::new();
    for api_version in api_versions {
        match served(api, api_version).await {
            Ok(kinds) => found.extend(kinds),
            // This is the answer for an aggregated API whose server is down.
            Err(cause) if cause.code() == Some(503) && !rule.requires(api_version) => {}
            Err(cause) => return Err(DiscoveryError::Unavailable { api_version: api_version.to_owned(), cause }),
        }
    }
    found.retain(|served| rule.kind_refs().any(|name| served.kind.is_named_by(name)));
    Ok(found)
}
