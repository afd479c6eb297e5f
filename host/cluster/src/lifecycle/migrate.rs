//! `wasmcontroller migrate`: stores every object of a converted CRD in its storage version, and records that.

use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::json;
use tokio::time::sleep;
use wasmcontroller_core::{
    k8s::kind::{Address, Kind},
    marks,
    webhook::conversion::Versions,
};

use super::{registrations::conversion::ConvertedCrd, status::StatusConfigMap};
use crate::client::{Api, ApiError, Detail, Patch, Url};

const CONCURRENT_WRITES: usize = 8;
/// Each API server follows a change of the storage version a moment later. One that lags would write the old version.
const API_SERVER_LAG: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum MigrateError {
    #[error(
        "the rule {rule} in the namespace {namespace} converts no CRD. If the host's is another, give it with --namespace"
    )]
    NoConversion { rule: String, namespace: String },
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
    /// As they are afterwards.
    pub versions: Versions,
    /// `None` if no other version was stored.
    pub objects: Option<usize>,
}

pub async fn migrate(api: &Api, namespace: &str, rule: &str) -> Result<Migrated, MigrateError> {
    let no_conversion = || MigrateError::NoConversion { rule: rule.to_owned(), namespace: namespace.to_owned() };
    let status = StatusConfigMap::new(api, namespace, rule).read().await?;
    let name = status.and_then(|status| status.registered.conversion).ok_or_else(no_conversion)?;
    let crd = ConvertedCrd::read(api, &name, &[rule]).await?.ok_or_else(no_conversion)?;
    let (spec, mut versions) = (&crd.stored()["spec"], Versions::of(crd.stored()));
    if versions.also_stored.is_empty() {
        return Ok(Migrated { versions, objects: None });
    }

    sleep(API_SERVER_LAG).await;
    let objects = store_again(api, &versions.kind_to_write(crd.stored())).await?;

    let unchanged = json!({"op": "test", "path": "/spec/versions", "value": spec["versions"]});
    let patch = json!([unchanged, {"op": "replace", "path": "/status/storedVersions", "value": [versions.storage]}]);
    let url = Url::object(&Address::new(&Kind::crd(), None, &name)).join("status");
    match api.patch(url, marks::HOST_FIELD_MANAGER, Patch::Json(&patch)).await {
        Err(error) if error.code() == Some(422) => return Err(MigrateError::CrdChanged(name)),
        result => result?,
    };
    versions.also_stored.clear();
    Ok(Migrated { versions, objects: Some(objects) })
}

/// An empty patch changes no field, and the API server writes the object only if it was stored in another version.
async fn store_again(api: &Api, kind: &std::sync::Arc<Kind>) -> Result<usize, MigrateError> {
    let listed = api.list(kind, None, "", Detail::Metadata).await;
    let objects = listed.map_err(|cause| MigrateError::List { crd: kind.resource(), cause })?;
    let write = async |object: Address| match api
        .patch(Url::object(&object), marks::HOST_FIELD_MANAGER, Patch::Merge(&json!({})))
        .await
    {
        Err(cause) if cause.code() != Some(404) => Err(MigrateError::Write { object, cause }),
        _ => Ok(()),
    };
    let mut writes =
        stream::iter(&objects).map(|object| write(object.address.clone())).buffer_unordered(CONCURRENT_WRITES);
    while let Some(result) = writes.next().await {
        result?;
    }
    Ok(objects.len())
}
