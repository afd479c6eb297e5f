//! Runs the Pods of three examples, and uses what they serve.

use std::fs;

use anyhow::Result;
use serde_json::json;
use wasmcontroller_control_plane::{cache_dir, tools::GuestRust};

use super::{Args, Part, cluster::Cluster, load::ROLLED_OUT, manual::Manual};
use crate::{guests, shell::Run};

pub fn run(cluster: &Cluster, manual: &Manual, registry: &str, args: &Args) -> Result<()> {
    eprintln!("==> Building the examples");
    let mut build = cluster.command(
        r#"for name in website etcd-cluster; do wasmcontroller build "$CHECKOUT/examples/$name"; done
           cp -R "$CHECKOUT"/examples/{website,etcd-cluster,sampledb} ."#,
    );
    build.envs(GuestRust::find(&cache_dir()?)?.variables()).env("CARGO_TARGET_DIR", guests::rust_target_dir()).run()?;
    push_etcd_module(cluster, manual, registry, args.plain_http)?;

    for (part, name, kind, check) in [
        (Part::Website, "website", "websites", website as fn(&Cluster) -> Result<()>),
        (Part::EtcdCluster, "etcd-cluster", "etcdclusters", etcd),
        (Part::Sampledb, "sampledb", "sampledbs", sampledb),
    ] {
        if !args.runs(part) {
            continue;
        }
        eprintln!("==> The example {name}");
        cluster.sh(&manual.add_controller(name).replace("kubectl apply", "kubectl apply --server-side"))?;
        cluster.wait_for(&format!("kubectl get {kind} -n $NS -o name"), "")?;
        check(cluster)?;
        cluster.sh(&format!("kubectl delete {kind} -n $NS --all --timeout 10m"))?;
        cluster.sh(&format!("kubectl delete configmap --namespace wasmcontroller {name} --timeout 5m"))?;
    }
    Ok(())
}

/// The module is too large for a ConfigMap. The host must be allowed to reach the registry, and etcd's members.
fn push_etcd_module(cluster: &Cluster, manual: &Manual, registry: &str, plain_http: bool) -> Result<()> {
    let host = registry.split('/').next().unwrap_or(registry);
    let flags = if plain_http { vec![format!("--plain-http={host}")] } else { Vec::new() };
    let mut push = cluster.command(r#"wasmcontroller push etcd-cluster "$@""#);
    let module = push.arg("bash").arg(format!("{registry}/etcd-cluster:smoke")).args(&flags).read()?;
    let rule = fs::read_to_string(cluster.dir().join("etcd-cluster/rule.yaml"))?;
    cluster.write("etcd-cluster/rule.yaml", &rule.replace("etcd-cluster.wasm", module.trim()))?;

    let values = json!({"extraArgs": flags, "allowHttp": ["*.svc:2379"]});
    cluster.write("values.json", &values.to_string())?;
    cluster.sh(&format!("{} --values values.json\n{ROLLED_OUT}", manual.upgrade.trim_end()))
}

fn wait_until_ready(cluster: &Cluster, parent: &str) -> Result<()> {
    cluster.sh(&format!("kubectl wait -n $NS {parent} --for condition=Ready --timeout 15m"))
}

fn website(cluster: &Cluster) -> Result<()> {
    let page = "kubectl get --raw /api/v1/namespaces/$NS/services/blog:http/proxy/";
    let git = "kubectl exec -n $NS git -c git -- sh -c";
    cluster.sh("kubectl apply -n $NS -f website.yaml")?;
    wait_until_ready(cluster, "website/blog")?;
    cluster.wait_for(page, "first")?;
    cluster.sh(&format!("{git} 'cd /git/site; echo second >index.html; git commit --all --message Second'"))?;
    cluster.wait_for(page, "second")?;

    eprintln!("==> The Git server goes away");
    let failures = "kubectl logs -n $NS deployment/blog -c git-sync | grep -c 'will retry' || true";
    let failures_before: u32 = cluster.read(failures)?.parse()?;
    cluster.sh("kubectl delete -n $NS pod/git")?;
    cluster.wait_for(&format!("test $({failures}) -gt {failures_before}"), "")?;
    cluster.expect(page, "second")?;
    let restarts = "{.items[*].status.containerStatuses[*].restartCount}";
    cluster
        .expect(&format!("kubectl get pods -n $NS -l app.kubernetes.io/name=website -o jsonpath='{restarts}'"), "0 0")
}

fn etcd(cluster: &Cluster) -> Result<()> {
    let etcdctl = |member: u8, args: &str| format!("kubectl exec -n $NS store-{member} -- etcdctl {args}");
    let wait_for_size = |size: u8| {
        let status = r#"{.status.readyMembers} {.status.conditions[?(@.type=="Ready")].status}"#;
        cluster.wait_for(
            &format!("kubectl get -n $NS etcdcluster/store -o jsonpath='{status}'"),
            &format!("{size} True"),
        )?;
        // The last column says whether a member is a learner.
        cluster.wait_for(&format!("{} | grep -c ', started, .*, false$'", etcdctl(0, "member list")), &size.to_string())
    };
    let resize = |size: u8| {
        let patch = json!({"spec": {"size": size}});
        cluster.sh(&format!("kubectl patch -n $NS etcdcluster/store --type merge --patch '{patch}'"))?;
        wait_for_size(size)
    };

    cluster.sh("kubectl apply -n $NS -f etcd-cluster/cluster.yaml")?;
    wait_for_size(3)?;
    cluster.wait_for(&etcdctl(0, "put colour blue"), "OK")?;
    resize(4)?;
    cluster.wait_for(&etcdctl(3, "get colour --print-value-only"), "blue")?;
    resize(3)?;
    cluster.wait_for("kubectl get -n $NS pod/store-3 pvc/store-3 --ignore-not-found -o name", "")?;

    cluster.sh("kubectl delete -n $NS pod/store-1")?;
    cluster.wait_for(&etcdctl(1, "get colour --print-value-only"), "blue")?;
    wait_for_size(3)
}

fn sampledb(cluster: &Cluster) -> Result<()> {
    let sql =
        |statement: &str| format!("kubectl exec -n $NS orders-0 -- psql app --tuples-only --no-align -c '{statement}'");
    let create = || {
        cluster.sh("kubectl apply -n $NS -f sampledb/sampledb.yaml")?;
        wait_until_ready(cluster, "sampledb/orders")
    };

    create()?;
    cluster.sh(&sql("CREATE TABLE orders AS SELECT 42 AS id"))?;
    cluster.sh("kubectl create job -n $NS backup --from cronjob/orders-backup
        kubectl wait -n $NS job/backup --for condition=Complete --timeout 10m")?;

    eprintln!("==> The database is deleted, and a new one is restored from the scheduled backup");
    cluster.sh("kubectl delete -n $NS sampledb/orders --timeout 10m
        kubectl wait -n $NS pvc/orders-data --for delete --timeout 10m")?;
    create()?;
    cluster.expect(&sql("SELECT count(*) FROM pg_stat_user_tables"), "0")?;
    cluster.sh("kubectl create -n $NS -f sampledb/restore.yaml
        kubectl wait -n $NS job/orders-restore --for condition=Complete --timeout 10m")?;
    cluster.expect(&sql("SELECT id FROM orders"), "42")?;
    cluster.expect("kubectl logs -n $NS job/orders-restore | grep -c '^final-.*[.]sql[.]gz$'", "1")
}
