//! Uninstalls the host in both documented ways, and checks what stays.

use anyhow::{Result, ensure};

use super::{
    cluster::Cluster,
    footprint::HOST_ROLE,
    load::{CHILD_UIDS, ROLLED_OUT},
    manual::Manual,
};

/// Prints how many of the load's parents have the host's finalizer.
const FINALIZED_PARENTS: &str = "kubectl get counters -n $NS -o jsonpath='{.items[*].metadata.finalizers[*]}' | wc -w";

pub fn with_helm(cluster: &Cluster, manual: &Manual) -> Result<()> {
    uninstall(cluster, &manual.uninstall)?;
    cluster.wait_for("kubectl get pods,jobs,replicasets --namespace wasmcontroller -o name 2>/dev/null", "")?;

    let rules = cluster.read("kubectl get configmaps -n wasmcontroller -l wasmcontroller.dev/rule -o name")?;
    ensure!(rules.contains("configmap/counter"), "the rules' ConfigMaps have gone");
    // A cluster puts some objects in every namespace. The README's has only those and its quota.
    let usual = objects_in(cluster, "free-tier-trial")?;
    let stays = |object: &str| {
        let is_listed_in = |list: &str| list.lines().any(|listed| listed == object);
        is_listed_in(&rules) || is_listed_in(&usual) || object.starts_with("lease.coordination.k8s.io/wasmcontroller")
    };
    let left = objects_in(cluster, "wasmcontroller")?;
    let unexpected: Vec<_> = left.lines().filter(|object| !stays(object)).collect();
    ensure!(unexpected.is_empty(), "docs/install.md does not say that these stay: {unexpected:?}");
    cluster.expect("kubectl get configmaps -n wasmcontroller -o jsonpath='{.items[*].metadata.finalizers}'", "")
}

pub fn with_plain_manifest(cluster: &Cluster, manual: &Manual) -> Result<()> {
    cluster.sh("kubectl delete namespace wasmcontroller --timeout 5m")?;
    cluster.sh(&[manual.install_plain_manifest.as_str(), ROLLED_OUT, &manual.add_controller("counter")].join("\n"))?;
    uninstall(cluster, &manual.uninstall_plain_manifest)?;
    cluster.wait_for("kubectl get namespace wasmcontroller --ignore-not-found -o name", "")
}

/// Checks what holds for both ways: parents are released, and no parent, child or CRD is deleted.
fn uninstall(cluster: &Cluster, script: &str) -> Result<()> {
    let count_parents = "kubectl get counters -n $NS -o name | wc -l";
    let (parents, children) = (cluster.read(count_parents)?, cluster.read(CHILD_UIDS)?);
    cluster.wait_for(FINALIZED_PARENTS, &parents)?;

    cluster.sh(script)?;
    cluster.expect(FINALIZED_PARENTS, "0")?;
    cluster.expect(count_parents, &parents)?;
    cluster.expect(CHILD_UIDS, &children)?;
    cluster.expect("kubectl get resourcequotas -n free-tier-trial free-tier -o name", "resourcequota/free-tier")?;
    cluster.expect(&format!("kubectl get clusterrole,clusterrolebinding {HOST_ROLE} --ignore-not-found -o name"), "")
}

/// Every object of every kind but events, which expire, and metrics, which are not stored.
fn objects_in(cluster: &Cluster, namespace: &str) -> Result<String> {
    let kinds = "kubectl api-resources --namespaced --verbs list,delete -o name | grep -v ^events | paste -s -d ,";
    cluster.read(&format!("kubectl get $({kinds}) --namespace {namespace} -o name"))
}
