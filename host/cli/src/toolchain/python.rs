//! Python: componentize-py freezes CPython, the SDK and the hook into one component.

use std::{
    io::{Write, stderr},
    path::Path,
    process::Stdio,
};

use anyhow::{Result, bail, ensure};
use wasmcontroller_core::text::one_line;

use super::{program::Program, read, shown};
use crate::scaffold::{files, write_new};

pub const HOOK_FILE: &str = "hook.py";

const COMPONENTIZE_PY: Program = Program {
    name: "componentize-py",
    variable: "COMPONENTIZE_PY",
    install: "run `pip install componentize-py==0.25.1`",
};
/// What guests/python/compiled.py prints before an error in the user's code.
const FAULT_MARK: &str = "wasmcontroller-fault: ";

pub fn compile(dir: &Path, hook_file: &str) -> Result<Vec<u8>> {
    ensure!(dir.join(hook_file).is_file(), "there is no {}", shown(&dir.join(hook_file)));
    let scratch = tempfile::tempdir()?;
    let extras = [("controller.wit", files::WIT), ("hook-file", hook_file)];
    for (name, content) in files::PYTHON_SDK.iter().chain(files::PYTHON_RUNTIME).chain(&extras) {
        write_new(&scratch.path().join(name), content)?;
    }

    // Our SDK comes before the folder's copy, so that the module behaves as the script does on this host.
    let mut command = COMPONENTIZE_PY.command(scratch.path());
    command.args(["--wit-path", "controller.wit", "--world", "controller", "componentize", "compiled"]);
    command.args(["--output", "hook.wasm", "--python-path", ".", "--python-path"]).arg(dir.canonicalize()?);
    let output = COMPONENTIZE_PY.output(command.stderr(Stdio::piped()))?;
    if output.status.success() {
        return read(&scratch.path().join("hook.wasm"));
    }
    let report = String::from_utf8_lossy(&output.stderr);
    if let Some((_, fault)) = report.lines().find_map(|line| line.split_once(FAULT_MARK)) {
        bail!("{}", one_line(fault));
    }
    stderr().write_all(&output.stderr)?;
    bail!("componentize-py failed ({})", output.status)
}
