use super::*;

/// v1 has `spec.size`, which v2 calls `spec.replicas`.
const HOOKS: &str = "export function convert({object, apiVersion}) {
      const [from, to] = apiVersion.endsWith('v2') ? ['size', 'replicas'] : ['replicas', 'size'];
      if (object.spec?.[from] === undefined) return {object};
      const {[from]: value, ...rest} = object.spec;
      return {object: {...object, spec: {...rest, [to]: value}}};
    }
    export function sync({parent: {metadata: {name}, spec}}) {
      const data = {count: String(spec.replicas ?? spec.size)};
      return {children: [{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name}, data}]};
    }";

fn version(number: u8) -> Kind {
    Kind::of(&format!("$GROUP/v{number}"), "Gadget")
}

fn crd() -> Ref {
    CRD.named("gadgets.$GROUP")
}

/// The last of the versions is stored.
fn gadgets_crd(test: &Test, versions: &[u8]) -> Value {
    let (mut crd, last) = (test.crd("Gadget"), versions[versions.len() - 1]);
    let define = |number: &u8| {
        let count = if *number == 1 { "size" } else { "replicas" };
        let spec = json!({"type": "object", "properties": {count: {"type": "integer"}, "colour": {"type": "string"}}});
        let status = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": status}}});
        json!({"name": format!("v{number}"), "served": true, "storage": *number == last, "schema": schema, "subresources": {"status": {}}})
    };
    crd["spec"]["versions"] = versions.iter().map(define).collect();
    crd
}

/// The last of the versions is the parent's.
fn gadgets(test: &Test, versions: &[u8], conversion: bool) -> Files {
    let (crd, last) = (gadgets_crd(test, versions), versions[versions.len() - 1]);
    let parent = format!("parent: {{apiVersion: $GROUP/v{last}, kind: Gadget}}");
    let rule =
        format!("{parent}\nchildren: [{{apiVersion: v1, kind: ConfigMap}}]\nconversion: {conversion}\nmodule: hook.js");
    [("rule.yaml", rule), ("crd.yaml", crd.to_string()), ("hook.js", HOOKS.to_owned())].into()
}

/// Any change to a CRD does that. The old object must then be read from storage, and converted.
fn empty_the_api_servers_cache(test: &Test) {
    test.merge_patch(crd(), "spec: {names: {categories: [gadgetry]}}");
}

/// Stores the Gadget `old` in v1, and then adds v2. Returns its child too.
fn start_with_an_old_object(test: &Test) -> (Host, Balancer, Value) {
    let (host, balancer) = serve(test, gadgets(test, &[1], false));
    test.apply(version(1).object("old", "spec: {size: 3}"));
    let child = test.wait_for_match(CONFIG_MAP.named("old"), "data: {count: '3'}");
    crate::host::wait_for_condition(test, version(1).named("old"), "Ready", "True");
    let first = test.rule().wait_for("Running");
    test.rule().put(gadgets(test, &[1, 2], true));
    test.rule().wait_for_new_revision(&first);
    (host, balancer, child)
}

#[test]
fn a_cold_start_syncs_old_objects_and_a_write_while_conversion_is_down_disowns_nothing() {
    let test = Test::start();
    let (mut host, balancer, child) = start_with_an_old_object(&test);
    assert_eq!(test.get(version(2).named("old"))["spec"], json!({"replicas": 3}));

    let (first, second) = (test.as_manager("first"), test.as_manager("second"));
    first.apply(version(1).object("shared", "spec: {size: 1, colour: red}"));
    second.apply(version(2).object("shared", "spec: {replicas: 2}"));
    assert_eq!(
        first.apply(version(1).object("shared", "spec: {colour: blue}"))["spec"],
        json!({"size": 2, "colour": "blue"})
    );
    let shared_child = test.wait_for_match(CONFIG_MAP.named("shared"), "data: {count: '2'}");

    host.kill();
    // The API server cannot convert the first manager's fields, so it drops the object's managedFields.
    test.merge_patch(version(2).named("shared"), "spec: {replicas: 5}");
    empty_the_api_servers_cache(&test);
    let list = || test.request("GET", "/apis/$GROUP/v2/gadgets?limit=1", &[], "").code;
    test.eventually("the old object to be unreadable", list, |code| *code != 200);

    let mark = test.mark();
    host.restart();
    balancer.send_to(&[&host]);
    let updated = test.wait_for_match(&shared_child, "data: {count: '5'}");
    assert_eq!(
        (uid(&updated), &updated["metadata"]["ownerReferences"]),
        (uid(&shared_child), &shared_child["metadata"]["ownerReferences"])
    );
    crate::host::wait_for_condition(&test, version(2).named("shared"), "Ready", "True");
    test.delete(&child);
    test.wait_for_match(&child, "data: {count: '3'}");
    assert_eq!(crate::host::deletes_since(&test, mark), NO_WRITES);
}

#[test]
fn conversion_stays_until_the_steps_that_release_prints_have_been_followed() {
    let test = Test::start();
    let (_host, _balancer, _) = start_with_an_old_object(&test);
    let strategy = || test.get(crd())["spec"]["conversion"]["strategy"].clone();

    let converting = gadgets(&test, &[1, 2], true);
    for edit in [gadgets(&test, &[1, 2], false), gadgets(&test, &[2], false).without("crd.yaml")] {
        test.rule().put(&converting);
        test.rule().wait_for("Running");
        test.rule().put(edit);
        test.rule().wait_for_message("`conversion` cannot be removed yet");
    }
    let refusal = run(&test, &["release", &test.rule().name]).fails(1, "may have objects stored in v1 and serves v1");
    test.rule().remove();
    test.rule().wait_for_message("To do without it, run `kubectl patch crd gadgets.$GROUP");
    assert_eq!(strategy(), "Webhook");

    let steps: Vec<&str> = refusal.lines().filter_map(|line| line.strip_prefix("  ")).collect();
    let (succeeded, printed) = kubectl(&test, &steps[0].replace("kubectl ", "").replace('\'', ""));
    assert!(succeeded, "{printed}");
    assert_eq!(steps[1..], [test.expand("wasmcontroller migrate $RULE --namespace $HOST_NAMESPACE")]);
    let migrated = run(&test, &["migrate", &test.rule().name]).succeeds();
    assert_eq!(migrated, test.expand("gadgets.$GROUP is now stored only in v2. Objects: 1\n"));

    test.wait_until_gone(test.rule().config_map());
    assert_eq!(run(&test, &["migrate", &test.rule().name]).succeeds(), migrated);
    assert_eq!((strategy(), &test.get(crd())["status"]["storedVersions"]), (json!("None"), &json!(["v2"])));
    assert_eq!(
        test.merge_patch(version(2).named("old"), "spec: {colour: red}")["spec"],
        json!({"replicas": 3, "colour": "red"})
    );
}

#[test]
fn a_broken_convert_names_its_rule_and_can_be_replaced_and_later_dropped() {
    let test = Test::start();
    let (_host, _balancer, _) = start_with_an_old_object(&test);
    let sound = test.rule().wait_for("Running");
    let broken = HOOKS.replace("const [from, to]", "throw new Error('oops'); const [from, to]");
    test.rule().put(gadgets(&test, &[1, 2], true).with("hook.js", broken));
    let broken = test.rule().wait_for_new_revision(&sound);
    empty_the_api_servers_cache(&test);
    let failed = test.expand("the rule $RULE: convert failed");
    let read = || test.request("GET", "/apis/$GROUP/v2/namespaces/$NAMESPACE/gadgets/old", &[], "").body.to_string();
    test.eventually("the failure", read, |reply| reply.contains(&failed) && reply.contains("oops"));

    let mut unserved = gadgets_crd(&test, &[1, 2]);
    let mended = gadgets(&test, &[1, 2], true).with("hook.js", format!("{HOOKS}\n"));
    test.rule().put(&mended);
    let serving_both = test.rule().wait_for_new_revision(&broken);
    unserved["spec"]["versions"][0]["served"] = false.into();
    test.rule().put(mended.with("crd.yaml", unserved.to_string()));
    let serving_one = test.rule().wait_for_new_revision(&serving_both);
    run(&test, &["migrate", &test.rule().name]).succeeds();
    test.rule().put(gadgets(&test, &[2], false));
    test.rule().wait_for_new_revision(&serving_one);
    test.wait_for_match(crd(), "spec: {conversion: {strategy: None}}");
    test.apply(version(2).object("old", "spec: {replicas: 4}"));
    test.wait_for_match(CONFIG_MAP.named("old"), "data: {count: '4'}");
}

#[test]
fn a_crd_that_someone_else_installed_is_not_synced_as_if_it_converted() {
    let test = Test::start();
    test.install_crd(test.crd("Gadget"));
    test.rule().put(gadgets(&test, &[2, 1], true));
    let _host = test.host().args(Balancer::start().flags()).start();
    assert!(test.rule().wait_for("Failed").message.contains("to be applied by this rule"));
}

#[test]
fn an_edit_that_is_held_after_its_crd_was_applied_goes_on_converting() {
    let test = Test::start();
    let (_host, _balancer) = serve(&test, gadgets(&test, &[1], false));
    for number in 0..12 {
        test.apply(version(1).object(&format!("g{number}"), "spec: {size: 3}"));
    }
    test.eventually("the children", || test.names(CONFIG_MAP).len(), |count| *count == 12);
    let childless = HOOKS.replace("const data", "return {children: []}; const data");
    test.rule().put(gadgets(&test, &[1, 2], true).with("hook.js", childless));
    test.rule().wait_for("Held");

    test.rule().put(gadgets(&test, &[1], false));
    test.rule().wait_for("Failed");
    test.rule().remove();
    test.rule().wait_for_message("To do without it");
    empty_the_api_servers_cache(&test);
    test.wait_for_match(version(2).named("g0"), "spec: {replicas: 3}");
}
