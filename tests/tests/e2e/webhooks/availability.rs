//! What happens while a host is dead or being replaced, or its certificate authority is.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::*;

#[test]
fn with_the_host_killed_a_namespace_can_be_deleted_and_release_lifts_the_rest() {
    let test = Test::start();
    let doomed = test.add_namespace("doomed");
    let hooks = format!("{VALIDATE} export const sync = () => ({{}}), finalize = () => ({{finalized: true}});");
    let (host, _balancer) =
        serve(&test, widget_webhooks("admission: {validate: {operations: [CREATE, UPDATE, DELETE]}}", &hooks));
    wait_for_answer(&test, &sized("w", 2), 422);
    let parents = [&*test, &doomed]
        .map(|api| api.wait_until(&api.apply(sized("w", 1)), |it| it["metadata"]["finalizers"].is_array()));
    host.kill();

    assert_eq!(test.try_apply(sized("w", 3)).code, 500);
    for exempt in [test.host_namespace.as_str(), "kube-system"] {
        test.in_namespace(exempt).dry_run_create(sized("w", 2)).ok();
    }
    test.patch_status(&parents[0], "note: subresources are not reviewed");
    test.json_patch(&parents[0], "[{op: add, path: /metadata/finalizers/-, value: example.com/other}]");
    test.delete(NAMESPACE.named(doomed.namespace()));
    test.wait_until(&parents[1], |parent| parent["metadata"]["deletionTimestamp"].is_string());
    test.merge_patch(&parents[1], "spec: {size: 2}");

    let released = run(&test, &["release", "--all"]).succeeds();
    assert!(released.starts_with(&test.expand("removed the admission webhooks of $RULE\n")), "{released}");
    test.wait_until_gone(NAMESPACE.named(doomed.namespace()));
    wait_for_answer(&test, &sized("a", 2), 201);
    assert_eq!([test.find(VALIDATING.named(CONFIGURATION)), test.find(authority(&test))], [None, None]);
}

#[test]
fn a_request_that_outlasts_the_drain_is_answered() {
    let test = Test::start();
    let rule = "admission: {validate: {timeout: 9s}}\nlimits: {timeout: 60s}";
    let hook = "export function validate({object}) { while (object.spec.size === 1) {} throw new Error('quick') }";
    let (host, _balancer) = serve(&test, widget_webhooks(rule, hook));
    wait_for_answer(&test, &sized("w", 2), 500);
    host.signal(Signal::TERM);
    let message = test.dry_run_create(sized("w", 1)).body["message"].to_string();
    assert!(message.contains(&test.expand("the rule $RULE: validate failed: it did not finish")), "{message}");
    assert!(host.wait_for_exit().success());
}

#[test]
fn no_create_is_refused_while_the_authority_is_renewed_and_the_hosts_are_replaced() {
    let test = Test::start();
    let balancer = Balancer::start();
    let start = || test.host().args(balancer.flags()).args(["--leader-elect"]).start();
    test.rule().put(widget_webhooks("admission: {validate: {}}", VALIDATE));
    let old = [start(), start(), start()];
    balancer.send_to(&old.each_ref());
    wait_for_answer(&test, &sized("w", 2), 422);
    assert_eq!(old.iter().filter(|host| host.log().contains("made a new certificate authority")).count(), 1);

    let (is_over, creates) = (AtomicBool::new(false), AtomicUsize::new(0));
    let wait_for_more_creates = || {
        let before = creates.load(Ordering::Relaxed);
        test.eventually("more creates", || creates.load(Ordering::Relaxed), |count| *count > before + 20);
    };
    let bundle = || test.get(VALIDATING.named(CONFIGURATION))["webhooks"][0]["clientConfig"]["caBundle"].clone();
    let create_steadily = || {
        let mut unexpected = Vec::new();
        while !is_over.load(Ordering::Relaxed) {
            let is_odd = creates.fetch_add(1, Ordering::Relaxed) % 2 == 1;
            let reply = test.dry_run_create(sized("w", u32::from(is_odd)));
            unexpected.extend((reply.code != if is_odd { 201 } else { 422 }).then_some(reply));
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        unexpected
    };
    let disturb = || {
        let first_bundle = bundle();
        test.delete(authority(&test));
        test.eventually("the new authority to be registered", bundle, |bundle| *bundle != first_bundle);
        wait_for_more_creates();

        let new = start();
        balancer.send_to(&[&new]);
        old.iter().for_each(|host| host.signal(Signal::TERM));
        test.eventually("a host to turn unready", || old[0].http_get("/readyz").0, |code| *code == 503);
        assert!(old.iter().all(|host| host.wait_for_exit().success()));
        new.wait_for_log("Running");
        wait_for_more_creates();
        new
    };
    std::thread::scope(|scope| {
        let clients = [(); 3].map(|()| scope.spawn(create_steadily));
        let last_host = scope.spawn(disturb).join();
        is_over.store(true, Ordering::Relaxed);
        let unexpected: Vec<Reply> = clients.into_iter().flat_map(|client| client.join().unwrap()).collect();
        assert!(last_host.is_ok() && unexpected.is_empty(), "{unexpected:?}");
    });
}
