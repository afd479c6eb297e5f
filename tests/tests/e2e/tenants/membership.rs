//! Namespaces that become tenants, stop being tenants, and are deleted.

use super::*;
use crate::host::{config_map, deletes_since, wait_until_synced, want, widget};

fn finalizers(object: &Value) -> &Value {
    &object["metadata"]["finalizers"]
}

#[test]
fn the_label_is_followed_live_and_across_a_restart_and_losing_it_deletes_no_child() {
    let test = Test::start();
    let (shop, bank) = (add_tenant(&test, "shop"), add_tenant(&test, "bank"));
    set_label(&shop, false);
    let [shops_rule, banks_rule] = [&shop, &bank].map(|tenant| {
        want(tenant, &[&config_map("child", "{}")]);
        let rule = test.rule().of_tenant(tenant);
        rule.put(finalizing_puppet());
        rule
    });
    let proxy = test.proxy();
    let mut host = host(&test).through(&proxy).start();
    wait_until_synced(&bank);
    assert_eq!((shops_rule.status(), shop.find(CONFIG_MAP.named("child"))), (None, None));

    set_label(&shop, true);
    let child = shop.wait_for(CONFIG_MAP.named("child"));
    wait_until_synced(&shop);
    assert!(finalizers(&shop.get(widget())).is_array());

    let mark = test.mark();
    set_label(&shop, false);
    shop.wait_until_gone(shops_rule.status_config_map());
    host.kill();
    set_label(&bank, false);
    // Neither the search for former tenants nor the first list in one is given up after a failure.
    let banks = bank.namespace().to_owned();
    let search = proxy.inject(Action::Answer(500), |it| it.resource == "configmaps" && it.namespace.is_empty());
    let list = proxy.inject(Action::Answer(500), move |it| it.resource == "configmaps" && it.namespace == banks);
    host.restart();
    for fault in [search, list] {
        fault.wait_for_hit();
        fault.release();
    }
    for (tenant, rule) in [(&shop, &shops_rule), (&bank, &banks_rule)] {
        tenant.wait_until_gone(rule.status_config_map());
        tenant.wait_for_match(rule.config_map(), "metadata: {finalizers: null}");
        assert_eq!(finalizers(&tenant.get(widget())), &Value::Null);
    }
    assert!(deletes_since(&test, mark).iter().all(|delete| delete.name != "child"));

    want(&shop, &[&config_map("child", "{a: b}")]);
    set_label(&shop, true);
    let updated = shop.wait_for_match(&child, "data: {a: b}");
    assert_eq!(updated["metadata"]["uid"], child["metadata"]["uid"]);
}

/// Returns a tenant with a Widget that is never finalized. The host's own rights include `parents`.
fn start_with_stuck_parent(test: &Test, parents: &str) -> (Api, Host) {
    let shop = add_tenant(test, "shop");
    let rights = "- {apiGroups: [''], resources: [namespaces], verbs: [get, list, watch]}
- {apiGroups: [''], resources: [configmaps], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [''], resources: [serviceaccounts], resourceNames: [wasmcontroller-tenant], verbs: [impersonate]}
- {apiGroups: [test.example.com], resources: [widgets], verbs: [list, patch]}";
    test.allow_only(rights.replace("widgets", parents));
    let never_done = hook("sync", "return {}") + &hook("finalize", "return {finalized: false}");
    test.rule().of_tenant(&shop).put(puppet("").with("hook.js", never_done));
    shop.apply(WIDGET.object("w", ""));
    let host = host(test).start();
    wait_until_synced(&shop);
    assert!(finalizers(&shop.get(widget())).is_array());
    // A namespace is emptied in no fixed order. If the rule went first, it would release a parent that is not yet deleted.
    shop.delete(widget());
    host.wait_for_log("hook: finalize w");
    (shop, host)
}

#[test]
fn a_deleted_namespace_whose_parents_the_host_may_not_list_is_released_by_hand_even_with_no_rule_left() {
    let test = Test::start();
    let (shop, host) = start_with_stuck_parent(&test, "others");
    test.delete(NAMESPACE.named(shop.namespace()));
    host.wait_for_log("add that to tenants.parents");
    host.kill();
    let rule = test.rule().of_tenant(&shop);
    if shop.find(rule.config_map()).is_some() {
        shop.merge_patch(rule.config_map(), "metadata: {finalizers: null}");
    }
    shop.wait_until_gone(rule.status_config_map());

    let offline = Offline::new().env("KUBECONFIG", test.control_plane().kubeconfig());
    offline.run(["release", "--all", "--tenant", "--namespace", shop.namespace()]).succeeds();
    assert_eq!(shop.find(widget()), None);
}

#[test]
fn a_deleted_namespace_goes_although_its_parents_have_finalizers() {
    let test = Test::start();
    let (shop, host) = start_with_stuck_parent(&test, "widgets");
    test.delete(NAMESPACE.named(shop.namespace()));
    test.wait_until_gone(NAMESPACE.named(shop.namespace()));
    assert!(host.wait_for_log("released 1 widgets.test.example.com without `finalize`").contains(shop.namespace()));
}
