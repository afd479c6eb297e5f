//! Today's host takes over a cluster as a release left it. It rewrites nothing, and carries on with the work.

use wasmcontroller_tests::*;

use super::{backup, scenario::*};
use crate::host::{NO_WRITES, uid, wait_for_condition};

#[test]
fn an_upgrade_rewrites_nothing_and_carries_on() {
    for release in Release::all() {
        eprintln!("upgrading from {}", release.name);
        let (test, shop) = start_cluster();
        backup::restore(&test, &release.read("stored/objects.jsonl"));

        let _host = start_host_and_check_that_it_rewrites_nothing(&test, &shop);
        carry_on(&test, &shop);
    }
}

#[test]
fn turning_sharding_on_and_off_over_a_releases_children_only_labels_them() {
    for release in Release::all() {
        let (test, shop) = start_cluster();
        backup::restore(&test, &release.read("stored/objects.jsonl"));
        let run = |flag: &str| {
            let (mark, host) = (test.mark(), test.host().args([flag]).start());
            host.wait_for_log("Held");
            sync_every_parent(&shop, &host);
            (test.object_writes_since(mark), host)
        };

        let (writes, sharded) = run("--shards=3");
        let is_label = |write: &Audited| write.verb == "patch" && write.uri.ends_with("fieldManager=wasmcontroller");
        assert!(writes.len() > 10 && writes.iter().all(is_label), "{writes:?}");
        assert!(sharded.terminate().success());
        let (writes, alone) = run("--leader-elect");
        assert_eq!(writes, NO_WRITES);
        assert!(alone.terminate().success());
        let (writes, _sharded) = run("--shards=2");
        assert_eq!(writes, NO_WRITES);
        carry_on(&test, &shop);
    }
}

fn carry_on(test: &Test, shop: &Api) {
    approve_the_hold(test, shop);
    edit_an_app(shop);
    finish_the_rollouts(test, shop);
    edit_and_unselect_the_decorated_deployment(shop);
    finalize_the_apps(shop);
    remove_a_rule(test, shop);
}

/// Without it, the upgrade test could pass on fixtures that leave out some of what a host stores.
#[test]
fn the_fixtures_have_every_mark() {
    let marks = [
        "foreign-conditions.wasmcontroller.dev/app",
        "rules.wasmcontroller.dev/release-parents",
        "wasmcontroller.dev/app",
        "wasmcontroller.dev/deletion",
        "wasmcontroller.dev/hash",
        "wasmcontroller.dev/hold",
        "wasmcontroller.dev/installed-by",
        "wasmcontroller.dev/made-while-finalizing",
        "wasmcontroller.dev/managed-by",
        "wasmcontroller.dev/members",
        "wasmcontroller.dev/parent",
        "wasmcontroller.dev/reach",
        "wasmcontroller.dev/rule",
        "wasmcontroller.dev/status-of",
        "wasmcontroller.dev/update",
        "wasmcontroller.dev/wave",
        "wasmcontroller/app",
    ];
    for release in Release::all() {
        let objects = release.read("stored/objects.jsonl");
        for mark in marks {
            assert!(objects.contains(&format!("{mark:?}")), "no object of {} has {mark}", release.name);
        }
    }
}

fn start_host_and_check_that_it_rewrites_nothing(test: &Test, shop: &Api) -> Host {
    let statuses_before = RULES.map(|rule| status_without_message(test, rule));
    let mark = test.mark();
    let host = test.host().start();
    host.wait_for_log("Held");
    sync_every_parent(shop, &host);

    // A rule's status is rewritten if its message has been reworded. The rest of it is compared below. A rule that
    // has no accepted copy gets one.
    let is_report = |write: &Audited| {
        let is_hosts_own = write.name.ends_with(".status") || write.name.ends_with(".accepted");
        write.resource == "events" || (write.namespace == test.host_namespace && is_hosts_own)
    };
    let writes: Vec<Audited> = test.writes_since(mark).into_iter().filter(|write| !is_report(write)).collect();
    assert_eq!(writes, NO_WRITES);
    assert_eq!(RULES.map(|rule| status_without_message(test, rule)), statuses_before);
    host
}

fn status_without_message(test: &Test, rule: &str) -> Value {
    let status = test.get(test.rule_named(rule).status_config_map());
    let (data, annotations) = (&status["data"], &status["metadata"]["annotations"]);
    json!({"state": data["state"], "revision": data["revision"], "annotations": annotations})
}

fn approve_the_hold(test: &Test, shop: &Api) {
    let rule = test.rule_named("book");
    assert_eq!(rule.status().unwrap().state, "Held");
    let status = test.get(rule.status_config_map());
    let id = yaml(status["metadata"]["annotations"]["wasmcontroller.dev/hold"].as_str().unwrap())["revision"].take();

    edit_rule(test, "book", |rule| rule.replace("{count: 1}", &format!("{{count: 1, approve: {id}}}")));
    assert_eq!(rule.wait_for("Running").revision, id);
    shop.wait_until_gone(CONFIG_MAP.named("page-3"));
    shop.get(CONFIG_MAP.named("page-2"));
}

fn edit_an_app(shop: &Api) {
    let [in_place, recreate, on_delete] =
        ["a-in-place", "a-recreate", "a-on-delete"].map(|name| shop.get(CONFIG_MAP.named(name)));
    let secret = shop.get(SECRET.named("a"));

    let app = shop.apply(APP.object("a", "spec: {text: three}"));
    wait_for_condition(shop, &app, "Ready", "True");
    shop.wait_for_match(&app, "{metadata: {labels: {text-length: '5'}}, status: {text: three}}");
    assert_eq!(uid(&shop.wait_for_match(&in_place, "data: {text: three}")), uid(&in_place));
    assert_eq!(shop.wait_for_replacement(&recreate)["data"]["text"], "three");
    assert_eq!(shop.get(&on_delete), on_delete);
    shop.wait_for_match(CONFIG_MAP.named("a-second-wave"), "data: {text: three}");
    shop.wait_for_match(CONFIG_MAP.named("a-elsewhere").in_namespace("shared"), "data: {text: three}");

    // What was set once, or by another manager, stays.
    let new_secret = shop.wait_until(&secret, |now| now["data"]["text"] != secret["data"]["text"]);
    assert_eq!(new_secret["data"]["password"], secret["data"]["password"]);
    assert_eq!(shop.get(DEPLOYMENT.named("a"))["spec"]["replicas"], 3);
    assert_eq!(shop.get(&in_place)["data"]["audited"], "yes");
    wait_for_condition(shop, &app, "Audited", "True");

    shop.as_manager("kubectl").merge_patch(SERVICE.named("a"), "spec: {selector: {app: drifted}}");
    shop.wait_for_match(SERVICE.named("a"), "spec: {selector: {app: a}}");
}

fn finish_the_rollouts(test: &Test, shop: &Api) {
    for (kind, name) in FLEETS {
        let pod = |number: usize| format!("{name}-{number}");
        // Only the stored ControllerRevision still has the old image.
        let last = shop.get(POD.named(&pod(2)));
        shop.delete(&last);
        assert_eq!(shop.wait_for_replacement(&last)["spec"]["containers"][0]["image"], "old");
        make_pod_ready(shop, &pod(2), "old");

        let second = shop.get(POD.named(&pod(1)));
        for number in 0..3 {
            make_pod_ready(shop, &pod(number), "new");
        }
        wait_for_condition(shop, kind.named(name), "Updated", "OnLatestRevision");
        let was_updated_in_place = uid(&shop.get(&second)) == uid(&second);
        assert_eq!(was_updated_in_place, kind == CLUSTER_FLEET);
    }
    for api in [shop, &test.in_namespace(&test.host_namespace)] {
        api.eventually("the old ControllerRevision to go", || api.names(CONTROLLER_REVISION), |left| left.len() == 1);
    }
}

fn edit_and_unselect_the_decorated_deployment(shop: &Api) {
    let web = DEPLOYMENT.named("web");
    // The host can remove the label only if it knows, from managedFields, that the release set it.
    shop.merge_patch(&web, "metadata: {labels: {team: null}}");
    shop.wait_for_match(&web, "{metadata: {labels: {owner: null}}, spec: {template: {metadata: {annotations: null}}}}");

    shop.merge_patch(&web, "metadata: {labels: {decorate: null}}");
    shop.wait_for_match(&web, "metadata: {finalizers: null}");
    assert_eq!(shop.find(CONFIG_MAP.named("web-owner")), None);
}

/// The release began to finalize `leaving`. Today's host does all of it for `a`.
fn finalize_the_apps(shop: &Api) {
    shop.delete(APP.named("a"));
    for name in ["leaving", "a"] {
        let child = |suffix: &str| CONFIG_MAP.named(&format!("{name}-{suffix}"));
        let backup = shop.wait_for(POD.named(&format!("{name}-backup")));
        let deleted_by_the_host = [
            Ref::from(&backup),
            child("after-finalize"),
            child("elsewhere").in_namespace("shared"),
            CLUSTER_ROLE.named(name),
        ];
        for child in &deleted_by_the_host {
            assert!(shop.find(child).is_some(), "{child} went before `finalize` had finished");
        }

        shop.patch_status(&backup, "phase: Succeeded");
        shop.wait_until_gone(APP.named(name));
        for child in &deleted_by_the_host {
            assert_eq!(shop.find(child), None, "{child} outlived its parent");
        }
        shop.wait_until_gone(child("in-place"));
        shop.get(child("never"));
    }
}

fn remove_a_rule(test: &Test, shop: &Api) {
    let rule = test.rule_named("app");
    rule.remove();
    test.wait_until_gone(rule.config_map());
    test.wait_until_gone(rule.status_config_map());
    assert_eq!(shop.get(APP.named("invalid"))["metadata"]["finalizers"], Value::Null);
}
