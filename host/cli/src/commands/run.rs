//! `wasmcontroller run`: the host.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};
use wasmcontroller_bundle::{Bundle, Loader, Options, watch_folder};
use wasmcontroller_cluster::{HookWrapper, Settings};
use wasmcontroller_core::rule::{ByteSize, Limits, Period};
use wasmcontroller_harness::recording::{Calls, ModuleInfo, Recorder};
use wasmcontroller_sandbox::Sandbox;

use crate::{
    connection::ConnectionArgs,
    controller::{MAX_MEMORY, MAX_TIMEOUT, RegistryArgs, registry_name},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    connection: ConnectionArgs,
    /// Also run the controllers in this folder: its subfolders and self-contained modules
    #[arg(long, value_name = "DIR")]
    controllers: Option<PathBuf>,
    /// The most memory that a rule's `limits` can give a call
    #[arg(long, value_name = "SIZE", default_value = MAX_MEMORY)]
    max_memory: ByteSize,
    /// The most time that a rule's `limits` can give a call
    #[arg(long, value_name = "DURATION", default_value = MAX_TIMEOUT)]
    max_timeout: Period,
    /// Pull modules only from this registry, or this path in it. May be repeated [default: any]
    #[arg(long, value_name = "REGISTRY", value_parser = registry_name)]
    allow_registry: Vec<String>,
    #[command(flatten)]
    registry: RegistryArgs,
    /// Save failed calls in this folder, for `replay`. They hold whatever the hook saw, Secrets included
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
    /// Also save the calls that succeed
    #[arg(long, requires = "record")]
    record_all: bool,
    /// The oldest recordings are removed to keep the folder within this size
    #[arg(long, value_name = "SIZE", default_value = "256Mi", requires = "record")]
    record_limit: ByteSize,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let calls = if args.record_all { Calls::All } else { Calls::Failed };
    let start = |dir: &PathBuf| {
        Recorder::start(dir, calls, args.record_limit.0).with_context(|| format!("cannot record in {}", dir.display()))
    };
    let recorder = args.record.as_ref().map(start).transpose()?;
    let (api, namespace) = args.connection.connect().await?;
    let cache_dir = crate::cache_dir()?;
    let settings = Settings {
        namespace,
        folder: args.controllers.as_ref().map(watch_folder).transpose()?,
        sandbox: Sandbox::new(&cache_dir)?,
        loader: Loader::new(Options {
            cache_dir,
            controllers_dir: args.controllers,
            registries: args.allow_registry,
            plain_http: args.registry.plain_http,
        }),
        caps: Limits { memory: args.max_memory, timeout: args.max_timeout },
        wrap_hook: recorder.clone().map(recording),
    };
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    wasmcontroller_cluster::run(api, settings, stop).await;
    if let Some(recorder) = recorder {
        recorder.flush().await;
    }
    Ok(ExitCode::SUCCESS)
}

fn recording(recorder: Recorder) -> HookWrapper {
    Box::new(move |Bundle { definition, module, .. }, limits, hook| {
        let info = ModuleInfo::new(&module.file_name, &module.bytes, definition.rule.hooks.clone(), limits);
        recorder.wrap(&definition.name, info, module.bytes.clone(), hook)
    })
}
