//! The first step of `wasmcontroller release`: it removes what would make the API server wait for a host that has gone.

use wasmcontroller_core::{
    marks,
    sync::action::Precondition,
    webhook::registration::{Registered, api_service_kind, external_service_address, served_by},
};

use super::{
    registrations::{admission, api_service, conversion::ConvertedCrd},
    release::Released,
};
use crate::{
    client::{Api, ApiError, Detail, writer},
    webhooks::secret_address,
};

/// Returns false if anything is left, which is then in `released`.
///
/// Where `api` lacks the permissions, this impersonates the rule's service account, or else `host_account`.
pub async fn unregister(
    api: &Api,
    namespace: &str,
    rule: &str,
    registered: &Registered,
    host_account: Option<&str>,
    released: &mut Released,
) -> Result<bool, ApiError> {
    let as_host = api.acting_as(namespace, host_account)?;
    let as_rule = api.acting_as(namespace, registered.account.as_deref().or(host_account))?;
    let failures_before = released.failures.len();

    if registered.admission {
        match or_else_as(api, &as_host, async |api| admission::remove_entries(api, namespace, rule).await).await {
            Ok(()) => released.registrations.push(format!("the admission webhooks of {rule}")),
            Err(cause) => released.add_failure("its admission webhooks".into(), cause),
        }
    }
    if let Some(kind) = &registered.api {
        match or_else_as(api, &as_rule, async |api| api_service::unregister(api, namespace, rule, kind).await).await {
            Ok(()) => released.registrations.push(format!("the APIService of {}", kind.api_version)),
            Err(cause) => released.add_failure("its APIService".into(), cause),
        }
    }
    if let Some(name) = &registered.conversion {
        let remove = async |api: &Api| match ConvertedCrd::read(api, name, &[rule]).await? {
            Some(crd) => crd.remove_webhook(api).await,
            None => Ok(None),
        };
        match or_else_as(api, &as_rule, remove).await {
            Ok(None) => released.registrations.push(format!("the conversion webhook of {name}")),
            Ok(Some(versions)) => {
                released.still_converting.push((rule.to_owned(), versions));
                return Ok(false);
            }
            Err(cause) => released.add_failure(format!("the CRD {name}"), cause),
        }
    }
    Ok(released.failures.len() == failures_before)
}

/// Removes the registrations that no status names any more, as after the deletion of the host's namespace.
///
/// A user who may not see these has probably never had any, so a refusal is no error.
pub async fn unregister_leftovers(api: &Api, namespace: &str) -> Result<(), ApiError> {
    unless_forbidden(admission::remove_configurations(api, namespace).await)?;
    let remove_api_services = async {
        for stored in api.list(&api_service_kind(), None, "", Detail::Metadata).await? {
            if stored
                .annotation(marks::SERVED_BY_ANNOTATION)
                .is_some_and(|it| it.starts_with(&served_by(namespace, "")))
            {
                writer::delete(api, &stored.address, &Precondition::of(&stored)).await?;
            }
        }
        Ok(())
    };
    unless_forbidden(remove_api_services.await)
}

/// Removes what the host made in its own namespace to be reached by.
pub async fn remove_authority_and_service(api: &Api, namespace: &str) -> Result<(), ApiError> {
    for address in [secret_address(namespace), external_service_address(namespace)] {
        let remove = async {
            let Some(stored) = api.get(&address).await? else { return Ok(()) };
            writer::delete(api, &address, &Precondition::of(&stored)).await.map(drop)
        };
        unless_forbidden(remove.await)?;
    }
    Ok(())
}

fn unless_forbidden(result: Result<(), ApiError>) -> Result<(), ApiError> {
    result.or_else(|error| if error.code() == Some(403) { Ok(()) } else { Err(error) })
}

async fn or_else_as<T>(api: &Api, other: &Api, work: impl AsyncFn(&Api) -> Result<T, ApiError>) -> Result<T, ApiError> {
    match work(api).await {
        Err(error) if error.code() == Some(403) && other.identity != api.identity => work(other).await,
        result => result,
    }
}
