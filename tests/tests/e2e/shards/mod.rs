//! `run --shards`. The fault suite also runs with shards.

mod layouts;
mod moves;
mod rules;

use std::collections::BTreeMap;

use wasmcontroller_core::digest::sha256;
use wasmcontroller_tests::*;

use crate::host::{CONFIG_MAPS, NO_WRITES, controller, hook, sync_now, uid, wait_for_condition, widget_rule};

const LEASE: Kind = Kind::new("coordination.k8s.io/v1", "Lease");
const BUCKET_LABEL: &str = "wasmcontroller.dev/bucket";

/// Worked out without the host.
pub fn bucket_of(kind: Kind, namespace: &str, name: &str) -> usize {
    let group = kind.api_version.rsplit_once('/').map_or("", |(group, _)| group);
    let hash = sha256(format!("{group}/{}/{namespace}/{name}", kind.kind));
    usize::from_str_radix(&hash[..2], 16).unwrap() % 64
}

pub fn shard_of(bucket: usize, shards: usize) -> usize {
    (0..shards).rfind(|shard| shard * 64 / shards <= bucket).unwrap()
}

/// A host whose Pod has this name. 0 is no sharding.
pub fn replica(host: HostBuilder, name: &str, shards: usize) -> HostBuilder {
    let flag = if shards == 0 { "--leader-elect".to_owned() } else { format!("--shards={shards}") };
    host.env("HOSTNAME", name).args([flag.as_str(), "--listen=127.0.0.1:0"])
}

/// The Pod that each shard's Lease names, or an empty name.
pub fn holders(test: &Test, shards: usize) -> Vec<String> {
    let leases = test.in_namespace(&test.host_namespace).list(LEASE);
    let holder = |shard: usize| {
        let lease = leases.iter().find(|lease| lease["metadata"]["name"] == format!("wasmcontroller-shard-{shard}"))?;
        lease["spec"]["holderIdentity"].as_str()?.split('_').next().map(str::to_owned)
    };
    (0..shards).map(|shard| holder(shard).unwrap_or_default()).collect()
}

pub fn are_even_shares(holders: &[String], replicas: &[&str]) -> bool {
    let counts = replicas.iter().map(|replica| holders.iter().filter(|holder| holder == replica).count());
    counts.clone().sum::<usize>() == holders.len() && counts.clone().max().unwrap() - counts.min().unwrap() <= 1
}

#[track_caller]
fn wait_for_even_shares(test: &Test, shards: usize, replicas: &[&str]) -> Vec<String> {
    test.eventually("even shares", || holders(test, shards), |holders| are_even_shares(holders, replicas))
}

/// The names of `count` Widgets for each shard.
fn parent_names(api: &Api, shards: usize, count: usize) -> Vec<Vec<String>> {
    let of_shard = |shard| {
        let names = (0..).map(|number| format!("w{number}"));
        names.filter(|name| shard_of(bucket_of(WIDGET, api.namespace(), name), shards) == shard).take(count).collect()
    };
    (0..shards).map(of_shard).collect()
}

/// Creates them, and waits until they are ready.
fn create_parents(api: &Api, shards: usize, count: usize) -> Vec<Vec<String>> {
    let names = parent_names(api, shards, count);
    names.iter().flatten().for_each(|name| drop(api.apply(WIDGET.object(name, "spec: {v: '1'}"))));
    names.iter().flatten().for_each(|name| drop(wait_for_condition(api, WIDGET.named(name), "Ready", "True")));
    names
}

/// Each Widget has a finalizer, and a ConfigMap with its spec and `version`.
fn mirror(version: &str, rest_of_rule: &str) -> Files {
    let sync = hook("sync", &format!("return {{children: [configMap(name, {{...spec, version: '{version}'}})]}}"));
    let hooks = sync + &hook("finalize", "return {finalized: !spec.stuck}");
    controller(&widget_rule(&format!("{CONFIG_MAPS}\n{rest_of_rule}")), "").with("hook.js", hooks)
}

/// Edits each parent, and waits until its child shows that.
#[track_caller]
fn edit_all(api: &Api, parents: &[Vec<String>], value: &str) {
    for name in parents.iter().flatten() {
        api.merge_patch(WIDGET.named(name), json!({"spec": {"v": value}}));
    }
    for name in parents.iter().flatten() {
        api.wait_for_match(CONFIG_MAP.named(name), json!({"data": {"v": value}}));
        wait_for_condition(api, WIDGET.named(name), "Ready", "True");
    }
}

fn uids_of_children(api: &Api) -> BTreeMap<String, Value> {
    api.list(CONFIG_MAP).iter().map(|child| (Ref::from(child).name, uid(child).clone())).collect()
}
