//! `deleteGuard.window`: a Secret that every parent reads is deleted, and not all of their children go.

use super::*;

const PARENTS: usize = 12;
const THRESHOLD: usize = 3;

fn mirroring(approve: &str) -> Files {
    let guard = format!("deleteGuard: {{count: {THRESHOLD}, percent: 0, window: 3s{approve}}}");
    let rule = widget_rule(&format!("{CONFIG_MAPS}\nreads: [{{apiVersion: v1, kind: Secret}}]\n{guard}"));
    controller(&rule, "return {children: cluster.get('v1', 'Secret', spec.secret) ? [configMap(name, {})] : []}")
}

fn parent(number: usize) -> Ref {
    WIDGET.named(&format!("w{number}"))
}

fn wait_for_children(test: &Test, count: usize) {
    test.eventually("the children", || test.names(CONFIG_MAP), |names| names.len() == count);
}

fn start() -> (Test, Host) {
    let test = Test::start();
    let host = test.run(mirroring(""));
    test.apply(SECRET.object("shared", ""));
    for number in 0..PARENTS {
        test.apply(WIDGET.object(&parent(number).name, "spec: {secret: shared}"));
    }
    for number in 0..PARENTS {
        wait_for_condition(&test, parent(number), "Ready", "True");
        // Until the sync that shows the hook its child, a delete would count as following from the parent's creation.
        let syncs = || host.log().matches(&format!("hook: sync w{number} after")).count();
        test.eventually("a second sync", syncs, |count| *count >= 2);
    }
    (test, host)
}

/// Returns the hold's id once every parent has been synced.
fn delete_secret(test: &Test) -> String {
    test.delete(SECRET.named("shared"));
    let message = test.rule().wait_for("Held").message;
    let held = || test.list(WIDGET).iter().filter(|it| condition(it, "Synced")["reason"] == "DeleteFailed").count();
    test.eventually("the held parents", held, |held| *held == PARENTS - THRESHOLD);
    wait_for_children(test, PARENTS - THRESHOLD);
    message.split('"').nth(1).unwrap().to_owned()
}

#[test]
fn the_hold_survives_a_restart_and_edits_and_ends_when_the_secret_is_back() {
    let (test, mut host) = start();
    let id = delete_secret(&test);
    let mark = test.mark();
    let set_paused = |value: &str| format!("metadata: {{annotations: {{wasmcontroller.dev/paused: '{value}'}}}}");
    test.merge_patch(test.rule().config_map(), set_paused("true").as_str());
    test.rule().wait_for_message("nothing is synced until");
    host.restart();
    host.wait_for_log("Held");
    test.wait_until_quiet(std::time::Duration::from_secs(2));
    test.merge_patch(test.rule().config_map(), set_paused("false").as_str());
    for number in 0..PARENTS {
        sync_now(&test, &host, parent(number));
    }
    assert_eq!(deletes_since(&test, mark), NO_WRITES);
    assert!(test.rule().wait_for("Held").message.contains(&id));

    test.apply(SECRET.object("other", ""));
    let new = test.apply(WIDGET.object("new", "spec: {secret: other}"));
    test.wait_for(CONFIG_MAP.named("new"));
    test.merge_patch(&new, "spec: {secret: absent}");
    test.wait_for_event(&new, |event| event.reason == "ChildDeleted" && event.message == "deleted ConfigMap new");

    test.apply(SECRET.object("shared", ""));
    test.rule().wait_for("Running");
    wait_for_children(&test, PARENTS);
}

#[test]
fn an_approval_lets_the_held_deletes_go() {
    let (test, _host) = start();
    let id = delete_secret(&test);
    test.rule().put(mirroring(&format!(", approve: '{id}'")));
    wait_for_children(&test, 0);
    test.rule().wait_for("Running");
    assert_eq!(
        test.get(test.rule().status_config_map())["metadata"]["annotations"]["wasmcontroller.dev/window-hold"],
        Value::Null
    );
}

#[test]
fn edits_of_the_parents_are_not_counted() {
    let (test, host) = start();
    for number in 0..PARENTS {
        test.merge_patch(parent(number), "spec: {secret: absent}");
    }
    wait_for_children(&test, 0);
    assert!(!host.log().contains("Held"), "{}", host.log());
}
