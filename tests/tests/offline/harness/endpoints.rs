//! Endpoints in `test` and `render`, which touch no network unless they are asked to.

use super::*;

/// It wants a record with the Widget's value, and counts the pages of a list.
const HOOK: &str = "export function sync({parent, replies}, {http}) {
    const found = http.get('dns', 'records/a');
    const pages = parent.spec.pages?.map((page) => http.get('dns', 'records', {query: {page}}).body);
    const put = {name: 'put', endpoint: 'dns', method: 'PUT', path: 'records/a', query: {ttl: 60}, json: {value: parent.spec.value}};
    return {status: {pages, found: found.status, replied: replies.put?.status}, requests: found.status === 404 ? [put] : []};
}";
const APPLY: &str = "apply: {apiVersion: test.example.com/v1, kind: Widget, metadata: {name: a}, spec: {value: 1}}";

fn app_for(service: &Service) -> Offline {
    let offline = app(HOOK);
    let headers = "{Authorization: {secret: dns, key: token}}";
    offline
        .write("app/rule.yaml", format!("{RULE}endpoints: {{dns: {{url: '{}', headers: {headers}}}}}", service.url()));
    offline
}

/// Runs a case, and checks that the service behind the endpoint hears nothing of it.
fn run_case(steps: &str) -> Output {
    let service = Service::start();
    let offline = app_for(&service);
    offline.write("app/tests/case.yaml", format!("steps:\n  - {APPLY}{steps}"));
    let output = offline.run(["test", "app"]);
    assert!(service.calls().is_empty());
    output
}

#[test]
fn a_case_answers_reads_and_requests_and_each_step_tries_a_failed_request_again() {
    let steps = "
    answers:
      GET dns/records/a: {status: 404}
      PUT dns/records/a: {error: the connection was reset}
    error: 'endpoint dns: the connection was reset'
    requests: [PUT dns/records/a]
  - advance: 4s
    error: the connection was reset
    requests: [PUT dns/records/a, PUT dns/records/a, PUT dns/records/a]
  - answers:
      PUT dns/records/a: {status: 201, then: {GET dns/records/a: {}}}
    requests:
      - PUT dns/records/a: {query: {ttl: 60}, headers: {Content-Type: application/json}, json: {value: 1}}
    expect: {Widget/a: {status: {found: 200}}}
  - patch: {Widget/a: {spec: {pages: [1, 2]}}}
    answers:
      GET dns/records: [{when: {query: {page: 2}}, body: second}, {body: other}]
    requests: []
    expect: {Widget/a: {status: {pages: [other, second]}}}";
    run_case(steps).succeeds();
}

#[test]
fn a_step_fails_on_a_read_with_no_answer_and_on_other_requests_than_it_expects() {
    let unanswered = run_case("").stdout;
    assert!(unanswered.contains("no answer is given for GET dns/records/a: add one under `answers`"), "{unanswered}");

    for (expected, difference) in [
        ("[]", "+ - PUT dns/records/a"),
        ("[DELETE dns/records/a]", "- - DELETE dns/records/a"),
        ("[{PUT dns/records/a: {json: {value: 2}}}]", "value: 1"),
    ] {
        let output =
            run_case(&format!("\n    answers: {{GET dns/records/a: {{status: 404}}}}\n    requests: {expected}"));
        let is_shown = output.stdout.contains("the requests differ") && output.stdout.contains(difference);
        assert!(output.code == Some(1) && is_shown, "{}", output.stdout);
    }
}

#[test]
fn a_mistake_in_answers_or_requests_is_reported_with_its_line() {
    for (entry, cause) in [
        ("answers:\n      GET dsn/a: {}", "did you mean \"dns\"?"),
        ("answers:\n      dns/a: {}", "must be METHOD ENDPOINT/PATH"),
        ("answers:\n      GET dns/a?b=c: {}", "has a query"),
        ("answers:\n      GET dns/a:", "needs an answer"),
        ("answers:\n      GET dns/a: {stauts: 404}", "did you mean `status`"),
        ("answers:\n      GET dns/a: {status: 4040}", "from 200 to 599"),
        ("answers:\n      GET dns/a: {body: a, json: 1}", "not both"),
        ("answers:\n      GET dns/a: {error: a, status: 500}", "no answer"),
        ("answers:\n      GET dns/a: {then: {GET dns/b: {jsno: 1}}}", "did you mean `json`"),
        ("requests:\n      - PUT dns/a: {jsno: 1}", "did you mean `json`"),
        ("requests:\n      - {method: PUT, path: a}", "a request is a name"),
    ] {
        let message = run_case(&format!("\n    {entry}")).fails(2, "case.yaml:4: ");
        assert!(message.contains(cause), "{entry}: {message}");
    }
}

#[test]
fn render_prints_requests_and_reads_for_real_only_when_allowed() {
    let service = Service::start();
    let offline = app_for(&service);
    let secret = SECRET.object("dns", "{metadata: {namespace: wasmcontroller}, stringData: {token: t0ken}}");
    let inputs = [WIDGET.object("a", "spec: {value: 1}"), secret];
    render(&offline, &inputs, &[]).fails(1, "no answer is given for GET dns/records/a: pass --answers or --allow-http");

    offline.write("answers.yaml", "GET dns/records/a: {status: 404}");
    let request = r#"PUT dns/records/a {"json":{"value":1},"query":{"ttl":"60"}}"#;
    let lines = plan(&offline, &inputs, &["--answers", "answers.yaml"]);
    assert!(lines.contains(&format!("request put: {request}")), "{lines:?}");
    assert!(service.calls().is_empty());

    render(&offline, &inputs, &[&service.allow_flag()]).fails(0, &format!("request: Widget default/a: {request}"));
    assert_eq!(service.calls()[0].headers["authorization"], "t0ken");
    assert_eq!(service.writes(), [""; 0]);
}
