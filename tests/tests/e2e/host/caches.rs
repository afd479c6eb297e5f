//! A hook sees the truth, however late or broken the watches are, and whenever the host dies.

use super::*;

const JOBS: &str = "children: [{apiVersion: batch/v1, kind: Job}]";

fn through_proxy(test: &Test, files: Files) -> (Proxy, Host) {
    let proxy = test.proxy();
    test.rule().put(files);
    let host = test.host().through(&proxy).start();
    test.rule().wait_for("Running");
    (proxy, host)
}

fn creations(test: &Test, resource: &str) -> usize {
    test.object_writes_since(Mark::START).iter().filter(|write| write.resource == resource && write.code == 201).count()
}

/// Runs the spec's Job once: when it has finished, that goes in status and the Job is dropped.
fn run_once() -> Files {
    let body = "const done = status.done || !!children['Job.batch/v1'].j?.status?.succeeded;
        return {children: done ? [] : [spec.job], status: {done}, resyncAfterSeconds: 0.2}";
    controller(&widget_rule(JOBS), body)
}

fn wait_for_more_calls(test: &Test, host: &Host) {
    let calls = || host.log().matches("sync w after").count();
    let before = calls();
    test.eventually("more calls", calls, |calls| *calls >= before + 3);
}

#[test]
fn an_id_is_made_once_though_events_are_late_or_a_reply_is_lost() {
    for lose_reply in [false, true] {
        let test = Test::start();
        let body = "const id = status.id ?? `${Math.random()}`;
            return {children: [configMap('c', {id})], status: {id}, resyncAfterSeconds: 0.2}";
        let (proxy, host) = through_proxy(&test, controller(&widget_rule(CONFIG_MAPS), body));
        let first_write = proxy.inject_once(Action::HoldRequest, writes_to("configmaps"));
        respond(&test, "{}");
        first_write.wait_for_hit();
        proxy.inject(Action::HoldEvents, |request| watches_of("widgets")(request) || watches_of("configmaps")(request));
        if lose_reply {
            proxy.inject_once(Action::LoseReply, writes_to("widgets/status"));
        }
        first_write.release();

        wait_for_more_calls(&test, &host);
        assert_eq!(test.get(widget())["status"]["id"], test.get(CONFIG_MAP.named("c"))["data"]["id"]);
        assert_eq!(test.object_writes_since(Mark::START).iter().filter(|write| write.name == "c").count(), 1);
    }
}

#[test]
fn a_finished_job_does_not_run_again_when_only_the_parents_watch_is_late() {
    let test = Test::start();
    let (proxy, host) = through_proxy(&test, run_once());
    respond(&test, json!({"job": job("j", "a")}));
    let job = test.wait_for(JOB.named("j"));
    wait_until_synced(&test);

    proxy.inject(Action::HoldEvents, watches_of("widgets"));
    complete(&test, &job);
    test.wait_until_gone(&job);
    wait_for_more_calls(&test, &host);
    assert_eq!(creations(&test, "jobs"), 1);
}

#[test]
fn a_finished_job_does_not_run_again_when_the_host_is_killed_between_writes() {
    for moment in [Action::HoldRequest, Action::HoldReply] {
        let test = Test::start();
        let (proxy, mut host) = through_proxy(&test, run_once());
        respond(&test, json!({"job": job("j", "a")}));
        let job = test.wait_for(JOB.named("j"));
        wait_until_synced(&test);

        let first_write =
            proxy.inject_once(moment, |request| writes_to("widgets/status")(request) || writes_to("jobs")(request));
        complete(&test, &job);
        first_write.wait_for_hit();
        host.restart();
        test.wait_until_gone(&job);
        wait_for_more_calls(&test, &host);
        assert_eq!(creations(&test, "jobs"), 1);
    }
}

#[test]
fn a_deletion_is_seen_after_a_watch_stalls_or_expires() {
    let test = Test::start();
    let (proxy, _host) = through_proxy(&test, puppet(CONFIG_MAPS));
    want(&test, &[&config_map("c", "a: b")]);
    let child = test.wait_for(CONFIG_MAP.named("c"));

    proxy.stall_watches(watches_of("configmaps"));
    test.delete(&child);
    let child = test.wait_for_replacement(&child);

    proxy.stall_watches(watches_of("configmaps"));
    test.delete(&child);
    let expiry = proxy.inject_once(Action::Expire, watches_of("configmaps"));
    proxy.cut_watches(watches_of("configmaps"));
    expiry.wait_for_hit();
    test.wait_for_replacement(&child);
}

#[test]
fn no_hook_runs_before_its_caches_are_synced() {
    let test = Test::start();
    let (proxy, mut host) = through_proxy(&test, puppet(CONFIG_MAPS));
    want(&test, &[&config_map("c", "a: b")]);
    wait_until_synced(&test);

    let list = proxy.inject(Action::Answer(500), |request| {
        request.resource == "configmaps" && request.query.contains("managed-by")
    });
    host.restart();
    test.rule().wait_for_message("cannot list configmaps");
    assert!(!host.log().contains("sync w after"));
    list.release();
    host.wait_for_log("sync w after");
}

#[test]
fn memory_does_not_follow_unrelated_objects_and_rules_share_watches() {
    let test = Test::start_private();
    let rest = "children: [{apiVersion: v1, kind: Secret}]\nreads: [{apiVersion: v1, kind: Secret}]";
    let files = controller(
        &widget_rule(rest),
        "return {status: {size: cluster.get('v1', 'Secret', 's499')?.data.blob.length}}",
    );
    test.rule_named("$RULE-twin").put(&files);
    let (proxy, mut host) = through_proxy(&test, files);
    respond(&test, "{}");
    wait_until_synced(&test);
    test.rule_named("$RULE-twin").wait_for("Running");
    let watches = |resource| proxy.watches().iter().filter(|watch| watch.resource == resource).count();
    test.eventually(
        "one watch of parents, and one each of children and lookups",
        || (watches("widgets"), watches("secrets")),
        |open| *open == (1, 2),
    );
    host.restart();
    sync_now(&test, &host, widget());
    let before = host.peak_memory();

    let blob = "A".repeat(500 * 1024 / 3 * 4);
    let path = format!("/api/v1/namespaces/{}/secrets", test.namespace());
    for number in 0..500 {
        let secret = format!(r#"{{"metadata": {{"name": "s{number}"}}, "data": {{"blob": "{blob}"}}}}"#);
        let headers = [
            ("content-type", "application/json"),
            ("accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"),
        ];
        test.request("POST", &path, &headers, secret).ok();
    }
    test.wait_for_match(widget(), json!({"status": {"size": blob.len()}}));
    let watching = host.peak_memory();
    host.restart();
    sync_now(&test, &host, widget());
    let growth = watching.max(host.peak_memory()).saturating_sub(before) >> 20;
    assert!(growth < 50, "244 MiB of Secrets cost {growth} MiB");
}

#[test]
fn an_edit_goes_ahead_of_a_resync() {
    let test = Test::start();
    let files = |version: &str| {
        controller(
            &widget_rule(CONFIG_MAPS),
            &format!("return {{children: [configMap(name, {{...spec, version: '{version}'}})]}}"),
        )
    };
    let (proxy, _host) = through_proxy(&test, files("1"));
    let names: Vec<String> = (10..40).map(|number| format!("w{number}")).collect();
    names.iter().for_each(|name| drop(test.apply(WIDGET.object(name, "spec: {}"))));
    names.iter().for_each(|name| drop(wait_for_condition(&test, WIDGET.named(name), "Synced", "True")));

    let resync = proxy.inject(Action::HoldRequest, |request| {
        writes_to("configmaps")(request) && request.body["data"]["edited"].is_null()
    });
    test.rule().put(files("2"));
    resync.wait_for_hit();
    test.apply(WIDGET.object("w39", "spec: {edited: 'yes'}"));
    test.wait_for_match(CONFIG_MAP.named("w39"), "data: {edited: 'yes', version: '2'}");
    assert!(resync.hits().len() <= 8);
    resync.release();
    names.iter().for_each(|name| drop(test.wait_for_match(CONFIG_MAP.named(name), "data: {version: '2'}")));
}

#[test]
fn an_edit_made_while_no_host_ran_goes_ahead_of_the_other_parents() {
    let test = Test::start();
    let files = controller(&widget_rule(CONFIG_MAPS), "return {children: [configMap(name, spec)]}");
    let (proxy, mut host) = through_proxy(&test, files);
    let names: Vec<String> = (10..40).map(|number| format!("w{number}")).collect();
    names.iter().for_each(|name| drop(test.apply(WIDGET.object(name, "spec: {}"))));
    names.iter().for_each(|name| drop(wait_for_condition(&test, WIDGET.named(name), "Synced", "True")));
    host.kill();

    // Each of the others then has a write to make, and none of those ends.
    names.iter().for_each(|name| test.delete(CONFIG_MAP.named(name)));
    proxy.inject(Action::HoldRequest, |it| writes_to("configmaps")(it) && it.body["data"]["edited"].is_null());
    for name in &names[26..] {
        test.apply(WIDGET.object(name, "spec: {edited: 'yes'}"));
    }
    host.restart();
    names[26..].iter().for_each(|name| drop(test.wait_for(CONFIG_MAP.named(name))));
}

/// 30 parents that exist before the host starts, so that their first syncs are routine work.
fn backlog(test: &Test) -> (Files, Vec<String>) {
    let body = "const seen = Object.keys(children['ConfigMap.v1']).length;
        return {children: [configMap(name, spec)], status: {seen}}";
    let names: Vec<String> = (10..40).map(|number| format!("w{number}")).collect();
    names.iter().for_each(|name| drop(test.apply(WIDGET.object(name, "spec: {}"))));
    (controller(&widget_rule(CONFIG_MAPS), body), names)
}

#[test]
fn the_echo_of_routine_work_waits_its_turn_and_then_runs() {
    let test = Test::start();
    let ((files, names), proxy) = (backlog(&test), test.proxy());
    let rest =
        proxy.inject(Action::HoldRequest, |it| writes_to("configmaps")(it) && it.body["metadata"]["name"] != "w10");
    test.rule().put(files);
    let _host = test.host().through(&proxy).start();
    test.eventually("routine work to fill its places", || rest.hits().len(), |held| *held == 8);

    // A change that comes after the echo is done before it.
    let edited = proxy.inject(Action::HoldRequest, |it| it.body["data"]["edited"] == "yes");
    test.apply(WIDGET.object("w39", "spec: {edited: 'yes'}"));
    test.eventually("the edit's write", || rest.hits().len() + edited.hits().len(), |held| *held > 8);
    assert_eq!(test.get(WIDGET.named("w10"))["status"]["seen"], 0);

    rest.release();
    edited.release();
    names.iter().for_each(|name| drop(test.wait_for_match(WIDGET.named(name), "status: {seen: 1}")));
}

#[test]
fn an_edit_during_routine_work_on_its_parent_still_goes_first() {
    let test = Test::start();
    let ((files, _), proxy) = (backlog(&test), test.proxy());
    let rest =
        proxy.inject(Action::HoldRequest, |it| writes_to("configmaps")(it) && it.body["metadata"]["name"] != "w10");
    let first = proxy.inject(Action::HoldReply, |it| writes_to("widgets")(it) && it.body["metadata"]["name"] == "w10");
    test.rule().put(files);
    let _host = test.host().through(&proxy).start();
    test.wait_for_match(WIDGET.named("w10"), "status: {seen: 0}");

    test.apply(WIDGET.object("w10", "spec: {edited: 'yes'}"));
    // Events come in order, so once this one has had its effect, the host has heard of the edit.
    test.apply(WIDGET.object("w39", "spec: {edited: 'yes'}"));
    test.eventually(
        "the later edit's write",
        || rest.hits(),
        |hits| hits.iter().any(|it| it.body["data"]["edited"] == "yes"),
    );
    first.release();
    test.wait_for_match(CONFIG_MAP.named("w10"), "data: {edited: 'yes'}");
}

#[test]
fn a_change_that_routine_work_meets_as_a_conflict_still_goes_first() {
    let files = |version: &str| {
        let body = format!(
            "const metadata = {{name, labels: {{version: '{version}'}}}}, job = children['Job.batch/v1'][name];
             const template = {{spec: {{restartPolicy: 'Never', containers: [{{name: 'a', image: 'a'}}]}}}};
             const child = {{apiVersion: 'batch/v1', kind: 'Job', metadata, spec: {{template}}}};
             return {{children: [child], status: {{active: job ? job.status.active ?? 0 : -1}}}}"
        );
        controller(&widget_rule(JOBS), &body)
    };
    let test = Test::start();
    let (_, names) = backlog(&test);
    let (proxy, host) = through_proxy(&test, files("old"));
    names.iter().for_each(|name| drop(test.wait_for_match(WIDGET.named(name), "status: {active: 0}")));
    host.terminate();

    let hold = |first: bool| {
        proxy.inject(Action::HoldRequest, move |it| {
            writes_to("jobs")(it) && (it.body["metadata"]["name"] == "w10") == first
        })
    };
    let (first, rest) = (hold(true), hold(false));
    test.rule().put(files("new"));
    let _host = test.host().through(&proxy).start();
    test.eventually("the first update", || first.hits().len(), |held| *held == 1);
    test.patch_status(JOB.named("w10"), "{active: 1}");
    first.release();

    test.wait_for_match(WIDGET.named("w10"), "status: {active: 1}");
    assert!(rest.hits().len() <= 8, "the change waited for the backlog");
}

#[test]
fn sigterm_finishes_the_writes_under_way() {
    let test = Test::start();
    let (proxy, host) = through_proxy(&test, puppet(CONFIG_MAPS));
    let write = proxy.inject_once(Action::HoldRequest, writes_to("configmaps"));
    respond(&test, json!({"children": [config_map("c", "a: b")], "status": {"done": true}}));
    write.wait_for_hit();
    host.signal(Signal::TERM);
    host.wait_for_log("stopping");
    write.release();
    assert!(host.wait_for_exit().success());
    assert_eq!(test.get(widget())["status"]["done"], true);
}
