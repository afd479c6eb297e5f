//! Compiles Go. A program that uses the SDK becomes a component, and any other becomes a plain WASI command.

use std::path::Path;

use anyhow::{Context, Result};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wasmparser::{Parser, Payload};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::Resolve;

use super::{program::Program, read};
use crate::scaffold::files::WIT;

const GO: Program =
    Program { name: "go", path_variable: "GO", how_to_install: "get Go 1.25 or later from https://go.dev/dl" };
const SDK_PACKAGE: &str = "wasmcontroller";
const DISPATCH_EXPORT: &str = "wasmcontroller:controller/dispatch@1.0.0#call";

/// Looks for Go files and not for go.mod, which may be in a parent folder that several controllers share.
pub fn has_sources(dir: &Path) -> bool {
    let Ok(entries) = dir.read_dir() else { return false };
    entries.flatten().any(|entry| entry.path().extension().is_some_and(|extension| extension == "go"))
}

pub fn compile(dir: &Path) -> Result<Vec<u8>> {
    let go = |subcommand| {
        let mut go = GO.command(dir);
        // These flags keep paths and the Git commit out of the module, so the same sources give the same revision.
        go.args([subcommand, "-trimpath", "-buildvcs=false"]).env("GOOS", "wasip1").env("GOARCH", "wasm");
        go
    };
    let uses_sdk = GO.run(go("list").arg("-deps"))?.lines().any(|package| package == SDK_PACKAGE);
    // The SDK's allocator calls the Go runtime's private `sbrk`, which the linker allows only with -checklinkname=0.
    let flags: &[&str] =
        if uses_sdk { &["-buildmode=c-shared", "-ldflags=-s -w -checklinkname=0"] } else { &["-ldflags=-s -w"] };

    let scratch = tempfile::tempdir()?;
    let output = scratch.path().join("hook.wasm");
    GO.run(go("build").args(flags).arg("-o").arg(&output))?;
    let module = read(&output)?;
    if !uses_sdk {
        return Ok(module);
    }
    into_component(module).context("cannot make a component of the Go module")
}

/// Adds the WIT world, and the adapter from the WASI preview 1 that Go uses.
fn into_component(mut module: Vec<u8>) -> Result<Vec<u8>> {
    let mut resolve = Resolve::default();
    let package = resolve.push_str("controller.wit", WIT)?;
    let world = resolve.select_world(&[package], Some(world_of(&module)?))?;
    embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)?;
    ComponentEncoder::default()
        .validate(true)
        .module(&module)?
        .adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?
        .encode()
}

/// A project keeps its own copy of the SDK, and the first release's has only the exports of the world `controller`.
fn world_of(module: &[u8]) -> Result<&'static str> {
    for payload in Parser::new(0).parse_all(module) {
        let Payload::ExportSection(exports) = payload? else { continue };
        for export in exports {
            if export?.name == DISPATCH_EXPORT {
                return Ok("operator");
            }
        }
    }
    Ok("controller")
}
