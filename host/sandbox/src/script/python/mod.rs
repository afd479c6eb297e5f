//! Python, on a CPython engine. That engine is too large to embed in the binary, so users install it as a file.

mod build;
mod installed;

use std::{env, path::PathBuf};

use tokio::task;
use wasmtime::{Result, Store, component::Instance};

use super::{Language, RunOutput, Script};
use crate::{InstallError, LoadError, Module, Sandbox, guest::ComponentState, program::Program};

const ENGINE_NAME: &str = "the Python engine";
pub const INSTALL_ADVICE: &str = "run `wasmcontroller engine install python`";
/// An engine that was installed before hooks could read endpoints does not import this.
const HTTP_INTERFACE: &str = "wasmcontroller:controller/http@1.0.0";

impl Sandbox {
    /// Builds this binary's Python engine unless it is installed and loads. Also compiles it, and returns its path.
    ///
    /// Engines that other versions installed are left in place, because those versions may still be running.
    pub async fn install_python_engine(&self) -> Result<PathBuf, InstallError> {
        let dir = self.engine_dir();
        let path = installed::current_path(&dir);

        let locking = task::spawn_blocking({
            let dir = dir.clone();
            move || build::lock(&dir)
        });
        let lock = locking.await.unwrap_or_else(|panic| Err(panic.into()));
        // A failure to lock is reported only after this, because a read-only folder may have a working engine.
        if self.code_cache.installed_engine(ENGINE_NAME, &path).await.is_ok() {
            return Ok(path);
        }
        let _lock = lock.map_err(|cause| InstallError::LockFolder { dir, cause })?;

        let building = task::spawn_blocking({
            let path = path.clone();
            move || build::build(&path)
        });
        building.await.unwrap_or_else(|panic| Err(panic.into())).map_err(InstallError::Build)?;
        self.code_cache.installed_engine(ENGINE_NAME, &path).await.map_err(InstallError::Load)?;
        Ok(path)
    }

    /// The container image sets the variable, because its Pods mount a volume over the cache folder.
    fn engine_dir(&self) -> PathBuf {
        match env::var_os("WASMCONTROLLER_ENGINE_DIR") {
            Some(dir) if !dir.is_empty() => dir.into(),
            _ => self.cache_dir.join("engines"),
        }
    }
}

pub async fn load(sandbox: &Sandbox, module: &Module) -> Result<Program, LoadError> {
    let text = super::decode_source(module)?;
    let dir = sandbox.engine_dir();
    // With no file, try the usual path anyway: its code may still be in memory from before the cache was cleared.
    let path = installed::find(&dir).unwrap_or_else(|| installed::current_path(&dir));
    let engine = sandbox.code_cache.installed_engine(ENGINE_NAME, &path).await.map_err(|error| {
        let cause = if path.exists() {
            format!("the Python engine does not load, so {INSTALL_ADVICE} again: {error:#}")
        } else {
            format!("the Python engine is not installed in {}: {INSTALL_ADVICE}", dir.display())
        };
        LoadError::unavailable(&module.file_name, cause)
    })?;
    if module.reads_endpoints && !engine.imports(HTTP_INTERFACE) {
        let cause = format!("the installed Python engine is too old for a rule with `endpoints`: {INSTALL_ADVICE}");
        return Err(LoadError::unavailable(&module.file_name, cause));
    }
    let has_foreign_engine = path != installed::current_path(&dir);
    Script::new_program(engine, Language::Python { has_foreign_engine }, module, text)
}

/// Compiles the script to CPython's bytecode.
pub(super) async fn compile(
    store: &mut Store<ComponentState>,
    instance: Instance,
    text: &str,
    file: &str,
) -> Result<Vec<u8>> {
    let compile = instance.get_typed_func::<(&str, &str), (Vec<u8>,)>(&mut *store, "compile")?;
    let (bytecode,) = compile.call_async(store, (text, file)).await?;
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
    let (output,) = run.call_async(store, (bytecode, options, request)).await?;
    Ok(output)
}
