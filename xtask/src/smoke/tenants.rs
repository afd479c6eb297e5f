//! Follows the how-to for tenants.

use anyhow::Result;

use super::{cluster::Cluster, footprint::TENANT_NAMESPACE, load::ROLLED_OUT, manual::Manual};

/// Leaves the tenant's rule running, for the later parts and the uninstallation.
pub fn run(cluster: &Cluster, manual: &Manual) -> Result<()> {
    cluster.sh(&format!("{} --timeout 15m\n{ROLLED_OUT}", manual.turn_on_tenants.trim_end()))?;
    cluster.sh(&manual.add_tenant)?;
    cluster.write("budgets.yaml", &manual.tenants_controller)?;
    cluster.sh(&manual.run_tenants_controller)
}

/// Deletes the tenant's child, and waits until its controller has made it again.
pub fn check_running(cluster: &Cluster) -> Result<()> {
    cluster.sh(&format!(
        "kubectl delete poddisruptionbudget/web --namespace {TENANT_NAMESPACE} --wait=false
         kubectl wait --for=create poddisruptionbudget/web --namespace {TENANT_NAMESPACE} --timeout=15m"
    ))
}

pub fn check_released(cluster: &Cluster) -> Result<()> {
    let get = |what: &str| format!("kubectl get {what} --namespace {TENANT_NAMESPACE} --ignore-not-found -o name");
    cluster.expect(&get("configmap/budgets.status configmap/budgets.accepted"), "")?;
    cluster.expect(&get("poddisruptionbudget/web"), "poddisruptionbudget.policy/web")
}
