//! The Website example, a Rust component, from start to finish.

use super::*;

const WEBSITE: Kind = Kind::new("extensions.example.com/v1", "Website");

#[test]
fn children_follow_a_website_with_one_write_each_and_none_after_a_restart() {
    let test = Test::start();
    test.rule().put(Files::example("website"));
    let mut host = test.host().env("RUST_LOG", "wasmcontroller=debug").start();
    let first_revision = test.rule().wait_for("Running");
    test.wait_until_discoverable(WEBSITE);
    test.refresh_garbage_collector();

    let mark = test.mark();
    let website = test.apply(WEBSITE.object("blog", "spec: {gitRepo: 'https://example.com/one.git'}"));
    wait_for_condition(&test, &website, "Ready", "WaitingForChildren");
    host.wait_for_log("nothing to write");
    let mut requests: Vec<String> =
        test.requests_since(mark).iter().filter(|it| it.name == "blog").map(ToString::to_string).collect();
    requests.sort();
    assert_eq!(requests, ["patch deployments blog 201", "patch services blog 201", "patch websites/status blog 200"]);
    // The API server refuses an apply's unknown fields anyway, and would parse the body a second time to validate it.
    assert!(test.object_writes_since(mark).iter().all(|write| write.uri.contains("fieldValidation=Ignore")));
    let deployment = test.get(DEPLOYMENT.named("blog"));
    assert_eq!(deployment["metadata"]["ownerReferences"][0]["uid"], *uid(&website));

    let available = "{observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1}";
    test.patch_status(&deployment, available);
    test.wait_for_match(
        &website,
        "status: {readyReplicas: 1, url: 'http://blog.$NAMESPACE.svc', conditions: [{type: Ready, status: 'True'}]}",
    );

    test.merge_patch(&website, "spec: {gitRepo: 'https://example.com/two.git'}");
    test.wait_for_match(
        &deployment,
        "spec: {template: {spec: {containers: [{args: ['--repo=https://example.com/two.git']}]}}}",
    );
    test.merge_patch(&deployment, "spec: {replicas: 5}");
    test.wait_for_match(&deployment, "spec: {replicas: 1}");
    let service = test.get(SERVICE.named("blog"));
    test.delete(&service);
    test.wait_for_replacement(&service);

    assert!(host.terminate().success());
    let mark = test.mark();
    host.restart();
    host.wait_for_log("nothing to write");
    host.wait_for_log("Running");
    assert!(host.terminate().success());
    assert_eq!(test.writes_since(mark), NO_WRITES);

    host.restart();
    host.wait_for_log("nothing to write");
    test.apply(WEBSITE.object("shop", "spec: {gitRepo: 'https://example.com/shop.git'}"));
    test.wait_for(SERVICE.named("shop"));
    let rule = "{parent: {apiVersion: extensions.example.com/v1, kind: Website}, module: hook.js}";
    test.rule().put(controller(rule, "return {status: {url: 'replaced'}}"));
    test.rule().wait_for_new_revision(&first_revision);
    for name in ["blog", "shop"] {
        test.wait_for_match(WEBSITE.named(name), "status: {url: replaced}");
    }

    test.delete(&website);
    test.wait_until_gone(&deployment);
    test.wait_until_gone(&service);
}
