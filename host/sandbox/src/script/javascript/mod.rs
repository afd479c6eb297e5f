//! JavaScript and TypeScript, on the QuickJS engine that build.rs makes and this binary embeds.

mod lines;
mod link;
mod module_syntax;
mod nesting;
pub mod parser;
mod snapshot;
mod source_map;
mod transform;

use std::collections::BTreeSet;

use wasmcontroller_core::{
    budget::{Allocation, Reservation},
    imports,
    limits::IMPORTED_BYTES,
};
use wasmtime::{Result, Store, component::Instance};

pub use self::{lines::ScriptLines, snapshot::MemoryDiff};
use self::{
    link::{Files, Linked},
    snapshot::MemorySnapshot,
};
use super::{Language, RunOutput, Script};
use crate::{
    LoadError, Module, Sandbox,
    guest::{ComponentState, GuestError},
    limits::SCRIPT_BYTES,
    program::Program,
};

static ENGINE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/javascript.wasm"));
const ENGINE_SHA256: &str = env!("JAVASCRIPT_ENGINE_SHA256");

pub async fn load(sandbox: &Sandbox, module: &Module) -> Result<Program, LoadError> {
    let Linked { text, lines, .. } = parse(sandbox, module).await?;
    let engine = sandbox.code_cache.embedded_engine("the JavaScript engine", ENGINE, ENGINE_SHA256).await;
    let engine = engine.map_err(|error| LoadError::of_code(&module.file_name, &error))?;
    Script::new_program(engine, Language::JavaScript(lines), module, text)
}

pub async fn imported_packages(sandbox: &Sandbox, module: &Module) -> Result<BTreeSet<String>, LoadError> {
    Ok(parse(sandbox, module).await?.packages)
}

async fn parse(sandbox: &Sandbox, module: &Module) -> Result<Linked, LoadError> {
    let mut files = Files::from([(module.file_name.clone(), super::decode_source(module)?)]);
    for (path, bytes) in &module.imports {
        let is_generated = imports::is_packages_file(path) || imports::is_source_map(path);
        match super::decode_text(path, bytes, if is_generated { IMPORTED_BYTES } else { SCRIPT_BYTES }) {
            Ok(text) => _ = files.insert(path.clone(), text),
            Err(_) if imports::is_source_map(path) => {}
            Err(error) => return Err(error),
        }
    }
    parser::parse(&sandbox.child_processes, &module.file_name, files, sandbox.priority()).await
}

/// Compiles the script in a fresh instance, and returns what that changed in the instance's memory.
pub(super) async fn compile(
    store: &mut Store<ComponentState>,
    instance: Instance,
    text: &str,
    memory: &Reservation,
) -> Result<MemoryDiff> {
    let compile = instance.get_typed_func::<(&str,), ()>(&mut *store, "compile")?;
    let before = MemorySnapshot::take(store, instance).await?;
    compile.call_async(&mut *store, (text,)).await?;
    let after = MemorySnapshot::take(store, instance).await?;
    // The snapshot and the diff may each be as large as the instance.
    let mut copies = Allocation::empty(memory);
    copies.grow(2 * after.size()).map_err(GuestError::from)?;
    Ok(MemoryDiff::between(&before, &after))
}

/// Runs the compiled script in a fresh instance.
pub(super) async fn run(
    store: &mut Store<ComponentState>,
    instance: Instance,
    compiled: &MemoryDiff,
    options: &str,
    request: &str,
) -> Result<RunOutput> {
    compiled.apply(store, instance).await?;
    let run = instance.get_typed_func::<(&str, &str), (RunOutput,)>(&mut *store, "run")?;
    let (output,) = run.call_async(store, (options, request)).await?;
    Ok(output)
}
