//! Applying a controller's crd.yaml. A CRD is never deleted, and a stranger's is never altered.

use serde_json::Value;
use wasmcontroller_core::{
    k8s::kind::{Address, Kind},
    marks,
    rule::crd::DesiredCrd,
    sync::action::Precondition,
};

use crate::client::{Api, ApiError, Patch, Url};

#[derive(Debug, thiserror::Error)]
#[error("crd.yaml: could not apply {name}: {cause}")]
pub struct CrdError {
    name: String,
    pub cause: ApiError,
}

/// Returns a note for each CRD that was left as it is installed.
pub async fn install_crds(api: &Api, rule: &str, crds: &[Value]) -> Result<Vec<String>, CrdError> {
    let mut notes = Vec::new();
    for crd in crds {
        let name = crd["metadata"]["name"].as_str().unwrap_or_default();
        match install(api, rule, &Address::new(&Kind::crd(), None, name), crd).await {
            Ok(Installed::Already | Installed::Now(_)) => {}
            Ok(Installed::ByStranger) => {
                notes.push(format!("the CRD {name} was installed by someone else, and is used as it is"))
            }
            Err(cause) if cause.code() == Some(403) => notes.push(format!("the CRD {name} is not applied: {cause}")),
            Err(cause) => return Err(CrdError { name: name.to_owned(), cause }),
        }
    }
    Ok(notes)
}

pub(crate) enum Installed {
    Already,
    /// With the server's reply.
    Now(String),
    ByStranger,
}

pub(crate) async fn install(api: &Api, rule: &str, address: &Address, crd: &Value) -> Result<Installed, ApiError> {
    let desired = DesiredCrd::new(rule, crd);
    let (url, manager) = (Url::object(address), marks::field_manager(rule));
    let mut body = address.object_with(desired.content.clone());
    let Some(stored) = api.get(address).await? else {
        return api.create(url, &manager, &body).await.map(Installed::Now);
    };
    if !desired.may_update(&stored) {
        return Ok(Installed::ByStranger);
    }
    if !desired.differs_from(&stored) || stored.is_terminating() {
        return Ok(Installed::Already);
    }
    Precondition::of(&stored).add_to(&mut body);
    api.patch(url, &manager, Patch::Apply(&body)).await.map(Installed::Now)
}
