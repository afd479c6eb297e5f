//! A service that cannot be used gives a message that names the endpoint and the cause, and costs no child.

use tokio::net::TcpSocket;
use wasmcontroller_control_plane::Authority;

use super::*;
use crate::host::deletes_since;

#[test]
fn each_bad_endpoint_is_named_with_its_cause_and_no_child_is_deleted() {
    let (test, good, other) = (Test::start(), Service::start(), Service::start());
    let [flooding, stalling] = [|| Behaviour::Flood, || Behaviour::Stall].map(|behaviour: fn() -> Behaviour| {
        let service = Service::start();
        service.misbehave(move |_| Some(behaviour()));
        service
    });
    let (trusted, untrusted) = (Authority::new("trusted").unwrap(), Authority::new("untrusted").unwrap());
    let with_tls = |by: &Authority, name| Service::start_with_tls(by.server(&[name]).unwrap().server_tls().unwrap());
    let (impostor, misnamed) = (with_tls(&untrusted, "127.0.0.1"), with_tls(&trusted, "other.test"));
    let trust = json!({"data": {"ca.crt": trusted.pem(), "junk": "junk"}});
    test.in_namespace(&test.host_namespace).apply(CONFIG_MAP.object("ca", trust));
    // The port is this test's, and nothing listens on it.
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let closed = closed.local_addr().unwrap();

    let not_allowed = format!("{0} is not allowed: pass --allow-http {0}", other.address());
    let (secret, ca) = ("headers: {Authorization: {secret: absent, key: token}}", "ca: {configMap: ca}");
    let cases = [
        ("refused-host", other.url(), "", not_allowed.as_str()),
        ("down", format!("http://{closed}/"), "", "Connection refused"),
        ("no-secret", good.url(), secret, "Secret $HOST_NAMESPACE/absent does not exist"),
        ("oversized", flooding.url(), "", "is over the limit of 4Mi"),
        ("endless", stalling.url(), "timeout: 500ms", "no whole answer within 500"),
        ("wrong-authority", impostor.url(), ca, "invalid peer certificate: UnknownIssuer"),
        ("wrong-name", misnamed.url(), ca, "not valid for name"),
        ("bad-ca", misnamed.url(), "ca: {configMap: ca, key: junk}", "its `ca` is not a certificate in PEM"),
        ("no-tls", good.url().replace("http:", "https:"), ca, "does not speak TLS"),
    ];
    let endpoints = cases.iter().map(|(name, url, rest, _)| format!("{name}: {{url: '{url}', {rest}}}"));
    let endpoints: Vec<String> = endpoints.chain([dns(&good, "")]).collect();
    let flags = [&flooding, &stalling, &impostor, &misnamed].map(Service::allow_flag);
    let host = test.host().args(flags).args([format!("--allow-http={closed}")]);
    let _host = run(&test, host, &good, with_endpoints(&endpoints.join(", "), BY_NAME));
    test.rule().wait_for_message(&format!("endpoint refused-host: {not_allowed}"));
    set_value(&test, "a", 1);
    wait_for_value(&test, "a", 1);

    let mark = test.mark();
    for (name, _, _, cause) in &cases {
        test.merge_patch(WIDGET.named("a"), json!({"spec": {"endpoint": name}}));
        let failure = wait_for_failure(&test, "a", &format!("sync could not read endpoint {name}: "));
        assert_eq!(failure["reason"], "EndpointFailed");
        assert!(failure["message"].as_str().unwrap().contains(&test.expand(cause)), "{failure}");
    }
    assert!(deletes_since(&test, mark).is_empty());
    assert!([other, impostor, misnamed].iter().all(|service| service.calls().is_empty()));
}

#[test]
fn a_redirect_is_handed_to_the_hook() {
    let (test, service) = (Test::start(), Service::start());
    service.misbehave(|_| Some(Behaviour::Answer(307, &[("location", "/elsewhere")], Value::Null)));
    let _host = run(&test, test.host(), &service, with_endpoints(&dns(&service, ""), BY_NAME));
    set_value(&test, "a", 1);
    wait_for_failure(&test, "a", "it answered 307");
    assert!(service.calls().iter().all(|call| call.path == "/v2/records/a"));
}

#[test]
fn a_deleted_parent_waits_while_the_service_is_down_and_goes_although_its_record_has_gone() {
    let (test, service) = (Test::start(), Service::start());
    let _host = run(&test, test.host(), &service, with_endpoints(&dns(&service, ""), BY_NAME));
    set_value(&test, "a", 1);
    wait_for_value(&test, "a", 1);
    service.delete_by_hand("a");

    service.misbehave(|_| Some(Behaviour::HangUp));
    test.delete(WIDGET.named("a"));
    let failure =
        wait_for_failure(&test, "a", "the request delete (DELETE dns/records/a) failed: endpoint dns: no answer from");
    assert_eq!(failure["reason"], "RequestFailed");
    assert_eq!(
        condition(&test.get(WIDGET.named("a")), "Ready")["message"],
        "waiting for the request delete, ConfigMap a to go"
    );
    test.wait_for_warning(WIDGET.named("a"), "DELETE dns/records/a");

    service.behave();
    test.wait_until_gone(WIDGET.named("a"));
}
