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

/// The last of the versions is stored, and is the parent's.
fn gadgets(test: &Test, versions: &[u8], conversion: bool) -> Files {
    let (mut crd, last) = (test.crd("Gadget"), versions[versions.len() - 1]);
    let define = |number: &u8| {
        let count = if *number == 1 { "size" } else { "replicas" };
        let spec = json!({"type": "object", "properties": {count: {"type": "integer"}, "colour": {"type": "string"}}});
        let status = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": status}}});
        json!({"name": format!("v{number}"), "served": true, "storage": *number == last, "schema": schema, "subresources": {"status": {}}})
    };
    crd["spec"]["versions"] = versions.iter().map(define).collect();
    let parent = format!("parent: {{apiVersion: $GROUP/v{last}, kind: Gadget}}");
    let rule =
        format!("{parent}\nchildren: [{{apiVersion: v1, kind: ConfigMap}}]\nconversion: {conversion}\nmodule: hook.js");
    [("rule.yaml", rule), ("crd.yaml", crd.to_string()), ("hook.js", HOOKS.to_owned())].into()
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
    // Any change to a CRD empties the API server's cache, so it must read the old object from storage again.
    test.merge_patch(crd(), "spec: {names: {categories: [gadgetry]}}");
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

    test.rule().put(gadgets(&test, &[1, 2], false));
    test.rule().wait_for_message("`conversion` cannot be removed yet");
    let refusal = run(&test, &["release", &test.rule().name]).fails(1, "may have objects stored in v1 and serves v1");
    test.rule().remove();
    test.rule().wait_for_message("To do without it, run `wasmcontroller migrate $RULE");
    assert_eq!(strategy(), "Webhook");

    let steps: Vec<&str> = refusal.lines().filter_map(|line| line.strip_prefix("  ")).collect();
    assert_eq!(steps[0], test.expand("wasmcontroller migrate $RULE --namespace $HOST_NAMESPACE"));
    let migrated = run(&test, &["migrate", &test.rule().name]).succeeds();
    assert_eq!(migrated, test.expand("gadgets.$GROUP is now stored only in v2. Objects: 1\n"));
    let (succeeded, printed) = kubectl(&test, &steps[1].replace("kubectl ", "").replace('\'', ""));
    assert!(succeeded && steps.len() == 2, "{printed}");

    test.wait_until_gone(test.rule().config_map());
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
    let failed = test.expand("the rule $RULE: convert failed");
    let read = || test.request("GET", "/apis/$GROUP/v1/namespaces/$NAMESPACE/gadgets/old", &[], "").body.to_string();
    test.eventually("the failure", read, |reply| reply.contains(&failed) && reply.contains("oops"));
    let broken = test.rule().wait_for_new_revision(&sound);

    test.rule().put(gadgets(&test, &[1, 2], true).with("hook.js", format!("{HOOKS}\n")));
    let mended = test.rule().wait_for_new_revision(&broken);
    run(&test, &["migrate", &test.rule().name]).succeeds();
    test.rule().put(gadgets(&test, &[2], false));
    test.rule().wait_for_new_revision(&mended);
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
