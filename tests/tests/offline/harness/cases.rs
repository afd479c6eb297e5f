//! `test`: that it passes what is right, and how it reports what is not.

use std::fs;

use super::*;

const APPLY: &str = "apply: {apiVersion: test.example.com/v1, kind: Widget, metadata: {name: a}, spec: {k: v}}";

/// Runs a case whose first step applies a parent and has `checks`.
fn run(offline: &Offline, checks: &str, flags: &[&str]) -> Output {
    offline.write("app/tests/case.yaml", format!("steps:\n  - {APPLY}\n    {checks}\n"));
    offline.run([&["test", "app"], flags].concat())
}

#[track_caller]
fn assert_fails(output: Output, text: &str) {
    assert!(output.code == Some(1) && output.stdout.contains(text), "no {text:?} in {output:#?}");
}

#[test]
fn every_examples_cases_pass_in_memory() {
    let report = Offline::new().run(["test".into()].into_iter().chain(controllers_with_cases())).succeeds();
    assert!(report.contains("ok   website/life-cycle") && report.contains("ok   bench/timers"), "{report}");
}

#[test]
fn a_difference_shows_only_the_expected_fields() {
    let output = run(&app(COPY), "expect: {ConfigMap/a: {data: {k: w, other: x}, metadata: {name: a}}}", &[]);
    let expected = "\
FAIL app/case
     app/tests/case.yaml:2: step 1 failed
       ConfigMap default/a differs (- expected, + actual)
         data:
       -   k: w
       -   other: x
       +   k: v
         metadata:
           name: a

0 passed, 1 failed
";
    assert_eq!((output.code, output.stdout.as_str()), (Some(1), expected));
}

#[test]
fn each_kind_of_check_can_fail() {
    let offline = app("export function sync({parent}, {log}) {
        log('called');
        return {children: [map('a', parent.spec)], events: [{reason: 'Made', message: 'one'}], resyncAfterSeconds: 60} }");
    for (checks, text) in [
        ("expect: {ConfigMap/b: {}}", "ConfigMap default/b does not exist"),
        (
            "absent: ConfigMap/a",
            "ConfigMap default/a exists\n       the hook logged\n         info: Widget default/a: called",
        ),
        ("error: boom", "expected a failure that says \"boom\""),
        ("events: []", "expected no event, and the step caused\n         Normal Made: one"),
        ("events: [{type: Warning, reason: Made}]", "expected the Warning event Made"),
        ("events: [{reason: Made, message: two}]", "expected the event Made that says \"two\""),
        ("delete: Secret/a", "could not delete Secret default/a: it does not exist"),
        ("patch: {Widget/a: {metadata: text}}", "could not patch Widget default/a: metadata must be a map"),
        ("patch: {Widget/a: {spec: {k: null}}}\n    snapshot: new", "there is no app/tests/snapshots/case.new.yaml"),
    ] {
        assert_fails(run(&offline, checks, &[]), text);
    }
    let failing = app("export const sync = () => ({children: [{}]})");
    assert_fails(run(&failing, "", &[]), "Widget default/a: InvalidResponse: the response of sync is invalid");
}

#[test]
fn a_mistake_in_a_case_is_refused_before_anything_runs() {
    let offline = app(COPY);
    for (checks, text) in [
        ("expct: {}", "unknown key `expct`; did you mean `expect`?"),
        ("absent: ConfgMap/a", "did you mean `ConfigMap`?"),
        ("absent: [a]", "\"a\" must be KIND/NAME"),
        ("expect: {ConfigMap/a: }", "list it under `absent`"),
        ("advance: soon", "is not a duration"),
        ("snapshot: ../up", "a snapshot's name has"),
    ] {
        let message = run(&offline, checks, &[]).fails(2, text);
        assert!(message.contains("app/tests/case.yaml:3: "), "{message}");
    }
    run(&offline, "", &["--case", "other"]).fails(2, "no case has \"other\" in its name");
    app(COPY).run(["test", "app"]).fails(2, "rule app has no cases");
}

#[test]
fn a_snapshot_is_written_only_on_request_and_read_however_it_is_saved() {
    let offline = app(COPY);
    assert!(
        run(&offline, "snapshot: all", &["--update"]).succeeds().contains("wrote app/tests/snapshots/case.all.yaml")
    );
    let path = offline.dir().join("app/tests/snapshots/case.all.yaml");
    let written = fs::read_to_string(&path).unwrap();
    assert!(written.ends_with(
        "---\napiVersion: v1\ndata:\n  k: v\nkind: ConfigMap\nmetadata:\n  name: a\n  namespace: default\n"
    ));

    fs::write(&path, format!("\u{feff}# reviewed\n{written}").replace('\n', "\r\n")).unwrap();
    assert!(!run(&offline, "snapshot: all", &["--update"]).succeeds().contains("wrote"));
    fs::write(&path, written.replace("k: v", "k: old")).unwrap();
    assert_fails(run(&offline, "snapshot: all", &[]), "-   k: old\n       +   k: v");
    assert!(fs::read_to_string(&path).unwrap().contains("k: old"));
}

#[test]
fn junit_has_every_case_and_is_well_formed_whatever_a_hook_says() {
    let offline = app("export function sync() { throw new Error('<&\"\\u0001\\uffff]]>') }");
    offline.write("app/tests/a & b.yaml", "steps: [{absent: Widget/a}]");
    offline.write("app/tests/not-a-case.yaml", SECRET.object("a", "{}").to_string());
    assert_fails(run(&offline, "", &["--junit", "out.xml"]), "1 passed, 1 failed");
    let read = "import xml.etree.ElementTree as t; r = t.parse('out.xml').getroot()
print(r.get('tests'), r.get('failures'), [c.get('name') for c in r.iter('testcase')], '<&\"' in r.find('.//failure').text)";
    let output = std::process::Command::new("python3").args(["-c", read]).current_dir(offline.dir()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "2 1 ['a & b', 'case'] True\n", "{output:?}");
}
