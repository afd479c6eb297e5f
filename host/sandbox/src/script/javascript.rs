//! JavaScript and TypeScript, on the QuickJS engine that build.rs makes.

use bytes::Bytes;

use super::{Language, Script, lower::Lowered, parser};
use crate::{LoadError, Module, Sandbox, program::Program};

static ENGINE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/javascript.wasm"));

pub async fn load(sandbox: &Sandbox, module: &Module) -> Result<Program, LoadError> {
    let Lowered { text, lines } = parser::parse(&sandbox.parser, &module.file_name, super::source(module)?).await?;
    let engine = sandbox.library.script_engine("the JavaScript engine", || Ok(Bytes::from_static(ENGINE))).await;
    let engine = engine.map_err(|error| LoadError::new(&module.file_name, error))?;
    Script::program(engine, Language::JavaScript, module, text, lines)
}
