//! Python, on a CPython engine. That engine is too large to embed in the binary, so users install it as a file.

mod build;

use std::path::PathBuf;

use wasmcontroller_core::yaml;
use wasmtime::{Result, Store, component::Instance};

use super::{Language, RunOutput, Script, installed::InstalledEngine};
use crate::{InstallError, LoadError, Module, Sandbox, guest::ComponentState, program::Program};

pub(super) static ENGINE: InstalledEngine = InstalledEngine {
    language: "Python",
    interface_version: 1,
    fingerprint: &build::FINGERPRINT,
    unversioned_file: Some("python-dbe0c31f114b8abd.wasm"),
};
pub const INSTALL_ADVICE: &str = "run `wasmcontroller engine install python`";
/// An engine that was installed before hooks could read endpoints does not import this.
const HTTP_INTERFACE: &str = "wasmcontroller:controller/http@1.0.0";
/// An engine that was installed before scripts could import files does not export this.
const COMPILE_FILES: &str = "compile-files";

/// The memory that the engine has gained since the first release, by keeping the whole standard library. It does not
/// count towards `limits.memory`, so that a script which fitted its limit then still does.
pub(super) const STANDARD_LIBRARY_BYTES: usize = 7 << 20;

/// The path and the text of each file that a script imports.
pub(super) type ImportedTexts = Vec<(String, String)>;

impl Sandbox {
    /// Builds this binary's Python engine unless it is installed and loads. Also compiles it, and returns its path.
    pub async fn install_python_engine(&self) -> Result<PathBuf, InstallError> {
        self.install_engine(&ENGINE, build::build).await
    }
}

pub async fn load(sandbox: &Sandbox, module: &Module) -> Result<Program, LoadError> {
    let text = super::decode_source(module)?;
    let imports = decode_imports(module)?;
    let (engine, has_foreign_engine) = sandbox.load_engine(&ENGINE, module).await?;
    if module.reads_endpoints && !engine.imports(HTTP_INTERFACE) {
        let cause = format!("the installed Python engine is too old for a rule with `endpoints`: {INSTALL_ADVICE}");
        return Err(LoadError::unavailable(&module.file_name, cause));
    }
    if let Some((imported, _)) = imports.first()
        && !engine.exports(COMPILE_FILES)
    {
        let cause = format!("the installed Python engine is too old to import {imported}: {INSTALL_ADVICE}");
        return Err(LoadError::unavailable(&module.file_name, cause));
    }
    let separate_engine = sandbox.code_cache.map_engine_again(&engine).await.into();
    Script::new_program(engine, Language::Python { has_foreign_engine, imports, separate_engine }, module, text)
}

fn decode_imports(module: &Module) -> Result<ImportedTexts, LoadError> {
    let mut texts = ImportedTexts::new();
    for (path, bytes) in &module.imports {
        let text = yaml::decode(path, bytes)?.replace("\r\n", "\n").replace('\r', "\n");
        texts.push((path.clone(), text));
    }
    Ok(texts)
}

/// Compiles the script and its imports to CPython's bytecode.
pub(super) async fn compile(
    store: &mut Store<ComponentState>,
    instance: Instance,
    text: &str,
    file: &str,
    imports: &[(String, String)],
) -> Result<Vec<u8>> {
    let (bytecode,): (Vec<u8>,) = if imports.is_empty() {
        let compile = instance.get_typed_func(&mut *store, "compile")?;
        compile.call_async(store, (text, file)).await?
    } else {
        let compile = instance.get_typed_func(&mut *store, COMPILE_FILES)?;
        compile.call_async(store, (text, file, imports)).await?
    };
    Ok(bytecode)
}

/// Runs the compiled script in a fresh instance.
pub(super) async fn run(
    store: &mut Store<ComponentState>,
    instance: Instance,
    bytecode: &[u8],
    options: &str,
    request: &str,
) -> Result<RunOutput> {
    let run = instance.get_typed_func::<(&[u8], &str, &str), (RunOutput,)>(&mut *store, "run")?;
    let ((result, mut text, stack_trace),) = run.call_async(&mut *store, (bytecode, options, request)).await?;
    // Such an engine also lacks Flask and much of the standard library, and cannot know that a later one has them.
    let lacks_a_module = result == "retry" && text.contains("ModuleNotFoundError");
    if lacks_a_module && instance.get_export_index(store, None, COMPILE_FILES).is_none() {
        text += &format!(" (this engine is from an earlier version, so first {INSTALL_ADVICE})");
    }
    Ok((result, text, stack_trace))
}
