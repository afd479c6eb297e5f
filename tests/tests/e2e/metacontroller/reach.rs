//! What an imported controller sees and owns beyond its parent's own children.

use wasmcontroller_tests::*;

use super::import;

fn hooks(version: &str) -> String {
    let hook = |path| format!("{path}: {{version: {version}, webhook: {{url: 'http://hook.invalid/{path}'}}}}");
    format!("hooks: {{{}, {}}}", hook("sync"), hook("customize"))
}

#[test]
fn a_cluster_scoped_parent_follows_a_namespace_selector() {
    let test = Test::start();
    let mut crd = test.crd("Spread");
    crd["spec"]["scope"] = "Cluster".into();
    let kind = test.install_crd(crd);
    let other = test.add_namespace("other");
    for api in [&*test, &other] {
        api.apply(SECRET.object("source", "{}"));
    }
    let spec = format!(
        "{{parentResource: {{apiVersion: $GROUP/v1, resource: spreads}}, generateSelector: true,
          childResources: [{{apiVersion: v1, resource: configmaps}}], {}}}",
        hooks("v1")
    );
    let hook = "exports.customize = async () => ({status: 200, body: {relatedResources: [
            {apiVersion: 'v1', resource: 'secrets', names: ['source'], namespaceSelector: {matchLabels: {pick: '$RULE'}}}]}});
        exports.sync = async ({request: {body: {related, children}}}) => ({status: 200, body: {
            status: {related: Object.keys(related['Secret.v1']).join(), children: Object.keys(children['ConfigMap.v1']).join()},
            children: Object.values(related['Secret.v1']).map(({metadata: {namespace}}) =>
                ({apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: 'copy', namespace}}))}})";
    let reads = ["--reads", "v1/Secret", "--reads", "v1/Namespace"];
    let _host = test.run(import(&test, "CompositeController", &test.expand(&spec), ("sync.js", hook), &reads));
    let parent = test.apply(kind.object("all", "{}"));
    test.wait_for_match(&parent, "status: {related: '', children: ''}");

    test.merge_patch(NAMESPACE.named(other.namespace()), "metadata: {labels: {pick: $RULE}}");
    test.wait_for_match(&parent, "status: {related: $NAMESPACE-other/source, children: $NAMESPACE-other/copy}");
    test.merge_patch(NAMESPACE.named(other.namespace()), "metadata: {labels: {pick: null}}");
    other.wait_until_gone(CONFIG_MAP.named("copy"));
}

#[test]
fn only_v2_hooks_see_another_namespace() {
    for version in ["v1", "v2"] {
        let test = Test::start();
        test.add_namespace("other").apply(SECRET.object("far", "{}"));
        let spec =
            format!("{{parentResource: {{apiVersion: test.example.com/v1, resource: widgets}}, {}}}", hooks(version));
        let hook = "exports.customize = async () => ({status: 200, body: {relatedResources: [
                {apiVersion: 'v1', resource: 'secrets', namespace: '$NAMESPACE-other', names: ['far']}]}});
            exports.sync = async ({request: {body}}) => ({status: 200, body: {status: {saw: Object.keys(body.related['Secret.v1'])}}})";
        let _host = test.run(import(&test, "CompositeController", &spec, ("sync.js", hook), &["--reads", "v1/Secret"]));
        let parent = test.apply(WIDGET.object("w", "{}"));
        if version == "v2" {
            test.wait_for_match(&parent, "status: {saw: [$NAMESPACE-other/far]}");
        } else {
            test.wait_for_warning(&parent, "only v2 hooks see outside");
        }
    }
}

#[test]
fn an_orphan_is_adopted_only_if_it_matches_the_parents_selector() {
    let test = Test::start();
    let orphan = test.create(CONFIG_MAP.object("orphan", "metadata: {labels: {app: w}}"));
    let stranger = test.create(CONFIG_MAP.object("stranger", "metadata: {labels: {app: other}}"));
    let spec = "{parentResource: {apiVersion: test.example.com/v1, resource: widgets},
        childResources: [{apiVersion: v1, resource: configmaps}], hooks: {sync: {webhook: {url: 'http://hook.invalid'}}}}";
    let hook = "module.exports = async () => ({status: 200, body: {children: ['orphan', 'stranger'].map(name =>
        ({apiVersion: 'v1', kind: 'ConfigMap', metadata: {name, labels: {app: 'w'}}}))}})";
    let _host = test.run(import(&test, "CompositeController", spec, ("sync.js", hook), &[]));
    let parent = test.apply(WIDGET.object("w", "spec: {selector: {matchLabels: {app: w}}}"));

    test.wait_for_warning(&parent, "stranger exists");
    let metadata = json!({"uid": orphan["metadata"]["uid"], "ownerReferences": [{"uid": parent["metadata"]["uid"]}]});
    test.wait_for_match(&orphan, json!({"metadata": metadata}));
    assert_eq!(test.get(&stranger), stranger);
}
