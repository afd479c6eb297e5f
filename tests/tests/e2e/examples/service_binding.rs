use wasmcontroller_core::digest::sha256;

use super::*;

/// The host, the service's namespace, and the sample binding.
fn start(test: &Test) -> (Host, Api, Value) {
    let rule = fs::read_to_string(repository().join("examples/service-binding/rule.yaml")).unwrap();
    let rule = rule.replace("name: service-binding\n", "").replace("namespace: databases", "namespace: $NAMESPACE-db");
    let service = test.add_namespace("db");
    enforce_restricted_pods(&service);
    test.rule().put_folder(Files::example("service-binding").with("rule.yaml", rule));
    let host = test.host().start();
    test.rule().wait_for("Running");

    let mut binding = sample("service-binding/binding.yaml").remove(1);
    binding["metadata"]["namespace"] = json!("$NAMESPACE");
    (host, service, test.apply(binding))
}

fn allow(test: &Test) {
    test.merge_patch(NAMESPACE.named("$NAMESPACE"), "metadata: {labels: {bindings.example.com/shared: 'true'}}");
}

fn in_service(kind: Kind, binding: &Value, purpose: &str) -> Ref {
    let Ref { namespace, name, .. } = binding.into();
    let name = format!("binding-{}-{purpose}", &sha256(format!("{}/{name}", namespace.unwrap()))[..32]);
    kind.named(&name).in_namespace("$NAMESPACE-db")
}

#[test]
fn the_password_is_generated_once_and_never_again() {
    let test = Test::start();
    let (mut host, service, binding) = start(&test);
    allow(&test);
    let grant = test.wait_for(in_service(JOB, &binding, "grant"));
    assert_pods_are_admitted(&test, &grant);
    let master = test.get(in_service(SECRET, &binding, "login"));
    let password = secret_text(&master, "password");
    wait_until_waiting_for(&test, &binding, &format!("Job $NAMESPACE-db/{}", Ref::from(&grant).name));
    assert!(test.names(SECRET).is_empty() && test.names(JOB).is_empty());

    complete_job(&test, &grant);
    test.wait_for_match(&binding, "status: {binding: {name: orders-db}, conditions: [{type: Ready, status: 'True'}]}");
    let secret = test.get(SECRET.named("orders-db"));
    let login = secret_text(&secret, "username");
    assert_eq!(
        secret_text(&secret, "uri"),
        format!("postgresql://{login}:{password}@shared.databases.svc:5432/{login}")
    );

    test.merge_patch(&secret, json!({"stringData": {"password": "0".repeat(48)}}));
    test.wait_for_match(&secret, json!({"data": secret["data"]}));
    for lost in [&secret, &master] {
        crash(&mut host, || test.delete(lost));
        assert_eq!(test.wait_for_replacement(lost)["data"], lost["data"]);
    }
    assert_eq!(test.get(&grant)["metadata"]["uid"], grant["metadata"]["uid"]);

    test.merge_patch(&binding, "spec: {connectionLimit: 25}");
    let grant = test.wait_for_replacement(&grant);
    let limit = yaml("containers: [{env: [{name: CONNECTION_LIMIT, value: '25'}]}]");
    assert!(contains(&grant["spec"]["template"]["spec"], &limit), "{grant}");
    complete_job(&test, &grant);
    test.wait_for_match(&binding, "status: {observedGeneration: 2, conditions: [{type: Ready, status: 'True'}]}");
    assert_eq!(test.get(&secret)["data"], secret["data"]);

    // The login is closed before the binding goes, and a failure can be tried again.
    test.delete(&binding);
    let revoke = test.wait_for(in_service(JOB, &binding, "revoke"));
    fail_job(&test, &revoke);
    test.wait_for_warning(&binding, "-revoke failed");
    test.wait_until_gone(&secret);
    test.delete(&revoke);
    complete_job(&test, &test.wait_for_replacement(&revoke));
    test.wait_until_gone(&binding);
    assert!(service.names(SECRET).is_empty() && service.names(JOB).is_empty());

    // A binding of the same name inherits nothing.
    let next = test.apply(Ref::from(&binding).kind.object("orders-db", "spec: {service: shared}"));
    complete_job(&test, in_service(JOB, &next, "grant"));
    let secret = test.wait_for(&secret);
    assert_ne!(secret_text(&secret, "password"), password);
    assert_ne!(secret_text(&secret, "database"), login);
}

#[test]
fn a_tenant_gets_only_the_services_that_its_namespace_is_allowed() {
    let test = Test::start();
    let (_host, service, binding) = start(&test);
    let unknown = test.apply(Ref::from(&binding).kind.object("other", "spec: {service: payroll}"));
    test.wait_for_warning(&binding, "needs the label bindings.example.com/shared=true");
    test.wait_for_warning(&unknown, "spec.service must be one of: shared");
    assert!(service.names(SECRET).is_empty() && service.names(JOB).is_empty());
    test.delete(&unknown);
    test.wait_until_gone(&unknown);

    allow(&test);
    test.wait_for(in_service(JOB, &binding, "grant"));
}
