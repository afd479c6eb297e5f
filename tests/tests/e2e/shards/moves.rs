//! Replicas share the shards, and pass them on.

use super::*;

#[test]
fn each_replica_syncs_and_watches_only_its_share_and_a_move_rewrites_nothing() {
    let test = Test::start();
    test.rule().put(mirror("a", ""));
    let replicas = BTreeMap::from(["a", "b", "c"].map(|name| (name, replica(test.host(), name, 3).start())));
    let holders = wait_for_even_shares(&test, 3, &["a", "b", "c"]);
    let mark = test.mark();
    let parents = create_parents(&test, 3, 2);

    let offline = Offline::new().env("KUBECONFIG", test.kubeconfig());
    let status = || offline.run(["status", "--check", "--namespace", &test.host_namespace, "-o", "json"]).json();
    let shown = status()["host"]["shards"].take();
    assert_eq!(shown[1], json!({"shard": 1, "firstBucket": 21, "lastBucket": 41, "holder": holders[1]}));
    for (shard, names) in parents.iter().enumerate() {
        let holder = &replicas[holders[shard].as_str()];
        let cached = [r#"{resource="widgets.test.example.com"} 2"#, &format!(r#"shard_held{{shard="{shard}"}} 1"#)];
        test.eventually(
            "the metrics",
            || holder.http_get("/metrics").1,
            |text| cached.iter().all(|it| text.contains(it)),
        );
        for name in names {
            let bucket = bucket_of(WIDGET, test.namespace(), name).to_string();
            assert_eq!(test.get(CONFIG_MAP.named(name))["metadata"]["labels"][BUCKET_LABEL], bucket);
            let syncers = replicas.iter().filter(|(_, host)| host.log().contains(&format!("sync {name} after")));
            assert!(syncers.map(|(name, _)| *name).eq([holders[shard].as_str()]));
        }
    }
    // A finalizer, a child and a status, as without shards.
    let requests = test.requests_since(mark);
    let for_parents = requests.iter().filter(|it| it.namespace == test.namespace() && !it.name.is_empty());
    assert_eq!(for_parents.count(), 3 * 6);
    let everything = test.requests_since(Mark::START);
    let mut child_watches = everything.iter().filter(|it| it.verb == "watch" && it.uri.contains("managed-by"));
    assert!(child_watches.clone().count() >= 3 && child_watches.all(|watch| watch.uri.contains("bucket")));

    // The leader leaves too, and its successor keeps the layout.
    let mark = test.mark();
    let (leader, _) = replicas.iter().find(|(_, host)| host.gauge("leader") == 1).unwrap();
    assert!(replicas[leader].terminate().success());
    let staying: Vec<&str> = replicas.keys().copied().filter(|name| name != leader).collect();
    let new_holders = wait_for_even_shares(&test, 3, &staying);
    for (shard, names) in parents.iter().enumerate() {
        assert!(holders[shard] == *leader || holders[shard] == new_holders[shard]);
        sync_now(&test, &replicas[new_holders[shard].as_str()], WIDGET.named(&names[0]));
    }
    assert_eq!(test.object_writes_since(mark), NO_WRITES);
    let is_replicas = |name: &&String| name.starts_with("wasmcontroller-replica-");
    assert_eq!(test.in_namespace(&test.host_namespace).names(LEASE).iter().filter(is_replicas).count(), 2);

    staying.iter().for_each(|name| assert!(replicas[name].terminate().success()));
    let stopped = offline.run(["status", "--check", "--namespace", &test.host_namespace]);
    assert!(stopped.code == Some(1) && stopped.stdout.contains("none, so its parents are not synced"), "{stopped:?}");
}

#[test]
fn a_holder_that_cannot_renew_starts_nothing_more_and_its_late_write_undoes_nothing() {
    let (test, service) = (Test::start(), Service::start());
    let endpoints = format!("{CONFIG_MAPS}\nendpoints: {{dns: {{url: '{}'}}}}", service.url());
    let body = "return {children: [configMap(name, spec)],
        requests: spec.v === 'stale' ? [{name: 'put', endpoint: 'dns', method: 'PUT', path: 'records/stale', json: {}}] : []}";
    test.rule().put(controller(&widget_rule(&endpoints), body));
    let proxy = test.proxy();
    let old = replica(test.host().through(&proxy), "old", 1).args([service.allow_flag()]).start();
    let parents = create_parents(&test, 1, 1);
    let (parent, child) = (WIDGET.named(&parents[0][0]), CONFIG_MAP.named(&parents[0][0]));
    let _new = replica(test.host(), "new", 1).args([service.allow_flag()]).start();

    // It also hears of no later edit, so it would go on to send the request.
    let write_under_way = proxy.inject(Action::HoldRequest, writes_to("configmaps"));
    test.merge_patch(&parent, "spec: {v: stale}");
    let late = write_under_way.wait_for_hit();
    proxy.inject(Action::HoldEvents, |_| true);
    proxy.inject(Action::HoldRequest, |request| request.resource == "leases");
    let later_writes = proxy.inject(Action::HoldRequest, |request| request.is_write() && request.resource != "leases");
    test.merge_patch(&parent, "spec: {v: '2'}");
    test.wait_for_match(&child, "data: {v: '2'}");
    assert!(old.log().contains("lost shard 0"));

    let path = format!("{}?{}", late.path, late.query);
    let delivered =
        test.request("PATCH", &path, &[("content-type", "application/apply-patch+yaml")], late.body.to_string());
    assert_eq!(delivered.code, 409);
    assert_eq!((write_under_way.hits().len(), later_writes.hits().len(), service.writes().len()), (1, 0, 0));
}

#[test]
fn a_replica_whose_watches_lag_takes_a_shard_with_the_latest_instruction_and_objects() {
    let test = Test::start();
    let proxy = test.proxy();
    test.rule().put(mirror("a", "deleteGuard: {count: 1, percent: 0}"));
    let leader = replica(test.host(), "leader", 2).start();
    let parents = create_parents(&test, 2, 2);
    let running = test.rule().wait_for("Running");
    let lagging = replica(test.host().through(&proxy), "lagging", 2).start();
    wait_for_even_shares(&test, 2, &["leader", "lagging"]);
    edit_all(&test, &parents, "2");
    let third = replica(test.host(), "third", 2).start();
    test.eventually("a third replica", || third.http_get("/readyz").0, |code| *code == 200);

    // Only the watch of the rules lags. The replica still has the first revision, and an instruction to run it.
    let is_of_rules = |watch: &Request| watch.resource == "configmaps" && watch.namespace.starts_with("host-");
    let lag = proxy.inject(Action::HoldEvents, is_of_rules);
    let shard = holders(&test, 2).iter().position(|holder| holder == "leader").unwrap();
    test.rule().put(mirror("b", "deleteGuard: {count: 1, percent: 0}"));
    test.rule().wait_for_new_revision(&running);
    parents[shard].iter().for_each(|name| drop(test.wait_for_match(CONFIG_MAP.named(name), "data: {version: b}")));

    let mark = test.mark();
    assert!(third.terminate().success() && leader.terminate().success());
    wait_for_even_shares(&test, 2, &["lagging"]);
    sync_now(&test, &lagging, WIDGET.named(&parents[shard][0]));
    let writes = test.object_writes_since(mark);
    assert!(writes.iter().all(|write| !parents[shard].contains(&write.name)), "{writes:?}");
    lag.release();
}

#[test]
fn a_replica_that_takes_a_shard_looks_up_nothing_older_than_the_last_holder_did() {
    let test = Test::start();
    let proxy = test.proxy();
    let rule = widget_rule(&format!("{CONFIG_MAPS}\nreads: [{{apiVersion: v1, kind: Secret}}]"));
    test.rule()
        .put(controller(&rule, "return {children: cluster.list('v1', 'Secret').map(() => configMap(name, {}))}"));
    let leaving = replica(test.host(), "leaving", 2).start();
    let lagging = replica(test.host().through(&proxy), "lagging", 2).start();
    let holders = wait_for_even_shares(&test, 2, &["leaving", "lagging"]);
    let parents = create_parents(&test, 2, 1);
    let moving = &parents[holders.iter().position(|holder| holder == "leaving").unwrap()][0];

    let lag = proxy.inject(Action::HoldEvents, |watch| watch.resource == "secrets");
    test.apply(SECRET.object("shared", ""));
    let child = test.wait_for(CONFIG_MAP.named(moving));
    assert!(leaving.terminate().success());
    sync_now(&test, &lagging, WIDGET.named(moving));
    assert_eq!(test.find(&child).as_ref().map(uid), Some(uid(&child)));
    lag.release();
}

#[test]
fn a_late_instruction_or_report_does_not_replace_a_later_one() {
    let test = Test::start();
    let proxy = test.proxy();
    test.rule().put(mirror("a", ""));
    let old = replica(test.host().through(&proxy), "old", 1).start();
    let parents = create_parents(&test, 1, 1);
    let annotations = || test.get(test.rule().status_config_map())["metadata"]["annotations"].take();
    test.eventually("a report", annotations, |stored| stored.to_string().contains("shard-report"));

    let is_annotation = |request: &Request| request.is_write() && request.body.to_string().contains("~1shard-");
    let writes_under_way = proxy.inject(Action::HoldRequest, is_annotation);
    test.rule().put(mirror("b", ""));
    let late = writes_under_way.wait_for_hit();
    assert!(old.terminate().success());
    let _new = replica(test.host(), "new", 1).start();
    test.wait_for_match(CONFIG_MAP.named(&parents[0][0]), "data: {version: b}");

    let path = format!("{}?{}", late.path, late.query);
    let content_type = [("content-type", "application/json-patch+json")];
    assert_eq!(test.request("PATCH", &path, &content_type, late.body.to_string()).code, 422);
}

#[test]
fn a_child_that_lost_its_bucket_while_nobody_watched_keeps_what_the_hook_generated() {
    let test = Test::start();
    let body = "const stored = children['ConfigMap.v1']?.[name];
        return {children: [configMap(name, {password: stored?.data.password ?? String(Math.random())})]}";
    test.rule().put(controller(&widget_rule(CONFIG_MAPS), body));
    let host = replica(test.host(), "a", 2).start();
    let parents = create_parents(&test, 2, 1);
    let children = [0, 1].map(|shard| test.get(CONFIG_MAP.named(&parents[shard][0])));
    assert!(host.terminate().success());

    // One label is removed. The other names a bucket of the other shard, as after a restore into another namespace.
    test.merge_patch(&children[0], json!({"metadata": {"labels": {BUCKET_LABEL: null}}}));
    test.merge_patch(&children[1], json!({"metadata": {"labels": {BUCKET_LABEL: "0"}}}));
    let host = replica(test.host(), "a", 2).start();
    for child in &children {
        test.wait_for_match(child, json!({"metadata": {"labels": child["metadata"]["labels"]}}));
        sync_now(&test, &host, WIDGET.named(&Ref::from(child).name));
        assert_eq!((uid(&test.get(child)), &test.get(child)["data"]), (uid(child), &child["data"]));
    }

    // The hook returns no child from now on, so only the leader can show this one to its shard.
    assert!(host.terminate().success());
    test.merge_patch(&children[1], json!({"metadata": {"labels": {BUCKET_LABEL: "0"}}}));
    test.rule().put(controller(&widget_rule(CONFIG_MAPS), "return {children: []}"));
    let _host = replica(test.host(), "a", 2).start();
    test.wait_until_gone(&children[1]);
}
