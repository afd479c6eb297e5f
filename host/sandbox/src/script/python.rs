//! Python, on a CPython engine that is too large to embed.

use crate::{LoadError, Module, Sandbox, program::Program};

pub struct PythonEngine;

impl PythonEngine {
    pub(crate) fn new(_: Sandbox) -> Self {
        Self
    }
}

pub async fn load(sandbox: &Sandbox, module: &Module) -> Result<Program, LoadError> {
    let cause = format!("the Python engine is not in {}", sandbox.cache_dir.display());
    Err(LoadError::new(&module.file_name, cause).transient())
}
