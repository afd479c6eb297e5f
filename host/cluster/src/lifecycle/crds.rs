//! Applies a rule's crd.yaml. No CRD is ever deleted, and one that the rule did not install is never changed.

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

/// Applies each CRD that is missing or differs. Returns a note for each one that the rule may not apply.
pub async fn install_crds(api: &Api, rule: &str, crds: &[Value]) -> Result<Vec<String>, CrdError> {
    let mut notes = Vec::new();
    for crd in crds {
        let name = crd["metadata"]["name"].as_str().unwrap_or_default();
        match install(api, rule, &Address::new(&Kind::crd(), None, name), crd).await {
            Ok(Installed::Already | Installed::Now(_)) => {}
            Ok(Installed::BySomeoneElse) => {
                notes.push(format!("the CRD {name} was installed by someone else, and is used as it is"))
            }
            Err(cause) if cause.code() == Some(403) => notes.push(format!("the CRD {name} is not applied: {cause}")),
            Err(cause) => return Err(CrdError { name: name.to_owned(), cause }),
        }
    }
    Ok(notes)
}

/// When, and by whom, a CRD was installed.
pub(crate) enum Installed {
    /// By this rule, and it needs no write.
    Already,
    /// It was just created or updated. This is the server's reply.
    Now(String),
    /// By a user or another rule, so it is left as it is.
    BySomeoneElse,
}

/// Creates or updates one CRD, if that is needed and allowed.
pub(crate) async fn install(api: &Api, rule: &str, address: &Address, crd: &Value) -> Result<Installed, ApiError> {
    let desired = DesiredCrd::new(rule, crd);
    let url = Url::object(address);
    let manager = marks::field_manager(rule);
    let mut body = address.object_with(desired.content.clone());
    let Some(stored) = api.get(address).await? else {
        return api.create(url, &manager, &body).await.map(Installed::Now);
    };
    if !desired.may_update(&stored) {
        return Ok(Installed::BySomeoneElse);
    }
    if !desired.differs_from(&stored) || stored.is_terminating() {
        return Ok(Installed::Already);
    }
    Precondition::of(&stored).add_to(&mut body);
    api.patch(url, &manager, Patch::Apply(&body)).await.map(Installed::Now)
}
