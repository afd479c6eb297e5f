//! The entry point of the `wasmcontroller` binary: parses the arguments, runs the command and reports its error.

mod allow_http;
mod commands;
mod connection;
mod controller;
mod dev;
mod difference;
mod file_versions;
mod listen;
mod logging;
mod rbac;
mod scaffold;
mod signals;
mod stale;
mod status_text;
mod tenant_args;
mod terminal;
mod test_cluster;
mod toolchain;

use std::{env, path::PathBuf, process::ExitCode};

use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use wasmcontroller_core::{
    budget::{self, Budget},
    rule::ByteSize,
};
use wasmcontroller_sandbox::{CHILD_SUBCOMMAND, HostBinary, Sandbox, container_memory_limit, run_child};

/// Runs Kubernetes controllers that are scripts or WebAssembly modules.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

/// The exit status when a command cannot do its work. clap uses the same one for bad arguments.
const BAD_USAGE_OR_INPUT: u8 = 2;

fn main() -> ExitCode {
    // The sandbox runs this binary again to parse or compile. clap is not told of that subcommand, because it lists
    // even hidden ones in shell completions. The child must also start before the async runtime's threads do.
    let mut args = env::args_os().skip(1);
    if args.next().is_some_and(|subcommand| subcommand == CHILD_SUBCOMMAND) {
        return run_child(&args.next().unwrap_or_default().to_string_lossy());
    }
    raise_open_file_limit();
    // A short hook call runs on these threads. With tokio's default of 61, a watch event could wait for as many syncs.
    const TASKS_BETWEEN_IO_POLLS: u32 = 5;
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.enable_all().event_interval(TASKS_BETWEEN_IO_POLLS);
    runtime.build().expect("a thread can be started").block_on(run_command())
}

/// Each watch takes a socket, and the usual soft limit of 1,024 is reached by 200 namespaces of six kinds.
fn raise_open_file_limit() {
    let hard_limit = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: hard_limit, maximum: hard_limit });
}

async fn run_command() -> ExitCode {
    let cli = Cli::parse();
    // `dev` shows the host's log in a form of its own.
    if !matches!(cli.command, commands::Command::Dev(_)) {
        logging::init(cli.command.log_format());
    }
    match cli.command.run().await {
        Ok(status) => status,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(BAD_USAGE_OR_INPUT)
        }
    }
}

/// Where compiled code, pulled modules and the Python engine are kept.
fn cache_dir() -> anyhow::Result<PathBuf> {
    Ok(wasmcontroller_control_plane::cache_dir()?)
}

/// Starts a sandbox, with its own threads and instance pool. A command needs at most one.
fn new_sandbox() -> anyhow::Result<Sandbox> {
    Ok(Sandbox::new(&cache_dir()?, HostBinary::CurrentExecutable)?)
}

/// The budget for the memory of all calls. `chosen` is `--call-memory`, and `call_limit` the most that one call may use.
fn call_memory(chosen: Option<ByteSize>, call_limit: ByteSize) -> Budget {
    /// No machine has this much, and the budget's sums cannot overflow below it.
    const MOST: u64 = 1 << 50;
    let bytes = chosen.map_or_else(|| budget::default_size(container_memory_limit(), call_limit.0), |size| size.0);
    Budget::new(bytes.min(MOST) as usize)
}

#[cfg(test)]
mod command_reference;
