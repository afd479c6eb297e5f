//! How to make a write land only on the object that it was meant for.

use super::*;

#[test]
fn an_apply_with_resource_version_1_creates_but_never_updates() {
    let test = Test::start();
    let role_ref = "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}";
    let cron_job = json!({"spec": {"schedule": "@daily", "jobTemplate": yaml(JOB_SPEC)}}).to_string();
    let kinds = [
        (CONFIG_MAP, ""),
        (SECRET, ""),
        (SERVICE_ACCOUNT, ""),
        (NAMESPACE, ""),
        (SERVICE, "spec: {ports: [{port: 80}]}"),
        (POD, "spec: {containers: [{name: a, image: a}]}"),
        (CLAIM, "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"),
        (DEPLOYMENT, DEPLOYMENT_SPEC),
        (STATEFUL_SET, DEPLOYMENT_SPEC),
        (DAEMON_SET, DEPLOYMENT_SPEC),
        (JOB, JOB_SPEC),
        (CRON_JOB, &cron_job),
        (ROLE, ""),
        (CLUSTER_ROLE, ""),
        (ROLE_BINDING, role_ref),
        (Kind::new("networking.k8s.io/v1", "NetworkPolicy"), "spec: {podSelector: {}}"),
        (Kind::new("policy/v1", "PodDisruptionBudget"), ""),
        (Kind::new("coordination.k8s.io/v1", "Lease"), ""),
        (WIDGET, ""),
        (CLUSTER_WIDGET, ""),
    ];
    let objects = kinds.map(|(kind, rest)| kind.object("$NAMESPACE-new", rest));
    for mut object in objects.into_iter().chain([test.crd("Gadget")]) {
        object["metadata"]["resourceVersion"] = "1".into();
        let path = test.path(&object);
        let apply = |query| test.write("PATCH", &format!("{path}?force=true{query}"), APPLY, &object).code;
        let codes = ["&dryRun=All", "", "&dryRun=All", ""].map(apply);
        assert_eq!(codes, [201, 201, 409, 409], "{}", object["kind"]);
    }
}

#[test]
fn an_apply_without_force_still_lands_on_a_strangers_object() {
    let test = Test::start();
    let theirs = test.as_manager("stranger").apply(CONFIG_MAP.object("a", "data: {theirs: x}"));
    let reply = test.write("PATCH", &test.path(&theirs), APPLY, CONFIG_MAP.object("a", "data: {ours: x}"));
    assert_eq!(reply.ok()["data"], json!({"ours": "x", "theirs": "x"}));
}

#[test]
fn an_apply_with_a_uid_neither_creates_nor_changes_a_namesake() {
    let test = Test::start();
    for kind in [CONFIG_MAP, WIDGET] {
        let first = test.apply(kind.object("a", ""));
        let update = kind.object("a", json!({"metadata": {"uid": first["metadata"]["uid"], "labels": {"a": "b"}}}));
        assert_eq!(test.try_apply(&update).code, 200);
        test.delete(&first);
        assert_refused(test.try_apply(&update), 409, "uid mismatch");
        test.apply(kind.object("a", ""));
        assert_refused(test.try_apply(&update), 422, "metadata.uid");
    }
}

#[test]
fn applying_a_finalizer_brings_back_a_deleted_parent_but_a_json_patch_does_not() {
    let test = Test::start();
    let parent = test.apply(WIDGET.object("a", "spec: {size: 1}"));
    let operations = json!([
        {"op": "test", "path": "/metadata/uid", "value": parent["metadata"]["uid"]},
        {"op": "add", "path": "/metadata/finalizers", "value": ["example.com/other"]},
    ]);
    let patch = || test.write("PATCH", &test.path(&parent), "application/json-patch+json", &operations).code;
    test.delete(&parent);
    assert_eq!(patch(), 404);
    assert_eq!(test.try_apply(WIDGET.object("a", "metadata: {finalizers: [example.com/a]}")).code, 201);
    assert_eq!(patch(), 422);
}

#[test]
fn a_status_apply_ignores_the_uid_but_heeds_the_resource_version() {
    let test = Test::start();
    let old = test.apply(WIDGET.object("a", ""));
    let guarded_by = |key: &str| {
        let metadata = json!({key: old["metadata"][key]});
        apply_status(&test, WIDGET.object("a", json!({"metadata": metadata, "status": {"for": "the old one"}})))
    };
    test.delete(&old);
    assert_eq!(guarded_by("resourceVersion").code, 404);
    test.apply(WIDGET.object("a", ""));
    assert_eq!(guarded_by("resourceVersion").code, 409);
    assert_eq!(guarded_by("uid").ok()["status"]["for"], "the old one");
}

#[test]
fn a_delete_with_a_uid_spares_a_namesake() {
    let test = Test::start();
    let path = test.path(&test.apply(CONFIG_MAP.object("a", "")));
    let reply = test.write("DELETE", &path, "application/json", "preconditions: {uid: another}");
    assert_refused(reply, 409, "UID in the precondition");
}

#[test]
fn deleting_a_job_orphans_its_pods_unless_told_otherwise() {
    let test = Test::start();
    let delete = |name, options| {
        let job = test.apply(JOB.object(name, JOB_SPEC));
        test.write("DELETE", &test.path(&job), "application/json", options).ok()["metadata"]["finalizers"].clone()
    };
    assert_eq!(delete("default", "{}"), json!(["orphan"]));
    assert_eq!(delete("background", "propagationPolicy: Background"), Value::Null);
}

#[test]
fn only_a_dry_run_create_tells_an_immutable_change_from_an_invalid_one() {
    let test = Test::start();
    let path = test.path(&test.apply(JOB.object("a", JOB_SPEC)));
    let dry_runs = |from, to| {
        let job = JOB.object("a", JOB_SPEC.replace(from, to));
        let create = format!("{}?dryRun=All&fieldValidation=Strict", path.trim_end_matches("/a"));
        let applied = test.write("PATCH", &format!("{path}?force=true&dryRun=All"), APPLY, &job);
        (applied.code, test.write("POST", &create, "application/json", &job).code)
    };
    assert_eq!(dry_runs("image: a", "image: b"), (422, 409));
    assert_eq!(dry_runs("Never", "Sometimes"), (422, 422));
}
