//! The host adds an endpoint's credentials, follows their rotation, and shows them to nobody.

use std::{
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use wasmcontroller_control_plane::Authority;

use super::*;

fn put_secret(test: &Test, data: Value) {
    test.in_namespace(&test.host_namespace).apply(SECRET.object("dns", json!({"stringData": data})));
}

#[test]
fn a_rotated_token_takes_effect_and_a_quoted_one_is_shown_nowhere() {
    let (test, service) = (Test::start(), Service::start());
    service.misbehave(|call| {
        let sent = &call.headers["authorization"];
        (sent != "Bearer new-t0ken").then(|| Behaviour::Answer(401, &[], json!(format!("{sent} is wrong"))))
    });
    put_secret(&test, json!({"token": "old-t0ken\n"}));
    let recordings = test.dir().join("recordings");
    let host = test.host().args(["--record-all".as_ref(), "--record".as_ref(), recordings.as_os_str()]);
    let endpoint = dns(&service, "headers: {Authorization: {secret: dns, key: token, prefix: 'Bearer '}}");
    let host = run(&test, host.env("RUST_LOG", "wasmcontroller=trace"), &service, with_endpoints(&endpoint, BY_NAME));
    set_value(&test, "a", 1);
    test.wait_for_warning(WIDGET.named("a"), "Bearer (hidden) is wrong");

    put_secret(&test, json!({"token": "new-t0ken"}));
    wait_for_value(&test, "a", 1);
    assert!(host.terminate().success());
    // The test's folder has the recordings and the host's log.
    let is_on_disk = |text| Command::new("grep").args(["-rqF", text]).arg(test.dir()).status().unwrap().success();
    assert!(is_on_disk("(hidden) is wrong") && !is_on_disk("t0ken"));
}

#[test]
fn each_parent_reaches_its_own_server_with_its_own_certificate() {
    let (test, authority) = (Test::start(), Authority::new("parent's").unwrap());
    let service = Service::start_with_tls(authority.mutual_tls(&authority.server(&["localhost"]).unwrap()).unwrap());
    let (client, stranger) = (authority.user("client", None), Authority::new("other").unwrap().user("client", None));
    for (name, identity) in [("localhost", client.unwrap()), ("stranger", stranger.unwrap())] {
        let data =
            json!({"ca.crt": authority.pem(), "tls.crt": identity.certificate_pem(), "tls.key": identity.key_pem()});
        test.apply(SECRET.object(&format!("{name}-tls"), json!({"stringData": data})));
    }
    let port = service.address().port();
    let tls = "ca: {parentSecret: '{name}-tls'}, clientCertificate: {parentSecret: '{name}-tls'}";
    let endpoints = format!(
        "dns: {{url: 'https://{{name}}:{port}/v2', {tls}}}, shared: {{url: 'https://localhost:{port}/v2', {tls}}}"
    );
    let host = test.host().args([format!("--allow-http=localhost:{port}")]);
    let _host = run(&test, host, &service, with_endpoints(&endpoints, BY_NAME));

    set_value(&test, "localhost", 1);
    wait_for_value(&test, "localhost", 1);
    set_value(&test, "stranger", 1);
    wait_for_failure(&test, "stranger", &format!("endpoint dns: stranger:{port} is not allowed"));
    // It is not given the connection that the other parent's certificate has opened.
    test.merge_patch(WIDGET.named("stranger"), "spec: {endpoint: shared}");
    wait_for_failure(&test, "stranger", "endpoint shared: no answer from");
    assert!(service.calls().iter().all(|call| call.path == "/v2/records/localhost"));
}

#[test]
fn an_access_token_is_fetched_once_and_again_when_it_is_revoked() {
    let (test, service, issuer) = (Test::start(), Service::start(), Service::start());
    let valid_token = Arc::new(AtomicUsize::new(1));
    let (issued, accepted) = (valid_token.clone(), valid_token.clone());
    issuer.misbehave(move |call| {
        let token = json!({"access_token": format!("token-{}", issued.load(Ordering::SeqCst)), "expires_in": 3600});
        let refusal = json!({"error": "invalid_client", "error_description": call.body});
        // This is `host:s3cret%2B`.
        let is_known = call.headers.get("authorization").is_some_and(|it| it == "Basic aG9zdDpzM2NyZXQlMkI=");
        Some(if is_known { Behaviour::Answer(200, &[], token) } else { Behaviour::Answer(401, &[], refusal) })
    });
    service.misbehave(move |call| {
        let is_valid = call.headers["authorization"] == format!("Bearer token-{}", accepted.load(Ordering::SeqCst));
        (!is_valid).then_some(Behaviour::Answer(401, &[], Value::Null))
    });
    put_secret(&test, json!({"client_id": "host", "client_secret": "s3cret+"}));
    test.apply(SECRET.object("wrong", "stringData: {client_id: host, client_secret: m1staken}"));
    let oauth2 = |source| format!("oauth2: {{tokenUrl: '{}token', {source}, scopes: [read, write]}}", issuer.url());
    let wrong = dns(&service, &oauth2("parentSecret: wrong")).replacen("dns", "wrong", 1);
    let files = with_endpoints(&format!("{}, {wrong}", dns(&service, &oauth2("secret: dns"))), BY_NAME);
    let _host = run(&test, test.host().args([issuer.allow_flag()]), &service, files);

    ["a", "b", "c"].iter().for_each(|name| set_value(&test, name, 1));
    ["a", "b", "c"].iter().for_each(|name| wait_for_value(&test, name, 1));
    let bodies: Vec<String> = issuer.calls().into_iter().map(|call| call.body).collect();
    assert_eq!(bodies, ["grant_type=client_credentials&scope=read+write"]);

    valid_token.store(2, Ordering::SeqCst);
    set_value(&test, "a", 2);
    wait_for_value(&test, "a", 2);
    assert_eq!(issuer.calls().len(), 2);

    test.merge_patch(WIDGET.named("a"), "spec: {endpoint: wrong}");
    let cause =
        "sync could not read endpoint wrong: no token from its tokenUrl: it answered with status 401 (invalid_client)";
    assert_eq!(wait_for_failure(&test, "a", cause)["message"], cause);
}
