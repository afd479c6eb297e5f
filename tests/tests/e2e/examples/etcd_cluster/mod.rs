//! The members are real etcd processes, and the tests check etcd's own member list.

mod members;
mod network;

use members::{Members, pod};

use super::*;

const ETCD_CLUSTER: Kind = Kind::new("etcd.example.com/v1", "EtcdCluster");
const OLD: &str = "3.5.21";
const NEW: &str = "3.6.4";

fn start(test: &Test) -> (Host, Members<'_>) {
    let members = Members::new(test);
    test.rule().put_folder(Files::example("etcd-cluster"));
    let host = test.host().args(["--allow-http", "*.svc:2379"]).env("HTTP_PROXY", members.network.proxy_url());
    let host = host.env("NO_PROXY", "127.0.0.1").start();
    test.rule().wait_for("Running");
    (host, members)
}

#[track_caller]
fn wait_for_version(test: &Test, index: usize, version: &str) -> Value {
    let image = format!("gcr.io/etcd-development/etcd:v{version}");
    test.wait_for_match(pod(index), json!({"spec": {"containers": [{"image": image}]}}))
}

fn versions(test: &Test) -> Vec<Value> {
    test.list(POD).iter().map(|pod| pod["metadata"]["labels"]["app.kubernetes.io/version"].clone()).collect()
}

fn deleted_pods(test: &Test, mark: Mark) -> Vec<String> {
    let is_deletion = |write: &Audited| write.verb == "delete" && write.resource == "pods" && write.code == 200;
    test.object_writes_since(mark).into_iter().filter(is_deletion).map(|write| write.name).collect()
}

#[track_caller]
fn wait_for_size(test: &Test, cluster: &Value, size: usize) -> Value {
    let ready = json!({"type": "Ready", "status": "True"});
    test.wait_for_match(cluster, json!({"status": {"members": size, "readyMembers": size, "conditions": [ready]}}))
}

fn ready_cluster(test: &Test, members: &mut Members) -> Value {
    let cluster = test.apply(&sample("etcd-cluster/cluster.yaml")[0]);
    for index in 0..3 {
        members.run(index);
    }
    wait_for_size(test, &cluster, 3)
}

#[test]
fn grows_and_shrinks_one_member_at_a_time_though_replies_are_lost() {
    let test = Test::start();
    enforce_restricted_pods(&test);
    let (mut host, mut members) = start(&test);
    test.wait_until_discoverable(ETCD_CLUSTER);
    test.refresh_garbage_collector();
    let cluster = test.apply(&sample("etcd-cluster/cluster.yaml")[0]);
    let (key, value) = (BASE64_STANDARD.encode("colour"), BASE64_STANDARD.encode("blue"));
    let stored = |members: &Members, index| members.call(index, "kv/range", json!({"key": key}))["kvs"][0].clone();
    let crash_after_change = |host: &mut Host, members: &Members, count: usize| {
        test.eventually("etcd to make a change", || members.network.changes(), |changes| changes.len() == count);
        crash(host, || members.network.withhold_replies(false));
    };

    test.wait_for_match(&cluster, "status: {members: 1, readyMembers: 0}");
    assert_eq!(test.names(POD), ["store-0"]);
    members.network.withhold_replies(true);
    members.run(0);
    crash_after_change(&mut host, &members, 1);

    // A member that has not started has no vote, so the founder still takes writes.
    members.wait_for_list(&["store-0", "unstarted learner"]);
    members.call(0, "kv/put", json!({"key": key, "value": value}));
    wait_until_waiting_for(&test, &cluster, "store-1 to join");
    assert_eq!(test.names(POD), ["store-0", "store-1"]);

    members.run(1);
    members.run(2);
    wait_for_size(&test, &cluster, 3);
    members.wait_for_list(&["store-0", "store-1", "store-2"]);
    assert_eq!(stored(&members, 2)["value"], value);

    members.network.withhold_replies(true);
    test.merge_patch(&cluster, "spec: {size: 1}");
    crash_after_change(&mut host, &members, 5);
    wait_for_size(&test, &cluster, 1);
    members.wait_for_list(&["store-0"]);
    assert_eq!(stored(&members, 0)["value"], value);
    assert_eq!(members.network.changes(), ["add", "promote", "add", "promote", "remove", "remove"]);
    test.eventually("the claims to go", || test.names(CLAIM), |names| names == &["store-0"]);
    test.wait_until_gone(pod(1));
    assert_eq!(deleted_pods(&test, Mark::START), ["store-2", "store-1"]);

    test.delete(&cluster);
    let left = || [POD, CLAIM, SERVICE].map(|kind| test.names(kind)).concat();
    test.eventually("the children to go", left, Vec::is_empty);
}

#[test]
fn an_abandoned_join_leaves_no_learner_behind() {
    let test = Test::start();
    let (_host, mut members) = start(&test);
    let cluster = test.apply(&sample("etcd-cluster/cluster.yaml")[0]);
    members.run(0);
    members.wait_for_list(&["store-0", "unstarted learner"]);

    test.merge_patch(&cluster, "spec: {size: 1}");
    wait_for_size(&test, &cluster, 1);
    members.wait_for_list(&["store-0"]);
    test.wait_until_gone(CLAIM.named("store-1"));

    // The place can be taken again, by a new member on a new claim.
    test.merge_patch(&cluster, "spec: {size: 2}");
    members.run(1);
    wait_for_size(&test, &cluster, 2);
    members.wait_for_list(&["store-0", "store-1"]);
}

#[test]
fn nobody_leaves_during_an_outage_and_nobody_is_removed_twice() {
    let test = Test::start();
    let (mut host, mut members) = start(&test);
    let cluster = ready_cluster(&test, &mut members);

    // Its Pod is still Ready. Without store-2, the founder would be one of two, and have no quorum.
    members.stop(1);
    test.merge_patch(&cluster, "spec: {size: 2}");
    test.wait_for_match(&cluster, "status: {conditions: [{type: Synced, status: 'False', reason: EndpointFailed}]}");
    members.wait_for_list(&["store-0", "store-1", "store-2"]);
    assert_eq!(test.names(POD), ["store-0", "store-1", "store-2"]);

    crash(&mut host, || {
        members.run(1);
        let top = members.list().into_iter().find(|member| member["name"] == "store-2").unwrap();
        members.call(0, "cluster/member/remove", json!({"ID": top["ID"]}));
    });
    wait_for_size(&test, &cluster, 2);
    test.wait_until_gone(CLAIM.named("store-2"));
    members.wait_for_list(&["store-0", "store-1"]);
    assert_eq!(members.network.changes(), ["add", "promote", "add", "promote"]);
}

#[test]
fn an_upgrade_rolls_one_member_at_a_time_though_the_host_is_killed() {
    let test = Test::start();
    let (mut host, mut members) = start(&test);
    let cluster = ready_cluster(&test, &mut members);
    let claims = || test.list(CLAIM).iter().map(|claim| claim["metadata"]["uid"].clone()).collect::<Vec<_>>();
    let (mark, first_claims) = (test.mark(), claims());

    test.merge_patch(&cluster, json!({"spec": {"version": NEW}}));
    wait_for_version(&test, 0, NEW);
    wait_until_waiting_for(&test, &cluster, "Pod store-0");
    assert_eq!(versions(&test), [NEW, OLD, OLD]);

    // A member that is lost before its turn comes back as it was, which the new host learns from the cluster alone.
    let lost = test.get(pod(2));
    crash(&mut host, || test.delete(&lost));
    test.wait_for_replacement(&lost);
    assert_eq!(versions(&test), [NEW, OLD, OLD]);
    members.run(2);
    test.wait_for_match(&cluster, "status: {readyMembers: 2}");

    members.run(0);
    wait_for_version(&test, 1, NEW);
    wait_until_waiting_for(&test, &cluster, "Pod store-1");
    assert_eq!(versions(&test), [NEW, NEW, OLD]);
    crash(&mut host, || members.run(1));
    wait_for_version(&test, 2, NEW);
    members.run(2);
    test.wait_for_match(
        &cluster,
        "status: {conditions: [{type: Ready, status: 'True'}, {type: Updated, status: 'True'}]}",
    );
    assert_eq!(deleted_pods(&test, mark), ["store-0", "store-1", "store-2"]);
    assert_eq!(claims(), first_claims);
    members.wait_for_list(&["store-0", "store-1", "store-2"]);

    let downgrade = test.try_apply(&sample("etcd-cluster/cluster.yaml")[0]);
    assert!(downgrade.body.to_string().contains("etcd 3.5 cannot read the data of 3.6"), "{downgrade:?}");
}

#[test]
fn no_healthy_member_is_stopped_while_another_is_down() {
    let test = Test::start();
    let (_host, mut members) = start(&test);
    let cluster = ready_cluster(&test, &mut members);

    members.stop(2);
    let evicted = test.patch_status(pod(2), "{phase: Failed, reason: Evicted}");
    test.wait_for_replacement(&evicted);
    test.wait_for_match(&cluster, "status: {readyMembers: 2}");

    test.merge_patch(&cluster, json!({"spec": {"version": NEW, "size": 5}}));
    wait_for_version(&test, 2, NEW);
    test.wait_for_match(&cluster, "status: {conditions: [{type: Updated, reason: RolloutWaiting}]}");
    assert_eq!(versions(&test), [OLD, OLD, NEW]);
    assert_eq!(deleted_pods(&test, Mark::START), ["store-2", "store-2"]);
    members.wait_for_list(&["store-0", "store-1", "store-2"]);
}
