//! Of several hosts, one writes.

use super::*;

fn lease(test: &Test) -> Value {
    test.get(Kind::new("coordination.k8s.io/v1", "Lease").named("wasmcontroller").in_namespace(&test.host_namespace))
}

fn start_pair(test: &Test, first: HostBuilder) -> (Host, Host) {
    test.rule().put(puppet(CONFIG_MAPS));
    let leader = first.args(["--leader-elect"]).start();
    test.rule().wait_for("Running");
    let standby = test.host().args(["--leader-elect"]).start();
    standby.wait_for_log("loaded for standby");
    want(test, &[&config_map("c", "v: '1'")]);
    wait_until_synced(test);
    (leader, standby)
}

#[test]
fn sigterm_hands_the_lease_over_without_waiting_for_it_to_run_out() {
    let test = Test::start();
    let (leader, standby) = start_pair(&test, test.host());
    assert!(!standby.log().contains("sync w"));
    let held = lease(&test);

    standby.signal(Signal::STOP);
    assert!(leader.terminate().success());
    assert_eq!(lease(&test)["spec"]["holderIdentity"].as_str().unwrap_or_default(), "");
    standby.signal(Signal::CONT);
    want(&test, &[&config_map("c", "v: '2'")]);
    test.wait_for_match(CONFIG_MAP.named("c"), "data: {v: '2'}");
    assert_eq!(lease(&test)["spec"]["leaseTransitions"], held["spec"]["leaseTransitions"].as_u64().unwrap() + 1);
}

#[test]
fn a_leader_that_cannot_renew_stops_writing_before_another_starts() {
    let test = Test::start();
    let proxy = test.proxy();
    let (leader, standby) = start_pair(&test, test.host().through(&proxy));
    let renewals = proxy.inject(Action::HoldRequest, |request| request.resource == "leases");
    let write_under_way = proxy.inject(Action::HoldRequest, writes_to("configmaps"));
    want(&test, &[&config_map("c", "v: stale")]);
    write_under_way.wait_for_hit();

    standby.wait_for_log("leading");
    assert!(leader.log().contains("lost the lease") && leader.log().contains("this host no longer holds the Lease"));
    let late_writes = proxy.inject(Action::HoldRequest, |request| request.is_write() && request.resource != "leases");
    want(&test, &[&config_map("c", "v: '2'")]);
    test.wait_for_match(CONFIG_MAP.named("c"), "data: {v: '2'}");
    assert_eq!((write_under_way.hits().len(), late_writes.hits().len()), (1, 0));

    [renewals, write_under_way, late_writes].iter().for_each(Fault::release);
    assert!(standby.terminate().success());
    want(&test, &[&config_map("c", "v: '3'")]);
    test.wait_for_match(CONFIG_MAP.named("c"), "data: {v: '3'}");
}
