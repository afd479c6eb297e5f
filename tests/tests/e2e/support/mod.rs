//! The support library itself: a test is only as true as its instruments.

mod host;
mod proxy;

use std::{fs, process::Command};

use wasmcontroller_tests::*;

/// kubectl, standing in for a host.
fn kubectl(test: &Test, kubeconfig: &std::path::Path, args: &str) -> Command {
    let mut command = test.control_plane().kubectl().unwrap();
    command.env("KUBECONFIG", kubeconfig).args(test.expand(args).split(' '));
    command
}

fn as_user(test: &Test, args: &str) -> bool {
    kubectl(test, &test.kubeconfig(), args).output().unwrap().status.success()
}

#[test]
fn the_garbage_collector_knows_the_shared_kinds_and_learns_new_ones() {
    let test = Test::start();
    let gadget = test.install_crd(test.crd("Gadget"));
    test.refresh_garbage_collector();
    for (kind, child_kind) in [(WIDGET, gadget), (CLUSTER_WIDGET, WIDGET), (gadget, CLAIM)] {
        let parent = test.apply(kind.object("$NAMESPACE", ""));
        let mut child =
            child_kind.object("child", "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}");
        child["metadata"]["ownerReferences"] = json!([owner_reference(&parent)]);
        let child = test.apply(child);
        test.delete_with(&parent, Propagation::Foreground);
        test.wait_until_gone(&parent);
        assert_eq!(test.find(&child), None);
    }
}

#[test]
fn the_audit_log_shows_only_this_users_requests_since_the_mark() {
    let (test, other) = (Test::start(), Test::start());
    assert!(as_user(&test, "-n $NAMESPACE create configmap before"));
    let mark = test.mark();
    test.apply(CONFIG_MAP.object("by-the-test", ""));
    assert!(as_user(&other, "-n $NAMESPACE create configmap by-another"));
    assert!(as_user(&test, "-n $NAMESPACE create configmap dry --dry-run=server"));
    assert!(as_user(&test, "-n $HOST_NAMESPACE create configmap home"));
    assert!(!as_user(&test, "-n $NAMESPACE create configmap before"));

    assert_eq!(test.writes_since(mark), ["create configmaps home 201", "create configmaps before 409"]);
    assert_eq!(test.object_writes_since(mark), ["create configmaps before 409"]);
}

#[test]
fn a_users_rights_can_be_narrowed_and_widened() {
    let test = Test::start();
    let may_list_secrets = || as_user(&test, "get --raw /api/v1/namespaces/$NAMESPACE/secrets");
    assert!(may_list_secrets());
    test.allow_only("[]");
    assert!(!may_list_secrets());
    assert!(as_user(&test, "get --raw /api/v1/namespaces/$HOST_NAMESPACE/configmaps"));
    test.allow_only("[{apiGroups: [''], resources: [secrets], verbs: [list]}]");
    assert!(may_list_secrets());
}

#[test]
fn events_are_found_by_their_object() {
    let test = Test::start();
    for name in ["a", "b"] {
        let about = json!({"kind": "Widget", "namespace": test.namespace(), "name": name});
        let fields = json!({"involvedObject": about, "type": "Warning", "message": format!("{name} broke")});
        test.create(Kind::new("v1", "Event").object(name, fields));
    }
    assert_eq!(test.wait_for_warning(WIDGET.named("b"), "broke").message, "b broke");
}

#[test]
fn a_rule_is_confined_to_its_tests_parents() {
    let test = Test::start();
    let put = |rule: &str| test.rule().put([("rule.yaml", rule)])["data"]["rule.yaml"].as_str().unwrap().to_owned();
    let other = test.add_namespace("b");
    let widgets = "parent: {apiVersion: test.example.com/v1, kind: Widget}";
    assert!(put(widgets).starts_with(widgets));
    for layout in [widgets.to_owned(), format!("{{{widgets}}}"), format!("  {widgets}")] {
        assert_eq!(yaml(&put(&layout))["namespaces"], json!([test.namespace(), other.namespace()]));
    }

    let rule = yaml(&put("parent: {apiVersion: test.example.com/v1, kind: ClusterWidget}"));
    let parent = test.apply(CLUSTER_WIDGET.object("$NAMESPACE", ""));
    assert_eq!(rule["parent"]["labelSelector"]["matchLabels"], parent["metadata"]["labels"]);
    assert_eq!(put("parent: {apiVersion: $GROUP/v1}"), test.expand("parent: {apiVersion: $GROUP/v1}"));
    assert_eq!(put("not: [yaml"), "not: [yaml");
}

#[test]
fn putting_a_rule_again_replaces_all_its_files() {
    let test = Test::start();
    let files = Files::new().with("hook.js", "\u{feff}'$RULE\u{85}'").with("a.wasm", b"\0asm");
    for files in [files.clone().with("old.js", ""), files] {
        test.rule().put(&files);
        test.rule().put_folder(files);
    }
    let stored = test.get(test.rule().config_map());
    assert_eq!(stored["data"], json!({"hook.js": test.expand("\u{feff}'$RULE\u{85}'")}));
    assert_eq!(stored["binaryData"], json!({"a.wasm": "AGFzbQ=="}));
    assert_eq!(fs::read_dir(test.rule().folder()).unwrap().count(), 2);
}

#[test]
fn an_aggregated_api_serves_real_objects_and_survives_a_restart_beside_a_broken_one() {
    let test = Test::start_private();
    let api = test.aggregated_api(&["Gadget"]);
    assert_eq!(test.names(CRD), ["clusterwidgets.test.example.com", "widgets.test.example.com"]);
    let parent = test.apply(api.kind("Gadget").object("a", "spec: {size: 1}"));
    assert_eq!(test.patch_status(&parent, "ready: true")["status"]["ready"], true);
    let child =
        test.apply(CONFIG_MAP.object("a", json!({"metadata": {"ownerReferences": [owner_reference(&parent)]}})));
    test.delete(&parent);
    test.wait_until_gone(&child);

    test.add_broken_api_service();
    test.restart_api_server();
    let code = |path| test.request("GET", path, &[], "").code;
    let codes = || (code("/apis/$GROUP/v1/gadgets"), code("/apis/broken.$GROUP/v1"));
    eventually("one API to work and the other not", codes, |codes| *codes == (200, 503));
}
