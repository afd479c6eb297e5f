//! Rust: cargo makes a core module that carries its WIT, and that becomes a component.

use std::{env, path::Path};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use wit_component::ComponentEncoder;

use super::{program::Program, read};

const TARGET: &str = "wasm32-unknown-unknown";
const INSTALL: &str = "follow https://rustup.rs and run `rustup target add wasm32-unknown-unknown`";
const CARGO: Program = Program { name: "cargo", variable: "CARGO", install: INSTALL };
const RUSTC: Program = Program { name: "rustc", variable: "RUSTC", install: INSTALL };

pub fn compile(dir: &Path) -> Result<Vec<u8>> {
    let library = RUSTC.run(RUSTC.command(dir).args(["--print", "target-libdir", "--target", TARGET]))?;
    ensure!(
        Path::new(library.trim()).is_dir(),
        "this Rust lacks the {TARGET} target. Run `rustup target add {TARGET}`, or set CARGO and RUSTC to a \
         toolchain that has it"
    );

    let mut cargo = CARGO.command(dir);
    cargo.args(["build", "--release", "--lib", "--target", TARGET, "--message-format=json-render-diagnostics"]);
    if env::var_os(RUSTC.variable).is_some() {
        cargo.env(RUSTC.variable, RUSTC.path());
    }
    let module = last_module(&CARGO.run(&mut cargo)?)
        .context("cargo made no module: Cargo.toml needs `crate-type = [\"cdylib\"]` under `[lib]`")?;

    let core = read(Path::new(&module))?;
    ComponentEncoder::default().validate(true).module(&core).and_then(|encoder| encoder.encode()).context(
        "cannot make a component. A dependency may import what the sandbox lacks, as those that use wasm-bindgen do",
    )
}

/// A dependency may be a cdylib too, but the package itself is built last.
fn last_module(messages: &str) -> Option<String> {
    messages.lines().rev().find_map(|line| {
        let message: Value = serde_json::from_str(line).ok()?;
        let mut files = message["filenames"].as_array()?.iter().filter_map(Value::as_str);
        files.find(|file| file.ends_with(".wasm")).map(String::from)
    })
}
