//! `replay`, on a recording in the first release's format, which must stay readable.

use base64::{Engine, prelude::BASE64_STANDARD};
use wasmcontroller_core::digest::sha256;

use super::*;

const BROKEN: &str = "export function sync({parent, children}, {cluster, log, reject}) {
    log('at ' + Date.now());
    if (cluster.get('v1', 'Secret', 'db') && children['ConfigMap.v1'].old) reject('boom');
    return {children: []};
}";

fn recording() -> Value {
    let parent = WIDGET.object("a", "{metadata: {namespace: shop, uid: p}, status: {url: 'db://hunter2222@host'}}");
    let link = json!({"kind": "Widget.test.example.com", "namespace": "shop", "name": "a", "uid": "p"}).to_string();
    let encoded = BASE64_STANDARD.encode("hunter2222");
    let metadata = json!({"namespace": "shop", "uid": "c", "annotations": {"wasmcontroller.dev/parent": link}});
    let child = CONFIG_MAP.object("old", json!({"metadata": metadata, "data": {"copy": encoded}}));
    let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": "{\"pin\":\"4711\"}"});
    let data = json!({"password": encoded, "pin": BASE64_STANDARD.encode("4711")});
    let secret =
        SECRET.object("db", json!({"metadata": {"namespace": "shop", "annotations": annotations}, "data": data}));
    let request =
        json!({"parent": parent, "children": {"ConfigMap.v1": {"old": child}}, "config": {}, "finalizing": false});
    json!({
        "version": 1, "rule": "app", "hook": "sync", "now": 1800000000123u64, "seed": "5e".repeat(32),
        "module": {"fileName": "hook.js", "digest": format!("sha256:{}", sha256(BROKEN)),
            "memoryBytes": 64 << 20, "timeoutMicros": 60_000_000},
        "request": request.to_string(),
        "lookups": [{"get": {"apiVersion": "v1", "kind": "Secret", "name": "db", "namespace": null},
            "answer": {"found": secret.to_string()}}],
        "result": {"reject": "boom"},
        "logs": [["info", "at 1800000000123"]],
    })
}

fn replay(offline: &Offline, recording: &Value, flags: &[&str]) -> Output {
    offline.write("saved/call.json", format!("{recording:#}"));
    offline.write("saved/module", BROKEN);
    offline.run([&["replay", "saved/call.json"], flags].concat())
}

#[test]
fn a_replay_says_whether_it_matches_the_recording() {
    let (offline, mut recording) = (Offline::new(), recording());
    replay(&offline, &recording, &[]).fails(1, "sync failed: boom\nThe result and the logs are identical");
    recording["now"] = json!(5);
    replay(&offline, &recording, &[]).fails(1, "- - \"info: at 1800000000123\"\n+ - \"info: at 5\"");
}

#[test]
fn another_module_is_judged_by_whether_the_host_would_accept_its_answer() {
    let with = |hook| replay(&app(hook), &recording(), &["--controller", "app"]);
    assert_eq!(with("export const sync = () => ({children: []})").succeeds(), "{\"children\":[]}\n");
    with("export const sync = () => ({children: [map()]})").fails(1, "this ConfigMap has no metadata.name");
    with("export const sync = (_, {cluster}) => cluster.get('v1', 'Secret', 'new')")
        .fails(1, "the recording has no answer");
}

#[test]
fn a_case_made_from_a_recording_has_no_secret_and_fails_until_the_hook_is_fixed() {
    let offline = app(BROKEN);
    let case = replay(&offline, &recording(), &["--as-case"]).succeeds();
    for secret in ["hunter2222", "4711"] {
        assert!(!case.contains(secret) && !case.contains(&BASE64_STANDARD.encode(secret)), "{case}");
    }
    assert!(!case.contains("5e5e") && case.contains("db://replaced-1@host"), "{case}");

    offline.write("app/tests/regression.yaml", case);
    let report = offline.run(["test", "app"]).stdout;
    assert!(report.contains("Widget shop/a: Rejected: boom"), "{report}");
    offline.write("app/hook.js", BROKEN.replace("reject('boom')", "log('fine')"));
    offline.run(["test", "app"]).succeeds();
}

#[test]
fn a_case_has_no_escaped_or_short_copy_of_a_secret_value_and_keeps_its_kinds() {
    let mut recording = recording();
    let values = ["Open&Sesame", "4711", "Widget"].map(|value| BASE64_STANDARD.encode(value));
    let secret = json!({
        "metadata": {"namespace": "shop", "annotations": {"backup": r#"{"data":{"pin":"MQ=="}}"#}},
        "data": {"a": values[0], "b": values[1], "c": values[2]},
    });
    recording["lookups"][0]["answer"]["found"] = SECRET.object("db", secret).to_string().into();
    let mut request: Value = serde_json::from_str(recording["request"].as_str().unwrap()).unwrap();
    request["config"] = json!({"kind": "pin 4711", "now": r"Open\u0026Sesame"});
    recording["request"] = request.to_string().into();

    let case = yaml(&replay(&Offline::new(), &recording, &["--as-case"]).succeeds());
    assert_eq!(case["config"], json!({"kind": "pin replaced-2", "now": "replaced-1"}));
    let objects = &case["steps"][0]["apply"];
    assert_eq!(objects[0]["kind"], "Widget");
    assert_eq!(objects[2]["metadata"]["annotations"], json!({"backup": "replaced-4"}));
}

#[test]
fn a_damaged_recording_is_refused() {
    let offline = Offline::new();
    for (pointer, value, text) in [
        ("/version", json!(2), "needs a newer wasmcontroller"),
        ("/version", Value::Null, "this is not a recording"),
        ("/seed", json!("5e"), "the seed must be 64 hex digits"),
        ("/module/digest", json!("sha256:00"), "saved/module: this is not the recorded module"),
    ] {
        let mut recording = recording();
        *recording.pointer_mut(pointer).unwrap() = value;
        replay(&offline, &recording, &[]).fails(2, text);
    }
}
