//! Turns sharding on as its how-to says, loses one of the two replicas, and turns it off. Parents are edited throughout.

use anyhow::Result;

use super::{
    cluster::Cluster,
    load::{CHILD_UIDS, HOST_PODS, ROLLED_OUT, under_load},
    manual::Manual,
};

/// Prints how many shards each holder has.
const SHARES: &str = "wasmcontroller status --namespace wasmcontroller | awk '/^[0-9]/ {print $4}' | sort | uniq -c | awk '{print $1}' | xargs";

/// `while_sharded` runs once both replicas have their shares.
pub fn run(cluster: &Cluster, manual: &Manual, while_sharded: impl FnOnce() -> Result<()>) -> Result<()> {
    let children = cluster.read(CHILD_UIDS)?;
    let disturb = |what: &str, script: &str, shares: &str| {
        let waited = under_load(cluster, || {
            cluster.sh(&format!("{script}\n{ROLLED_OUT}"))?;
            cluster.wait_for(SHARES, shares)
        })?;
        eprintln!("==> While {what}, an edit waited for at most {waited:.1?}");
        anyhow::Ok(())
    };

    disturb("sharding was turned on", &manual.turn_on_shards.replace("--wait", "--wait --timeout 15m"), "2 2")?;
    while_sharded()?;
    let delete =
        format!("kubectl delete --namespace wasmcontroller $(kubectl get pods {HOST_PODS} -o name | sed -n 1p)");
    disturb("a replica was replaced", &delete, "2 2")?;
    let turn_off = format!("{} --timeout 15m --set replicas=1,shards=0", manual.upgrade.trim_end());
    disturb("sharding was turned off", &turn_off, "")?;
    cluster.expect(CHILD_UIDS, &children)
}
