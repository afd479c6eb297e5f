//! `replay`, on recorded calls of the hooks that answer the API server.

use base64::{Engine, prelude::BASE64_STANDARD};
use wasmcontroller_core::digest::sha256;

use super::{webhooks::copy_of, *};

const BROKEN: &str = "const fail = (_, {reject}) => reject('boom');
export {fail as validate, fail as mutate, fail as convert, fail as query}";

fn replay(offline: &Offline, hook: &str, request: &Value, flags: &[&str]) -> Output {
    let recording = json!({
        "version": 1, "rule": "app", "hook": hook, "now": 1800000000123u64, "seed": "5e".repeat(32),
        "module": {"fileName": "hook.js", "digest": format!("sha256:{}", sha256(BROKEN)),
            "memoryBytes": 64 << 20, "timeoutMicros": 60_000_000},
        "request": request.to_string(), "lookups": [], "result": {"reject": "boom"}, "logs": [],
    });
    offline.write("saved/call.json", format!("{recording:#}"));
    offline.write("saved/module", BROKEN);
    offline.run([&["replay", "saved/call.json"], flags].concat())
}

fn admission(operation: &str, old_object: &Value, object: &Value) -> Value {
    let user = json!({"username": "alice", "uid": "", "groups": ["admins"], "extra": {"credential-id": ["JTI=7"]}});
    json!({
        "operation": operation, "object": object, "oldObject": old_object, "user": user, "dryRun": false, "config": {},
    })
}

/// A request of each hook of tests/controllers/gate.
fn requests() -> [(&'static str, Value); 4] {
    let gate = yaml("{apiVersion: gates.example.com/v1, kind: Gate, metadata: {generateName: a-}, spec: {owner: me}}");
    let create = admission("CREATE", &Value::Null, &gate);
    [
        ("validate", create.clone()),
        ("mutate", create.clone()),
        ("convert", json!({"object": gate, "apiVersion": "gates.example.com/v2", "config": {}})),
        ("query", json!({"user": create["user"], "config": {}})),
    ]
}

/// Makes the module of `app` one in which only `hook` differs from gate's.
fn replace_hook(offline: &Offline, hook: &str, function: &str) {
    let source = std::fs::read_to_string(repository().join("tests/controllers/gate/hook.js")).unwrap();
    let source = source.replace(&format!("export function {hook}("), "function replaced(");
    offline.write("app/hook.js", format!("{source}\nexport const {hook} = {function};"));
}

#[test]
fn each_hook_is_replayed_and_another_modules_response_is_judged_as_the_host_would() {
    let offline = copy_of("tests/controllers/gate");
    let responses = [
        ("{errors: [{message: 'no'}]}", "{errors: ['no']}", "errors[0]"),
        ("{object}", "{object: {spec: {}}}", "`object` has lost or changed its apiVersion"),
        ("{object}", "{}", ""),
        ("{items: []}", "{items: [{}]}", "items[0]: it needs a metadata.name"),
    ];
    for ((hook, request), (valid, invalid, cause)) in requests().into_iter().zip(responses) {
        replay(&offline, hook, &request, &[])
            .fails(1, &format!("{hook} failed: boom\nThe result and the logs are identical"));
        replace_hook(&offline, hook, &format!("({{object}}) => ({valid})"));
        replay(&offline, hook, &request, &["--controller", "app"]).succeeds();
        replace_hook(&offline, hook, &format!("({{object}}) => ({invalid})"));
        let output = replay(&offline, hook, &request, &["--controller", "app"]);
        output.fails(1, &format!("the response of {hook} is invalid: {cause}"));
    }
}

#[test]
fn a_case_made_from_each_hooks_call_fails_until_the_hook_is_fixed() {
    for (hook, request) in requests() {
        let offline = copy_of("tests/controllers/gate");
        offline.write("app/tests/regression.yaml", replay(&offline, hook, &request, &["--as-case"]).succeeds());
        offline.run(["test", "app"]).succeeds();
        replace_hook(&offline, hook, "() => { throw new Error('boom') }");
        let report = offline.run(["test", "app"]);
        assert!(report.code == Some(1) && report.stdout.contains(&format!("{hook} failed: ")), "{report:#?}");
    }
}

#[test]
fn a_case_has_neither_the_old_nor_the_new_values_of_a_reviewed_secret() {
    let secret = |password: &str| {
        let metadata = json!({"namespace": "shop", "annotations": {"copy": format!("is {password}")}});
        SECRET.object("db", json!({"metadata": metadata, "data": {"password": BASE64_STANDARD.encode(password)}}))
    };
    let (old, new) = (secret("hunter2222"), secret("swordfish"));
    let steps_for = |request: Value| {
        let case = replay(&Offline::new(), "validate", &request, &["--as-case"]).succeeds();
        for value in ["hunter2222", "swordfish", "JTI=7"] {
            assert!(!case.contains(value) && !case.contains(&BASE64_STANDARD.encode(value)), "{case}");
        }
        yaml(&case)["steps"].clone()
    };

    let user = json!({"username": "alice", "groups": ["admins"]});
    let first = json!({"apply": [secret("replaced-1")]});
    let update = json!([first, {"user": user, "apply": secret("replaced-2")}]);
    assert_eq!(steps_for(admission("UPDATE", &old, &new)), update);
    let delete = json!([first, {"user": user, "delete": "Secret/shop/db"}]);
    assert_eq!(steps_for(admission("DELETE", &old, &Value::Null)), delete);
}
