//! Go: a program that uses the SDK becomes a component, and any other a plain WASI command.

use std::path::Path;

use anyhow::{Context, Result};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::Resolve;

use super::{program::Program, read};
use crate::scaffold::files::WIT;

const GO: Program = Program { name: "go", variable: "GO", install: "get Go 1.25 or later from https://go.dev/dl" };
const SDK_PACKAGE: &str = "wasmcontroller";

/// The go.mod may be further up, in a repository of several controllers.
pub fn has_sources(dir: &Path) -> bool {
    let mut entries = dir.read_dir().into_iter().flatten().flatten();
    entries.any(|entry| entry.path().extension().is_some_and(|extension| extension == "go"))
}

pub fn compile(dir: &Path) -> Result<Vec<u8>> {
    let go = |subcommand| {
        let mut go = GO.command(dir);
        // With no paths or commit in it, the same sources give the same module, and so the same revision.
        go.args([subcommand, "-trimpath", "-buildvcs=false"]).env("GOOS", "wasip1").env("GOARCH", "wasm");
        go
    };
    let uses_sdk = GO.run(go("list").arg("-deps"))?.lines().any(|package| package == SDK_PACKAGE);
    // The SDK's allocator links to the runtime's sbrk.
    let flags: &[&str] =
        if uses_sdk { &["-buildmode=c-shared", "-ldflags=-s -w -checklinkname=0"] } else { &["-ldflags=-s -w"] };

    let scratch = tempfile::tempdir()?;
    let output = scratch.path().join("hook.wasm");
    GO.run(go("build").args(flags).arg("-o").arg(&output))?;
    let core = read(&output)?;
    if uses_sdk { component(core).context("cannot make a component of the Go module") } else { Ok(core) }
}

fn component(mut core: Vec<u8>) -> Result<Vec<u8>> {
    let mut resolve = Resolve::default();
    let package = resolve.push_str("controller.wit", WIT)?;
    let world = resolve.select_world(&[package], Some("controller"))?;
    embed_component_metadata(&mut core, &resolve, world, StringEncoding::UTF8)?;
    ComponentEncoder::default()
        .validate(true)
        .module(&core)?
        .adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?
        .encode()
}
