//! `render` and `test` with the hooks that answer the API server. tests/controllers/gate has the cases that pass.

use std::fs;

use super::*;

/// A copy of a controller's rule, CRD and script, as the folder `app`.
pub fn copy_of(controller: &str) -> Offline {
    let offline = Offline::new();
    for entry in fs::read_dir(repository().join(controller)).unwrap().map(Result::unwrap) {
        if entry.path().is_file() {
            offline.write(&format!("app/{}", entry.file_name().display()), fs::read(entry.path()).unwrap());
        }
    }
    offline
}

fn cache(version: &str, name: &str, spec: &str) -> Value {
    let api_version = format!("caches.example.com/{version}");
    json!({"apiVersion": api_version, "kind": "Cache", "metadata": {"name": name}, "spec": yaml(spec)})
}

fn run_step(offline: &Offline, step: &str) -> Output {
    offline.write("app/tests/case.yaml", format!("steps:\n  - {step}\n"));
    offline.run(["test", "app"])
}

#[test]
fn render_syncs_a_parent_as_it_is_converted_and_mutated() {
    let offline = copy_of("examples/cache");
    let old = [cache("v1alpha1", "a", "memoryMiB: 32")];
    let printed = items(&offline, &old, &[]);
    assert!(
        printed[0]["data"]["valkey.conf"].as_str().unwrap().starts_with("maxmemory 32mb\nmaxmemory-policy allkeys-lru")
    );
    assert_eq!(printed[3]["apiVersion"], "caches.example.com/v1");
    assert_eq!(printed[3]["spec"], json!({"memory": "32Mi", "eviction": "LRU"}));
    assert_eq!(plan(&offline, &old, &[])[..3], ["Cache default/a", "mutate spec.eviction", "create ConfigMap a"]);

    let unchanged = render(&offline, &[cache("v1", "a", "{memory: 32Mi, eviction: None}")], &[]);
    assert!(unchanged.stderr.contains("warning: Cache default/a: with no eviction"), "{unchanged:#?}");
    assert!(!unchanged.succeeds().contains("kind: Cache"));
}

#[test]
fn render_names_the_line_of_a_refusal_and_goes_on() {
    let offline = copy_of("examples/cache");
    let big = "apiVersion: caches.example.com/v1\nkind: Cache\nmetadata: {name: big}\nspec:\n  memory: 9000Mi\n";
    offline.write("big.yaml", big);
    let output = offline.run(["render", "app", "-f", "big.yaml", "app/cache.yaml"]);
    assert_eq!(output.stderr, "error: big.yaml:5: Cache default/big is refused: spec.memory: must be at most 4096Mi\n");
    assert!(output.code == Some(1) && output.stdout.contains("sessions") && !output.stdout.contains("big"));

    for (inputs, text) in [
        (vec![cache("v1alpha1", "a", "memoryMiB: 0")], "Cache default/a is invalid: spec.memoryMiB"),
        (vec![cache("v1alpha1", "a", "memory: 1Mi")], "spec.memory: the CRD has no such field"),
        (vec![cache("v2", "a", "{}")], "the CRD does not serve caches.example.com/v2"),
        (vec![cache("v1", "a", "{}"), cache("v1alpha1", "a", "{}")], "Cache default/a is given twice"),
    ] {
        render(&offline, &inputs, &[]).fails(2, text);
    }
}

#[test]
fn render_prints_what_a_policy_admits_whatever_the_order_of_the_inputs() {
    let offline = copy_of("examples/required-labels");
    let sample = fs::read_to_string(offline.dir().join("app/shop.yaml")).unwrap();
    let mut inputs: Vec<Value> = sample.split("\n---\n").map(yaml).collect();
    inputs.reverse();
    let mut expected = inputs[0].clone();
    expected["metadata"]["labels"]["team"] = json!("payments");
    assert_eq!(items(&offline, &inputs, &[]), [expected]);

    offline.write("shop.yaml", sample.replace("{tier: frontend}", "{other: label}"));
    let refused = offline.run(["render", "app", "-f", "shop.yaml", "-o", "json"]);
    assert_eq!(refused.stdout, "");
    refused.fails(1, "shop.yaml:13: Deployment shop/checkout is refused: metadata.labels[tier]: is required");
}

#[test]
fn render_fails_for_a_broken_hook_that_a_cluster_would_ignore() {
    let offline = copy_of("examples/required-labels");
    for (mutate, text) in [
        ("(_, {log}) => { log('here'); throw new Error('boom') }", "info: Deployment shop/checkout: here\nerror: "),
        ("() => ({object: {metadata: {}}})", "the rule required-labels: mutate failed: its response is invalid"),
        ("({object}) => ({object: {...object, n: Math.random()}})", "mutate changes it again: n was"),
        ("({object}) => ({object: {...object, metadata: {name: 'b'}}})", "mutate may not change metadata.name"),
    ] {
        offline.write("app/hook.js", format!("export const validate = () => ({{}}); export const mutate = {mutate}"));
        let output = offline.run(["render", "app", "-f", "app/shop.yaml"]);
        assert_eq!(output.stdout, "");
        output.fails(1, text);
    }
}

#[test]
fn render_warns_of_what_mutate_generates_from_the_default_seed() {
    let offline = copy_of("examples/required-labels");
    let warnings = |flags: &[&str]| offline.run([&["render", "app", "-f", "app/shop.yaml"], flags].concat()).stderr;
    assert_eq!(warnings(&[]), "");
    let mutate = "({object}) => ({object: {token: Math.random(), ...object}})";
    offline.write("app/hook.js", format!("export const validate = () => ({{}}); export const mutate = {mutate}"));
    assert!(warnings(&[]).starts_with("warning: Deployment shop/checkout: mutate adds random values"));
    assert_eq!(warnings(&["--seed", "secret"]), "");
}

#[test]
fn render_prints_a_served_kind() {
    let offline = copy_of("examples/usage");
    let printed = offline.run(["render", "app", "-f", "app/pods.yaml", "-n", "shop"]).succeeds();
    let expected = "{apiVersion: reports.example.com/v1, kind: Usage, metadata: {name: pods, namespace: shop},
        status: {pods: 2, requests: {cpu: 150m, memory: 192Mi}}}";
    assert_eq!(yaml(&printed), yaml(expected));
    assert_eq!(items(&offline, &[], &[]), [] as [Value; 0]);
    render(&offline, &[yaml(expected)], &[]).fails(2, "a Usage is computed by `query`, so it cannot be written");

    offline.write("app/hook.ts", "export const query = () => ({items: [{}]})");
    render(&offline, &[], &[]).fails(1, "could not list usages.reports.example.com: the rule usage: query failed");
}

#[test]
fn the_checks_of_refusals_warnings_and_served_objects_can_fail() {
    let offline = copy_of("tests/controllers/gate");
    let apply = "apply: {apiVersion: gates.example.com/v1, kind: Gate, metadata: {name: a}, spec: {width: 1}}";
    for (checks, text) in [
        ("warnings: []", "expected no warning, and the hooks gave\n         CREATE of generation 1 at 0s by user\n"),
        ("warnings: [CREATE, DELETE]", "expected a warning that says \"DELETE\""),
        ("delete: Gate/a", "could not delete Gate default/a: admission webhook \"gate.wasmcontroller.dev\" denied"),
        ("absent: Count/maps", "Count maps exists"),
        ("expect: {Count/maps: {count: 1}}", "- count: 1\n       + count: 0"),
        ("expect: {Gate/a: {apiVersion: gates.example.com/v2, spec: {width: 1}}}", "Gate default/a differs"),
    ] {
        let output = run_step(&offline, &format!("{{{apply}, {checks}}}"));
        assert!(output.code == Some(1) && output.stdout.contains(text), "no {text:?} in {output:#?}");
    }
}

#[test]
fn a_mistake_in_a_steps_user_warnings_or_version_is_refused_before_anything_runs() {
    let offline = copy_of("tests/controllers/gate");
    for (step, text) in [
        ("user: [alice]", "`user` takes a name, or a map"),
        ("user: {username: a, group: [b]}", "did you mean `groups`?"),
        ("warnings: [{a: b}]", "expected"),
        ("delete: Count/maps", "a Count is computed by `query`"),
        ("patch: {Count/maps: {}}", "a Count is computed by `query`"),
        ("expect: {Gate/a: {apiVersion: v2}}", "does not serve v2, only gates.example.com/v1 and gates.example.com/v2"),
    ] {
        let message = run_step(&offline, step).fails(2, text);
        assert!(message.contains("app/tests/case.yaml:2: "), "{message}");
    }
}
