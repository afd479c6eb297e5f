//! `wasmcontroller release --all`: releases every rule of a host that is being uninstalled.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::{Instant, sleep};
use wasmcontroller_core::{
    k8s::kind::Kind, lifecycle::rule_names::RuleNames, marks, shard::layout::Layout, tenant::RuleNamespace,
    text::one_line,
};

use super::{
    release::{ReleaseFailure, Released, release, rule_defined_by},
    status::StatusConfigMap,
    tenants::{find_parents, release_parent},
    unregister::{remove_authority_and_service, unregister_leftovers},
};
use crate::{
    client::{Api, ApiError, Detail},
    lease::{self, observer::LeaseObserver},
    tenants,
};

const LEASE_POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Releases each rule that has a status, or a ConfigMap with the host's finalizer.
///
/// In a host's namespace this first waits until no host leads, and releases the rules of its tenants too.
pub async fn release_all(
    api: &Api,
    rules_in: RuleNamespace<'_>,
    host_account: Option<&str>,
) -> Result<Released, ApiError> {
    // The rules are also listed before the wait, because a namespace that is being deleted loses its statuses.
    let mut rules = find_rules(api, rules_in).await?;
    if rules_in.is_tenant {
        let mut all = release_each(api, rules_in, rules, None).await?;
        release_parents_of_lost_rules(api, rules_in.name, &mut all).await?;
        return Ok(all);
    }
    let namespace = rules_in.name;
    wait_for_no_leader(api, namespace).await?;
    wait_for_no_shard(api, namespace).await?;
    rules.extend(find_rules(api, rules_in).await?);

    let mut all = release_each(api, rules_in, rules, host_account).await?;
    unregister_leftovers(api, namespace).await?;
    if all.failures.is_empty() && all.still_converting.is_empty() {
        remove_authority_and_service(api, namespace).await?;
    }
    release_tenants(api, namespace, &mut all).await?;
    Ok(all)
}

async fn release_each(
    api: &Api,
    rules_in: RuleNamespace<'_>,
    rules: BTreeMap<String, bool>,
    host_account: Option<&str>,
) -> Result<Released, ApiError> {
    let mut all = Released::default();
    for (rule, may_have_run) in rules {
        // A rule that never ran put no finalizer on a parent, so the cluster need not be searched for any.
        if !may_have_run {
            StatusConfigMap::new(api, rules_in, &rule).delete().await?;
            continue;
        }
        let released = release(api, rules_in, &rule, host_account).await?;
        all.objects.extend(released.objects);
        all.registrations.extend(released.registrations);
        all.still_converting.extend(released.still_converting);
        let rule = if rules_in.is_tenant { format!("{}/{rule}", rules_in.name) } else { rule };
        for failure in released.failures {
            all.failures.push(ReleaseFailure { rule: Some(rule.clone()), ..failure });
        }
    }
    Ok(all)
}

/// A tenant's namespace that is being deleted may have nothing left that names a rule, except its finalizers.
async fn release_parents_of_lost_rules(api: &Api, namespace: &str, all: &mut Released) -> Result<(), ApiError> {
    for (kind, parents) in find_parents(api, namespace).await? {
        for parent in parents {
            match release_parent(api, namespace, &parent).await {
                Ok(_) => all.objects.push(parent.address.clone()),
                Err(error) => {
                    all.add_failure(kind.resource(), error);
                    break;
                }
            }
        }
    }
    Ok(())
}

async fn release_tenants(api: &Api, host_namespace: &str, all: &mut Released) -> Result<(), ApiError> {
    let namespaces = match tenants::with_statuses(api, host_namespace).await {
        // The chart gives this right only to the uninstallation of a host with tenants.
        Err(error) if error.code() == Some(403) => return Ok(()),
        listed => listed?,
    };
    for name in namespaces {
        let tenant = RuleNamespace { name: &name, is_tenant: true };
        match async { release_each(api, tenant, find_rules(api, tenant).await?, None).await }.await {
            Ok(released) => {
                all.objects.extend(released.objects);
                all.tenants_failures.extend(released.failures);
            }
            Err(cause) => {
                all.tenants_failures.push(ReleaseFailure { rule: None, place: format!("the tenant {name}"), cause })
            }
        }
    }
    Ok(())
}

/// The names of the rules to release, each with whether it may ever have run.
async fn find_rules(api: &Api, rules_in: RuleNamespace<'_>) -> Result<BTreeMap<String, bool>, ApiError> {
    let mut rules = BTreeMap::new();
    let config_maps = api.list(&Kind::config_map(), Some(rules_in.name), "", Detail::Metadata).await?;
    let known_names = RuleNames::from_accepted_copies(&config_maps);
    for listed in config_maps {
        if let Some(rule) = listed.label(marks::STATUS_LABEL) {
            let status = StatusConfigMap::new(api, rules_in, rule).read().await?;
            let may_have_run = status.is_none_or(|status| status.managed.is_some() || !status.registered.is_empty());
            *rules.entry(rule.to_owned()).or_default() |= may_have_run;
        }
        if listed.has_finalizer(marks::RULE_FINALIZER)
            && let Some(config_map) = api.get(&listed.address).await?
        {
            rules.insert(rule_defined_by(&config_map, &known_names), true);
        }
    }
    Ok(rules)
}

/// The Lease as it was last seen to change.
struct ObservedLease {
    resource_version: String,
    /// Counted on our own clock from when the change was seen, since the holder's clock may be wrong.
    expires_at: Instant,
}

/// Waits until the Lease has no holder or has expired, because a leader would put the finalizers back.
/// A leader that cannot renew its Lease stops writing before it expires.
async fn wait_for_no_leader(api: &Api, namespace: &str) -> Result<(), ApiError> {
    let address = lease::lease_address(namespace);
    let mut observed: Option<ObservedLease> = None;
    loop {
        // Deleting the Lease does not stop its holder, so a Lease that was seen earlier must still expire.
        if let Some(lease) = api.get(&address).await? {
            let spec = &lease.value()["spec"];
            let holder = spec["holderIdentity"].as_str().unwrap_or_default();
            if holder.is_empty() {
                return Ok(());
            }
            if observed.is_none() {
                tracing::info!("waiting for the host {} to stop", one_line(holder));
            }
            let resource_version = lease.meta.resource_version.clone();
            if observed.as_ref().is_none_or(|observed| observed.resource_version != resource_version) {
                let duration = Duration::from_secs(spec["leaseDurationSeconds"].as_u64().unwrap_or_default());
                observed = Some(ObservedLease { resource_version, expires_at: Instant::now() + duration });
            }
        }
        if observed.as_ref().is_none_or(|observed| observed.expires_at <= Instant::now()) {
            return Ok(());
        }
        sleep(LEASE_POLL_INTERVAL).await;
    }
}

/// Shards run on without a leader.
async fn wait_for_no_shard(api: &Api, namespace: &str) -> Result<(), ApiError> {
    let of_leader = api.get(&lease::lease_address(namespace)).await?;
    if !of_leader.is_some_and(|lease| Layout::may_have_shards(&lease.value())) {
        return Ok(());
    }
    let mut leases = LeaseObserver::new(api, namespace);
    leases.refresh().await?;
    if leases.has_held_shard() {
        tracing::info!("waiting for the shards to stop");
    }
    while leases.has_held_shard() {
        sleep(LEASE_POLL_INTERVAL).await;
        leases.refresh().await?;
    }
    Ok(())
}
