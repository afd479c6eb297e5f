//! The `wasmcontroller` binary.

mod commands;
mod connection;
mod controller;
mod dev;
mod difference;
mod logging;
mod rbac;
mod scaffold;
mod terminal;
mod test_cluster;
mod toolchain;

use std::{path::PathBuf, process::ExitCode};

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
    // `dev` shows the host's log in a form of its own.
    if !matches!(cli.command, commands::Command::Dev(_)) {
        logging::init(cli.command.log_format());
    }
    cli.command.run().await.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(BAD_USAGE_OR_INPUT)
    })
}

/// Where compiled code, pulled modules and the Python engine are kept.
fn cache_dir() -> anyhow::Result<PathBuf> {
    Ok(wasmcontroller_control_plane::cache_dir()?)
}
