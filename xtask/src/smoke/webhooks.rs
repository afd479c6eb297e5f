//! Turns the chart's webhooks on, and uses the three examples that answer the API server. No Pod of theirs has to start.

use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use anyhow::{Result, anyhow, ensure};
use serde_json::json;

use super::{
    cluster::Cluster,
    footprint::{CACHE_CRD, REGISTRATIONS, SHOP_NAMESPACE, WEBHOOK_ROLES},
    load::{HOST_PODS, ROLLED_OUT},
    manual::Manual,
};

const OLD_CACHES: &str = "caches.v1alpha1.caches.example.com";
const CA_SECRET: &str = "--namespace wasmcontroller secret/wasmcontroller-ca";
const READ_SESSIONS: &str = "kubectl get -n $NS cache/sessions -o jsonpath='{.spec.memory} {.spec.eviction}'";

/// Leaves the three rules running, for the uninstallation to release.
pub fn run(cluster: &Cluster, manual: &Manual) -> Result<()> {
    let values = "--set webhooks.enabled=true,webhooks.allowApi=true";
    cluster.sh(&format!("{} --timeout 15m {values}\n{ROLLED_OUT}", manual.upgrade.trim_end()))?;
    wait_for_two_hosts(cluster)?;
    cluster.sh(r#"cp -R "$CHECKOUT"/examples/{cache,required-labels,usage} ."#)?;

    eprintln!("==> The example cache");
    store_a_cache_in_the_old_version(cluster, manual)?;
    cache(cluster, manual)?;
    eprintln!("==> The example required-labels");
    required_labels(cluster, manual)?;
    eprintln!("==> The example usage");
    usage(cluster, manual)?;
    eprintln!("==> Deleting the leader's Pod under steady creates");
    survive_the_loss_of_a_host(cluster)?;
    // They must exist now, or their absence later would show nothing.
    cluster.sh(&format!("kubectl get {REGISTRATIONS}; kubectl get {CA_SECRET}"))?;
    eprintln!("==> Following the steps that `release` prints");
    stop_converting(cluster)
}

/// Once the host is uninstalled, the API server must have nothing left to call.
pub fn check_released(cluster: &Cluster) -> Result<()> {
    cluster.expect(&format!("kubectl get --ignore-not-found -o name {REGISTRATIONS}"), "")?;
    cluster.expect(&format!("kubectl get --ignore-not-found -o name {CA_SECRET}"), "")?;
    let roles = format!("clusterrole,clusterrolebinding,rolebinding {}", WEBHOOK_ROLES.join(" "));
    cluster.expect(&format!("kubectl get --ignore-not-found -o name --namespace kube-system {roles}"), "")?;
    cluster.expect(&crd_field("{.spec.conversion.strategy}"), "None")?;
    // If it were still stored in the old version, it would have lost these fields.
    cluster.expect(READ_SESSIONS, "256Mi LRU")?;
    cluster.sh(&format!("kubectl delete namespace {SHOP_NAMESPACE} --timeout 5m"))
}

/// The example stores v1. This revision before it gives `migrate` something to do.
fn store_a_cache_in_the_old_version(cluster: &Cluster, manual: &Manual) -> Result<()> {
    cluster.sh("cp -R cache old-cache")?;
    let crd = fs::read_to_string(cluster.dir().join("cache/crd.yaml"))?;
    let swapped: Vec<_> =
        crd.split("storage: true").map(|part| part.replace("storage: false", "storage: true")).collect();
    cluster.write("old-cache/crd.yaml", &swapped.join("storage: false"))?;
    cluster.sh(&manual.add_controller("old-cache"))?;
    // The example has no `eviction`, so the schema refuses it until `mutate` is registered.
    cluster.wait_for("kubectl apply -n $NS -f cache/cache.yaml -o name", "cache.caches.example.com/sessions")?;
    cluster.wait_for("kubectl get -n $NS cache/sessions -o jsonpath='{.status.observedGeneration}'", "1")?;
    cluster.expect(&crd_field("{.status.storedVersions[*]}"), "v1alpha1")
}

fn cache(cluster: &Cluster, manual: &Manual) -> Result<()> {
    cluster.sh(&manual.add_controller("cache"))?;
    cluster.wait_for(&crd_field("{.status.storedVersions[*]}"), "v1alpha1 v1")?;
    cluster.wait_for(READ_SESSIONS, "256Mi LRU")?;
    let old_fields = "{.spec.memoryMiB} {.spec.maxmemoryPolicy}";
    cluster
        .expect(&format!("kubectl get -n $NS {OLD_CACHES} sessions -o jsonpath='{old_fields}'"), "256 allkeys-lru")?;
    cluster.wait_for("kubectl get -n $NS configmap/sessions -o yaml | grep -c '^ *maxmemory 256mb'", "1")?;
    wait_for_refusal(cluster, &try_old_cache(5000), "must be at most 4096Mi")
}

fn required_labels(cluster: &Cluster, manual: &Manual) -> Result<()> {
    cluster.sh(&manual.add_controller("required-labels"))?;
    cluster.sh(&format!("sed 's/: shop$/: {SHOP_NAMESPACE}/' required-labels/shop.yaml | kubectl apply -f -"))?;
    let create = format!("kubectl create deployment cart --namespace {SHOP_NAMESPACE} --image nginx");
    wait_for_refusal(cluster, &format!("{create} --dry-run=server"), "labels[tier]")?;

    let with_tier = format!("{create} --dry-run=client -o yaml | kubectl label --local -f - tier=backend -o yaml");
    let team = "kubectl create -f - --dry-run=server -o jsonpath='{.metadata.labels.team}'";
    cluster.wait_for(&format!("{with_tier} | {team}"), "payments")
}

fn usage(cluster: &Cluster, manual: &Manual) -> Result<()> {
    cluster.sh(&manual.add_controller("usage"))?;
    cluster.sh(&format!("kubectl apply --namespace {SHOP_NAMESPACE} -f usage/pods.yaml"))?;
    // The third Pod is that of the policy's Deployment, and requests nothing.
    let row = format!("awk '$1 == \"{SHOP_NAMESPACE}\" {{print $2, $3, $4, $5}}'");
    cluster.wait_for(&format!("kubectl get usages --all-namespaces | {row}"), "pods 3 150m 192Mi")
}

fn survive_the_loss_of_a_host(cluster: &Cluster) -> Result<()> {
    let holder = "kubectl get --namespace wasmcontroller lease/wasmcontroller -o jsonpath='{.spec.holderIdentity}'";
    let holder = cluster.read(holder)?;
    let pods = cluster.read(&format!("kubectl get pods {HOST_PODS} -o jsonpath='{{.items[*].metadata.name}}'"))?;
    let leader = pods.split(' ').find(|pod| holder.starts_with(pod));
    let leader = leader.ok_or_else(|| anyhow!("the Lease's holder {holder} is none of {pods}"))?;

    let is_over = AtomicBool::new(false);
    let create_until_over = || {
        let mut creates = 0;
        loop {
            // The last create starts after the new Pod is ready.
            let is_last = is_over.load(Ordering::Relaxed);
            cluster.expect(&try_old_cache(32), "allkeys-lru")?;
            creates += 1;
            if is_last {
                return anyhow::Ok(creates);
            }
        }
    };
    let creates = thread::scope(|scope| {
        let creator = scope.spawn(create_until_over);
        let deleted = cluster.sh(&format!("kubectl delete pod --namespace wasmcontroller {leader}"));
        let replaced = deleted.and_then(|()| wait_for_two_hosts(cluster));
        is_over.store(true, Ordering::Relaxed);
        replaced.and(creator.join().map_err(|_| anyhow!("creating Caches panicked"))?)
    })?;
    eprintln!("==> All {creates} creates were answered");
    Ok(())
}

fn stop_converting(cluster: &Cluster) -> Result<()> {
    let release = cluster.command("wasmcontroller release cache --namespace wasmcontroller").output()?;
    let printed = String::from_utf8_lossy(&release.stderr);
    eprint!("{printed}");
    ensure!(release.status.code() == Some(1), "`release cache` ended with {}, and not with 1", release.status);
    cluster.expect(&crd_field("{.spec.conversion.strategy}"), "Webhook")?;

    let steps: Vec<_> = printed.lines().filter_map(|line| line.strip_prefix("  ")).collect();
    cluster.sh(&steps.join("\n"))?;
    cluster.expect(&crd_field("{.status.storedVersions[*]} {.spec.versions[?(@.served==true)].name}"), "v1 v1")
}

/// No third one may be left from before.
fn wait_for_two_hosts(cluster: &Cluster) -> Result<()> {
    let ready = r#"{.items[*].status.conditions[?(@.type=="Ready")].status}"#;
    cluster.wait_for(&format!("kubectl get pods {HOST_PODS} -o jsonpath='{ready}'"), "True True")
}

/// A create that needs `convert`, `mutate` and `validate`, and prints the default. As a dry run, it makes no Pod.
fn try_old_cache(mebibytes: u32) -> String {
    let (metadata, spec) = (json!({"name": "trial"}), json!({"memoryMiB": mebibytes}));
    let cache =
        json!({"apiVersion": "caches.example.com/v1alpha1", "kind": "Cache", "metadata": metadata, "spec": spec});
    format!("kubectl create -n $NS --dry-run=server -o jsonpath='{{.spec.maxmemoryPolicy}}' -f - <<<'{cache}'")
}

/// The API server follows a registration a moment after it is written.
fn wait_for_refusal(cluster: &Cluster, script: &str, words: &str) -> Result<()> {
    cluster.wait_for(&format!("(! {script} 2>&1) | grep -c -F '{words}'"), "1")
}

fn crd_field(path: &str) -> String {
    format!("kubectl get crd {CACHE_CRD} -o jsonpath='{path}'")
}
