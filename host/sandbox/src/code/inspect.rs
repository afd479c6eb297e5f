//! What can be told from a module's bytes, before the cost of compiling them.

use wasmparser::{
    FuncType, Parser, Validator, WasmFeatures,
    types::{EntityType, Types},
};
use wasmtime::{Engine, Result, bail, ensure};

const NOT_A_COMMAND: &str = "this core module is not a WASI command, as it exports no _start(): \
                             make it a component, as `wasmcontroller build` does";

/// Who made a module.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Origin {
    Rule,
    /// It is one of the script engines.
    Host,
}

/// Whether this is a component rather than a core module.
pub fn is_component(wasm: &[u8]) -> Result<bool> {
    if Parser::is_component(wasm) || Parser::is_core_wasm(wasm) {
        return Ok(Parser::is_component(wasm));
    }
    ensure!(!wasm.is_empty(), "the file is empty");
    ensure!(
        Engine::detect_precompiled(wasm).is_none(),
        "this is precompiled native code, which is never accepted: give the Wasm module that it was made from"
    );
    bail!("this is not a WebAssembly module, and a script's name must end in .js, .mjs, .cjs, .ts or .py")
}

pub fn validate(wasm: &[u8], origin: Origin) -> Result<()> {
    if origin == Origin::Host {
        return Ok(());
    }
    // An async component could start tasks without end, and so take every stack in the pool.
    let features = WasmFeatures::WASM3 | WasmFeatures::COMPONENT_MODEL;
    let types = match Validator::new_with_features(features).validate_all(wasm) {
        Ok(types) => types,
        Err(error) if Validator::new_with_features(WasmFeatures::all()).validate_all(wasm).is_ok() => {
            bail!("the module uses a WebAssembly feature that the sandbox does not offer: {error}")
        }
        Err(error) => bail!("the module is corrupt or truncated: {error}"),
    };
    if Parser::is_core_wasm(wasm) {
        ensure!(exports_start(&types), "{NOT_A_COMMAND}");
    }
    Ok(())
}

fn exports_start(types: &Types) -> bool {
    let types = types.as_ref();
    types.core_exports().into_iter().flatten().any(|export| match export {
        ("_start", EntityType::Func(id)) => *types[id].unwrap_func() == FuncType::new([], []),
        _ => false,
    })
}
