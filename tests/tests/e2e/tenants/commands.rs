//! The commands, pointed at a tenant's namespace.

use super::*;
use crate::host::{config_map, wait_until_synced, want, widget};

#[test]
fn a_tenant_packs_grants_inspects_diffs_and_releases_its_rule() {
    let test = Test::start();
    let shop = test.add_namespace("shop");
    set_label(&shop, true);
    let (name, namespace) = (test.rule().name, shop.namespace());
    let offline = Offline::new().env("KUBECONFIG", test.kubeconfig());
    offline.write(&format!("{name}/rule.yaml"), widget_rule(CONFIG_MAPS));
    let write_hook = |body| {
        offline.write(&format!("{name}/hook.js"), hook("sync", body) + &hook("finalize", "return {finalized: true}"))
    };
    write_hook("return spec");
    for command in ["rbac", "pack"] {
        let printed = offline.run([command, &name, "--tenant", "--namespace", namespace]).succeeds();
        for object in printed.split("---\n").map(yaml) {
            assert_eq!(object["metadata"]["namespace"], namespace, "{object}");
            test.apply(object);
        }
    }
    want(&shop, &[&config_map("child", "{a: b}")]);
    let host = host(&test).start();
    wait_until_synced(&shop);
    test.rule().of_tenant(&shop).wait_for("Running");

    let status = offline.run(["status", &name, "--parent", &format!("{namespace}/w"), "--namespace", namespace]);
    let status = status.succeeds();
    assert!(status.contains(&test.expand("Host in $HOST_NAMESPACE: running")) && status.contains("child"), "{status}");

    let diff = || offline.run(["diff", &name, "--tenant", "--as-rule", "--namespace", namespace]);
    diff().succeeds();
    write_hook("return {children: [configMap('child', {a: 'edited'})]}");
    let changed = diff();
    assert!(changed.code == Some(1) && changed.stdout.contains("edited") && !changed.stdout.contains("managed-by"));

    host.kill();
    offline.run(["release", &name, "--tenant", "--namespace", namespace]).succeeds();
    assert_eq!(shop.get(widget())["metadata"]["finalizers"], Value::Null);
    assert_eq!(shop.get(CONFIG_MAP.named("child"))["data"], json!({"a": "b"}));

    offline.write(&format!("{name}/rule.yaml"), widget_rule("admission: {validate: {}}"));
    offline.run(["pack", &name, "--tenant"]).fails(2, "a tenant's rule may not have `admission`");
}
