use super::*;

const ETCD_CLUSTER: Kind = Kind::new("etcd.example.com/v1", "EtcdCluster");
const OLD: &str = "3.5.21";
const NEW: &str = "3.6.4";

fn member(index: usize) -> Ref {
    POD.named(&format!("store-{index}"))
}

fn set_ready(test: &Test, index: usize, ready: &str) {
    let pod = test.wait_for(member(index));
    test.patch_status(&pod, json!({"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]}));
}

#[track_caller]
fn wait_for_version(test: &Test, index: usize, version: &str) -> Value {
    let image = format!("gcr.io/etcd-development/etcd:v{version}");
    test.wait_for_match(member(index), json!({"spec": {"containers": [{"image": image}]}}))
}

fn versions(test: &Test) -> Vec<Value> {
    test.list(POD).iter().map(|pod| pod["metadata"]["labels"]["app.kubernetes.io/version"].clone()).collect()
}

fn deleted_pods(test: &Test, mark: Mark) -> Vec<String> {
    let is_deletion = |write: &Audited| write.verb == "delete" && write.resource == "pods" && write.code == 200;
    test.object_writes_since(mark).into_iter().filter(is_deletion).map(|write| write.name).collect()
}

fn ready_cluster(test: &Test) -> Value {
    let cluster = test.apply(&sample("etcd-cluster/cluster.yaml")[0]);
    set_ready(test, 0, "True");
    for index in [1, 2] {
        complete_job(test, JOB.named(&format!("store-join-{index}")));
        set_ready(test, index, "True");
    }
    test.wait_for_match(&cluster, READY)
}

#[test]
fn grows_and_shrinks_one_member_at_a_time() {
    let test = Test::start();
    enforce_restricted_pods(&test);
    let _host = run(&test, "etcd-cluster");
    test.wait_until_discoverable(ETCD_CLUSTER);
    test.refresh_garbage_collector();
    let cluster = test.apply(&sample("etcd-cluster/cluster.yaml")[0]);
    let bootstrap = || test.get(CONFIG_MAP.named("store-bootstrap"))["data"].clone();

    test.wait_for_match(&cluster, "status: {members: 1, readyMembers: 0}");
    assert_eq!(test.names(POD), ["store-0"]);
    assert_eq!(bootstrap()["ETCD_INITIAL_CLUSTER_STATE"], "new");
    set_ready(&test, 0, "True");

    // A member that is ready but has not joined holds back the next.
    set_ready(&test, 1, "True");
    wait_until_waiting_for(&test, &cluster, "store-1 to join");
    assert_eq!(test.names(POD), ["store-0", "store-1"]);
    let peer = |index| test.expand(&format!("store-{index}=http://store-{index}.store-peers.$NAMESPACE.svc:2380"));
    let peers = [0, 1].map(peer).join(",");
    assert_eq!(bootstrap(), json!({"ETCD_INITIAL_CLUSTER": peers, "ETCD_INITIAL_CLUSTER_STATE": "existing"}));
    assert_pods_are_admitted(&test, &test.get(JOB.named("store-join-1")));
    complete_job(&test, JOB.named("store-join-1"));
    complete_job(&test, JOB.named("store-join-2"));
    set_ready(&test, 2, "True");
    test.wait_for_match(&cluster, "status: {members: 3, readyMembers: 3, conditions: [{type: Ready, status: 'True'}]}");

    // etcd forgets a member before its Pod stops.
    test.merge_patch(&cluster, "spec: {size: 1}");
    for index in [2, 1] {
        wait_until_waiting_for(&test, &cluster, &format!("store-{index} to leave"));
        let leave = test.wait_for(JOB.named(&format!("store-leave-{index}")));
        assert_eq!((test.names(POD).len(), test.names(JOB).len()), (index + 1, 1));
        complete_job(&test, &leave);
        test.wait_until_gone(CLAIM.named(&format!("store-{index}")));
    }
    test.wait_for_match(&cluster, "status: {members: 1, conditions: [{type: Ready, status: 'True'}]}");
    assert_eq!(deleted_pods(&test, Mark::START), ["store-2", "store-1"]);

    test.delete(&cluster);
    let left = || [POD, CLAIM, SERVICE, JOB].map(|kind| test.names(kind)).concat();
    test.eventually("the children to go", left, Vec::is_empty);
}

#[test]
fn an_upgrade_rolls_one_member_at_a_time_though_the_host_is_killed() {
    let test = Test::start();
    let mut host = run(&test, "etcd-cluster");
    let cluster = ready_cluster(&test);
    let claims = || test.list(CLAIM).iter().map(|claim| claim["metadata"]["uid"].clone()).collect::<Vec<_>>();
    let (mark, first_claims) = (test.mark(), claims());

    test.merge_patch(&cluster, json!({"spec": {"version": NEW}}));
    wait_for_version(&test, 0, NEW);
    wait_until_waiting_for(&test, &cluster, "Pod store-0");
    assert_eq!(versions(&test), [NEW, OLD, OLD]);

    // A member that is lost before its turn comes back as it was, which the new host learns from the cluster alone.
    let lost = test.get(member(2));
    crash(&mut host, || test.delete(&lost));
    test.wait_for_replacement(&lost);
    assert_eq!(versions(&test), [NEW, OLD, OLD]);
    set_ready(&test, 2, "True");
    test.wait_for_match(&cluster, "status: {readyMembers: 2}");

    set_ready(&test, 0, "True");
    wait_for_version(&test, 1, NEW);
    wait_until_waiting_for(&test, &cluster, "Pod store-1");
    assert_eq!(versions(&test), [NEW, NEW, OLD]);
    crash(&mut host, || set_ready(&test, 1, "True"));
    wait_for_version(&test, 2, NEW);
    set_ready(&test, 2, "True");
    test.wait_for_match(
        &cluster,
        "status: {conditions: [{type: Ready, status: 'True'}, {type: Updated, status: 'True'}]}",
    );
    assert_eq!(deleted_pods(&test, mark), ["store-0", "store-1", "store-2"]);
    assert_eq!(claims(), first_claims);

    let downgrade = test.try_apply(&sample("etcd-cluster/cluster.yaml")[0]);
    assert!(downgrade.body.to_string().contains("etcd 3.5 cannot read the data of 3.6"), "{downgrade:?}");
}

#[test]
fn no_healthy_member_is_stopped_while_another_is_down() {
    let test = Test::start();
    let _host = run(&test, "etcd-cluster");
    let cluster = ready_cluster(&test);

    let evicted = test.patch_status(member(2), "{phase: Failed, reason: Evicted}");
    test.wait_for_replacement(&evicted);
    test.wait_for_match(&cluster, "status: {readyMembers: 2}");

    test.merge_patch(&cluster, json!({"spec": {"version": NEW, "size": 5}}));
    wait_for_version(&test, 2, NEW);
    test.wait_for_match(&cluster, "status: {conditions: [{type: Updated, reason: RolloutWaiting}]}");
    assert_eq!(versions(&test), [OLD, OLD, NEW]);
    assert_eq!(deleted_pods(&test, Mark::START), ["store-2", "store-2"]);
}
