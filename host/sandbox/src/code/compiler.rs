//! Validates and compiles a module in a child process.

use wasmcontroller_core::text::clip;
use wasmtime::{Engine, OutOfMemory, error::Context};

use super::{
    inspect::{self, Origin},
    static_link::link_statically,
};
use crate::{
    child_process::{CannotRun, ChildProcesses, Job, Stopped},
    limits::MESSAGE_BYTES,
    wasmtime_config::{self, Bounds},
};

/// The child's output is native code, or else this and a message.
const REFUSED: &[u8] = b"refused: ";

/// Native code, or why this module will never compile.
pub type Verdict = Result<Vec<u8>, String>;

pub async fn compile(children: &ChildProcesses, job: Job, wasm: &[u8]) -> Result<Verdict, CannotRun> {
    let over_limit = |amount| format!("compiling the module takes over {amount}, the limit for one of its size");
    match children.run(job, wasm).await {
        Ok(output) => match output.strip_prefix(REFUSED) {
            Some(message) => Ok(Err(String::from_utf8_lossy(message).into_owned())),
            None if Engine::detect_precompiled(&output).is_some() => Ok(Ok(output)),
            None => Err(job.cannot_run("it gave no code")),
        },
        Err(Stopped::OutOfMemory) => Ok(Err(over_limit(format!("{} MiB of memory", job.mebibytes)))),
        Err(Stopped::OutOfTime) => Ok(Err(over_limit(format!("{} s of CPU time", job.cpu_seconds)))),
        Err(Stopped::CannotRun(error)) => Err(error),
    }
}

pub fn compile_in_child(wasm: &[u8], origin: Origin, bounds: Bounds) -> Vec<u8> {
    match validate_and_compile(wasm, origin, bounds) {
        Ok(native) => native,
        // Most allocations that fail abort the process, and the host reports that as the limit on memory.
        Err(error) if error.is::<OutOfMemory>() => std::process::abort(),
        Err(error) => [REFUSED, clip(&format!("{error:#}"), MESSAGE_BYTES).as_bytes()].concat(),
    }
}

fn validate_and_compile(wasm: &[u8], origin: Origin, bounds: Bounds) -> wasmtime::Result<Vec<u8>> {
    inspect::validate(wasm, origin)?;
    let engine = wasmtime_config::engine_without_pool(bounds)?;
    let native = match (origin, inspect::is_component(wasm)?) {
        (Origin::ScriptEngine, true) => link_statically(wasm).and_then(|linked| engine.precompile_component(&linked)),
        (Origin::Rule, true) => engine.precompile_component(wasm),
        (_, false) => engine.precompile_module(wasm),
    };
    native.context("the module cannot be compiled")
}
