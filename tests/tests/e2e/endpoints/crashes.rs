//! A hook that follows the manual makes nothing twice and leaves nothing behind, whatever happens to the host.

use super::*;
use crate::manual::blocks;

const CREATE: &str = "POST /v2/records";

/// The manual's hook for a service that makes up its own ids.
fn with_ids(service: &Service) -> Files {
    let hook = blocks("docs/how-to/outside.md", "If the service makes up its own ids", "js");
    with_endpoints(&dns(service, "timeout: 30s"), &hook)
}

fn stores_an_id(request: &Request) -> bool {
    writes_to("widgets/status")(request) && request.body["status"]["id"].is_string()
}

#[test]
fn the_id_is_stored_after_one_create_although_the_status_write_conflicts() {
    let (test, service) = (Test::start(), Service::start());
    let proxy = test.proxy();
    let _host = run(&test, test.host().through(&proxy), &service, with_ids(&service));
    let conflicts = proxy.inject(Action::Answer(409), stores_an_id);
    set_value(&test, "a", 1);
    // That is more than one sync bears, so the reply has to outlast a sync that failed.
    test.eventually("many conflicts", || conflicts.hits().len(), |hits| *hits > 15);
    conflicts.release();
    test.wait_for_match(WIDGET.named("a"), "status: {id: '1'}");
    assert_eq!(service.writes(), [CREATE]);
}

#[test]
fn a_host_that_is_killed_between_a_create_and_its_status_neither_duplicates_nor_leaks() {
    let (test, service) = (Test::start(), Service::start());
    let proxy = test.proxy();
    let mut host = run(&test, test.host().through(&proxy), &service, with_ids(&service));
    let status_writes = proxy.inject(Action::HoldRequest, stores_an_id);
    ["kept", "deleted"].iter().for_each(|name| set_value(&test, name, 1));
    test.eventually("both status writes", || status_writes.hits().len(), |hits| *hits == 2);
    host.kill();
    status_writes.release();
    assert_eq!(service.records().len(), 2);

    test.delete(WIDGET.named("deleted"));
    host.restart();
    test.wait_until_gone(WIDGET.named("deleted"));
    let kept = test.wait_until(WIDGET.named("kept"), |widget| widget["status"]["id"].is_string());
    assert_eq!(Vec::from_iter(service.records().into_keys()), [kept["status"]["id"].as_str().unwrap()]);
    assert_eq!(service.writes().iter().filter(|write| *write == CREATE).count(), 4, "the replies were lost");
}

#[test]
fn a_host_that_is_told_to_stop_stores_the_id_from_a_request_that_is_under_way() {
    let (test, service) = (Test::start(), Service::start());
    let host = run(&test, test.host(), &service, with_ids(&service));
    service.misbehave(|_| Some(Behaviour::HoldAnswer));
    set_value(&test, "a", 1);
    service.wait_for_write(CREATE);
    host.signal(Signal::TERM);
    host.wait_for_log("stopping");
    service.behave();
    assert!(host.wait_for_exit().success());
    assert_eq!(test.get(WIDGET.named("a"))["status"]["id"], "1");
}

#[test]
fn a_deposed_leader_sends_none_of_its_pending_requests() {
    let hook = "export function sync({parent: {metadata: {uid}}}, {http}) {
        const exists = (owner) => http.get('dns', 'records', {query: {owner}}).json().length > 0;
        const missing = [`${uid}-first`, `${uid}-second`].filter((owner) => !exists(owner));
        return {requests: missing.map((owner) => ({name: owner, endpoint: 'dns', method: 'POST', path: 'records', json: {owner}}))};
    }";
    let (test, service) = (Test::start(), Service::start());
    let electing = || test.host().args(["--leader-elect"]);
    let leader = run(&test, electing(), &service, with_endpoints(&dns(&service, "timeout: 30s"), hook));
    let _standby = electing().args([service.allow_flag()]).start();
    service.misbehave(|call| (call.method == "POST").then_some(Behaviour::HoldAnswer));
    set_value(&test, "a", 1);
    service.wait_for_write(CREATE);

    // It wakes up with the first answer waiting, and the second request still to send.
    leader.signal(Signal::STOP);
    service.behave();
    wait_for_condition(&test, WIDGET.named("a"), "Ready", "True");
    leader.signal(Signal::CONT);
    leader.wait_for_log("lost the lease");
    assert!(leader.terminate().success());
    assert_eq!(service.writes(), [CREATE, CREATE]);
}
