//! `build`: from a folder's sources to one self-contained module, with the user's own toolchain.

mod go;
mod program;
mod project;
mod python;
mod rust;

use std::{
    fs::{self, Permissions},
    io::Write,
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use flate2::{Compression, write::GzEncoder};
pub use project::Project;
use wasmcontroller_core::text::one_line;
use wasmcontroller_sandbox::Module;

/// Leaves `output` as it was unless the new module is whole and loads.
pub async fn build(project: &Project, output: &Path) -> Result<()> {
    let shown = shown(output);
    ensure!(is_module_name(&output.to_string_lossy()), "{shown}: a module's name must end in .wasm or .wasm.gz");
    let folder = output.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    ensure!(folder.is_dir(), "cannot write {shown}: its folder does not exist");

    let code = compile(project)?;
    check(project, output, &code).await?;
    write(folder, output, &project.self_contained(&code)?).with_context(|| format!("cannot write {shown}"))
}

/// Whether the module that the rule names is compiled from sources beside it.
pub fn needs_building(project: &Project) -> bool {
    let dir = &project.dir;
    project.default_output() == dir.join(&project.rule.module)
        && (dir.join("Cargo.toml").is_file() || go::has_sources(dir) || dir.join(python::HOOK_FILE).is_file())
}

fn compile(project: &Project) -> Result<Vec<u8>> {
    let (dir, module) = (&project.dir, &project.rule.module);
    if module.ends_with(".py") {
        python::compile(dir, module)
    } else if dir.join("Cargo.toml").is_file() {
        rust::compile(dir)
    } else if go::has_sources(dir) {
        go::compile(dir)
    } else if dir.join(python::HOOK_FILE).is_file() {
        python::compile(dir, python::HOOK_FILE)
    } else if module.ends_with(".wasm") && dir.join(module).is_file() {
        eprintln!("There are no sources to compile, so {} is used as it is", one_line(module));
        read(&dir.join(module))
    } else {
        bail!("{} has nothing to build: no Cargo.toml, Go file or {}", shown(dir), python::HOOK_FILE)
    }
}

/// Loads the module as the host will, under the rule's limits. That also leaves it in the compile cache.
async fn check(project: &Project, output: &Path, code: &[u8]) -> Result<()> {
    let module = Module {
        file_name: shown(output),
        bytes: code.to_vec().into(),
        hooks: project.rule.hooks.clone(),
        metacontroller: project.rule.metacontroller.clone(),
        limits: project.rule.limits,
    };
    crate::new_sandbox()?.load(module).await?;
    Ok(())
}

/// A host that watches the folder sees the old module or the new one, and ignores the hidden file between them.
fn write(folder: &Path, output: &Path, module: &[u8]) -> Result<()> {
    let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    if output.extension().is_some_and(|extension| extension == "gz") {
        let mut encoder = GzEncoder::new(&mut file, Compression::default());
        encoder.write_all(module)?;
        encoder.finish()?;
    } else {
        file.write_all(module)?;
    }
    file.as_file().sync_all()?;
    file.persist(output).map_err(|failure| failure.error)?;
    Ok(())
}

fn is_module_name(name: &str) -> bool {
    name.ends_with(".wasm") || name.ends_with(".wasm.gz")
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", shown(path)))
}

fn shown(path: &Path) -> String {
    one_line(&path.to_string_lossy())
}
