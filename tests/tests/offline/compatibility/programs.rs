//! Hooks written against a release still work: with the SDK that the release gave them, and with today's.
//!
//! Each release has one program in each language. All of them must pass the same case, `programs/case.yaml`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use wasmcontroller_control_plane::{cache_dir, packages};
use wasmcontroller_tests::*;

/// A controller's folder with the programs' rule and case, and no program yet.
fn controller_folder(release: &Release, module: &str) -> Offline {
    let folder = Offline::new().with_toolchains();
    folder.write("rule.yaml", release.read("programs/rule.yaml").replace("hook.wasm", module));
    for file in ["case.yaml", "objects.yaml"] {
        folder.write(&format!("tests/{file}"), release.read(format!("programs/{file}")));
    }
    folder
}

#[track_caller]
fn assert_case_passes(folder: &Offline) {
    let report = folder.run(["test"]).succeeds();
    assert!(report.contains("1 passed, 0 failed"), "{report}");
}

/// Returns all that the command printed.
#[track_caller]
fn run_in(folder: &Offline, command: &mut Command) -> String {
    let output = command.current_dir(folder.dir()).output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?}:\n{printed}");
    printed
}

fn current_sdk(language: &str) -> PathBuf {
    repository().join("guests").join(language)
}

/// Guests share one target folder, so each needs a `package` name of its own.
fn build_rust(release: &Release, sdk: &Path, package: &str) -> Offline {
    // The template's profile and locked versions let this build reuse the dependencies that other tests compile.
    let template = |file: &str| {
        let text = fs::read_to_string(repository().join("guests/templates/rust").join(file)).unwrap();
        text.replace(r#"name = "hook""#, &format!("name = {package:?}"))
    };
    let manifest = template("Cargo.toml");
    assert!(manifest.contains(package) && manifest.contains(r#"path = "sdk""#), "the template has changed");

    let folder = controller_folder(release, "hook.wasm");
    folder.write("Cargo.toml", manifest.replace(r#"path = "sdk""#, &format!("path = {sdk:?}")));
    folder.write("Cargo.lock", template("Cargo.lock"));
    folder.write("src/lib.rs", release.read("programs/rust/lib.rs"));
    folder.run(["build"]).succeeds();
    folder
}

/// The Rust SDK compiles its own copy of the WIT into the module, so this one also has the released WIT.
#[test]
fn rust_built_with_a_released_sdk_and_wit_runs() {
    for release in Release::all() {
        let package = format!("{}-with-its-sdk", release.name);
        assert_case_passes(&build_rust(&release, &release.path("sdk/rust"), &package));
    }
}

#[test]
fn rust_written_for_a_release_builds_and_runs_with_the_current_sdk() {
    for release in Release::all() {
        let package = format!("{}-with-the-current-sdk", release.name);
        assert_case_passes(&build_rust(&release, &current_sdk("rust"), &package));
    }
}

fn go_folder(release: &Release, sdk: &Path) -> Offline {
    let folder = controller_folder(release, "hook.wasm");
    let go_mod = format!("module hook\ngo 1.25\nrequire wasmcontroller v0.0.0\nreplace wasmcontroller => {sdk:?}\n");
    folder.write("go.mod", go_mod);
    for file in ["hook.go", "hook_test.go"] {
        folder.write(file, release.read(format!("programs/go/{file}")));
    }
    folder
}

#[test]
fn go_built_with_a_released_sdk_runs() {
    for release in Release::all() {
        let folder = go_folder(&release, &release.path("sdk/go"));
        folder.run(["build"]).succeeds();
        assert_case_passes(&folder);
    }
}

/// A Go module is slow to compile in the sandbox, and the conformance suite already runs today's SDK there.
#[test]
fn go_written_for_a_release_builds_and_passes_its_unit_test_with_the_current_sdk() {
    for release in Release::all() {
        let folder = go_folder(&release, &current_sdk("go"));
        run_in(&folder, Command::new("go").arg("vet").env("GOOS", "wasip1").env("GOARCH", "wasm"));
        let report = run_in(&folder, Command::new("go").args(["test", "-v"]));
        assert!(report.contains("--- PASS"), "{report}");
    }
}

#[test]
fn python_written_for_a_release_runs_and_passes_its_unit_tests() {
    for release in Release::all() {
        let folder = controller_folder(&release, "hook.py");
        for file in ["hook.py", "test_hook.py"] {
            folder.write(file, release.read(format!("programs/python/{file}")));
        }
        let mut unittest = Command::new("python3");
        let report = run_in(&folder, unittest.args(["-B", "-m", "unittest"]).env("PYTHONPATH", current_sdk("python")));
        assert!(!report.contains("Ran 0 tests"), "{report}");

        folder.run(["engine", "install", "python"]).succeeds();
        assert_case_passes(&folder);
    }
}

#[test]
fn typescript_written_for_a_release_runs_and_matches_the_current_types() {
    let sdk = current_sdk("javascript");
    let tsc = packages::JAVASCRIPT.program(&cache_dir().unwrap(), "tsc").unwrap();
    for release in Release::all() {
        let folder = controller_folder(&release, "hook.ts");
        folder.write("hook.ts", release.read("programs/typescript/hook.ts"));
        assert_case_passes(&folder);

        folder.write("wasmcontroller.d.ts", fs::read(sdk.join("wasmcontroller.d.ts")).unwrap());
        folder.write("tsconfig.json", json!({"extends": sdk.join("tsconfig.json"), "files": ["hook.ts"]}).to_string());
        run_in(&folder, &mut Command::new(&tsc));
    }
}
