//! A tenant past one of its limits. The benchmark measures what one at all of them costs the others.

use super::*;
use crate::host::{config_map, controller, respond, sync_now, wait_until_synced, want, widget};

#[test]
fn the_rule_past_the_limit_runs_once_an_older_one_has_gone() {
    let test = Test::start();
    let shop = add_tenant(&test, "shop");
    let rule = |number: usize| test.rule_named(&format!("$RULE-{number:02}")).of_tenant(&shop);
    for number in 1..=11 {
        rule(number).put(puppet(""));
    }
    let _host = host(&test).start();
    assert_eq!(rule(11).wait_for_message("a tenant may have 10 rules").state, "Failed");
    rule(10).wait_for("Running");
    rule(1).remove();
    rule(11).wait_for("Running");
}

#[test]
fn a_call_gets_no_more_than_a_tenants_share_and_a_flood_of_log_lines_is_cut() {
    let test = Test::start();
    let shop = add_tenant(&test, "shop");
    let body = "for (let line = 0; line < 90; line++) context.log('chatter'); return {status: {round: spec.round}}";
    let rule = test.rule().of_tenant(&shop);
    rule.put(controller(&widget_rule("limits: {memory: 512Mi, timeout: 20s}"), body));
    let host = host(&test).start();
    rule.wait_for_message("the host caps its limits at 128Mi and 10s");
    for round in 0..20 {
        respond(&shop, json!({"round": round}));
        shop.wait_for_match(widget(), json!({"status": {"round": round}}));
    }
    assert!(host.wait_for_log("the tenant logs too much").contains(shop.namespace()));
}

#[test]
fn a_tenant_with_too_much_to_cache_waits_and_deletes_nothing_while_the_host_stays_ready() {
    let test = Test::start_private();
    let (shop, bank) = (add_tenant(&test, "shop"), add_tenant(&test, "bank"));
    grant(&shop, "widgets, widgets/status, configmaps, events, secrets");
    let rule = test.rule().of_tenant(&shop);
    rule.put(puppet(&format!("{CONFIG_MAPS}\nreads: [{{apiVersion: v1, kind: Secret}}]")));
    test.rule().of_tenant(&bank).put(puppet(""));
    want(&shop, &[&config_map("child", "{}")]);
    respond(&bank, "{}");
    let host = host(&test).args(["--listen=127.0.0.1:0"]).start();
    let child = shop.wait_for(CONFIG_MAP.named("child"));

    // Each is 1.3 MB as JSON.
    let large = json!({"stringData": {"a": "x".repeat(1_000_000)}});
    let secrets: Vec<_> =
        (0..52).map(|number| Ref::from(&shop.create(SECRET.object(&format!("s{number}"), &large)))).collect();
    assert_eq!(rule.wait_for_message("the tenant's objects are over the limit of 64Mi").state, "Waiting");
    sync_now(&bank, &host, widget());
    assert_eq!(host.http_get("/readyz").0, 200);

    secrets[..10].iter().for_each(|secret| shop.delete(secret.clone()));
    want(&shop, &[&config_map("child", "{a: b}")]);
    wait_until_synced(&shop);
    assert_eq!(shop.get(&child)["metadata"]["uid"], child["metadata"]["uid"]);
}
