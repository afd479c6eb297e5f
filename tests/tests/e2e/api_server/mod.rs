//! What the API server really does, where the host depends on it. No host runs here: when a newer Kubernetes
//! changes one of these facts, the failure names the fact.

mod model;
mod ownership;
mod preconditions;
mod values;

use wasmcontroller_tests::*;

const APPLY: &str = "application/apply-patch+yaml";

const DEPLOYMENT_SPEC: &str = "spec:
  selector: {matchLabels: {app: a}}
  template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a}]}}";
const JOB_SPEC: &str = "spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}";

fn apply_status(api: &Api, object: Value) -> Reply {
    api.write("PATCH", &format!("{}/status?force=true", api.path(&object)), APPLY, object)
}

/// A kind whose status has a schema, as most real ones do.
fn typed_kind(test: &Test) -> Kind {
    let mut crd = test.crd("Typed");
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = yaml(
        "type: object
properties:
  status:
    type: object
    properties:
      url: {type: string}
      conditions: {type: array, items: {type: object, properties: {type: {type: string}}}}",
    );
    test.install_crd(crd)
}

#[track_caller]
fn assert_refused(reply: Reply, code: u16, text: &str) {
    let message = reply.body["message"].as_str().unwrap_or_default();
    assert!(reply.code == code && message.contains(text), "expected {code} and {text:?}, got {reply:?}");
}
