//! A rule or a parent that misbehaves harms no other.

use super::*;

#[test]
fn a_guest_that_breaks_a_limit_is_named_and_loses_no_child() {
    let test = Test::start();
    let body = "switch (spec.fault) {
          case 'spin': for (;;);
          case 'eat': for (const hoard = [];;) hoard.push(new Uint8Array(1 << 20));
          case 'flood': for (;;) console.log('x'.repeat(1000));
          case 'nest': return {status: JSON.parse('{\"a\":'.repeat(150) + 1 + '}'.repeat(150))};
        }
        return {children: [configMap(name)]}";
    let host =
        test.run(controller(&widget_rule(&format!("{CONFIG_MAPS}\nlimits: {{timeout: 2s, memory: 32Mi}}")), body));
    for (fault, cause) in [("spin", "2s"), ("eat", "memory"), ("flood", "log"), ("nest", "nested more than 100")] {
        let parent = test.apply(WIDGET.object(fault, "{}"));
        let child = test.wait_for(CONFIG_MAP.named(fault));
        test.merge_patch(&parent, json!({"spec": {"fault": fault}}));
        let warning = test.wait_for_warning(&parent, cause);
        assert!(host.wait_for_log(&warning.message).contains(&test.rule().name));
        assert_eq!(test.get(&child), child);
        test.delete(&parent);
    }
}

#[test]
fn a_rule_that_is_stuck_on_every_parent_delays_no_other() {
    let test = Test::start();
    let proxy = test.proxy();
    let stuck = proxy.inject(Action::HoldRequest, writes_to("secrets"));
    let decorator = |children: &str| {
        format!(
            "parent: {{apiVersion: test.example.com/v1, kind: Widget, decorate: true}}\nmodule: hook.js\n{children}"
        )
    };
    // Together these hold more than all the shared workers.
    for number in 0..6 {
        let body = format!(
            "return {{children: [{{apiVersion: 'v1', kind: 'Secret', metadata: {{name: `${{name}}-{number}`}}}}]}}"
        );
        test.rule_named(&format!("$RULE-{number}"))
            .put(controller(&decorator("children: [{apiVersion: v1, kind: Secret}]"), &body));
    }
    (0..10).for_each(|number| drop(test.apply(WIDGET.object(&format!("w{number}"), "{}"))));
    let host = test.host().through(&proxy).start();
    test.eventually("the workers to be used up", || stuck.hits().len(), |held| *held >= 38);

    test.rule().put(controller(&decorator(CONFIG_MAPS), "return {children: [configMap(name)]}"));
    (0..10).for_each(|number| drop(test.wait_for(CONFIG_MAP.named(&format!("w{number}")))));
    assert!(!host.log().contains("no answer from the API server"), "the stuck writes had to time out first");
}

#[test]
fn a_parent_that_is_nested_too_deeply_fails_alone() {
    let test = Test::start();
    let _host = test.run(puppet(CONFIG_MAPS));
    let deep = format!(
        r#"{{"apiVersion": "test.example.com/v1", "kind": "Widget", "metadata": {{"name": "deep"}}, "spec": {}{}}}"#,
        "[".repeat(300),
        "]".repeat(300)
    );
    let path = format!("/apis/test.example.com/v1/namespaces/{}/widgets", test.namespace());
    assert_eq!(test.request("POST", &path, &[("content-type", "application/json")], deep).code, 201);
    test.wait_for_warning(WIDGET.named("deep"), "nested more than 100 levels");
    want(&test, &[&config_map("c", "a: b")]);
    wait_until_synced(&test);
}
