//! Structured logs on stderr, filtered by `RUST_LOG`.

use std::io::{IsTerminal, stderr};

use tracing_subscriber::EnvFilter;

pub fn init() {
    // The libraries' own reports of a failure would repeat ours, without the rule's name.
    let default = || EnvFilter::new("error,kube_client=off,kube_runtime=off,wasmcontroller=info");
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| default()))
        .with_writer(stderr)
        .with_ansi(stderr().is_terminal())
        .with_target(false)
        .init();
}
