//! `wasmcontroller migrate`: leaves no trace of a CRD's old versions in its objects, so that those can be removed.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::time::sleep;
use wasmcontroller_core::{
    json,
    k8s::{
        kind::{Address, Kind},
        managed_fields::{move_to_version, other_versions},
    },
    marks,
    tenant::RuleNamespace,
    webhook::conversion::Versions,
};

use super::status::StatusConfigMap;
use crate::client::{Api, ApiError, Detail, Patch, Url};

const CONCURRENT_WRITES: usize = 8;
const MAX_ATTEMPTS: usize = 8;
/// Each API server follows a change of the storage version a moment later. One that lags would write the old version.
const API_SERVER_LAG: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum MigrateError {
    #[error(
        "no rule {rule} in {namespace} has a CRD with several versions. If the host's namespace is another, give it with --namespace"
    )]
    NoCrd { rule: String, namespace: String },
    #[error("{0} has objects in another version, and no conversion webhook. Writing them would lose their fields")]
    NoConversion(String),
    #[error("cannot list {crd}, for which a host must be running: {cause}")]
    List { crd: String, cause: ApiError },
    #[error("cannot store {object} again: {cause}")]
    Write { object: Address, cause: ApiError },
    #[error("the versions of {0} changed meanwhile, so run this again")]
    CrdChanged(String),
    #[error(transparent)]
    Request(#[from] ApiError),
}

pub struct Migrated {
    pub crd: String,
    pub storage_version: String,
    pub objects: usize,
}

pub async fn migrate(api: &Api, namespace: &str, rule: &str) -> Result<Migrated, MigrateError> {
    let no_crd = || MigrateError::NoCrd { rule: rule.to_owned(), namespace: namespace.to_owned() };
    let address = Address::new(&Kind::crd(), None, &crd_name(api, namespace, rule).await?.ok_or_else(no_crd)?);
    let crd = api.get(&address).await?.ok_or_else(no_crd)?.value();
    let versions = Versions::of(&crd);
    if !versions.also_stored.is_empty() {
        if crd["spec"]["conversion"]["strategy"] != "Webhook" {
            return Err(MigrateError::NoConversion(versions.crd));
        }
        sleep(API_SERVER_LAG).await;
    }

    let objects = store_all_again(api, &versions.kind_to_write(&crd), &versions).await?;

    let unchanged = json!({"op": "test", "path": "/spec/versions", "value": crd["spec"]["versions"]});
    let patch = json!([unchanged, {"op": "replace", "path": "/status/storedVersions", "value": [versions.storage]}]);
    match api.patch(Url::object(&address).join("status"), marks::HOST_FIELD_MANAGER, Patch::Json(&patch)).await {
        Ok(_) => Ok(Migrated { crd: versions.crd, storage_version: versions.storage, objects }),
        Err(error) if error.code() == Some(422) => Err(MigrateError::CrdChanged(versions.crd)),
        Err(error) => Err(error.into()),
    }
}

/// A rule that has been removed has no status, but its CRD has its label.
async fn crd_name(api: &Api, namespace: &str, rule: &str) -> Result<Option<String>, ApiError> {
    let status = StatusConfigMap::new(api, RuleNamespace { name: namespace, is_tenant: false }, rule).read().await?;
    if let Some(name) = status.and_then(|status| status.registered.conversion) {
        return Ok(Some(name));
    }
    let mut installed =
        api.list(&Kind::crd(), None, &format!("{}={rule}", marks::INSTALLED_BY_LABEL), Detail::Whole).await?;
    installed.retain(|crd| json::items(&crd.value()["spec"]["versions"]).len() > 1);
    Ok(if let [only] = installed.as_slice() { Some(only.address.name.clone()) } else { None })
}

async fn store_all_again(api: &Api, kind: &Arc<Kind>, versions: &Versions) -> Result<usize, MigrateError> {
    let listed = api.list(kind, None, "", Detail::Metadata).await;
    let objects = listed.map_err(|cause| MigrateError::List { crd: kind.resource(), cause })?;
    let write = async |object: &Address| {
        let mut attempts = 1;
        loop {
            match store_again(api, object, versions).await {
                Err(cause) if cause.code() == Some(409) && attempts < MAX_ATTEMPTS => attempts += 1,
                Err(cause) if cause.code() != Some(404) => {
                    return Err(MigrateError::Write { object: object.clone(), cause });
                }
                _ => return Ok(()),
            }
        }
    };
    let mut writes = stream::iter(&objects).map(|object| write(&object.address)).buffer_unordered(CONCURRENT_WRITES);
    while let Some(result) = writes.next().await {
        result?;
    }
    Ok(objects.len())
}

async fn store_again(api: &Api, address: &Address, versions: &Versions) -> Result<(), ApiError> {
    let patch =
        async |patch: Value| api.patch(Url::object(address), marks::HOST_FIELD_MANAGER, Patch::Merge(&patch)).await;
    // An empty patch changes no field, and the API server writes the object only if it was stored in another version.
    let stored: Value = serde_json::from_str(&patch(json!({})).await?)?;

    // Server-side apply fails on an object whose managedFields name a version that has been removed.
    let (entries, api_version) = (json::items(&stored["metadata"]["managedFields"]), &address.kind.api_version);
    let is_served = |other: &str| versions.also_served.iter().any(|(_, name)| other.ends_with(&format!("/{name}")));
    let unserved: Vec<&str> =
        other_versions(entries, api_version).into_iter().filter(|other| !is_served(other)).collect();
    if !unserved.is_empty() {
        let entries = move_to_version(entries, &unserved, api_version);
        patch(
            json!({"metadata": {"resourceVersion": stored["metadata"]["resourceVersion"], "managedFields": entries}}),
        )
        .await?;
    }
    Ok(())
}
