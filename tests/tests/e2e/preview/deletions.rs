//! Counting what a revision would delete, with no write sent at all.

use std::sync::Arc;

use wasmcontroller_cluster::{
    preview::{Candidate, Deletions, Preview, Writes},
    resolve,
};
use wasmcontroller_core::rule::Rule;
use wasmcontroller_sandbox::{Module, Sandbox};
use wasmcontroller_tests::*;

use super::{controller, settle};

const CHILDREN: &str = "children: [{apiVersion: v1, kind: ConfigMap, update: Recreate}, {apiVersion: v1, kind: Secret},
    {apiVersion: v1, kind: ServiceAccount, deletion: AfterFinalize}, {apiVersion: batch/v1, kind: Job}]";

#[test]
fn deletes_and_replacements_are_counted_apart_from_those_that_wait() {
    let test = Test::start();
    let later = "const later = {annotations: {'wasmcontroller.dev/wave': '1'}};";
    let old = "return {children: [child('ConfigMap', name), child('ConfigMap', name + '-later', {metadata: later}),
        child('Secret', name), child('ServiceAccount', name)]}";
    let new = "if (name == 'failing') throw 'no';
        Object.values(children['Job.batch/v1']).forEach(job => job.status.onlyTheServerWouldAddAStatus);
        const job = child('Job', name, {spec: {template: {}}}), data = {changed: 'yes'};
        return {children: [job, child('ConfigMap', name, {data}), child('ConfigMap', name + '-later', {metadata: later, data}),
            child('Secret', name + '-renamed', {metadata: later})]}";
    let names = ["a", "b", "failing", "deleted"];
    names.iter().for_each(|name| drop(test.apply(WIDGET.object(name, "spec: {}"))));
    test.rule().put_folder(controller(CHILDREN, &format!("{later} {old}")));
    settle(&test, &names, "status: {conditions: [{type: Ready, status: 'True'}]}");
    test.delete(WIDGET.named("deleted"));
    test.rule().put_folder(controller(CHILDREN, &format!("{later} {new}")));

    let mark = test.mark();
    let deletions = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let read = |file| std::fs::read(test.rule().folder().join(file)).unwrap();
        let rule = Arc::new(Rule::parse("rule.yaml", &read("rule.yaml")).unwrap());
        let (hooks, limits) = (rule.hooks.clone(), rule.limits);
        let module = Module { file_name: "hook.js".into(), bytes: read("hook.js").into(), hooks, limits };
        let sandbox = Sandbox::new(&shared_cache()).unwrap();
        let api = wasmcontroller_cluster::Api::connect(Some(&test.kubeconfig()), None).await.unwrap();
        let resolved = resolve(&api, &test.rule().name, &rule, &test.host_namespace, false).await.unwrap();
        let candidate = Candidate::new(resolved, sandbox.load(module).await.unwrap());
        Preview::load(&api, candidate, Writes::Assumed).await.unwrap().deletions().await
    });
    let expected = Deletions {
        children: 16,
        deletes: 2,
        waiting_deletes: 2,
        replacements: 2,
        waiting_replacements: 2,
        failures: 1,
    };
    assert_eq!(deletions, expected);
    assert!(test.requests_since(mark).iter().all(|request| request.verb == "get" || request.verb == "list"));
}
