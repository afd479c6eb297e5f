//! The linters and native unit tests of the SDKs and of every controller outside tests/, found by their files.

use std::{
    collections::BTreeSet,
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use wasmcontroller_control_plane::{
    cache_dir, packages,
    tools::{GuestRust, HELM},
};

use crate::shell::{Run, command, root};

pub fn lint_rust() -> Result<()> {
    const DENY: [&str; 3] = ["--", "--deny", "warnings"];
    each(&folders_with(|name| name == "Cargo.toml")?, |folder| {
        cargo(folder)?.args(["fmt", "--check"]).run()?;
        cargo(folder)?.args(["clippy", "--locked", "--all-targets"]).args(DENY).run()?;
        // With the release profile that every guest sets, so that the procedural macros are compiled once for all of
        // them, for the SDK, which sets none, and for the tests that build guests.
        let mut for_wasm = cargo(folder)?;
        for_wasm.env("CARGO_PROFILE_RELEASE_LTO", "true").env("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", "1");
        for_wasm.env("CARGO_PROFILE_RELEASE_STRIP", "true");
        for_wasm.args(["clippy", "--locked", "--release", "--target", "wasm32-unknown-unknown"]).args(DENY).run()
    })
}

pub fn test_rust() -> Result<()> {
    let folders = folders_with(|name| name == "Cargo.toml")?;
    each(&folders, |folder| cargo(folder)?.args(["test", "--locked", "--quiet"]).run())
}

/// `engine install jsonnet`, in the tests and for the image, then finds the engine's dependencies compiled.
pub fn build_jsonnet_engine() -> Result<()> {
    let mut build = cargo(&root().join("guests/jsonnet-engine"))?;
    build.args(["build", "--locked", "--release", "--target", "wasm32-unknown-unknown"]).run()
}

pub fn lint_go() -> Result<()> {
    let unformatted = command("gofmt").arg("-d").args(files(|name| name.ends_with(".go"))?).output();
    let unformatted = unformatted.context("cannot run gofmt")?;
    let report = String::from_utf8_lossy(&[unformatted.stdout, unformatted.stderr].concat()).into_owned();
    ensure!(report.is_empty(), "gofmt would change:\n{report}");
    each(&folders_with(|name| name == "go.mod")?, |folder| {
        go(folder).args(["vet", "./..."]).run()?;
        // Only modules with dependencies have a go.sum, and compiling Kubernetes' for a second target takes minutes.
        if folder.join("go.sum").exists() {
            return Ok(());
        }
        // `wasmcontroller build` passes -trimpath too, so both use one compiled standard library.
        go(folder).args(["vet", "-trimpath", "./..."]).env("GOOS", "wasip1").env("GOARCH", "wasm").run()
    })
}

pub fn test_go() -> Result<()> {
    // examples/helm-chart compares its output with this program's.
    let helm = HELM.program(&cache_dir()?, "helm")?;
    each(&folders_with(|name| name == "go.mod")?, |folder| go(folder).args(["test", "./..."]).env("HELM", &helm).run())
}

pub fn ruff() -> Result<()> {
    python_tool("ruff")?.args(["format", "--check"]).run()?;
    python_tool("ruff")?.arg("check").run()
}

/// One run a folder, because so many modules are named `hook`.
pub fn mypy() -> Result<()> {
    let bindings = root().join("target/python-bindings");
    if bindings.exists() {
        fs::remove_dir_all(&bindings)?;
    }
    let world = ["--quiet", "--wit-path", "wit", "--world", "operator", "bindings"];
    python_tool("componentize-py")?.args(world).arg(&bindings).run()?;

    let is_source = |name: &str| name.ends_with(".py") && !is_python_test(name);
    // The benchmark's Kopf operator imports the hook that is kept there.
    let search_path = env::join_paths([python_sdk(), bindings, root().join("bench/controllers/python")])?;
    let sources = files(is_source)?;
    each(&folders_with(is_source)?, |folder| {
        let own = sources.iter().filter(|file| file.parent() == Some(folder));
        python_tool("mypy")?.args(own).env("MYPYPATH", &search_path).run()
    })
}

pub fn test_python() -> Result<()> {
    each(&folders_with(is_python_test)?, |folder| {
        python_tool("python")?.current_dir(folder).args(["-B", "-m", "unittest"]).env("PYTHONPATH", python_sdk()).run()
    })
}

pub fn oxlint() -> Result<()> {
    let rules = ["--deny-warnings", "--deny", "correctness", "--deny", "suspicious"];
    javascript_tool("oxlint")?.args(rules).args(files(is_javascript)?).arg(root().join("tests/controllers")).run()
}

pub fn tsc() -> Result<()> {
    // component.js is a test's fixture, and imports a file that the test puts beside it.
    let sources = files(|name| is_javascript(name) && name != "component.js")?;
    let (for_node, hooks) =
        sources.into_iter().partition(|file| file.starts_with(root().join("bench/controllers/node")));
    // So that every hook finds wasmcontroller.d.ts beside it, where `new` puts it.
    check_types(hooks, json!({"rootDirs": folders_with(is_javascript)?}))?;
    let types = packages::JAVASCRIPT.program(&cache_dir()?, "tsc")?.with_file_name("../@types");
    check_types(for_node, json!({"typeRoots": [types], "types": ["node"], "lib": ["esnext"], "skipLibCheck": true}))
}

fn check_types(sources: Vec<PathBuf>, options: Value) -> Result<()> {
    let base = root().join("guests/javascript/tsconfig.json");
    let project = json!({"extends": base, "compilerOptions": options, "files": sources});
    let path = root().join("target/tsconfig.json");
    fs::write(&path, project.to_string())?;
    javascript_tool("tsc")?.arg("--project").arg(path).run()
}

fn is_javascript(name: &str) -> bool {
    [".js", ".mjs", ".cjs", ".ts"].iter().any(|extension| name.ends_with(extension))
}

fn javascript_tool(program: &str) -> Result<Command> {
    Ok(command(packages::JAVASCRIPT.program(&cache_dir()?, program)?))
}

fn is_python_test(name: &str) -> bool {
    name.starts_with("test_") && name.ends_with(".py")
}

fn python_sdk() -> PathBuf {
    root().join("guests/python")
}

fn python_tool(program: &str) -> Result<Command> {
    Ok(command(packages::PYTHON.program(&cache_dir()?, program)?))
}

fn cargo(folder: &Path) -> Result<Command> {
    let mut cargo = GuestRust::find(&cache_dir()?)?.cargo();
    cargo.current_dir(folder).env("CARGO_TARGET_DIR", rust_target_dir());
    Ok(cargo)
}

/// Every Rust guest is built in this folder, so that the SDK's dependencies are built once.
pub fn rust_target_dir() -> PathBuf {
    root().join("target/guests")
}

fn go(folder: &Path) -> Command {
    let mut go = command("go");
    go.current_dir(folder);
    go
}

fn each(folders: &BTreeSet<PathBuf>, check: impl Fn(&Path) -> Result<()>) -> Result<()> {
    let failures: Vec<_> = folders
        .iter()
        .filter_map(|folder| Some(format!("in {}: {:#}", folder.display(), check(folder).err()?)))
        .collect();
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

fn folders_with(wanted: impl Fn(&str) -> bool) -> Result<BTreeSet<PathBuf>> {
    Ok(files(wanted)?.iter().filter_map(|file| Some(file.parent()?.to_owned())).collect())
}

/// Follows no links, so each SDK is found once.
fn files(wanted: impl Fn(&str) -> bool) -> Result<Vec<PathBuf>> {
    let mut folders =
        ["guests", "examples", "bench/controllers", "xtask/smoke"].map(|folder| root().join(folder)).to_vec();
    let mut found = Vec::new();
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let (kind, name) = (entry.file_type()?, entry.file_name().to_string_lossy().into_owned());
            if kind.is_dir() && !name.starts_with('.') && !["target", "node_modules"].contains(&name.as_str()) {
                folders.push(entry.path());
            } else if kind.is_file() && wanted(&name) {
                found.push(entry.path());
            }
        }
    }
    ensure!(!found.is_empty(), "found nothing to check");
    Ok(found)
}
