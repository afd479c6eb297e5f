//! Rules are added, changed and removed live.

use super::*;

fn stamping(rest_of_rule: &str, version: &str) -> Files {
    controller(
        &widget_rule(&format!("{CONFIG_MAPS}\n{rest_of_rule}")),
        &format!("return {{children: [configMap(name, {{version: '{version}'}})]}}"),
    )
}

fn wait_for_version(test: &Test, name: &str, version: &str) {
    test.wait_for_match(CONFIG_MAP.named(name), json!({"data": {"version": version}}));
}

#[test]
fn an_edit_that_does_not_load_is_reported_and_the_last_good_revision_runs_on() {
    let test = Test::start();
    let rule = test.rule();
    let _host = test.run(stamping("", "good"));
    let good = rule.wait_for("Running");
    let wasm = |bytes: &[u8]| {
        Files::new().with("rule.yaml", widget_rule("").replace("hook.js", "m.wasm")).with("m.wasm", bytes)
    };
    for (number, (files, cause)) in [
        (stamping("childs: []", "bad"), "rule.yaml:4: childs: unknown key `childs`; did you mean `children`?"),
        (stamping("", "bad").with("rule.yaml", "parent: ["), "rule.yaml:1"),
        (stamping("", "bad").with("hook.js", "\n\nexport function sync( {"), "hook.js:3"),
        (stamping("", "bad").without("hook.js"), "hook.js"),
        (stamping("", "bad").with("crd.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: s}}"), "crd.yaml:1"),
        (wasm(b"\0asm\x01\0\0\0\xff"), "m.wasm"),
        (wasm(&wat::parse_str("(component)").unwrap()), "wasmcontroller:controller"),
    ]
    .into_iter()
    .enumerate()
    {
        rule.put(files);
        let status = rule.wait_for_message(cause);
        assert_eq!((status.state.as_str(), &status.revision), ("Failed", &good.revision));
        test.wait_for_warning(rule.config_map(), cause);
        let name = format!("w{number}");
        test.apply(WIDGET.object(&name, "{}"));
        wait_for_version(&test, &name, "good");
    }
    rule.put(stamping("", "better"));
    wait_for_version(&test, "w0", "better");
    assert_eq!(rule.wait_for("Running").message, "");
}

#[test]
fn of_two_sources_with_one_name_the_folder_wins_and_then_the_newer_config_map() {
    let test = Test::start();
    let _host = test.run(stamping("", "old"));
    respond(&test, "{}");
    wait_for_version(&test, "w", "old");
    let child = test.get(CONFIG_MAP.named("w"));

    let newer = test.rule_named("$RULE-newer");
    newer.put(stamping("name: $RULE", "new"));
    wait_for_version(&test, "w", "new");
    test.wait_for_warning(test.rule().config_map(), "gives way to ConfigMap");
    test.rule().put_folder(stamping("", "folder"));
    wait_for_version(&test, "w", "folder");

    test.rule().remove_folder();
    wait_for_version(&test, "w", "new");
    newer.remove();
    wait_for_version(&test, "w", "old");
    assert_eq!(uid(&test.get(&child)), uid(&child));
}

#[test]
fn removing_a_rule_deletes_no_child_and_stops_its_syncs() {
    let test = Test::start();
    let mut host = test.run(stamping("", "1"));
    respond(&test, "{}");
    wait_until_synced(&test);
    let child = test.get(CONFIG_MAP.named("w"));
    test.rule().remove();
    test.wait_until_gone(test.rule().status_config_map());
    assert_eq!(test.get(&child), child);

    let edited = test.merge_patch(&child, "data: {version: mine}");
    let witness = test.rule_named("$RULE-witness");
    witness.put(controller(&widget_rule(""), "return {}"));
    witness.wait_for("Running");
    sync_now(&test, &host, widget());
    assert_eq!(test.get(&child), edited);

    host.kill();
    witness.remove();
    host.restart();
    test.wait_until_gone(witness.status_config_map());
}

#[test]
fn objects_of_a_kind_that_the_rule_dropped_stay_and_its_status_says_so() {
    let test = Test::start();
    let mut host = test.run(stamping("", "1"));
    respond(&test, "{}");
    let child = test.wait_for(CONFIG_MAP.named("w"));

    host.kill();
    test.rule().put(controller(&widget_rule(""), "return {children: []}"));
    host.restart();
    assert_eq!(test.rule().wait_for_message("ConfigMap.v1 is no longer under `children`").state, "Running");
    assert_settled(&test, &mut host);
    assert_eq!(test.get(&child), child);
}

#[test]
fn the_hosts_flags_cap_a_rules_limits() {
    let test = Test::start();
    test.rule().put(controller(&widget_rule("limits: {timeout: 1h}"), "for (;;);"));
    let _host = test.host().args(["--max-timeout", "300ms"]).start();
    test.rule().wait_for_message("caps its limits at 64Mi and 300ms");
    respond(&test, "{}");
    test.wait_for_warning(widget(), "300ms");
}

#[test]
fn config_reaches_the_hook_and_status_changes_can_be_ignored() {
    let test = Test::start();
    let rule = "{parent: {apiVersion: test.example.com/v1, kind: Widget, ignoreStatusChanges: true}, config: {a: [1]}, module: hook.js}";
    let host = test.run(controller(
        rule,
        "context.log(`saw ${status.noise} with poke ${annotations?.poke}`); return {status: config}",
    ));
    respond(&test, "{}");
    test.wait_for_match(widget(), "status: {a: [1]}");
    test.patch_status(widget(), "noise: loud");
    test.apply(WIDGET.object("later", "{}"));
    host.wait_for_log("sync later after");
    sync_now(&test, &host, widget());
    assert!(host.log().contains("saw loud") && !host.log().contains("saw loud with poke undefined"));
}
