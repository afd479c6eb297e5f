//! A new revision that would delete too much is held.

use super::*;

/// Makes `spec.count` ConfigMaps, less `fewer`.
fn making(fewer: usize, rest_of_rule: &str) -> Files {
    let body =
        format!("return {{children: Array.from({{length: spec.count - {fewer}}}, (_, n) => configMap(`c${{n}}`))}}");
    controller(&widget_rule(&format!("{CONFIG_MAPS}\n{rest_of_rule}")), &body)
}

fn wait_for_children(test: &Test, count: usize) {
    test.eventually("the children", || test.names(CONFIG_MAP).len(), |children| *children == count);
    wait_until_synced(test);
}

#[test]
fn a_mass_deletion_is_held_across_restarts_until_it_is_approved() {
    let test = Test::start();
    let (rule, mut host) = (test.rule(), test.run(making(0, "")));
    respond(&test, "count: 30");
    wait_for_children(&test, 30);
    rule.put(making(10, ""));
    wait_for_children(&test, 20);
    let accepted = rule.status().unwrap();

    let mark = test.mark();
    let destructive = |rest: &str| making(25, rest).with("crd.yaml", test.crd("Gadget").to_string());
    rule.put(destructive(""));
    let held = rule.wait_for("Held");
    assert!(held.message.contains("delete 15 of the rule's 20 children"), "{held:?}");
    assert_eq!(held.revision, accepted.revision);
    test.wait_for_warning(rule.config_map(), "delete 15");
    // An edit by the owner is no approval.
    test.merge_patch(widget(), "spec: {unrelated: true}");
    host.restart();
    host.wait_for_log("Held");
    assert_eq!(test.object_writes_since(mark), NO_WRITES);

    rule.put(making(10, ""));
    assert_eq!(rule.wait_for("Running").revision, accepted.revision);
    let approval = &held.message[held.message.find("approve:").unwrap()..];
    rule.put(destructive(&format!("deleteGuard:\n  {approval}")));
    wait_for_children(&test, 5);
    test.wait_for(&test.crd("Gadget"));
}

#[test]
fn a_new_rule_is_rehearsed_only_if_it_finds_children_to_lose() {
    let test = Test::start();
    respond(&test, "count: 30");
    let mut host = test.run(making(0, ""));
    wait_for_children(&test, 30);
    let lists_parents = |request: &Audited| request.verb == "list" && request.resource == "widgets";
    let lists: Vec<_> = test.requests_since(Mark::START).into_iter().filter(lists_parents).collect();
    assert_eq!(lists.len(), 1, "only the watch needs a list: {lists:?}");

    // With its status lost, as after a restore from a backup, the rule is new again.
    host.kill();
    test.delete(test.rule().status_config_map());
    test.rule().put(making(25, ""));
    host.restart();

    assert!(test.rule().wait_for("Held").message.contains("delete 25 of the rule's 30 children"));
}

#[test]
fn scaling_down_by_the_owner_is_not_held_even_beside_a_new_revision() {
    let test = Test::start();
    let mut host = test.run(making(0, ""));
    respond(&test, "count: 40");
    wait_for_children(&test, 40);
    respond(&test, "count: 20");
    wait_for_children(&test, 20);

    host.kill();
    respond(&test, "count: 2");
    test.rule().put(making(0, "config: {changed: true}"));
    host.restart();
    wait_for_children(&test, 2);
}

#[test]
fn removing_a_held_rule_releases_its_parents_and_deletes_nothing() {
    let test = Test::start();
    let kinds = "children: [{apiVersion: v1, kind: ConfigMap, deletion: AfterFinalize}]\ndeleteGuard: {count: 0}";
    let _host = test.run(puppet(kinds));
    want(&test, &[&config_map("c", "a: b")]);
    wait_for_children(&test, 1);

    // A selector that matches nothing would finalize every parent.
    let rule = format!(
        "parent: {{apiVersion: test.example.com/v1, kind: Widget, labelSelector: {{matchLabels: {{a: b}}}}}}\nmodule: hook.js\n{kinds}"
    );
    let successor = test.rule_named("$RULE-successor");
    successor.put(controller(&format!("{rule}\nname: $RULE"), "return spec"));
    test.rule().remove();
    test.rule().wait_for("Held");
    test.wait_until_gone(test.rule().config_map());
    test.wait_for_match(widget(), "metadata: {finalizers: [wasmcontroller.dev/$RULE]}");
    successor.remove();
    test.wait_until_gone(successor.config_map());
    test.wait_for_match(widget(), "metadata: {finalizers: null}");
    test.get(CONFIG_MAP.named("c"));
}

#[test]
fn recreating_counts_as_deleting_even_in_a_later_wave_unless_it_rolls() {
    let test = Test::start();
    let files = |strategy: &str, version: &str| {
        let rule =
            format!("children: [{{apiVersion: v1, kind: ConfigMap, update: {strategy}}}]\ndeleteGuard: {{count: 1}}");
        let body = format!(
            "return {{children: ['0', '1'].map(wave => configMap(`c${{wave}}`, {{v: '{version}'}}, {{'wasmcontroller.dev/wave': wave}}))}}"
        );
        controller(&widget_rule(&rule), &body)
    };
    let _host = test.run(files("Recreate", "old"));
    respond(&test, "{}");
    wait_for_children(&test, 2);
    test.rule().put(files("Recreate", "new"));
    test.rule().wait_for_message("delete 2 of the rule's 2 children");
    let overridden =
        "return {children: ['0', '1'].map(n => configMap(`c${n}`, {}, {'wasmcontroller.dev/update': 'Recreate'}))}";
    let held = test.rule().wait_for("Held");
    test.rule().put(files("RollingRecreate", "new").with("hook.js", hook("sync", overridden)));
    test.eventually("another hold", || test.rule().status().unwrap(), |now| now.state == "Held" && *now != held);
    test.rule().put(files("RollingRecreate", "new"));
    test.wait_for_match(CONFIG_MAP.named("c1"), "data: {v: new}");
}

#[test]
fn a_revision_that_may_not_make_its_lookups_names_the_right() {
    let test = Test::start();
    test.allow_only(
        "[{apiGroups: ['', test.example.com], resources: [configmaps, widgets, widgets/status], verbs: ['*']}]",
    );
    let _host = test.run(making(0, ""));
    respond(&test, "count: 11");
    wait_for_children(&test, 11);
    let rule = widget_rule(&format!("{CONFIG_MAPS}\nreads: [{{apiVersion: v1, kind: Secret}}]"));
    test.rule().put(controller(&rule, "cluster.get('v1', 'Secret', 's'); return {children: []}"));
    assert!(test.rule().wait_for("Failed").message.contains("secrets"));
    assert_eq!(test.names(CONFIG_MAP).len(), 11);
}

#[test]
fn an_edit_of_the_crd_that_would_prune_the_list_of_children_is_held_and_shown_by_diff() {
    let test = Test::start();
    let files = |field: &str| {
        let crd = typed_crd(&test, "Gadget", &format!("{field}: {{type: array, items: {{type: string}}}}"));
        let rule = format!("parent: {{apiVersion: $GROUP/v1, kind: Gadget}}\nmodule: hook.js\n{CONFIG_MAPS}");
        controller(&rule, "return {children: (spec.names ?? []).map(name => configMap(name))}")
            .with("crd.yaml", crd.to_string())
    };
    test.rule().put_folder(files("names"));
    let _host = test.host().start();
    test.rule().wait_for("Running");
    let names: Vec<String> = (0..15).map(|number| format!("c{number}")).collect();
    let parent =
        test.apply(Kind::of(&test.expand("$GROUP/v1"), "Gadget").object("g", json!({"spec": {"names": names}})));
    wait_for_condition(&test, &parent, "Synced", "True");

    test.rule().put_folder(files("members"));
    assert!(test.rule().wait_for("Held").message.contains("delete 15 of the rule's 15 children"));
    assert_eq!(test.get(&parent)["spec"], parent["spec"]);
    assert_eq!(test.names(CONFIG_MAP).len(), 15);

    let diff = crate::preview::run(&test, &["diff", test.rule().folder().to_str().unwrap()]).stdout;
    assert!(
        diff.contains("15 deletes") && diff.contains("crd.yaml has no spec.names, so 1 Gadget object would lose it"),
        "{diff}"
    );
}
