//! A tenant can write anything in its namespace. None of that may gain it anything.

use super::*;
use crate::host::{config_map, deletes_since, sync_now, wait_until_synced, want, widget};

#[test]
fn the_marks_of_another_namespaces_child_make_no_child_and_take_none() {
    let test = Test::start();
    let (shop, bank) = (add_tenant(&test, "shop"), add_tenant(&test, "bank"));
    let seeing = |rest: &str| {
        let body = "return {...spec, status: {seen: Object.keys(children['ConfigMap.v1'] ?? {}).join()}}";
        puppet(&format!("{CONFIG_MAPS}\n{rest}")).with("hook.js", hook("sync", body))
    };
    // The administrator's rule watches the forger's namespace too, and has no parent there.
    let selector = "parent: {apiVersion: test.example.com/v1, kind: Widget, labelSelector: {matchLabels: {by: admin}}}";
    let admins = format!("{selector}\nmodule: hook.js\n{CONFIG_MAPS}");
    test.rule().put(seeing("").with("rule.yaml", admins));
    test.rule().of_tenant(&bank).put(seeing(""));
    let host = host(&test).start();

    for victim in [&*test, &bank] {
        want(victim, &[&config_map("child", "{}")]);
        victim.merge_patch(
            widget(),
            json!({"metadata": {"labels": {"by": (victim.namespace() == test.namespace()).then_some("admin")}}}),
        );
        let child = victim.wait_for(CONFIG_MAP.named("child"));
        victim.wait_for_match(widget(), "status: {seen: child}");

        let mark = test.mark();
        let (labels, mut annotations) = (&child["metadata"]["labels"], child["metadata"]["annotations"].clone());
        let name = format!("forged-{}", victim.namespace());
        annotations["wasmcontroller.dev/origin"] =
            test.expand(&format!("$HOST_NAMESPACE/$NAMESPACE-shop/{name}")).into();
        let forged = CONFIG_MAP.object(&name, json!({"metadata": {"labels": labels, "annotations": annotations}}));
        shop.as_manager(&format!("wasmcontroller/{}", managed_by(&child))).apply(forged);
        sync_now(victim, &host, widget());
        assert_eq!(victim.get(widget())["status"]["seen"], "child");
        assert_eq!(deletes_since(&test, mark), [""; 0]);
    }

    // `formerly` takes over the children of a rule of the same namespace, and of no other.
    let mark = test.mark();
    let thief = test.rule_named("$RULE-thief").of_tenant(&shop);
    thief.put(seeing("formerly: [$RULE]"));
    want(&shop, &[]);
    wait_until_synced(&shop);
    sync_now(&shop, &host, widget());
    let writes = test.object_writes_since(mark);
    assert!(writes.iter().all(|write| write.namespace == shop.namespace() && write.verb != "delete"), "{writes:?}");
}

#[test]
fn an_edited_status_makes_the_host_touch_nothing_elsewhere() {
    let test = Test::start();
    let shop = add_tenant(&test, "shop");
    let balancer = Balancer::start();
    let hooks = hook("sync", "return {}") + &hook("finalize", "return {finalized: true}");
    let rule = widget_rule("admission: {validate: {}}\nnamespaces: [$NAMESPACE]");
    test.rule().put([("rule.yaml", rule), ("hook.js", hooks + "export const validate = () => ({})")]);
    test.apply(WIDGET.object("w", ""));
    let mut host = host(&test).args(balancer.flags()).start();
    balancer.send_to(&[&host]);
    wait_until_synced(&test);
    test.rule().wait_for("Running");

    // A status without a rule is retired: its parents are released, and its webhooks removed.
    host.kill();
    let mut forged = test.get(test.rule().status_config_map());
    let metadata = forged["metadata"].take();
    assert!(metadata["annotations"]["wasmcontroller.dev/webhooks"].is_string());
    forged["metadata"] =
        json!({"name": metadata["name"], "labels": metadata["labels"], "annotations": metadata["annotations"]});
    let forged = shop.apply(forged);
    let mark = test.mark();
    host.restart();
    shop.wait_until_gone(&forged);

    assert_eq!(test.get(widget())["metadata"]["finalizers"], json!([test.expand("wasmcontroller.dev/$RULE")]));
    let writes = test.object_writes_since(mark);
    let is_registration = |write: &&Audited| write.resource == "validatingwebhookconfigurations";
    assert!(writes.iter().all(|it| it.namespace == shop.namespace() || is_registration(&it)), "{writes:?}");
    assert_eq!(writes.iter().filter(is_registration).find(|write| write.verb == "delete").map(|it| it.code), None);
    let registered = Kind::new("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
    assert_eq!(test.get(registered.named("wasmcontroller.$HOST_NAMESPACE"))["webhooks"].as_array().unwrap().len(), 1);
    test.delete(registered.named("wasmcontroller.$HOST_NAMESPACE"));
}

#[test]
fn an_edited_accepted_copy_is_held_to_what_a_tenant_may_do() {
    let test = Test::start();
    let shop = add_tenant(&test, "shop");
    let rule = test.rule().of_tenant(&shop);
    rule.put(puppet(CONFIG_MAPS));
    let mut host = host(&test).start();
    rule.wait_for("Running");
    shop.wait_for(rule.accepted_copy());

    host.kill();
    let reaching = widget_rule("children: [{apiVersion: v1, kind: ConfigMap, anyNamespace: true}]");
    shop.merge_patch(rule.accepted_copy(), json!({"data": {"rule.yaml": reaching}}));
    rule.put([("rule.yaml", "parnt: {}")]);
    host.restart();
    let status = rule.wait_for_message("the accepted revision does not load either");
    assert!(status.message.contains("may not have `anyNamespace`"), "{status:?}");
}
