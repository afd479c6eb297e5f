//! What each form must do.

use wasmcontroller_core::{
    digest,
    hook::call::{HookError, HookName, Level, Outcome},
};
use wasmcontroller_tests::{Value, json};

use super::{
    forms::{Form, source},
    host::{self, request},
};

const TEXT: &str = "é 日本語 🦀 \u{0} \u{2028} \"\\ <&>\r\n";

fn sync(form: Form, probe: &str, spec: Value) -> Outcome {
    host::call(form.hook(), HookName::Sync, &request(probe, spec), 0)
}

#[track_caller]
fn parsed(outcome: Outcome) -> Value {
    serde_json::from_str(&outcome.result.unwrap()).unwrap()
}

#[track_caller]
fn response(form: Form, probe: &str) -> Value {
    parsed(sync(form, probe, json!({"gitRepo": "https://example.com/blog.git", "text": TEXT})))
}

#[track_caller]
fn assert_retry(outcome: Outcome, text: &str) {
    let as_expected = matches!(&outcome.result, Err(HookError::Retry(message)) if message.contains(text));
    assert!(as_expected, "expected a retry with {text:?}, got {:?}", outcome.result);
}

pub fn makes_a_websites_children(form: Form) {
    let (metadata, labels) = (json!({"name": "blog"}), json!({"app": "blog"}));
    let containers = json!([{"name": "git-sync", "args": ["--repo=https://example.com/blog.git"]}]);
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
    let children = json!([
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"template": template}},
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"selector": labels}},
    ]);
    assert_eq!(response(form, "website"), json!({"children": children}));
}

pub fn keeps_text(form: Form) {
    let spec = json!({TEXT: TEXT, "empty": ["", [], {}, null], "fraction": 0.1});
    assert_eq!(parsed(sync(form, "echo", spec.clone())), json!({"status": spec}));
}

pub fn keeps_large_integers(form: Form) {
    let echo = |number: i64| parsed(sync(form, "echo", json!({"n": number})))["status"]["n"].as_i64();
    let exact_everywhere = 1 << 53;
    assert_eq!([echo(exact_everywhere), echo(-exact_everywhere)], [Some(exact_everywhere), Some(-exact_everywhere)]);
    if form.has_only_doubles() {
        assert_eq!(echo(exact_everywhere + 1), Some(exact_everywhere));
    } else {
        assert_eq!([echo(i64::MAX), echo(i64::MIN + 1)], [Some(i64::MAX), Some(i64::MIN + 1)]);
    }
}

pub fn keeps_absent_and_empty_apart(form: Form) {
    assert_eq!(response(form, "absent"), json!({}));
    assert_eq!(response(form, "empty"), json!({"children": [], "status": {}}));
}

pub fn finalizes(form: Form) {
    let mut request = request("absent", json!({}));
    request["finalizing"] = true.into();
    request["reason"] = "Deleted".into();
    let response = parsed(host::call(form.hook(), HookName::Finalize, &request, 0));
    assert_eq!(response, json!({"status": {"reason": "Deleted"}, "finalized": true, "deleteParent": true}));
}

pub fn retries_after_an_error(form: Form) {
    assert_retry(sync(form, "fail", json!({})), "échec");
}

pub fn rejects(form: Form) {
    assert_eq!(sync(form, "reject", json!({})).result, Err(HookError::Reject("refusé".into())));
}

pub fn names_a_crash(form: Form) {
    let place = |file, shown| {
        let line = source(file).lines().position(|line| line.ends_with("crashes here")).unwrap() + 1;
        format!("{shown}:{line}:")
    };
    let expected = match form {
        Form::JavaScript | Form::CommonJs => place("js/hook.js", "hook.js"),
        Form::TypeScript => place("js/hook.js", "hook.ts"),
        Form::PythonScript | Form::PythonCompiled => place("python/hook.py", "hook.py") + " KeyError: 'absent'",
        Form::Rust => place("rust/src/lib.rs", "panicked at src/lib.rs") + " absent",
        Form::Go => place("go/probes/probes.go", "probes.go") + " panic: interface conversion",
        Form::GoCommand => "panic: interface conversion".into(),
        Form::Jco => "undefined".into(),
    };
    assert_retry(sync(form, "crash", json!({})), &expected);
}

pub fn logs(form: Form) {
    let logs = sync(form, "log", json!({})).logs;
    let logs: Vec<_> = logs.iter().map(|line| (line.level, line.message.as_str())).collect();
    if form == Form::GoCommand {
        return assert_eq!(logs, [(Level::Warn, "deux é")]);
    }
    assert_eq!(logs, [(Level::Debug, "un"), (Level::Info, "deux é"), (Level::Warn, "trois"), (Level::Error, "quatre")]);
}

pub fn takes_time_and_randomness_from_the_call(form: Form) {
    let draw = |seed| parsed(host::call(form.hook(), HookName::Sync, &request("entropy", json!({})), seed));
    let [first, other, again] = [1, 2, 1].map(draw);
    assert_eq!(first["status"]["now"], host::NOW);
    assert_eq!(first, again);
    // One value from each of the language's sources.
    let [first, other] = [&first, &other].map(|response| response["status"]["random"].as_array().unwrap());
    assert!(!first.is_empty() && first.iter().zip(other).all(|(a, b)| a != b), "{first:?} and {other:?}");
}

pub fn is_stopped_at_each_limit(form: Form) {
    assert_retry(sync(form, "hoard", json!({})), "limits.memory");
    assert_retry(sync(form, "flood", json!({})), "flooded the log");
    assert_eq!(response(form, "absent"), json!({}));
    assert_retry(host::call(&form.load("1s"), HookName::Sync, &request("spin", json!({})), 0), "limits.timeout");
}

pub fn looks_up(form: Form) {
    let expected = json!({
        "found": {"asked": ["v1", "Secret", "clé", null]},
        "elsewhere": {"asked": ["v1", "Secret", "clé", "other"]},
        "absent": null,
        "all": [{"asked": ["v1", "Secret", {}]}],
        "selected": [{"asked": ["v1", "Secret", {"labelSelector": "app=dns", "namespace": "*"}]}],
        "refusals": ["undeclared", "undeclared", "invalid", "invalid"],
    });
    assert_eq!(response(form, "lookups")["status"], expected);
}

pub fn never_takes_an_outage_for_absence(form: Form) {
    assert_eq!(sync(form, "outage", json!({})).result, Err(HookError::Aborted("the API server is down".into())));
}

/// More than the memory limit in all, so a guest must free each answer, and Go must collect between them.
pub fn survives_large_lookups(form: Form) {
    assert_eq!(response(form, "large")["status"]["bytes"], 40 * host::LARGE_ITEMS * host::LARGE_ITEM_BYTES);
}

/// What the guest makes of [`host::LARGE_INTEGER`].
fn large_integer(form: Form) -> u64 {
    if form.has_only_doubles() { host::LARGE_INTEGER - 1 } else { host::LARGE_INTEGER }
}

pub fn reads_endpoints(form: Form) {
    let options = json!({
        "method": "POST",
        "query": {"name": [TEXT, "b"]},
        "headers": {"X-Trace": "7"},
        "body": TEXT,
        "labels": {"pod": "web-0"},
    });
    let expected = json!({
        "plain": {"path": "clé/a%2Fb", "options": {}},
        "full": {"path": "", "options": options},
        "json": {"path": "", "options": {"json": {TEXT: [false, null]}}},
        "missing": host::not_found(),
        "number": large_integer(form),
        "refusals": ["undeclared", "invalid"],
    });
    assert_eq!(response(form, "reads")["status"], expected);
}

pub fn cannot_catch_a_read_with_no_answer(form: Form) {
    assert_eq!(sync(form, "unanswered", json!({})).result, Err(HookError::Aborted("no answer within 10s".into())));
}

pub fn sees_replies(form: Form) {
    assert_eq!(response(form, "replies")["status"], json!({"replies": {}, "created": null}));

    let body = json!({"id": host::LARGE_INTEGER, "name": TEXT}).to_string();
    let replies = json!({
        "create": {"status": 201, "headers": {"location": "/a"}, "body": body, "generation": 3},
        "remove": host::not_found(),
        "tag": {"error": "endpoint dns: no answer within 10s"},
    });
    let mut request = request("replies", json!({}));
    request["replies"] = replies.clone();
    let response = parsed(host::call(form.hook(), HookName::Sync, &request, 0));
    assert_eq!(response["status"], json!({"replies": replies, "created": {"id": large_integer(form), "name": TEXT}}));
}

pub fn returns_requests(form: Form) {
    let requests = json!([
        {"name": "remove", "endpoint": "dns", "method": "DELETE", "path": "a", "accept": [404, 410]},
        {"name": "create", "endpoint": "dns", "method": "PUT", "path": "clé", "json": {TEXT: [false, null]}},
        {
            "name": "tag",
            "endpoint": "member",
            "method": "POST",
            "path": "",
            "query": {"name": [TEXT, "b"]},
            "headers": {"X-Trace": "7"},
            "body": TEXT,
            "labels": {"pod": "web-0"},
        },
    ]);
    assert_eq!(response(form, "requests"), json!({"requests": requests}));
}

pub fn has_the_shared_helpers(form: Form) {
    let expected = json!({
        "found": [host::deployment(), host::deployment(), null],
        "conditions": [host::available(), null],
        "sha256": digest::sha256(TEXT),
    });
    assert_eq!(response(form, "helpers")["status"], expected);
}

pub fn imports_inside_a_function(form: Form) {
    assert_eq!(response(form, "late-import")["status"]["year"], 2031);
}
