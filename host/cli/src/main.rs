//! The `wasmcontroller` binary.

mod commands;
mod logging;

use std::{env, path::PathBuf, process::ExitCode};

use anyhow::Context;
use clap::Parser;

/// Runs Kubernetes controllers that are scripts or WebAssembly modules.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

const BAD_USAGE_OR_INPUT: u8 = 2;

#[tokio::main]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    logging::init();
    cli.command.run().await.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(BAD_USAGE_OR_INPUT)
    })
}

/// Where compiled code, pulled modules and the Python engine are kept.
fn cache_dir() -> anyhow::Result<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let user_cache = || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    variable("WASMCONTROLLER_CACHE_DIR")
        .or_else(|| Some(user_cache()?.join("wasmcontroller")))
        .context("there is no home folder: set WASMCONTROLLER_CACHE_DIR")
}
