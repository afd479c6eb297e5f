use super::*;

fn checksum(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["metadata"]["annotations"]["reloader.example.com/checksum"]
}

#[test]
fn a_deployment_rolls_only_when_its_configuration_changes() {
    let test = Test::start();
    let mut host = run(&test, "reloader");
    let [config, manifest] = &sample("reloader/deployment.yaml")[..] else { panic!("expected two objects") };
    let config = test.apply(config);
    let bystander = test.apply(DEPLOYMENT.object("bystander", json!({"spec": manifest["spec"]})));
    let deployment = test.apply(manifest);
    let wait_for_roll = |before: &Value| test.wait_until(before, |now| checksum(now) != checksum(before));
    let first = wait_for_roll(&deployment);

    let mark = test.mark();
    test.merge_patch(&config, "metadata: {labels: {team: web}}");
    test.apply(CONFIG_MAP.object("unrelated", "data: {a: b}"));
    test.merge_patch(&config, "data: {extra.conf: '# one'}");
    let second = wait_for_roll(&first);
    assert_eq!(test.object_writes_since(mark), ["patch deployments greeter 200"]);

    // New Pods could not start without it, so the old ones are left running.
    test.delete(&config);
    test.wait_for_warning(&deployment, "the ConfigMap greeter is missing");
    assert_eq!(checksum(&test.get(&deployment)), checksum(&second));

    crash(&mut host, || drop(test.apply(CONFIG_MAP.object("greeter", json!({"data": config["data"]})))));
    assert_eq!(checksum(&wait_for_roll(&second)), checksum(&first));
    assert_eq!(test.get(&bystander), bystander);
}
