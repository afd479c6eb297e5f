//! The binary still obeys every released environment variable. They are not in its help, so each is tried.

use std::{collections::BTreeSet, fs, process::Command};

use wasmcontroller_tests::*;

use crate::host::{puppet, respond};

#[test]
fn every_released_environment_variable_is_obeyed() {
    let names: BTreeSet<String> = Release::all().iter().flat_map(|release| release.list("environment")).collect();
    for name in &names {
        eprintln!("trying {name}");
        match name.as_str() {
            "CARGO" | "RUSTC" => names_a_compiler(name, "rust"),
            "GO" => names_a_compiler(name, "go"),
            "COMPONENTIZE_PY" => names_a_compiler(name, "python"),
            "WASMCONTROLLER_CACHE_DIR" | "WASMCONTROLLER_ENGINE_DIR" | "XDG_CACHE_HOME" => locates_the_engine(name),
            "KUBEBUILDER_ASSETS" => locates_the_control_plane(name),
            "KUBECONFIG" => chooses_the_cluster(name),
            "RUST_LOG" => sets_the_log_level(name),
            "NO_COLOR" => turns_colour_off(name),
            "DOCKER_CONFIG" => gives_registry_credentials(name),
            "SSL_CERT_FILE" => gives_a_trusted_certificate(name),
            _ => panic!("add a way to try {name} here"),
        }
    }
}

/// Points the variable at a path where there is nothing, and expects the command's error to name that path.
#[track_caller]
fn assert_looks_where_told(offline: Offline, name: &str, language: &str, args: &[&str]) {
    offline.run(["new", "--lang", language, "site"]).succeeds();
    let nothing = offline.dir().join("nothing-here");
    offline.env(name, &nothing).run(args).fails(2, nothing.to_str().unwrap());
}

fn names_a_compiler(name: &str, language: &str) {
    assert_looks_where_told(Offline::new().with_toolchains(), name, language, &["build", "site"]);
}

fn locates_the_engine(name: &str) {
    // An empty value counts as none.
    let offline = Offline::new().env("WASMCONTROLLER_CACHE_DIR", "");
    assert_looks_where_told(offline, name, "python", &["render", "site", "-f", "site/sample.yaml"]);
}

fn locates_the_control_plane(name: &str) {
    // With no micromamba to find, a binary that ignores the variable fails without installing anything.
    assert_looks_where_told(Offline::new().env("PATH", ""), name, "js", &["test", "--cluster", "site"]);
}

fn chooses_the_cluster(name: &str) {
    let test = Test::start();
    Offline::new().env(name, test.kubeconfig()).run(["status", "--namespace", &test.host_namespace]).succeeds();
}

fn sets_the_log_level(name: &str) {
    let test = Test::start();
    test.rule().put(puppet(""));
    let host = test.host().env(name, "wasmcontroller=debug").start();
    respond(&test, "{}");
    host.wait_for_log("DEBUG");
}

fn turns_colour_off(name: &str) {
    const GREEN: &str = "\x1b[32m";
    const ON_A_TERMINAL: &str = "import pty, sys; pty.spawn(sys.argv[1:])";
    let test = Test::start();
    test.rule().put_folder(puppet("children: [{apiVersion: v1, kind: ConfigMap}]"));
    respond(&test, "children: [{apiVersion: v1, kind: ConfigMap, metadata: {name: to-create}}]");

    let diff_with = |value: &str| {
        let offline = Offline::new().env(name, value).env("KUBECONFIG", test.kubeconfig());
        let model = offline.command();
        let mut python = Command::new("python3");
        python.env_clear().envs(model.get_envs().filter_map(|(name, value)| Some((name, value?))));
        python.args(["-c", ON_A_TERMINAL]).arg(binary()).arg("diff").arg(test.rule().folder());
        let printed = String::from_utf8(python.output().unwrap().stdout).unwrap();
        assert!(printed.contains("to-create"), "{printed}");
        printed
    };
    assert!(diff_with("").contains(GREEN));
    assert!(!diff_with("1").contains(GREEN));
}

fn gives_registry_credentials(name: &str) {
    let (registry, folder) = (Registry::with_password(), tempfile::tempdir().unwrap());
    fs::write(folder.path().join("config.json"), registry.docker_config(Registry::PASSWORD)).unwrap();
    push(Offline::new().env(name, folder.path()), &registry, &["--plain-http", &registry.host]);
}

fn gives_a_trusted_certificate(name: &str) {
    let registry = Registry::with_tls();
    push(Offline::new().env(name, registry.certificate()), &registry, &[]);
}

#[track_caller]
fn push(offline: Offline, registry: &Registry, flags: &[&str]) {
    offline.write("site.wasm", versioned_module("1"));
    let reference = format!("{}/site:v1", registry.host);
    offline.run(["push", "site.wasm", &reference].iter().chain(flags)).succeeds();
}
