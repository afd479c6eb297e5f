//! `push`, and pulling `oci://` modules.

mod misbehaving;
mod puller;
mod registry;
mod signature_search;
mod signatures;
mod tenants;

use wasmcontroller_tests::*;

const PARENT: &str = "{apiVersion: test.example.com/v1, kind: Widget, metadata: {name: a}}";

fn rule(module: &str) -> String {
    format!(
        "parent: {{apiVersion: test.example.com/v1, kind: Widget}}\n\
         children: [{{apiVersion: v1, kind: ConfigMap}}]\nmodule: {module}\n"
    )
}

/// Renders a controller whose module is in the registry at `host`.
fn render(offline: &Offline, module: &str, plain_http: &str) -> Output {
    offline.write("site/rule.yaml", rule(module));
    offline.run_with_input(["render", "site", "-f", "-", "-o", "json", "--plain-http", plain_http], PARENT)
}

/// Which [`versioned_module`] ran.
#[track_caller]
fn version(output: Output) -> Value {
    output.json()["items"][0]["data"]["version"].take()
}
