//! The leader's check of a newly loaded revision against the cluster.
//!
//! A revision that fails it counts as an edit that does not load, so the previous revision keeps running.

use wasmcontroller_bundle::Definition;
use wasmcontroller_core::{rule::resolved::ResolveError, webhook::conversion::Versions};

use super::{crds::install_crds, registrations::conversion::ConvertedCrd};
use crate::{
    client::discovery::DiscoveryError,
    rules::{LoadError, Revision},
};

/// Fails if the cluster would never accept the revision's CRDs or its use of a kind. It writes nothing.
///
/// Any other error may be temporary. It is ignored here, and reported if it comes again when the revision starts.
pub async fn validate(revision: &Revision, host_namespace: &str) -> Result<(), LoadError> {
    if let Err(error) = install_crds(&revision.api.for_dry_runs(), &revision.definition).await
        && error.cause.is_invalid()
    {
        return Err(LoadError::Validate(Box::new(error)));
    }
    if let Err(DiscoveryError::Rule(error @ ResolveError::Invalid(_))) = revision.resolve(host_namespace).await {
        return Err(LoadError::Validate(Box::new(error)));
    }
    check_conversion_is_kept(revision, host_namespace).await
}

/// Without its webhook the API server would only relabel an object of another version, and then prune its fields.
async fn check_conversion_is_kept(revision: &Revision, host_namespace: &str) -> Result<(), LoadError> {
    let Definition { name, rule, crds, .. } = &revision.definition;
    let names: Vec<&str> = rule.all_names(name).collect();
    for crd in crds.iter().filter(|crd| revision.definition.converted_crd() != Some(crd)) {
        let crd_name = crd["metadata"]["name"].as_str().unwrap_or_default();
        let Ok(Some(converted)) = ConvertedCrd::read(&revision.api, crd_name, &names).await else { continue };
        let versions = Versions::once_applied(crd, converted.stored());
        if versions.need_conversion() && crd["spec"]["conversion"]["strategy"] != "Webhook" {
            return Err(LoadError::ConversionNeeded(format!(
                "{}. Serve one version in crd.yaml, and run `wasmcontroller migrate {name} --namespace {host_namespace}`",
                versions.reason()
            )));
        }
    }
    Ok(())
}
