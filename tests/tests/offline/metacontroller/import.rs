use std::fs;

use wasmcontroller_tests::*;

use super::COMPOSITE;

const HOOK: &str = "module.exports = async () => ({status: 200, body: {}});\r\n";

fn import(offline: &Offline, manifests: &str, flags: &[&str]) -> Output {
    offline.write("all.yaml", manifests);
    offline.write("sync.js", HOOK);
    offline.run(["import", "all.yaml", "--module", "sync.js", "--out", "out"].iter().chain(flags))
}

fn rule(offline: &Offline, name: &str) -> Value {
    yaml(&fs::read_to_string(offline.dir().join("out").join(name).join("rule.yaml")).unwrap())
}

#[test]
fn every_setting_carries_over_or_is_listed() {
    let manifests = "\
apiVersion: metacontroller.k8s.io/v1alpha1
kind: CompositeController
metadata: {name: pets.example.com, uid: u}
spec:
  resyncPeriodSeconds: 30
  parentResource:
    apiVersion: example.com/v1
    resource: pets
    labelSelector: {matchLabels: {tame: 'true'}}
    revisionHistory: {fieldPaths: [spec.template]}
  childResources:
  - {apiVersion: v1, resource: namespaces}
  - apiVersion: v1
    resource: pods
    updateStrategy: {method: RollingRecreate, statusChecks: {conditions: [{type: Ready, status: 'True'}]}}
  hooks:
    sync: {version: v2, webhook: {url: 'http://pets.invalid/sync', timeout: 20s, etag: {enabled: true}}}
    customize: {version: v2, webhook: {service: {name: pets, namespace: a}, path: /customize}}
---
{apiVersion: v1, kind: Service, metadata: {name: pets}}
";
    let offline = Offline::new();
    let report = import(&offline, manifests, &["--reads", "v1/Secret", "--reads", "apps/v1/Deployment"]).succeeds();
    for line in ["spec.hooks.sync.webhook.etag (line 17) does not carry over", "Passed over Service pets"] {
        assert!(report.contains(line), "{report}");
    }
    let mut rule = rule(&offline, "pets-example-com");
    let original = rule.as_object_mut().unwrap().remove("metacontroller").unwrap();
    assert_eq!(original["metadata"], yaml("name: pets.example.com"));
    let expected = "
        name: pets-example-com
        parent: {apiVersion: example.com/v1, resource: pets, labelSelector: {matchLabels: {tame: 'true'}}}
        children:
        - {apiVersion: v1, resource: namespaces, update: OnDelete, deletion: WithParent}
        - {apiVersion: v1, resource: pods, update: RollingRecreate, readyWhen: [{type: Ready, status: 'True'}]}
        reads: [{apiVersion: apps/v1, kind: Deployment, anyNamespace: true}, {apiVersion: v1, kind: Secret, anyNamespace: true}]
        module: sync.js
        resync: 30s
        revisionFields: [spec.template]
        limits: {timeout: 20s}
        config: {}";
    assert_eq!(rule, yaml(expected));
    assert_eq!(fs::read_to_string(offline.dir().join("out/pets-example-com/sync.js")).unwrap(), HOOK);
}

#[test]
fn a_decorator_becomes_a_rule_for_each_resource() {
    let manifest = "{apiVersion: metacontroller.k8s.io/v1alpha1, kind: DecoratorController, metadata: {name: tag}, spec: {
        resources: [{apiVersion: v1, resource: pods, annotationSelector: {matchAnnotations: {a: b}}}, {apiVersion: v1, resource: services}],
        hooks: {finalize: {webhook: {url: 'http://tag.invalid'}}}}}";
    let offline = Offline::new();
    import(&offline, manifest, &[]).succeeds();
    assert_eq!(rule(&offline, "tag-pods")["parent"]["annotationSelector"], yaml("matchAnnotations: {a: b}"));
    assert_eq!(rule(&offline, "tag-services")["parent"], yaml("{apiVersion: v1, resource: services, decorate: true}"));
}

#[test]
fn bad_input_is_named_and_nothing_is_written() {
    let second =
        |from, to| format!("{COMPOSITE}---\n{}", COMPOSITE.replace("name: pets", "name: more").replace(from, to));
    for (manifests, error) in [
        ("{apiVersion: v1, kind: Service}".into(), "all.yaml has no CompositeController or DecoratorController"),
        (second("name: more", "name: pets"), "all.yaml:10: an earlier controller also makes a rule named pets"),
        (second("parentResource", "parent"), "spec.parentResource is missing"),
        (second("sync: {", "sync: {version: v3, "), "spec.hooks.sync.version: unknown value `v3`"),
        (second("sync: {", "synk: {"), "spec.hooks has neither sync nor finalize"),
        (second("/sync'", "/sync', timeout: soon"), "all.yaml:17: \"soon\" is not a duration"),
        (second("configmaps", "configmaps, updateStrategy: {method: Inplace}"), "did you mean `InPlace`?"),
    ] {
        let offline = Offline::new();
        import(&offline, &manifests, &[]).fails(2, error);
        assert!(!offline.dir().join("out").exists());
    }
}

#[test]
fn an_existing_folder_is_left_alone() {
    let offline = Offline::new();
    let edited = offline.write("out/pets/rule.yaml", "edited");
    import(&offline, COMPOSITE, &[]).fails(2, "out/pets exists");
    assert_eq!(fs::read_to_string(edited).unwrap(), "edited");
}
