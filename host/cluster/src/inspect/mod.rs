//! The reads of `wasmcontroller status`. What they mean is decided in [`wasmcontroller_core::explain`].

mod listing;
mod parents;

pub use listing::{ListedRule, list_rules};
pub use parents::{InspectError, RuleInspector};
use wasmcontroller_core::{
    explain::host::{HostStatus, ShardStatus},
    k8s::kind::Kind,
    marks::TENANT_LABEL,
    shard::{Shard, layout::Layout},
    text::is_dns_label,
};

use crate::{
    client::{Api, Detail, Url},
    lease::{heartbeat, lease_address},
};

/// If `namespace` has the status of a tenant's rule, the namespace of the host that wrote it.
///
/// A tenant can remove that label. So this can show that a namespace is a tenant, and never that it is not.
pub async fn host_of_tenant(api: &Api, namespace: &str) -> Option<String> {
    let statuses = api.list(&Kind::config_map(), Some(namespace), TENANT_LABEL, Detail::Metadata).await.ok()?;
    let mut hosts = statuses.iter().filter_map(|status| status.label(TENANT_LABEL));
    hosts.find(|host| *host != namespace && is_dns_label(host)).map(str::to_owned)
}

pub async fn host_status(api: &Api, namespace: &str) -> HostStatus {
    let (mut leases, mut has_read_all) = (Vec::new(), true);
    for address in [lease_address(namespace), heartbeat::address(namespace)] {
        match api.get_value(&Url::object(&address)).await {
            Ok(lease) => leases.extend(lease),
            Err(_) => has_read_all = false,
        }
    }
    let heartbeat = leases.iter().find(|it| it["metadata"]["name"] == heartbeat::address(namespace).name).cloned();
    let mut status = HostStatus::from_leases(&leases, jiff::Timestamp::now());
    // A host without leader election leaves the layout of an earlier one as it is.
    let runs_alone = !HostStatus::from_leases(heartbeat.as_slice(), jiff::Timestamp::now()).is_dead();
    if let Some(layout) = leases.iter().find_map(Layout::of).filter(|_| !runs_alone) {
        status.shards = shard_statuses(api, namespace, &layout).await.unwrap_or_default();
    }
    if status.is_dead() && !has_read_all { HostStatus::default() } else { status }
}

/// `None` if the Leases cannot be listed.
async fn shard_statuses(api: &Api, namespace: &str, layout: &Layout) -> Option<Vec<ShardStatus>> {
    let listed = api.list(&lease_address(namespace).kind, Some(namespace), "", Detail::Whole).await.ok()?;
    let leases: Vec<_> = listed.iter().map(|lease| lease.value()).collect();
    Some(Shard::all(layout.shards).map(|shard| ShardStatus::of(shard, &leases, jiff::Timestamp::now())).collect())
}
