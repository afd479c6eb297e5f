//! Releasing everything that a host held, once it has stopped for good.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::{Instant, sleep};
use wasmcontroller_bundle::Source;
use wasmcontroller_core::{k8s::kind::Kind, marks, text::one_line};

use crate::{
    client::{Api, ApiError, Detail},
    lease,
    lifecycle::{
        RULE_FINALIZER,
        release::{Released, release},
        status::Board,
    },
};

const LEASE_POLL: Duration = Duration::from_millis(500);

/// Releases every rule that has left a status or a held ConfigMap in the host's namespace.
pub async fn release_all(api: &Api, namespace: &str, host_account: Option<&str>) -> Result<Released, ApiError> {
    // A namespace that is being deleted loses its statuses during the wait.
    let mut rules = rules_at_work(api, namespace).await?;
    wait_for_no_leader(api, namespace).await?;
    rules.extend(rules_at_work(api, namespace).await?);

    let mut all = Released::default();
    for (rule, has_run) in rules {
        if !has_run {
            Board::new(api, namespace, &rule).remove().await?;
            continue;
        }
        let Released { objects, failures } = release(api, namespace, &rule, host_account).await?;
        all.objects.extend(objects);
        all.failures.extend(failures.iter().map(|failure| format!("the rule {rule}: {failure}")));
    }
    Ok(all)
}

/// Each with whether it may have held a parent. For one that never ran, there is nothing to search the cluster for.
async fn rules_at_work(api: &Api, namespace: &str) -> Result<BTreeMap<String, bool>, ApiError> {
    let mut rules = BTreeMap::new();
    for listed in api.list(&Kind::config_map(), Some(namespace), "", Detail::Metadata).await? {
        if let Some(rule) = listed.label(marks::STATUS_LABEL) {
            let status = Board::new(api, namespace, rule).read().await?;
            *rules.entry(rule.to_owned()).or_default() |= status.is_none_or(|status| status.reach.is_some());
        }
        if listed.has_finalizer(RULE_FINALIZER)
            && let Some(config_map) = api.get(&listed.address).await?
        {
            let stated = Source::from_config_map(&config_map.value()).rule_name();
            rules.insert(stated.unwrap_or_else(|| listed.address.name.clone()), true);
        }
    }
    Ok(rules)
}

/// A leader would put the finalizers back. One that can no longer renew its Lease stops writing before that ends.
async fn wait_for_no_leader(api: &Api, namespace: &str) -> Result<(), ApiError> {
    let address = lease::lease_address(namespace);
    // The version last seen, and when it runs out by our own clock, since the holder's may be wrong.
    let mut seen: Option<(String, Instant)> = None;
    loop {
        // Deleting the Lease does not stop its holder, so what was seen before still counts.
        if let Some(lease) = api.get(&address).await? {
            let (spec, version) = (&lease.value()["spec"], &lease.meta.resource_version);
            let Some(holder) = spec["holderIdentity"].as_str().filter(|holder| !holder.is_empty()) else {
                return Ok(());
            };
            if seen.is_none() {
                tracing::info!("waiting for the host {} to stop", one_line(holder));
            }
            if seen.as_ref().is_none_or(|(known, _)| known != version) {
                let duration = Duration::from_secs(spec["leaseDurationSeconds"].as_u64().unwrap_or_default());
                seen = Some((version.clone(), Instant::now() + duration));
            }
        }
        if seen.as_ref().is_none_or(|(_, end)| *end <= Instant::now()) {
            return Ok(());
        }
        sleep(LEASE_POLL).await;
    }
}
