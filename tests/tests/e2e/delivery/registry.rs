use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use wasmcontroller_tests::*;

use super::{assert_still_running, rule, start, wait_for_version};

#[test]
fn a_module_is_pulled_with_a_secret_and_a_restart_needs_neither_registry_nor_compiler() {
    let (test, mut registry) = (start(), Registry::with_password());
    let (tagged, digest) = registry.push("1");
    let put_secret = |password| {
        let secret = json!({
            "type": "kubernetes.io/dockerconfigjson",
            "stringData": {".dockerconfigjson": registry.docker_config(password)},
        });
        test.in_namespace(&test.host_namespace).apply(SECRET.object("login", secret));
    };
    put_secret("not-the-password");
    test.rule().put([("rule.yaml", rule(&tagged) + "pullSecret: login")]);
    let mut host = test.host().private_cache().args(["--plain-http", &registry.host]).start();
    test.rule().wait_for_message("denied access; the credentials are from Secret login");

    put_secret(Registry::PASSWORD);
    wait_for_version(&test, "1");
    assert_eq!(test.rule().wait_for_message(&digest).state, "Running");
    host.wait_for_log("compiled ");
    assert!(!host.log().contains("not-the-password") && !host.log().contains(Registry::PASSWORD));

    registry.stop();
    host.restart();
    assert_still_running(&test, "1");
    assert!(!host.log().contains("compiled "), "{}", host.log());
    test.rule().wait_for_message(&digest);
}

#[test]
fn a_registry_that_is_not_allowed_is_refused_even_from_the_cache() {
    let (test, registry) = (start(), Registry::start());
    let (tagged, digest) = registry.push("1");
    test.rule().put([("rule.yaml", rule(&format!("{tagged}@{digest}")))]);
    let allowing = |path: &str| {
        let allowed = format!("{}/{path}", registry.host);
        test.host().private_cache().args(["--plain-http", &registry.host, "--allow-registry", &allowed]).start()
    };
    let host = allowing("team");
    wait_for_version(&test, "1");
    drop(host);
    let _host = allowing("other");
    assert_eq!(test.rule().wait_for_message("this host allows modules only from").state, "Failed");
}

#[test]
fn the_accepted_revision_keeps_its_module_when_the_tag_has_moved() {
    let (test, mut registry) = (start(), Registry::start());
    let (tagged, digest) = registry.push("1");
    test.rule().put([("rule.yaml", rule(&tagged))]);
    let mut host = test.host().private_cache().args(["--plain-http", &registry.host]).start();
    wait_for_version(&test, "1");
    let copy = test.get(test.rule().accepted_copy());
    assert_eq!(
        yaml(copy["data"]["rule.yaml"].as_str().unwrap())["module"],
        tagged.replace(":v1", &format!("@{digest}"))
    );

    host.kill();
    registry.push("2");
    registry.stop();
    test.rule().put([("rule.yaml", rule(&tagged) + "childs: []")]);
    host.restart();
    test.rule().wait_for_message("runs on");
    assert_still_running(&test, "1");
}

#[test]
fn each_entry_of_a_pull_secret_that_matches_is_tried() {
    let (test, registry) = (start(), Registry::with_password());
    let (tagged, _) = registry.push("1");
    let entry = |password: &str| json!({"username": "me", "password": password});
    let auths = json!({
        format!("{}/team/site", registry.host): entry("out of date"),
        format!("{}/team", registry.host.replace("127.0.0.1", "127.*.0.*")): entry(Registry::PASSWORD),
    });
    let secret = json!({"stringData": {".dockerconfigjson": json!({"auths": auths}).to_string()}});
    test.in_namespace(&test.host_namespace).apply(SECRET.object("login", secret));
    test.rule().put([("rule.yaml", rule(&tagged) + "pullSecret: login")]);
    let _host = test.host().private_cache().args(["--plain-http", &registry.host]).start();
    wait_for_version(&test, "1");
}

#[test]
fn a_login_that_gets_404_does_not_stop_the_next_from_being_tried() {
    let test = start();
    let registry = Listener::start(None, |request| {
        // The second entry's user is "b", with the password "b".
        let code = match request.headers().get("authorization") {
            None => 401,
            Some(login) if login == "Basic Yjpi" => 418,
            Some(_) => 404,
        };
        let mut response = json_response(code, &json!({"errors": []})).unwrap();
        response.headers_mut().insert("www-authenticate", r#"Basic realm="test""#.parse().unwrap());
        std::future::ready(Ok(response))
    });
    let host = registry.address.to_string();
    let entry = |name: &str| json!({"username": name, "password": name});
    let auths = json!({format!("{host}/team/site"): entry("a"), format!("{host}/team"): entry("b")});
    let secret = json!({"stringData": {".dockerconfigjson": json!({"auths": auths}).to_string()}});
    test.in_namespace(&test.host_namespace).apply(SECRET.object("login", secret));
    test.rule().put([("rule.yaml", rule(&format!("oci://{host}/team/site:v1")) + "pullSecret: login")]);
    let _host = test.host().private_cache().args(["--plain-http", &host]).start();
    test.rule().wait_for_message("HTTP status 418");
}

#[test]
fn a_new_replica_is_not_ready_while_it_cannot_pull_what_the_leader_runs() {
    let (test, mut registry) = (start(), Registry::start());
    let (tagged, _) = registry.push("1");
    test.rule().put([("rule.yaml", rule(&tagged))]);
    let address = registry.host.clone();
    let flags = ["--leader-elect", "--listen=127.0.0.1:0", "--plain-http", &address];
    let _leader = test.host().args(flags).start();
    test.wait_for(test.rule().accepted_copy());

    registry.stop();
    let replicas = [None, Some("--shards=2")].map(|more| test.host().private_cache().args(flags).args(more).start());
    for replica in &replicas {
        let failures = || replica.log().matches("cannot load the accepted revision").count();
        test.eventually("a second attempt", failures, |failures| *failures > 1);
        assert_eq!(replica.http_get("/readyz").0, 503);
    }
    test.rule().remove();
    for replica in &replicas {
        test.eventually("/readyz", || replica.http_get("/readyz").0, |code| *code == 200);
    }
}

#[test]
fn a_registry_that_asks_for_a_pause_hears_from_no_rule_meanwhile() {
    let (test, requests) = (start(), Arc::new(AtomicUsize::new(0)));
    let registry = Listener::start(None, {
        let requests = requests.clone();
        move |_| {
            requests.fetch_add(1, Ordering::SeqCst);
            let mut response = json_response(429, &json!({"errors": []})).unwrap();
            response.headers_mut().insert("retry-after", 600.into());
            std::future::ready(Ok(response))
        }
    });
    let registry = registry.address.to_string();
    let _host = test.host().private_cache().args(["--plain-http", &registry]).start();
    for name in ["$RULE", "$RULE-later"] {
        test.rule_named(name).put([("rule.yaml", rule(&format!("oci://{registry}/{name}:1")))]);
        test.rule_named(name).wait_for_message("HTTP status 429, and asked for a pause of 600 s");
    }
    assert_eq!(requests.load(Ordering::SeqCst), 1);
}
