//! The APIService with which the aggregation layer passes a served kind's requests on to the host.

use serde_json::Value;
use wasmcontroller_core::{
    k8s::{
        kind::{Address, Kind},
        object::Object,
    },
    marks,
    sync::action::Precondition,
    webhook::registration::{Target, api_service_address, external_service_address, served_by},
};

use crate::client::{Api, ApiError, Patch, Url, writer};

#[derive(Debug, thiserror::Error)]
pub enum RegisterError {
    #[error("{0} is already served by something else, so give `api` a group or a version of its own")]
    Taken(String),
    #[error("could not register its APIService: {0}")]
    Request(#[from] ApiError),
}

/// `api` acts as the rule. Returns why the API server does not use the APIService, while it does not.
pub async fn register(
    host_api: &Api,
    api: &Api,
    target: &Target,
    rule: &str,
    served: &Kind,
) -> Result<Option<String>, RegisterError> {
    let address = api_service_address(served);
    let stored = api.get(&address).await?;
    if stored.as_ref().is_some_and(|stored| !is_served_by(stored, &target.host_namespace, rule)) {
        return Err(RegisterError::Taken(served.api_version.clone()));
    }
    if let Some(service) = target.external_service() {
        let address = external_service_address(&target.host_namespace);
        write(host_api, &address, host_api.get(&address).await?.as_deref(), service).await?;
    }
    write(api, &address, stored.as_deref(), target.api_service(rule, served)).await?;

    let status = stored.map(|stored| stored.value()["status"].take()).unwrap_or_default();
    let available = wasmcontroller_core::json::items(&status["conditions"]).iter().find(|it| it["type"] == "Available");
    Ok(match available {
        Some(condition) if condition["status"] == "True" => None,
        Some(condition) => Some(condition["message"].as_str().unwrap_or_default().to_owned()),
        None => Some("it has yet to check it".to_owned()),
    })
}

pub async fn unregister(api: &Api, host_namespace: &str, rule: &str, served: &Kind) -> Result<(), ApiError> {
    let stored = api.get(&api_service_address(served)).await?;
    let Some(stored) = stored.filter(|stored| is_served_by(stored, host_namespace, rule)) else { return Ok(()) };
    writer::delete(api, &stored.address, &Precondition::of(&stored)).await.map(drop)
}

pub fn is_served_by(api_service: &Object, host_namespace: &str, rule: &str) -> bool {
    api_service.annotation(marks::SERVED_BY_ANNOTATION) == Some(&served_by(host_namespace, rule))
}

async fn write(api: &Api, address: &Address, stored: Option<&Object>, mut body: Value) -> Result<(), ApiError> {
    let url = Url::object(address);
    let Some(stored) = stored else { return api.create(url, marks::HOST_FIELD_MANAGER, &body).await.map(drop) };
    let spec = stored.value()["spec"].take();
    if body["spec"].as_object().into_iter().flatten().any(|(key, wanted)| spec[key] != *wanted) {
        Precondition::of(stored).add_to(&mut body);
        api.patch(url, marks::HOST_FIELD_MANAGER, Patch::Apply(&body)).await?;
    }
    Ok(())
}
