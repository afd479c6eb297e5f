//! Builds the JavaScript engine: guests/javascript/engine, snapshotted inside QuickJS.

use std::{env, error::Error, fs, path::PathBuf};

use componentize_qjs::{ComponentizeOpts, Runtime, componentize};
use sha2::{Digest, Sha256};

const SOURCES: &str = "../../guests/javascript/engine";
const CONTRACT: &str = "../../wit/controller.wit";
const WORLD: &str = "wit/engine.wit";
const COPIER: &str = "wit/copier.wat";

fn main() -> Result<(), Box<dyn Error>> {
    for input in [SOURCES, CONTRACT, WORLD, COPIER] {
        println!("cargo::rerun-if-changed={input}");
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    let wit = out.join("wit");
    fs::create_dir_all(wit.join("deps"))?;
    fs::copy(WORLD, wit.join("engine.wit"))?;
    fs::copy(CONTRACT, wit.join("deps/controller.wit"))?;

    let sources = fs::canonicalize(SOURCES)?;
    let entry = sources.join("main.js");
    let options = ComponentizeOpts {
        wit_path: &wit,
        js_source: &fs::read_to_string(&entry)?,
        js_path: Some(&entry),
        module_root: Some(&sources),
        world_name: Some("javascript"),
        stub_wasi: false,
        disable_gc: false,
        // Only the async runtime runs the continuations of promises.
        runtime: Runtime::builtin(false, false),
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let engine = unwrap(&runtime.block_on(componentize(&options))?)?;
    let with_copier = format!("(component{engine}\n{})", fs::read_to_string(COPIER)?);
    let wasm = wat::parse_str(with_copier)?;
    // A host that finds the engine's code in its cache then has no need to read the engine itself.
    println!("cargo::rustc-env=JAVASCRIPT_ENGINE_SHA256={}", hex::encode(Sha256::digest(&wasm)));
    fs::write(out.join("javascript.wasm"), wasm)?;
    Ok(())
}

/// Takes the engine out of its wrapper, whose stubs would cost every call a second memory. Returns the text of its parts.
fn unwrap(wrapped: &[u8]) -> Result<String, Box<dyn Error>> {
    let text = wasmprinter::print_bytes(wrapped)?;
    let engine = text.split_once("\n  (component").and_then(|(_, rest)| Some(rest.split_once("\n  )")?.0));
    Ok(engine.ok_or("componentize-qjs no longer wraps its component in another")?.to_owned())
}
