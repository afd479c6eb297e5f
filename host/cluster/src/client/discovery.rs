//! Resolves the kinds that a rule names against the API server's discovery.
//!
//! Only the rule's own API versions are requested, so a broken aggregated API elsewhere in the cluster does not matter.

use std::{collections::BTreeSet, sync::Arc};

use serde::Deserialize;
use wasmcontroller_core::{
    json,
    k8s::{kind::Kind, status_schema::StatusSchema},
    rule::{
        Rule,
        resolved::{ResolveContext, ResolveError, ResolvedRule},
    },
};

use crate::client::{Api, ApiError, Url, status_schema};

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

/// Finds the rule's kinds and the schema of its parent's status. `finalizes` says whether its module has that hook.
pub async fn resolve(
    api: &Api,
    name: &str,
    rule: &Arc<Rule>,
    host_namespace: &str,
    finalizes: bool,
) -> Result<ResolvedRule, DiscoveryError> {
    let unavailable =
        |api_version: &str, cause| DiscoveryError::Unavailable { api_version: api_version.to_owned(), cause };

    let api_versions: BTreeSet<&str> = rule.kind_refs().map(|kind| kind.api_version).collect();
    let mut found = Vec::new();
    for api_version in api_versions {
        found.extend(served(api, api_version).await.map_err(|cause| unavailable(api_version, cause))?);
    }
    found.retain(|served| rule.kind_refs().any(|name| served.kind.is_named_by(name)));
    for served in &found {
        if !served.verbs.iter().any(|verb| verb == "watch") {
            return Err(ResolveError::Invalid(format!("{} cannot be watched", served.kind)).into());
        }
    }

    let status = match found.iter().find(|served| served.kind.is_named_by(rule.parent.kind_ref())) {
        Some(parent) if parent.has_status => status_schema::fetch(api, &parent.kind)
            .await
            .map_err(|cause| unavailable(&parent.kind.api_version, cause))?,
        _ => StatusSchema::Missing,
    };
    let kinds: Vec<Arc<Kind>> = found.into_iter().map(|served| served.kind).collect();
    Ok(ResolvedRule::new(name, rule, ResolveContext { host_namespace, kinds: &kinds, status, finalizes })?)
}
