//! `diff`, the delete guard and `replay` send no write.

use std::fs;

use super::*;
use crate::{harness::recording::wait_for_recording, preview};

/// It wants another record, with a Secret's value in it, and no ConfigMap.
const SUCCESSOR: &str = "export function sync({parent}, {http}) {
    const {value} = http.get('dns', `records/${parent.metadata.name}`).json();
    const secret = {apiVersion: 'v1', kind: 'Secret', metadata: {name: 'login'}, stringData: {password: 'pa55word'}};
    const request = {name: 'move', endpoint: 'dns', method: 'PUT', path: 'records/b', json: {value, password: 'pa55word'}};
    return {children: [secret], requests: [request]};
}";

fn strict(service: &Service, hook: &str) -> Files {
    let children = "children: [{apiVersion: v1, kind: ConfigMap}, {apiVersion: v1, kind: Secret}]";
    let rule = widget_rule(&format!("{children}\ndeleteGuard: {{count: 0}}\nendpoints: {{{}}}", dns(service, "")));
    [("rule.yaml", rule), ("hook.js", hook.to_owned())].into()
}

fn start_with_record(test: &Test, host: HostBuilder, service: &Service) -> Host {
    let host = run(test, host.controllers(None), service, strict(service, BY_NAME));
    set_value(test, "a", 7);
    wait_for_value(test, "a", 7);
    host
}

#[test]
fn diff_reads_only_if_allowed_and_prints_the_requests() {
    let (test, service) = (Test::start(), Service::start());
    assert!(start_with_record(&test, test.host(), &service).terminate().success());
    let folder = test.rule().folder();
    let diff = |flags: &[&str]| preview::run(&test, &[&["diff", folder.to_str().unwrap()], flags].concat());
    test.rule().put_folder(strict(&service, BY_NAME));
    assert_eq!(diff(&[&service.allow_flag()]).succeeds(), "1 parent: 0 updates, 0 deletes, 0 failures\n");

    test.rule().put_folder(strict(&service, SUCCESSOR));
    let calls = service.calls().len();
    assert!(diff(&[]).stdout.contains("is not allowed: pass --allow-http"));
    assert_eq!(service.calls().len(), calls);

    let Output { code, stdout, .. } = diff(&[&service.allow_flag()]);
    let request = "  request move: PUT dns/records/b\n    json:\n      password: \"(hidden 1)\"\n      value: 7\n";
    assert!(code == Some(1) && stdout.contains(request) && stdout.contains("delete ConfigMap a"), "{stdout}");
    assert!(stdout.contains("1 request, 0 failures") && !stdout.contains("pa55word"), "{stdout}");
    assert_eq!(service.writes(), ["PUT /v2/records/a"]);
}

#[test]
fn the_guard_reads_for_real_sends_nothing_and_does_not_take_an_outage_for_a_pass() {
    let (test, service) = (Test::start(), Service::start());
    let _host = start_with_record(&test, test.host(), &service);
    service.misbehave(|_| Some(Behaviour::HangUp));
    test.rule().put(strict(&service, SUCCESSOR));
    let waiting =
        test.rule().wait_for_message("cannot tell what this revision would delete: sync could not read endpoint dns");
    assert_eq!(waiting.state, "Waiting");

    service.behave();
    assert!(test.rule().wait_for("Held").message.contains("delete 1 of the rule's 1 children"));
    assert_eq!(service.writes(), ["PUT /v2/records/a"]);
}

#[test]
fn replay_answers_from_the_recording_and_so_does_the_case_that_it_makes() {
    let (test, service, offline) = (Test::start(), Service::start(), Offline::new());
    let dir = test.dir().join("recordings");
    let host = test.host().args(["--record-all".as_ref(), "--record".as_ref(), dir.as_os_str()]);
    assert!(start_with_record(&test, host, &service).terminate().success());
    let calls = service.calls().len();
    let with_response = |text: &str| {
        let has_text = |recording: &Value| recording["result"]["response"].as_str().is_some_and(|it| it.contains(text));
        wait_for_recording(&test, &dir, has_text).0
    };

    let output = offline.run(["replay".as_ref(), with_response("requests").as_os_str()]);
    assert!(output.stdout.contains(r#""method":"PUT""#), "{output:?}");
    output.fails(0, "identical to the recording");

    let case = offline.run(["replay".as_ref(), with_response("status").as_os_str(), "--as-case".as_ref()]).succeeds();
    let mut case = yaml(&case);
    assert_eq!(case["steps"][0]["answers"]["GET dns/records/a"]["json"]["value"], 7);
    case["steps"][0]["requests"] = json!([]);
    case["steps"][0]["expect"] = json!({"Widget/a": {"status": {"value": 7}}});
    test.rule().put_folder(strict(&service, BY_NAME));
    fs::create_dir(test.rule().folder().join("tests")).unwrap();
    fs::write(test.rule().folder().join("tests/recorded.json"), case.to_string()).unwrap();
    offline.run(["test".as_ref(), test.rule().folder().as_os_str()]).succeeds();
    assert_eq!(service.calls().len(), calls);
}
