//! Structured logs on stderr, filtered by `RUST_LOG`.

use std::io::{IsTerminal, stderr};

use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    /// One object a line
    Json,
}

pub fn init(format: LogFormat) {
    // The libraries' own reports of a failure would repeat ours, without the rule's name.
    let default = || EnvFilter::new("error,kube_client=off,kube_runtime=off,wasmcontroller=info");
    let logs = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| default()))
        .with_writer(stderr)
        .with_target(false);
    match format {
        LogFormat::Text => logs.with_ansi(stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).with_span_list(false).init(),
    }
}
