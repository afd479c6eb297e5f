//! What `render` prints.

use super::*;

fn widget() -> Value {
    WIDGET.object("a", "spec: {colour: red}")
}

#[test]
fn every_wave_is_printed_in_the_hooks_order_with_nothing_made_up() {
    let offline = app("export const sync = ({parent}, {cluster}) => ({children: [
        map('z', {}, {annotations: {'wasmcontroller.dev/wave': '1'}}),
        {apiVersion: 'v1', kind: 'Secret', stringData: {k: 'v'}, metadata: {name: 'y', ownerReferences:
            [{apiVersion: 'v1', kind: 'Secret', name: 'owner', uid: cluster.get('v1', 'Secret', 'owner').metadata.uid}]}},
    ]})");
    let labels = json!({"wasmcontroller.dev/managed-by": "app"});
    let metadata = json!({"namespace": "team", "labels": labels});
    let mut late = CONFIG_MAP.object("z", json!({"metadata": metadata, "data": {}}));
    late["metadata"]["annotations"] = json!({"wasmcontroller.dev/wave": "1"});
    let early = SECRET.object("y", json!({"metadata": metadata, "data": {"k": "dg=="}}));
    assert_eq!(items(&offline, &[widget(), SECRET.object("owner", "{}")], &["-n", "team"]), [late, early]);
}

#[test]
fn the_plan_shows_writes_waits_events_and_status() {
    let offline = app("export const sync = () => ({
        children: [map('same', {k: 'v'}), map('changed', {k: 'new'}), map('new'),
            map('late', {}, {annotations: {'wasmcontroller.dev/wave': '1'}})],
        status: {phase: 'Busy'}, events: [{reason: 'Seen', message: 'two\\nlines'}], resyncAfterSeconds: 30})");
    offline.write("app/rule.yaml", RULE.replace("kind: ConfigMap}", "kind: ConfigMap, readyWhen: [{type: Done}]}"));
    let stored = |name| CONFIG_MAP.object(name, "data: {k: v}");
    let inputs = [widget(), stored("same"), stored("changed")];
    let expected = [
        "Widget default/a",
        "update ConfigMap changed (data.k)",
        "create ConfigMap new",
        "unchanged ConfigMap same",
        "later ConfigMap late",
        "waiting for ConfigMap same",
        "waiting for ConfigMap changed",
        "waiting for ConfigMap new",
        "event Normal Seen: two\\nlines",
        "resync after 30s",
    ];
    assert_eq!(plan(&offline, &inputs, &[]), expected);
    assert!(render(&offline, &inputs, &["-o", "plan"]).succeeds().contains("\n    phase: Busy\n"));
}

#[test]
fn a_decorated_parent_is_printed_whole_and_without_the_hosts_finalizer() {
    let offline = app("export const sync = () => ({patch: {metadata: {labels: {b: '2'}}}});
        export const finalize = () => ({finalized: true})");
    offline.write("app/rule.yaml", "parent: {apiVersion: v1, resource: nodes}\nmodule: hook.js");
    let node =
        |labels| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n", "labels": labels}, "spec": {}});
    assert_eq!(items(&offline, &[node(json!({"a": "1"}))], &[]), [node(json!({"a": "1", "b": "2"}))]);
}

#[test]
fn time_and_randomness_repeat_until_a_flag_changes_them() {
    let offline = app("export const sync = ({parent}) =>
        ({children: [map(parent.metadata.name, {now: new Date().toISOString(), random: crypto.randomUUID()})]})");
    let inputs = [widget(), WIDGET.object("b", "{}")];
    let first = items(&offline, &inputs, &[]);
    assert_eq!(first[0]["data"]["now"], "2026-01-01T00:00:00.000Z");
    assert_ne!(first[0]["data"]["random"], first[1]["data"]["random"]);
    assert_eq!(items(&offline, &inputs, &[]), first);

    let other = items(&offline, &inputs, &["--seed", "x", "--now", "2031-02-03T04:05:06+01:00"]);
    assert_eq!(other[0]["data"]["now"], "2031-02-03T03:05:06.000Z");
    assert_ne!(other[0]["data"]["random"], first[0]["data"]["random"]);

    let warnings = render(&offline, &inputs, &[]).fails(0, "never settles: data.random of ConfigMap default/b");
    assert!(warnings.contains("pass a secret --seed"), "{warnings}");
    assert!(!render(&offline, &inputs, &["--seed", "x"]).stderr.contains("--seed"));
    assert!(!render(&app(COPY), &[widget()], &[]).stderr.contains("warning"));
}

#[test]
fn finalize_is_called_for_a_parent_that_is_taken_as_deleted() {
    let offline = app("export const sync = () => ({children: [map('a')]});
        export const finalize = ({reason, children}) =>
            children['ConfigMap.v1'].backup ? {finalized: true} : {children: [map('backup', {reason})]}");
    assert_eq!(items(&offline, &[widget()], &["--finalize"])[0]["data"], json!({"reason": "Deleted"}));
    let expected =
        ["Widget default/a", "delete ConfigMap backup", "release Widget a (finalizer wasmcontroller.dev/app)"];
    assert_eq!(plan(&offline, &[widget(), CONFIG_MAP.object("backup", "{}")], &["--finalize"]), expected);
}

#[test]
fn a_failed_parent_is_named_with_its_rule_and_does_not_stop_the_others() {
    let offline = app("export function sync({parent}, {log}) {
        log.warn('saw\\n' + parent.metadata.name);
        return {children: [map(parent.metadata.name, {c: parent.spec.colour})]} }");
    let output = render(&offline, &[WIDGET.object("bare", "{}"), widget()], &[]);
    assert_eq!(yaml(&output.stdout)["metadata"]["name"], "a");
    let log = output.fails(1, "error: rule app: Widget default/bare: sync failed: hook.js:4: TypeError");
    assert!(log.contains("warn: Widget default/a: saw\\na\n"), "{log}");
}
