//! Builds the JavaScript engine: guests/javascript/engine, snapshotted inside QuickJS.

use std::{env, error::Error, fs, path::PathBuf};

use componentize_qjs::{ComponentizeOpts, Runtime, componentize};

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
    let engine = with_own_table(&unwrap(&runtime.block_on(componentize(&options))?)?)?;
    let with_copier = format!("(component{engine}\n{})", fs::read_to_string(COPIER)?);
    fs::write(out.join("javascript.wasm"), wat::parse_str(with_copier)?)?;
    Ok(())
}

/// Takes the engine out of its wrapper, whose stubs would cost every call a second memory. Returns the text of its parts.
fn unwrap(wrapped: &[u8]) -> Result<String, Box<dyn Error>> {
    let text = wasmprinter::print_bytes(wrapped)?;
    let engine = text.split_once("\n  (component").and_then(|(_, rest)| Some(rest.split_once("\n  )")?.0));
    Ok(engine.ok_or("componentize-qjs no longer wraps its component in another")?.to_owned())
}

/// Makes QuickJS's module define the table of functions, which the linker has it import from the module `main`.
///
/// wasmtime fills a module's own table as its entries are used, but an imported one whole, in every call's instance.
fn with_own_table(engine: &str) -> Result<String, Box<dyn Error>> {
    const USE_OF_TABLE: &str = r#"(export "TABLE" (table $TABLE))"#;
    let edits = [
        // `main` loses the table. It used it only in `cabi_realloc`, which gave the WASI adapter memory before the snapshot.
        ("call_indirect (type 1)", "unreachable"),
        ("(table (;0;) 751 funcref)", ""),
        (r#"(export "TABLE" (table 0))"#, ""),
        (r#"(alias core export $main "TABLE" (core table $TABLE (;0;)))"#, ""),
        // QuickJS gains it, and fills it from the entry that `main` gave it as its base.
        (r#"(import "env" "TABLE" (table (;0;) 735 funcref))"#, r#"(table (export "TABLE") 751 funcref)"#),
        ("(elem (;0;) (global.get 2) func", "(elem (i32.const 1) func"),
        (USE_OF_TABLE, ""),
        // The two other modules that use it get it from QuickJS.
        (USE_OF_TABLE, r#"(export "TABLE" (table $componentize_qjs_runtime.wasm "TABLE"))"#),
        (r#"(import "main" "TABLE""#, r#"(import "componentize_qjs_runtime.wasm" "TABLE""#),
    ];
    let mut engine = engine.to_owned();
    for (old, new) in edits {
        let [old, new] = [old, new].map(|text| text.replace("TABLE", "__indirect_function_table"));
        let start = engine.find(&old).ok_or_else(|| format!("componentize-qjs no longer writes {old}"))?;
        engine.replace_range(start..start + old.len(), &new);
    }
    Ok(engine)
}
