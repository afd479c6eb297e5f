//! The ways in which a controller reaches a running host.

mod folder;
mod pack;
mod registry;
mod signatures;

use wasmcontroller_tests::*;

fn rule(module: &str) -> String {
    format!(
        "parent: {{apiVersion: test.example.com/v1, kind: Widget}}\n\
         children: [{{apiVersion: v1, kind: ConfigMap}}]\nnamespaces: [$NAMESPACE]\nmodule: {module}\n"
    )
}

/// A test with one parent.
fn start() -> Test {
    let test = Test::start();
    test.apply(WIDGET.object("a", ""));
    test
}

/// Waits until this [`versioned_module`] has run.
#[track_caller]
fn wait_for_version(test: &Test, version: &str) -> Value {
    test.wait_for_match(CONFIG_MAP.named("child"), json!({"data": {"version": version}}))
}

/// Shows that this module is still running, by damaging its child.
#[track_caller]
fn assert_still_running(test: &Test, version: &str) {
    test.merge_patch(CONFIG_MAP.named("child"), "data: {version: damaged}");
    wait_for_version(test, version);
}
