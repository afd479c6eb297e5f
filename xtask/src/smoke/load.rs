//! Keeps editing parents while the host is killed and upgraded.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use anyhow::{Result, anyhow, ensure};
use serde_json::json;

use super::{cluster::Cluster, manual::Manual};

const PARENTS: usize = 50;
/// An upgrade hands the Lease over. If parents wait this long, it has run out instead, or the new host was not ready.
const LEASE_DURATION: Duration = Duration::from_secs(15);

pub const HOST_PODS: &str = "--namespace wasmcontroller --selector app.kubernetes.io/component=host";
pub const ROLLED_OUT: &str =
    "kubectl rollout status --namespace wasmcontroller deployment/wasmcontroller --timeout 15m";
/// Prints the distinct values of the children.
const CHILD_VALUES: &str = r#"kubectl get configmaps -n $NS -l wasmcontroller.dev/managed-by=counter \
    -o jsonpath='{range .items[*]}{.data.value}{"\n"}{end}' | sort -u"#;
pub const CHILD_UIDS: &str =
    "kubectl get configmaps -n $NS -l wasmcontroller.dev/managed-by=counter -o jsonpath='{.items[*].metadata.uid}'";

pub fn install(cluster: &Cluster, manual: &Manual) -> Result<()> {
    cluster.sh(&manual.add_controller("counter"))?;
    cluster.wait_for("kubectl get counters --all-namespaces -o name", "")?;
    set_all(cluster, 0)?;
    cluster.wait_for(&format!("{CHILD_UIDS} | wc -w"), &PARENTS.to_string())
}

pub fn survive_kill_and_upgrade(cluster: &Cluster, manual: &Manual) -> Result<()> {
    let children = cluster.read(CHILD_UIDS)?;
    let host = || cluster.read(&format!("kubectl get pods {HOST_PODS} -o name"));
    let replace_host = |script: &str| {
        let before = host()?;
        cluster.sh(script)?;
        cluster.wait_for(&format!("kubectl get pods {HOST_PODS} -o name | grep -c {before} || true"), "0")?;
        cluster.sh(ROLLED_OUT)
    };

    // The API has no way to send SIGKILL, and this comes closest.
    let kill = format!("kubectl delete pod {HOST_PODS} --grace-period 0 --force");
    let waited = under_load(cluster, || replace_host(&kill))?;
    eprintln!("==> After the kill, an edit waited for at most {waited:.1?}");

    // The value makes a new Pod, whose cache is empty, although the image is the same.
    let upgrade = format!("{} --set podAnnotations.smoke=upgraded", manual.upgrade.trim_end());
    let waited = under_load(cluster, || replace_host(&upgrade))?;
    eprintln!("==> During the upgrade, an edit waited for at most {waited:.1?}");
    ensure!(waited < LEASE_DURATION, "parents were not served for {waited:.1?} of the upgrade");

    eprintln!("==> A typo in the hook, and a new Pod");
    let typo = json!({"data": {"hook.js": "export function sync( {"}});
    cluster.sh(&format!("kubectl patch configmap counter --namespace wasmcontroller --patch '{typo}'"))?;
    under_load(cluster, || replace_host(&kill))?;
    cluster.sh(&manual.add_controller("counter"))?;

    cluster.expect(CHILD_UIDS, &children)
}

/// Shows that the image has the Python engine, and that a Pod with a read-only root can compile it.
pub fn run_python(cluster: &Cluster, manual: &Manual) -> Result<()> {
    cluster.sh(&manual.add_controller("python"))?;
    cluster.sh("kubectl create configmap -n $NS python; kubectl label configmap -n $NS python smoke=python")?;
    cluster.wait_for("kubectl get configmap -n $NS python -o jsonpath='{.data.greeting}'", "hello")?;
    cluster.sh("kubectl delete configmap --namespace wasmcontroller python")
}

/// Edits every parent again and again until `disturb` has ended. Returns the longest that one round took to be served.
pub fn under_load(cluster: &Cluster, disturb: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let is_over = AtomicBool::new(false);
    let edit_until_over = || {
        let mut longest = Duration::ZERO;
        let mut value: u64 = cluster.read(CHILD_VALUES)?.parse()?;
        loop {
            // The last round starts after the disturbance, so that it is the new host that serves it.
            let is_last_round = is_over.load(Ordering::Relaxed);
            value += 1;
            set_all(cluster, value)?;
            longest = longest.max(cluster.time_until(CHILD_VALUES, &value.to_string())?);
            if is_last_round {
                return anyhow::Ok(longest);
            }
        }
    };
    thread::scope(|scope| {
        let editor = scope.spawn(edit_until_over);
        let disturbed = disturb();
        is_over.store(true, Ordering::Relaxed);
        disturbed.and(editor.join().map_err(|_| anyhow!("editing the parents panicked"))?)
    })
}

fn set_all(cluster: &Cluster, value: u64) -> Result<()> {
    let parent = |number| {
        let metadata = json!({"name": format!("counter-{number}")});
        json!({"apiVersion": "smoke.example.com/v1", "kind": "Counter", "metadata": metadata, "spec": {"value": value}})
    };
    let parents: Vec<_> = (0..PARENTS).map(parent).collect();
    cluster.write("parents.json", &json!({"apiVersion": "v1", "kind": "List", "items": parents}).to_string())?;
    cluster.read("kubectl apply -n $NS --server-side --validate=false -f parents.json").map(drop)
}
