//! Against a real RabbitMQ.

mod amqp;
mod broker;

use std::io;

use broker::BROKER;

use super::*;

const VIRTUAL_HOST: Kind = Kind::new("rabbitmq.example.com/v1", "VirtualHost");

/// Runs the example with the broker's addresses, and a short resync.
fn start(test: &Test) -> Host {
    let mut rule = sample("virtual-host/rule.yaml").remove(0);
    rule.as_object_mut().unwrap().remove("name");
    rule["endpoints"]["rabbitmq"]["url"] = json!(format!("http://{}/api/", BROKER.management));
    rule["config"]["host"] = json!(BROKER.amqp.ip());
    rule["config"]["port"] = json!(BROKER.amqp.port());
    rule["resync"] = json!("1s");
    test.rule().put_folder(Files::example("virtual-host").with("rule.yaml", rule.to_string()));

    let login = SECRET.object("rabbitmq-admin", json!({"stringData": {"basic": BROKER.admin_login}}));
    test.in_namespace("$HOST_NAMESPACE").apply(login);
    let host = test.host().args(["--allow-http", &BROKER.management.to_string()]).start();
    test.rule().wait_for("Running");
    host
}

fn apply_sample(api: &Api) -> Value {
    let mut parent = sample("virtual-host/sample.yaml").remove(0);
    parent["metadata"]["namespace"] = json!(api.namespace());
    api.apply(parent)
}

/// Where the management API has what a parent asks for.
struct Paths {
    vhost: String,
    user: String,
    permissions: String,
}

impl Paths {
    fn of(api: &Api, parent: &str) -> Self {
        let name = format!("{}%2F{parent}", api.namespace());
        let permissions = format!("permissions/{name}/{name}");
        Self { vhost: format!("vhosts/{name}"), user: format!("users/{name}"), permissions }
    }

    #[track_caller]
    fn assert_gone(&self) {
        assert_eq!([&self.vhost, &self.user, &self.permissions].map(|path| get(path).code), [404; 3]);
    }
}

fn get(path: &str) -> Reply {
    BROKER.call("GET", path, Value::Null)
}

#[track_caller]
fn put(path: &str, body: &str) {
    BROKER.call("PUT", path, yaml(body)).ok();
}

#[track_caller]
fn delete(path: &str) {
    BROKER.call("DELETE", path, Value::Null).ok();
}

#[track_caller]
fn wait_for_broker(test: &Test, path: &str, expected: &str) {
    let matches = |reply: &Reply| reply.code == 200 && contains(&reply.body, &yaml(expected));
    test.eventually(&format!("{path} to match {expected}"), || get(path), matches);
}

fn log_in(secret: &Value) -> io::Result<()> {
    log_in_to(&secret_text(secret, "vhost"), secret)
}

fn log_in_to(vhost: &str, secret: &Value) -> io::Result<()> {
    let [host, port, user, password] = ["host", "port", "username", "password"].map(|key| secret_text(secret, key));
    amqp::log_in(&format!("{host}:{port}"), vhost, &user, &password)
}

#[track_caller]
fn wait_for_login(test: &Test, secret: &Value) {
    test.eventually("the Secret's login to work", || log_in(secret), Result::is_ok).unwrap();
}

#[test]
fn the_login_works_drift_is_repaired_and_deletion_cleans_up() {
    let test = Test::start();
    let mut host = start(&test);
    let (parent, paths) = (apply_sample(&test), Paths::of(&test, "orders"));
    test.wait_for_match(&parent, READY);
    let secret = test.get(SECRET.named("orders-rabbitmq"));
    log_in(&secret).unwrap();

    test.merge_patch(&parent, "spec: {description: 'Café & 100%', permissions: {configure: '^orders-'}}");
    wait_for_broker(&test, &paths.vhost, "description: 'Café & 100%'");
    wait_for_broker(&test, &paths.permissions, "{configure: '^orders-', write: '.*', read: '.*'}");

    put(&paths.permissions, "{configure: '.*', write: '', read: ''}");
    wait_for_broker(&test, &paths.permissions, "{configure: '^orders-', write: '.*', read: '.*'}");
    put(&paths.user, "{password: by-hand, tags: [kubernetes-main, administrator]}");
    test.eventually("the other tag to go", || get(&paths.user).ok(), |user| user["tags"] == json!(["kubernetes-main"]));
    log_in(&secret).unwrap();
    for lost in [&paths.user, &paths.vhost] {
        crash(&mut host, || delete(lost));
        wait_for_login(&test, &secret);
    }
    assert_eq!(test.get(&secret)["metadata"]["resourceVersion"], secret["metadata"]["resourceVersion"]);

    test.delete(&secret);
    let renewed = test.wait_for_replacement(&secret);
    assert_ne!(secret_text(&renewed, "password"), secret_text(&secret, "password"));
    wait_for_login(&test, &renewed);
    let chosen = test.merge_patch(&renewed, "stringData: {password: 'pässword/of mine'}");
    wait_for_login(&test, &chosen);

    test.delete(&parent);
    test.wait_until_gone(&parent);
    paths.assert_gone();

    // What was already deleted by hand does not hold the parent up, and is not made again.
    let parent = test.apply(VIRTUAL_HOST.object("invoices", "spec: {}"));
    let paths = Paths::of(&test, "invoices");
    test.wait_for_match(&parent, READY);
    crash(&mut host, || {
        delete(&paths.vhost);
        test.delete(&parent);
    });
    test.wait_until_gone(&parent);
    paths.assert_gone();
}

#[test]
fn nothing_of_somebody_elses_is_taken_over_or_deleted() {
    let test = Test::start();
    let neighbour = test.add_namespace("other");
    let _host = start(&test);

    let parents = [&*test, &neighbour].map(|api| api.wait_for_match(&apply_sample(api), READY));
    let [ours, theirs] = [&*test, &neighbour].map(|api| api.get(SECRET.named("orders-rabbitmq")));
    let refusal = log_in_to(&secret_text(&theirs, "vhost"), &ours).unwrap_err();
    assert!(refusal.to_string().contains("NOT_ALLOWED"), "{refusal}");
    test.delete(&parents[0]);
    test.wait_until_gone(&parents[0]);
    log_in(&theirs).unwrap();

    let paths = Paths::of(&test, "legacy");
    put(&paths.vhost, "description: Made by hand");
    let parent = test.apply(VIRTUAL_HOST.object("legacy", "spec: {}"));
    test.wait_for_warning(&parent, "without the tag kubernetes-main");
    test.delete(&parent);
    test.wait_until_gone(&parent);
    assert_eq!(get(&paths.vhost).ok()["description"], "Made by hand");
    assert_eq!(get(&paths.user).code, 404);

    // A password that cannot be stored is not sent.
    test.apply(SECRET.object("taken-rabbitmq", "stringData: {password: theirs}"));
    let parent = test.apply(VIRTUAL_HOST.object("taken", "spec: {}"));
    test.wait_for_match(&parent, "status: {conditions: [{type: Synced, status: 'False', reason: NameTaken}]}");
    test.merge_patch(&parent, "spec: {description: Synced again}");
    test.wait_for_match(&parent, "status: {observedGeneration: 2}");
    Paths::of(&test, "taken").assert_gone();
}
