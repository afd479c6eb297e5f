//! Each shape of hook, for each kind of controller and each version.

use wasmcontroller_tests::*;

use super::import;

/// Both hooks copy a related Secret's key names into a child, and report the keys of what they were sent.
const JAVASCRIPT: &str = r#"
module.exports = async function (context) {
  observed = context.request.body;
  parent = observed.parent || observed.object;
  noun = observed.parent ? 'children' : 'attachments';
  if (context.request.url === '/customize') {
    return {status: 200, body: JSON.stringify({relatedResources: [{apiVersion: 'v1', resource: 'secrets', names: ['shared'],
      namespace: parent.metadata.namespace}]})};
  }
  seen = Object.keys(observed[noun]['ConfigMap.v1']);
  if (observed.finalizing) return {status: 200, body: {finalized: seen.length === 0}};
  data = {greeting: process.env.GREETING, related: Object.keys(observed.related['Secret.v1']).join()};
  body = {status: {seen: seen.join(), controller: observed.controller.kind}};
  body[noun] = [{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: 'made'}, data}];
  if (observed.object) body.labels = {added: 'yes', unwanted: null};
  return {status: 200, body, headers: {'Content-Type': 'application/json'}};
};
"#;

const PYTHON: &str = r#"
import json, os
from http.server import BaseHTTPRequestHandler, HTTPServer

class Hook(BaseHTTPRequestHandler):
    def answer(self, observed):
        parent = observed.get("parent") or observed["object"]
        if self.path == "/customize":
            wish = {"apiVersion": "v1", "resource": "secrets", "names": ["shared"]}
            return {"relatedResources": [wish | {"namespace": parent["metadata"]["namespace"]}]}
        noun = "children" if "parent" in observed else "attachments"
        seen = list(observed[noun]["ConfigMap.v1"])
        if observed["finalizing"]:
            return {"finalized": not seen}
        data = {"greeting": os.environ["GREETING"], "related": ",".join(observed["related"]["Secret.v1"])}
        body = {"status": {"seen": ",".join(seen), "controller": observed["controller"]["kind"]}}
        body[noun] = [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "made"}, "data": data}]
        return body | ({"labels": {"added": "yes", "unwanted": None}} if "object" in observed else {})

    def do_POST(self):
        body = self.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

HTTPServer(("", 80), Hook).serve_forever()
"#;

fn life_cycle(kind: &str, version: &str, hook: (&str, &str)) {
    let test = Test::start();
    let decorates = kind == "DecoratorController";
    let (parent, child) = (
        "{apiVersion: test.example.com/v1, resource: widgets}",
        "[{apiVersion: v1, resource: configmaps, updateStrategy: {method: InPlace}}]",
    );
    let kinds = match decorates {
        true => format!("resources: [{parent}], attachments: {child}"),
        false => format!("parentResource: {parent}, childResources: {child}, generateSelector: true"),
    };
    let hooks = ["sync", "finalize", "customize"]
        .map(|name| format!("{name}: {{version: {version}, webhook: {{url: 'http://hook.invalid/{name}'}}}}"));
    let spec = format!("{{{kinds}, hooks: {{{}}}}}", hooks.join(", "));
    let _host = test.run(import(&test, kind, &spec, hook, &["--reads", "v1/Secret"]));

    let widget = test.apply(WIDGET.object("w", "metadata: {labels: {unwanted: x, other: z}}"));
    let child = test.wait_for_match(CONFIG_MAP.named("made"), "data: {greeting: hello, related: ''}");
    let prefix = if version == "v2" { format!("{}/", test.namespace()) } else { String::new() };
    let synced = test.wait_for_match(&widget, json!({"status": {"seen": format!("{prefix}made"), "controller": kind}}));
    if decorates {
        assert!(contains(&synced, &yaml("metadata: {labels: {added: 'yes', unwanted: null, other: 'z'}}")), "{synced}");
    } else {
        assert_eq!(child["metadata"]["labels"]["controller-uid"], widget["metadata"]["uid"]);
        assert_eq!(synced["status"]["observedGeneration"], 1);
    }

    test.apply(SECRET.object("shared", ""));
    test.wait_for_match(&child, json!({"data": {"related": format!("{prefix}shared")}}));
    test.delete(&widget);
    test.wait_until_gone(&widget);
    assert_eq!(test.find(&child), None);
}

#[test]
fn javascript_composites() {
    ["v1", "v2"].into_iter().for_each(|version| life_cycle("CompositeController", version, ("sync.js", JAVASCRIPT)));
}

#[test]
fn javascript_decorators() {
    ["v1", "v2"].into_iter().for_each(|version| life_cycle("DecoratorController", version, ("sync.js", JAVASCRIPT)));
}

#[test]
fn python_composites() {
    ["v1", "v2"].into_iter().for_each(|version| life_cycle("CompositeController", version, ("sync.py", PYTHON)));
}

#[test]
fn python_decorators() {
    ["v1", "v2"].into_iter().for_each(|version| life_cycle("DecoratorController", version, ("sync.py", PYTHON)));
}

#[test]
fn a_built_in_parent_drops_status_that_it_has_no_field_for_and_an_on_delete_child_keeps_edits() {
    let test = Test::start();
    let spec =
        "{resources: [{apiVersion: v1, resource: services}], attachments: [{apiVersion: v1, resource: configmaps}],
        hooks: {sync: {webhook: {url: 'http://hook.invalid'}}}}";
    let hook = "module.exports = async ({request: {body: {object}}}) => ({status: 200, body: {
        status: {'all-ready': 'True', loadBalancer: {ingress: [{hostname: 'a.example.com'}]}},
        labels: {echo: object.metadata.labels?.say ?? null},
        attachments: [{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: 'settings'}, data: {colour: 'red'}}]}})";
    let _host = test.run(import(&test, "DecoratorController", spec, ("sync.js", hook), &[]));
    let service = test.apply(SERVICE.object("s", "spec: {type: LoadBalancer, ports: [{port: 80}]}"));
    test.wait_for_match(&service, "status: {loadBalancer: {ingress: [{hostname: a.example.com}]}}");

    test.merge_patch(CONFIG_MAP.named("settings"), "data: {colour: blue}");
    for word in ["one", "two"] {
        test.merge_patch(&service, json!({"metadata": {"labels": {"say": word}}}));
        test.wait_for_match(&service, json!({"metadata": {"labels": {"echo": word}}}));
    }
    assert_eq!(test.get(CONFIG_MAP.named("settings"))["data"]["colour"], "blue");
}

#[test]
fn a_decorator_may_have_only_finalize() {
    let test = Test::start();
    let spec = "{resources: [{apiVersion: test.example.com/v1, resource: widgets, labelSelector: {matchLabels: {held: here}}}],
        hooks: {finalize: {webhook: {url: 'http://hook.invalid/finalize'}}}}";
    let hook = "module.exports = async () => ({status: 200, body: {annotations: {farewell: 'said'}, finalized: true}})";
    let _host = test.run(import(&test, "DecoratorController", spec, ("finalize.js", hook), &[]));
    let widget = test.apply(WIDGET.object("w", "metadata: {labels: {held: here}}"));
    let held = test.wait_until(&widget, |widget| widget["metadata"]["finalizers"].is_array());
    assert_eq!(held["metadata"]["annotations"]["farewell"], Value::Null);
    test.merge_patch(&widget, "metadata: {labels: {held: null}}");
    test.wait_for_match(&widget, "metadata: {annotations: {farewell: said}, finalizers: null}");
}
