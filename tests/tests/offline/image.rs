//! What the image and the chart agree on. The image itself is not built here.

use std::{fs, os::unix::fs::symlink, path::Path};

use wasmcontroller_tests::*;

#[test]
fn the_python_engine_is_found_while_a_volume_hides_the_cache() {
    let read = |file| fs::read_to_string(repository().join("deploy").join(file)).unwrap();
    let dockerfile = read("Dockerfile");
    let engine_dir = dockerfile.lines().find_map(|line| line.strip_prefix("ENV WASMCONTROLLER_ENGINE_DIR=")).unwrap();
    let manifest = read("wasmcontroller.yaml");
    let mount = manifest.lines().find_map(|line| line.trim().strip_prefix("mountPath: ")).unwrap();
    assert!(!Path::new(engine_dir).starts_with(mount));

    Offline::new().with_toolchains().run(["engine", "install", "python"]).succeeds();
    let volume = tempfile::tempdir().unwrap();
    // Only to save compiling the engine again.
    symlink(shared_cache().join("compiled"), volume.path().join("compiled")).unwrap();
    let pod = Offline::new().env("WASMCONTROLLER_CACHE_DIR", volume.path());
    pod.run(["new", "--lang=python", "site"]).succeeds();
    let render = ["render", "site", "-f", "site/sample.yaml"];
    assert!(pod.run(render).stderr.contains("the Python engine is not installed"));

    let pod = pod.env("WASMCONTROLLER_ENGINE_DIR", shared_cache().join("engines"));
    assert!(pod.run(render).succeeds().contains("kind: Deployment"));
}
