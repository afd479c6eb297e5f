//! The leader's check of a newly loaded revision against the cluster.
//!
//! A revision that fails it counts as an edit that does not load, so the previous revision keeps running.

use std::collections::BTreeSet;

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
/// `converted_crd` is the CRD that an earlier revision has converted, if any.
pub async fn validate(revision: &Revision, host_namespace: &str, converted_crd: Option<&str>) -> Result<(), LoadError> {
    if let Err(error) = install_crds(&revision.api.for_dry_runs(), &revision.definition).await
        && error.cause.is_invalid()
    {
        return Err(LoadError::Validate(Box::new(error)));
    }
    if let Err(DiscoveryError::Rule(error @ ResolveError::Invalid(_))) = revision.resolve(host_namespace).await {
        return Err(LoadError::Validate(Box::new(error)));
    }
    check_conversion_is_kept(revision, host_namespace, converted_crd).await
}

/// Without its webhook the API server would only relabel an object of another version, and then prune its fields.
async fn check_conversion_is_kept(
    revision: &Revision,
    host_namespace: &str,
    converted_crd: Option<&str>,
) -> Result<(), LoadError> {
    let Definition { name, rule, crds, .. } = &revision.definition;
    let rule_names: Vec<&str> = rule.all_names(name).collect();
    let in_file = crds.iter().filter_map(|crd| crd["metadata"]["name"].as_str());
    for crd_name in in_file.chain(converted_crd).collect::<BTreeSet<_>>() {
        let desired = crds.iter().find(|crd| crd["metadata"]["name"] == crd_name);
        let has_webhook = |crd| {
            revision.definition.converted_crd() == Some(crd) || crd["spec"]["conversion"]["strategy"] == "Webhook"
        };
        if desired.is_some_and(has_webhook) {
            continue;
        }
        let Ok(Some(converted)) = ConvertedCrd::read(&revision.api, crd_name, &rule_names).await else { continue };
        let versions = Versions::once_applied(desired.unwrap_or(converted.stored()), converted.stored());
        if versions.need_conversion() {
            return Err(LoadError::ConversionNeeded(format!(
                "{}. First serve one version in crd.yaml, and run `wasmcontroller migrate {name} --namespace {host_namespace}`",
                versions.reason()
            )));
        }
    }
    Ok(())
}
