//! From `new` to a served API, by way of one file.

use std::fs;

use wasmcontroller_tests::*;

#[test]
fn a_built_module_dropped_in_the_controllers_folder_gets_its_crd_installed_and_served() {
    let test = Test::start();
    let _host = test.host().start();

    let offline = Offline::new().with_toolchains();
    let name = test.expand("$RULE");
    offline.run(["new", "--lang", "go", &name]).succeeds();
    let output = test.controllers_dir().join("dropped.wasm");
    offline.run(["build", &name, "-o", output.to_str().unwrap()]).succeeds();
    test.rule().wait_for("Running");

    // The kind is named after the test's rule, so no other test has it.
    let sample = yaml(&fs::read_to_string(offline.dir().join(&name).join("sample.yaml")).unwrap());
    let kind = Kind::of("example.com/v1", sample["kind"].as_str().unwrap());
    test.wait_until_discoverable(kind);
    let parent = test.apply(kind.object("a", "spec: {image: nginx}"));
    test.wait_for_match(DEPLOYMENT.named("a"), "spec: {replicas: 1, template: {spec: {containers: [{image: nginx}]}}}");
    test.wait_for_match(&parent, "status: {readyReplicas: 0, observedGeneration: 1}");
}
