//! Python, on a CPython engine that is too large to embed and is built into the cache instead.

mod build;

use std::{env, fs, path::PathBuf};

use tokio::task;
use wasmtime::error::Context;

use super::{Language, Script, lines::LineMap};
use crate::{InstallError, LoadError, Module, Sandbox, code::Code, program::Program};

const INSTALL: &str = "run `wasmcontroller engine install python`";

impl Sandbox {
    /// Builds the Python engine unless a working one is in the cache, compiles it, and says where it is.
    pub async fn install_python_engine(&self) -> Result<PathBuf, InstallError> {
        let path = engine_path(self);
        let install = async {
            let lock = task::spawn_blocking({
                let path = path.clone();
                move || build::lock(&path)
            });
            let lock = lock.await?;
            if engine(self).await.is_err() {
                let (path, _lock) = (path.clone(), lock?);
                task::spawn_blocking(move || build::build(&path)).await??;
                engine(self).await?;
            }
            wasmtime::error::Ok(())
        };
        install.await.map_err(InstallError::new)?;
        Ok(path)
    }
}

pub async fn load(sandbox: &Sandbox, module: &Module) -> Result<Program, LoadError> {
    let text = super::source(module)?;
    let unusable = |error: wasmtime::Error| {
        let cause = if engine_path(sandbox).exists() {
            format!("the Python engine does not load, so {INSTALL} again: {error:#}")
        } else {
            format!("the Python engine is not installed in {}: {INSTALL}", engine_dir(sandbox).display())
        };
        LoadError::new(&module.file_name, cause).transient()
    };
    Script::program(engine(sandbox).await.map_err(unusable)?, Language::Python, module, text, LineMap::default())
}

fn engine_path(sandbox: &Sandbox) -> PathBuf {
    engine_dir(sandbox).join(format!("python-{}.wasm", *build::FINGERPRINT))
}

/// An image keeps the engine outside the cache, which a volume hides.
fn engine_dir(sandbox: &Sandbox) -> PathBuf {
    let chosen = env::var_os("WASMCONTROLLER_ENGINE_DIR").filter(|dir| !dir.is_empty());
    chosen.map_or_else(|| sandbox.cache_dir.join("engines"), PathBuf::from)
}

async fn engine(sandbox: &Sandbox) -> wasmtime::Result<Code> {
    let path = engine_path(sandbox);
    let read = move || Ok(fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?.into());
    sandbox.library.script_engine("the Python engine", read).await
}
