//! Builds the Python engine with componentize-py, from sources that this binary carries.

use std::{
    ffi::OsStr,
    fs::{self, DirBuilder, File},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use wasmcontroller_core::digest::sha256;
use wasmtime::{Result, ensure, error::Context};

const COMPONENTIZE_PY: &str = "0.25.1";
const PYYAML: &str = "6.0.5";

macro_rules! sources {
    ($($name:literal from $folder:literal,)*) => {
        &[$(($name, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../", $folder, "/", $name)))),*]
    };
}

const PYTHON: &[(&str, &str)] = sources![
    "engine.py" from "guests/python-engine",
    "modules.txt" from "guests/python-engine",
    "webhook.py" from "guests/python-engine",
    "wasmcontroller/__init__.py" from "guests/python",
    "wasmcontroller/_component.py" from "guests/python",
    "wasmcontroller/_context.py" from "guests/python",
    "wasmcontroller/_dispatch.py" from "guests/python",
    "wasmcontroller/_documents.py" from "guests/python",
    "wasmcontroller/_helpers.py" from "guests/python",
];
const WORLD: &[(&str, &str)] = sources!["engine.wit" from "host/sandbox/wit",];
const CONTRACT: &[(&str, &str)] = sources!["controller.wit" from "wit",];
const FOLDERS: [(&str, &[(&str, &str)]); 3] = [("python", PYTHON), ("wit", WORLD), ("wit/deps", CONTRACT)];

/// Part of the engine's file name, so that no binary uses an engine that was built from anything else.
pub static FINGERPRINT: LazyLock<String> =
    LazyLock::new(|| sha256(serde_json::json!([COMPONENTIZE_PY, PYYAML, FOLDERS]).to_string())[..16].to_owned());

/// Waits for any other process that is building this engine.
pub fn lock(engine: &Path) -> Result<File> {
    let open = || {
        DirBuilder::new().recursive(true).mode(0o700).create(folder(engine))?;
        let file = File::create(folder(engine).join("python.lock"))?;
        file.lock().map(|()| file)
    };
    open().with_context(|| format!("cannot write to {}", folder(engine).display()))
}

pub fn build(engine: &Path) -> Result<()> {
    let scratch = tempfile::tempdir_in(folder(engine))?;
    let dir = &scratch.path().canonicalize()?;
    for (subfolder, files) in FOLDERS {
        for (name, text) in files {
            let path = dir.join(subfolder).join(name);
            fs::create_dir_all(folder(&path))?;
            fs::write(path, text)?;
        }
    }
    let componentize_py = install_packages(dir)?;

    tracing::info!("building the Python engine");
    let mut command = Command::new(componentize_py);
    command.args(["--wit-path", "wit", "--world", "python", "componentize", "engine"]);
    command.args(["--python-path", "python", "--python-path", "packages", "--output", "engine.wasm"]);
    // It would add an active environment's packages to the path.
    run(command.env_remove("VIRTUAL_ENV").current_dir(dir)).context("componentize-py failed")?;
    Ok(fs::rename(dir.join("engine.wasm"), engine)?)
}

/// Fetches PyYAML, and returns the componentize-py to use.
fn install_packages(dir: &Path) -> Result<PathBuf> {
    run(Command::new("python3").args(["-m", "venv", "venv"]).current_dir(dir))
        .context("it needs python3 on PATH, with its venv module (on Debian, the package python3-venv)")?;
    let pip = |requirement: String, options: &[&str]| {
        tracing::info!("fetching {requirement}");
        let mut command = Command::new(dir.join("venv/bin/python"));
        command.args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-deps", "--no-compile"]);
        run(command.args(options).arg(&requirement).current_dir(dir))
            .with_context(|| format!("pip cannot install {requirement}"))
    };

    pip(format!("PyYAML=={PYYAML}"), &["--target", "packages"])?;
    // Its accelerator is native code. Without it, PyYAML uses its own Python.
    for entry in fs::read_dir(dir.join("packages/yaml"))? {
        let path = entry?.path();
        if path.extension() == Some(OsStr::new("so")) {
            fs::remove_file(path)?;
        }
    }

    let version = run(Command::new("componentize-py").arg("--version")).unwrap_or_default();
    if version.split_whitespace().last() == Some(COMPONENTIZE_PY) {
        return Ok("componentize-py".into());
    }
    pip(format!("componentize-py=={COMPONENTIZE_PY}"), &["--only-binary", ":all:"])?;
    Ok(dir.join("venv/bin/componentize-py"))
}

/// Its stdout, or else an error with all that it said.
fn run(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    ensure!(output.status.success(), "{}\n{stdout}{}", output.status, stderr.trim_end());
    Ok(stdout)
}

fn folder(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}
