//! A rule that lacks a right says which, and what to do about it.

use super::*;

#[test]
fn a_rule_with_no_rights_names_the_command_that_prints_them() {
    let test = Test::start();
    test.allow_only("[]");
    test.rule().put(finalizing(""));
    let _host = test.host().start();
    let status = test.rule().wait_for_message("`wasmcontroller rbac CONTROLLER --namespace $HOST_NAMESPACE`");
    assert!(status.state == "Failed" && status.message.contains(r#"cannot list resource "widgets""#), "{status:?}");
}

#[test]
fn a_new_rule_that_may_list_its_children_but_not_its_parents_names_the_right() {
    let test = Test::start();
    test.allow_only("[{apiGroups: [''], resources: [configmaps], verbs: ['*']}]");
    test.rule().put(controller(&widget_rule("children: [{apiVersion: v1, kind: ConfigMap}]"), "return {}"));
    let _host = test.host().start();
    let status = test.rule().wait_for_message("`wasmcontroller rbac CONTROLLER --namespace $HOST_NAMESPACE`");
    assert!(status.state == "Failed" && status.message.contains(r#"cannot list resource "widgets""#), "{status:?}");
}

#[test]
fn a_crd_that_may_not_be_installed_names_the_right() {
    let test = Test::start();
    test.allow_only("[{apiGroups: [$GROUP, test.example.com, ''], resources: ['*'], verbs: ['*']}]");
    let crd = test.crd("Gadget").to_string();
    let as_parent = "{parent: {apiVersion: $GROUP/v1, kind: Gadget}, module: hook.js}".to_owned();
    let as_child = widget_rule("children: [{apiVersion: $GROUP/v1, kind: Gadget}]");
    let _host = test.host().start();
    for (name, rule) in [("$RULE", as_parent), ("$RULE-child", as_child)] {
        test.rule_named(name).put(controller(&rule, "return {}").with("crd.yaml", &crd));
        let message = test.rule_named(name).wait_for_message("crd.yaml cannot be applied").message;
        assert!(message.contains(r#"cannot get resource "customresourcedefinitions""#), "{message}");
        assert!(message.contains("wasmcontroller rbac"), "{message}");
    }
}

#[test]
fn a_rule_that_is_deleted_with_its_rights_names_the_command_that_ends_the_wait() {
    let test = Test::start();
    let granted = grant_and_put(&test, &test.rule(), finalizing("config: {suffix: a}\nserviceAccount: own"));
    let host = test.host().start();
    let parent = test.apply(WIDGET.object("w", ""));
    let child = test.wait_for(CONFIG_MAP.named("w-a"));

    granted.iter().for_each(|object| test.delete(object));
    test.eventually(
        "the rights to go",
        || may(&test, "own", "list test.example.com/widgets", "$NAMESPACE"),
        |may| !may,
    );
    test.rule().remove();
    let message = test.rule().wait_for_message("cannot be removed without its rights").message;
    let command = message.split('`').find_map(|quoted| quoted.strip_prefix("wasmcontroller ")).unwrap();
    Offline::new().env("KUBECONFIG", test.kubeconfig()).run(command.split(' ')).succeeds();

    host.wait_for_log("removed; its children stay");
    for gone in [test.rule().config_map(), test.rule().status_config_map(), test.rule().accepted_copy()] {
        assert_eq!(test.find(gone), None);
    }
    assert_eq!((&test.get(&parent)["metadata"]["finalizers"], test.get(&child)), (&Value::Null, child));
}
