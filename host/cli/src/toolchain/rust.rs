//! Compiles Rust. cargo builds a core WebAssembly module with the WIT embedded in it, which is then made a component.

use std::{env, path::Path};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use wit_component::ComponentEncoder;

use super::{program::Program, read};

const TARGET: &str = "wasm32-unknown-unknown";
const INSTALL: &str = "follow https://rustup.rs and run `rustup target add wasm32-unknown-unknown`";
const CARGO: Program = Program { name: "cargo", path_variable: "CARGO", how_to_install: INSTALL };
const RUSTC: Program = Program { name: "rustc", path_variable: "RUSTC", how_to_install: INSTALL };

pub fn compile(dir: &Path) -> Result<Vec<u8>> {
    let library_dir = RUSTC.run(RUSTC.command(dir).args(["--print", "target-libdir", "--target", TARGET]))?;
    ensure!(
        Path::new(library_dir.trim()).is_dir(),
        "this Rust lacks the {TARGET} target. Run `rustup target add {TARGET}`, or set CARGO and RUSTC to a \
         toolchain that has it"
    );

    let mut cargo = CARGO.command(dir);
    cargo.args(["build", "--release", "--lib", "--target", TARGET, "--message-format=json-render-diagnostics"]);
    if env::var_os(RUSTC.path_variable).is_some() {
        cargo.env(RUSTC.path_variable, RUSTC.path());
    }
    let messages = CARGO.run(&mut cargo)?;
    let module_path = last_module_path(&messages)
        .context("cargo made no module: Cargo.toml needs `crate-type = [\"cdylib\"]` under `[lib]`")?;

    let module = read(Path::new(&module_path))?;
    ComponentEncoder::default().validate(true).module(&module).and_then(|encoder| encoder.encode()).context(
        "cannot make a component. A dependency may import what the sandbox lacks, as those that use wasm-bindgen do",
    )
}

/// Finds the last .wasm file in cargo's JSON messages. A dependency may produce one too, but the package is built last.
fn last_module_path(messages: &str) -> Option<String> {
    messages.lines().rev().find_map(|line| {
        let message: Value = serde_json::from_str(line).ok()?;
        let mut files = message["filenames"].as_array()?.iter().filter_map(Value::as_str);
        files.find(|file| file.ends_with(".wasm")).map(String::from)
    })
}
