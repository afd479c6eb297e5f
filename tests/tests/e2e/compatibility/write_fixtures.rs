//! Has a release's binary write the fixtures of the upgrade test. docs/compatibility.md gives the command.

use std::{fs, path::Path};

use wasmcontroller_tests::*;

use super::{backup, scenario::*};
use crate::host::{deployment, wait_for_condition};

#[test]
#[ignore = "writes a release's fixtures, and is run once for each release"]
fn write_the_fixtures_of_a_release() {
    let release = Release::to_write().expect("WASMCONTROLLER_WRITE_RELEASE names a folder under tests/");
    let (test, shop) = start_cluster();
    let recordings = test.dir().join("recordings");
    let host = test.host().args(["--record-all".as_ref(), "--record".as_ref(), recordings.as_os_str()]).start();
    for rule in RULES {
        let packed = Offline::new().run(["pack".as_ref(), release.path("controllers").join(rule).as_os_str()]);
        test.in_namespace(&test.host_namespace).apply(packed.succeeds());
        test.rule_named(rule).wait_for("Running");
    }

    make_an_app_with_a_history(&test, &shop);
    make_an_app_that_is_finalizing(&shop);
    shop.apply(APP.object("invalid", "spec: {}"));
    wait_for_condition(&shop, APP.named("invalid"), "Synced", "Rejected");
    start_rollouts(&shop);
    decorate_a_deployment(&shop);
    cause_a_hold(&test, &shop);
    sync_every_parent(&shop, &host);
    assert!(host.terminate().success());

    release.write("stored/objects.jsonl", backup::save(&test));
    keep_two_recordings(&release, &recordings);
    Offline::new().run(["test".as_ref(), "--update".as_ref(), release.path("controllers/app").as_os_str()]).succeeds();
}

/// The App `a` has been edited, shares fields with other managers, and has a child of a kind that its rule has dropped.
fn make_an_app_with_a_history(test: &Test, shop: &Api) {
    const ROLES: &str = "children:\n  - {apiVersion: rbac.authorization.k8s.io/v1, kind: Role}\n";
    const CONFIG: &str = "config: {withRole: true}\n";
    let (rule, app) = (test.rule_named("app"), APP.named("a"));
    let first_revision = rule.status().unwrap();
    edit_rule(test, "app", |rule| rule.replace("children:\n", ROLES) + CONFIG);
    let with_roles = rule.wait_for_new_revision(&first_revision);

    shop.apply(SECRET.object("licence", "stringData: {key: not-a-real-key}"));
    shop.as_manager("installer").apply(SERVICE_ACCOUNT.object("a", "metadata: {labels: {installed: by-hand}}"));
    shop.apply(APP.object("a", "spec: {text: one}"));
    shop.wait_for(ROLE.named("a"));
    shop.wait_for(DEPLOYMENT.named("a"));
    shop.as_manager("autoscaler").merge_patch(DEPLOYMENT.named("a"), "spec: {replicas: 3}");
    make_deployment_ready(shop, "a");
    wait_for_condition(shop, &app, "Ready", "True");

    edit_rule(test, "app", |rule| rule.replace(ROLES, "children:\n").replace(CONFIG, ""));
    rule.wait_for_new_revision(&with_roles);

    let auditor = shop.as_manager("auditor");
    auditor.merge_patch(CONFIG_MAP.named("a-in-place"), "data: {audited: 'yes'}");
    let mut conditions = shop.get(&app)["status"]["conditions"].take();
    conditions.as_array_mut().unwrap().push(json!({"type": "Audited", "status": "True"}));
    auditor.patch_status(&app, json!({"conditions": conditions}));

    shop.apply(APP.object("a", "spec: {text: two}"));
    wait_for_condition(shop, &app, "Ready", "True");
}

/// The App `leaving` is deleted, and waits for a Pod that its `finalize` made.
fn make_an_app_that_is_finalizing(shop: &Api) {
    let app = shop.apply(APP.object("leaving", "spec: {text: one}"));
    wait_for_condition(shop, &app, "Ready", "WaitingForChildren");
    shop.delete(&app);
    shop.wait_for(POD.named("leaving-backup"));
    wait_for_condition(shop, &app, "Ready", "Finalizing");
}

/// In each fleet the first Pod has the new image and is not ready, so the other two still have the old one.
fn start_rollouts(shop: &Api) {
    for (kind, name) in FLEETS {
        let fleet = shop.apply(kind.object(name, "spec: {image: old}"));
        for number in 0..3 {
            make_pod_ready(shop, &format!("{name}-{number}"), "old");
        }
        wait_for_condition(shop, &fleet, "Ready", "True");
        shop.apply(kind.object(name, "spec: {image: new}"));
        shop.wait_for_match(POD.named(&format!("{name}-0")), "spec: {containers: [{image: new}]}");
        wait_for_condition(shop, &fleet, "Updated", "RolloutWaiting");
    }
}

fn decorate_a_deployment(shop: &Api) {
    let mut web = deployment("web", "{}");
    web["metadata"]["labels"] = json!({"decorate": "true", "team": "red"});
    shop.apply(&web);
    shop.wait_for_match(&web, "spec: {template: {metadata: {annotations: {owner: red}}}}");
}

/// A revision that would delete three of four pages is held.
fn cause_a_hold(test: &Test, shop: &Api) {
    let book = shop.apply(BOOK.object("manual", "spec: {pages: 4}"));
    wait_for_condition(shop, &book, "Ready", "True");
    edit_rule(test, "book", |rule| format!("{rule}config: {{fewer: 3}}\n"));
    test.rule_named("book").wait_for("Held");
    // Now it would delete only one, which the guard allows. So only a host that reads the stored hold stays held.
    shop.apply(BOOK.object("manual", "spec: {pages: 6}"));
}

/// Keeps the first call that succeeded and the first that was rejected, with the module that `replay` needs.
fn keep_two_recordings(release: &Release, recordings: &Path) {
    let sorted_entries = |folder: &Path| {
        let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths
    };
    let is_of_app = |folder: &Path| folder.file_name().unwrap().to_str().unwrap().starts_with("app.");
    let folder = sorted_entries(recordings).into_iter().find(|folder| is_of_app(folder)).unwrap();
    release.write("stored/recordings/module", fs::read(folder.join("module")).unwrap());

    let files = sorted_entries(&folder).into_iter().filter(|file| file.extension().is_some_and(|it| it == "json"));
    let texts: Vec<String> = files.map(|file| fs::read_to_string(file).unwrap()).collect();
    for (name, ending) in [("synced", "response"), ("rejected", "reject")] {
        let ends_so = |text: &&String| serde_json::from_str::<Value>(text).unwrap()["result"][ending].is_string();
        release.write(format!("stored/recordings/{name}.json"), texts.iter().find(ends_so).unwrap());
    }
}
