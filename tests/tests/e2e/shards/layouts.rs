//! Turning sharding on and off, and changing the number of shards.

use super::*;

#[test]
fn sharding_is_turned_on_changed_and_turned_off_and_only_labels_are_written_for_it() {
    let test = Test::start();
    // If the hook saw the new label, this would replace every child.
    let body = "const labels = Object.keys(children['ConfigMap.v1']?.[name]?.metadata.labels ?? {});
        return {children: [configMap(name, {...spec, sawBucket: String(labels.some((key) => key.endsWith('bucket')))})]}";
    test.rule().put(controller(&widget_rule("children: [{apiVersion: v1, kind: ConfigMap, update: Recreate}]"), body));
    let alone = replica(test.host(), "alone", 0).start();
    let parents = create_parents(&test, 3, 1);
    let original = &test.get(CONFIG_MAP.named(&parents[0][0]))["metadata"];
    let marks = json!({"metadata": {"labels": original["labels"], "annotations": original["annotations"]}});
    let copy = test.create(CONFIG_MAP.object("copy", marks));
    let (uids, mark) = (uids_of_children(&test), test.mark());
    let sync_all = |host: &Host| parents.iter().for_each(|names| sync_now(&test, host, WIDGET.named(&names[0])));

    let two = replica(test.host(), "two", 2).start();
    test.eventually("it to be ready", || two.http_get("/readyz").0, |code| *code == 200);
    sync_all(&alone);
    assert_eq!(test.object_writes_since(mark), NO_WRITES);
    assert_eq!(holders(&test, 2), [""; 2]);

    assert!(alone.terminate().success());
    sync_all(&two);
    let mut labelled: Vec<String> = test.object_writes_since(mark).iter().map(Audited::to_string).collect();
    let mut expected: Vec<String> = parents.iter().map(|names| format!("patch configmaps {} 200", names[0])).collect();
    labelled.sort();
    expected.sort();
    assert_eq!(labelled, expected);

    let mark = test.mark();
    let three = replica(test.host(), "three", 3).start();
    three.wait_for_log("this replica runs no shard, because the leader has --shards 2");
    assert!(two.terminate().success());
    sync_all(&three);
    assert_eq!(holders(&test, 3), ["three"; 3]);

    let alone = replica(test.host(), "alone", 0).start();
    assert!(three.terminate().success());
    sync_all(&alone);
    assert_eq!(test.object_writes_since(mark), NO_WRITES);
    assert_eq!((uids_of_children(&test), test.get(&copy)), (uids, copy));
    assert!(!test.get(test.rule().status_config_map())["metadata"]["annotations"].to_string().contains("shard"));
}

#[test]
fn a_leader_without_shards_and_an_uninstall_wait_for_a_shard_that_is_still_running() {
    let (test, offline) = (Test::start(), Offline::new());
    let proxy = test.proxy();
    test.rule().put(mirror("a", ""));
    let leader = replica(test.host(), "leader", 2).start();
    let parents = create_parents(&test, 2, 1);
    let blind = replica(test.host().through(&proxy), "blind", 2).start();
    wait_for_even_shares(&test, 2, &["leader", "blind"]);
    edit_all(&test, &parents, "2");

    // It renews its shard's Lease, and can read no other.
    let blindness = proxy.inject(Action::Answer(500), |it| it.resource == "leases" && !it.name.contains("-shard-"));
    let alone = replica(test.host(), "alone", 0).start();
    assert!(leader.terminate().success());
    alone.wait_for_log("waiting for the last leader's shards to stop");
    let shard = holders(&test, 2).iter().position(|holder| holder == "blind").unwrap();
    edit_all(&test, &parents[shard..=shard], "3");
    assert!(!alone.log().contains("watching for rules"));
    assert!(alone.terminate().success());

    let log = test.dir().join("release.log");
    let mut release = offline.env("KUBECONFIG", test.kubeconfig()).command();
    release
        .args(["release", "--all", "--namespace", &test.host_namespace])
        .stderr(std::fs::File::create(&log).unwrap());
    let mut release = test
        .control_plane()
        .process_group()
        .spawn(release.current_dir(test.dir()).stdout(std::process::Stdio::null()))
        .unwrap();
    let said = || std::fs::read_to_string(&log).unwrap();
    test.eventually("release to wait", said, |said| said.contains("waiting for the shards"));
    assert!(blind.terminate().success() && release.wait().unwrap().success());
    assert_eq!(test.get(WIDGET.named(&parents[shard][0]))["metadata"]["finalizers"], Value::Null);
    blindness.release();
}
