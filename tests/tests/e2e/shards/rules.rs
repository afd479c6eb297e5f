//! A rule's life while shards run it: revisions, holds, pauses, webhooks, tenants and removal.

use super::*;
use crate::{host::deletes_since, tenants};

fn start_pair(test: &Test, host: impl Fn() -> HostBuilder) -> [Host; 2] {
    let replicas = ["a", "b"].map(|name| replica(host(), name, 2).start());
    wait_for_even_shares(test, 2, &["a", "b"]);
    replicas
}

#[test]
fn no_shard_runs_a_revision_that_is_held_and_a_new_replica_runs_the_accepted_one() {
    let test = Test::start();
    const GUARD: &str = "deleteGuard: {count: 1, percent: 0}";
    test.rule().put(mirror("a", GUARD));
    let [a, b] = start_pair(&test, || test.host());
    let parents = create_parents(&test, 2, 2);
    let mark = test.mark();

    test.rule().put([("rule.yaml", "parnt: {}")]);
    test.rule().wait_for_message("runs on");
    let c = replica(test.host(), "c", 2).start();
    assert!(a.terminate().success());
    wait_for_even_shares(&test, 2, &["b", "c"]);
    edit_all(&test, &parents, "2");

    let deleting = |approve: &str| {
        let rule = widget_rule(&format!("{CONFIG_MAPS}\n{}", GUARD.replace('}', &format!("{approve}}}"))));
        controller(&rule, "return {children: []}")
    };
    test.rule().put(deleting(""));
    let id = test.rule().wait_for("Held").message.split('"').nth(1).unwrap().to_owned();
    assert!(b.terminate().success());
    wait_for_even_shares(&test, 2, &["c"]);
    c.wait_for_log("Held");
    assert_eq!(deletes_since(&test, mark), NO_WRITES);

    test.rule().put(deleting(&format!(", approve: '{id}'")));
    test.eventually("the children to go", || test.names(CONFIG_MAP), Vec::is_empty);
}

#[test]
fn the_window_counts_for_each_shard_and_its_hold_survives_a_move_and_needs_one_approval() {
    let test = Test::start();
    let reading = |approve: &str| {
        let guard = format!("deleteGuard: {{count: 1, percent: 0, window: 1h{approve}}}");
        let rule = widget_rule(&format!("{CONFIG_MAPS}\nreads: [{{apiVersion: v1, kind: Secret}}]\n{guard}"));
        controller(&rule, "return {children: cluster.get('v1', 'Secret', 'shared') ? [configMap(name, {})] : []}")
    };
    test.rule().put(reading(""));
    test.apply(SECRET.object("shared", ""));
    let [a, b] = start_pair(&test, || test.host());
    let parents = create_parents(&test, 2, 4);
    for name in parents.iter().flatten() {
        // Until the sync that shows the hook its child, a delete would count as following from the parent's creation.
        let syncs = || (a.log() + &b.log()).matches(&format!("hook: sync {name} after")).count();
        test.eventually("a second sync", syncs, |count| *count >= 2);
    }

    test.delete(SECRET.named("shared"));
    let id = test.rule().wait_for("Held").message.split('"').nth(1).unwrap().to_owned();
    let held = || test.list(WIDGET).iter().filter(|it| it["status"].to_string().contains("DeleteFailed")).count();
    test.eventually("all but one delete of each shard to be held", held, |held| *held == 6);
    let mark = test.mark();
    assert!(a.terminate().success());
    parents.iter().flatten().for_each(|name| sync_now(&test, &b, WIDGET.named(name)));
    assert_eq!(deletes_since(&test, mark), NO_WRITES);
    assert!(test.rule().wait_for("Held").message.contains(&id));

    test.rule().put(reading(&format!(", approve: '{id}'")));
    test.eventually("the children to go", || test.names(CONFIG_MAP), Vec::is_empty);
    test.rule().wait_for("Running");
}

#[test]
fn a_rule_is_paused_renamed_and_removed_in_every_shard() {
    let test = Test::start();
    test.rule().put(mirror("a", ""));
    let _replicas = start_pair(&test, || test.host());
    let parents = create_parents(&test, 2, 2);
    let uids = uids_of_children(&test);

    test.merge_patch(test.rule().config_map(), "metadata: {annotations: {wasmcontroller.dev/paused: 'true'}}");
    parents.iter().for_each(|names| drop(wait_for_condition(&test, WIDGET.named(&names[0]), "Synced", "Paused")));

    let renamed = test.rule_named("$RULE-new");
    renamed.put(mirror("b", "formerly: [$RULE]"));
    test.rule().remove();
    for name in parents.iter().flatten() {
        test.wait_for_match(CONFIG_MAP.named(name), "data: {version: b}");
        test.wait_for_match(WIDGET.named(name), "metadata: {finalizers: [wasmcontroller.dev/$RULE-new]}");
    }
    assert_eq!(uids_of_children(&test), uids);

    let stuck = WIDGET.named(&parents[1][0]);
    test.merge_patch(&stuck, "spec: {stuck: 'yes'}");
    test.delete(&stuck);
    renamed.remove();
    renamed.wait_for_message("is still finalizing 1 of its parents");
    test.merge_patch(&stuck, "spec: {stuck: null}");
    test.wait_until_gone(renamed.config_map());
    assert_eq!(test.find(&stuck), None);
    assert!(test.list(WIDGET).iter().all(|parent| parent["metadata"]["finalizers"].is_null()));
}

#[test]
fn the_status_has_the_shards_missing_rights_and_failing_parents() {
    let test = Test::start();
    test.allow_only("[{apiGroups: [test.example.com], resources: ['*'], verbs: ['*']}]");
    let rule = "parent: {apiVersion: test.example.com/v1, kind: Widget, decorate: true}\nmodule: hook.js";
    test.rule().put(controller(&format!("{rule}\nreads: [{{apiVersion: v1, kind: Secret}}]"), "return {}"));
    let _replicas = start_pair(&test, || test.host());
    assert_eq!(test.rule().wait_for_message("cannot list secrets").state, "Failed");

    test.rule().put(controller(rule, "throw new Error('no')"));
    parent_names(&test, 2, 3).iter().flatten().for_each(|name| drop(test.apply(WIDGET.object(name, ""))));
    let offline = Offline::new().env("KUBECONFIG", test.kubeconfig());
    let status = || offline.run(["status", &test.rule().name, "--namespace", &test.host_namespace]).stdout;
    test.eventually("the failing parents", status, |status| status.contains("Running") && status.contains("6 Failing"));
}

#[test]
fn webhooks_are_answered_and_tenants_rules_run_until_the_label_is_lost() {
    let (test, balancer) = (Test::start(), Balancer::start());
    let policy = "export const validate = ({object}, {reject}) => object.spec?.v === 'bad' ? reject('no') : {}";
    let rule = widget_rule("admission: {validate: {}}\nhooks: [validate]");
    test.rule().put([("rule.yaml", rule.as_str()), ("hook.js", policy)]);
    let shop = tenants::add_tenant(&test, "shop");
    let tenants_rule = test.rule().of_tenant(&shop);
    tenants_rule.put(mirror("a", ""));
    // The first of the flags is `--listen`, which every replica has anyway.
    let [a, b] = start_pair(&test, || tenants::host(&test).args(&balancer.flags()[1..]));
    balancer.send_to(&[&a, &b]);
    test.eventually("a refusal", || test.dry_run_create(WIDGET.object("w", "spec: {v: bad}")), |it| it.code == 422);

    let parents = create_parents(&shop, 2, 1);
    assert!([&a, &b].iter().all(|replica| replica.log().contains(&test.expand("tenant=$NAMESPACE-shop"))));
    tenants::set_label(&shop, false);
    shop.wait_until_gone(tenants_rule.status_config_map());
    for name in parents.iter().flatten() {
        assert_eq!(shop.get(WIDGET.named(name))["metadata"]["finalizers"], Value::Null);
    }

    tenants::set_label(&shop, true);
    edit_all(&shop, &parents, "2");
    test.delete(NAMESPACE.named(shop.namespace()));
    test.wait_until_gone(NAMESPACE.named(shop.namespace()));
    test.rule().remove();
    test.wait_until_gone(test.rule().config_map());
}
