//! How fast the host calls a service, and who waits for a slow one.

use std::time::Duration;

use super::*;

#[test]
fn after_a_429_no_parent_calls_sooner_than_it_asks_even_when_edited() {
    const PAUSE: Duration = Duration::from_secs(5);
    let (test, service) = (Test::start(), Service::start());
    let _host = run(&test, test.host(), &service, with_endpoints(&dns(&service, ""), BY_NAME));
    let names: Vec<String> = (0..50).map(|number| format!("w{number}")).collect();
    names.iter().for_each(|name| set_value(&test, name, 1));
    names.iter().for_each(|name| wait_for_value(&test, name, 1));
    test.wait_until_quiet(Duration::from_secs(1));

    let mut answers = vec![Behaviour::Answer(429, &[("retry-after", "5")], Value::Null)];
    service.misbehave(move |call| answers.pop_if(|_| call.method == "PUT"));
    let earlier_calls = service.calls().len();
    set_value(&test, "w0", 2);
    wait_for_failure(&test, "w0", "endpoint dns: not sent, because the service answered with HTTP status 429");
    names.iter().for_each(|name| set_value(&test, name, 3));
    names.iter().for_each(|name| wait_for_value(&test, name, 3));

    let calls = service.calls().split_off(earlier_calls);
    let refused = calls.iter().position(|call| call.method == "PUT").unwrap();
    let pause = calls[refused + 1].at - calls[refused].at;
    assert!(pause >= PAUSE, "{:?} came after {pause:?}", calls[refused + 1]);
}

#[test]
fn a_service_that_does_not_answer_delays_neither_another_endpoint_nor_a_new_revision() {
    const PARENTS: usize = 60;
    let (test, slow, quick) = (Test::start(), Service::start(), Service::start());
    slow.misbehave(|_| Some(Behaviour::HoldAnswer));
    let endpoints = format!("{}, quick: {{url: '{}'}}", dns(&slow, "timeout: 30s"), quick.url());
    let host = test.host().args([&quick.allow_flag(), "--listen", "127.0.0.1:0"]);
    let host = run(&test, host, &slow, with_endpoints(&endpoints, BY_NAME));
    (0..PARENTS).for_each(|number| set_value(&test, &format!("w{number}"), 1));
    let waiting = test.expand(r#"endpoint_waiting{rule="$RULE",endpoint="dns"}"#);
    let has_metric = || host.http_get("/metrics").1.contains(&waiting);
    test.eventually("a parent to wait", has_metric, |has| *has);
    let counts = || (slow.calls().len(), host.gauge(&waiting) as usize);
    let (calls, _) = test.eventually("all to call or to wait", counts, |(calls, waiting)| calls + waiting == PARENTS);
    assert!(calls <= 32, "{calls} calls at once");

    test.apply(WIDGET.object("other", "spec: {endpoint: quick, value: 1}"));
    wait_for_value(&test, "other", 1);
    assert_eq!(slow.calls().len(), calls, "none of those has timed out yet");

    let running = test.rule().status().unwrap();
    test.rule().put(with_endpoints(&dns(&quick, ""), BY_NAME));
    test.rule().wait_for_new_revision(&running);
    (0..PARENTS).for_each(|number| wait_for_value(&test, &format!("w{number}"), 1));
    assert_eq!(slow.writes(), [""; 0]);
}

#[test]
fn a_request_that_the_hook_keeps_returning_is_backed_off_and_shown() {
    let hook =
        "export const sync = () => ({requests: [{name: 'put', endpoint: 'dns', method: 'PUT', path: 'records/a'}]})";
    let (test, service) = (Test::start(), Service::start());
    let _host = run(&test, test.host(), &service, with_endpoints(&dns(&service, ""), hook));
    set_value(&test, "a", 1);
    wait_for_condition(&test, WIDGET.named("a"), "Synced", "RequestRepeated");
    let calls = service.calls();
    assert!(calls[2].at - calls[0].at >= Duration::from_millis(1490), "{calls:?}");
    assert_eq!(calls[0].headers["content-length"], "0");
}
