//! `wasmcontroller dev`: one controller on a throwaway control plane, reloaded on save.

use std::{path::PathBuf, process::ExitCode};

use tokio::signal::unix::{SignalKind, signal};

use crate::{controller::ModuleArgs, dev};

#[derive(clap::Args)]
pub struct Args {
    /// A folder, a rule's ConfigMap manifest or a self-contained module
    #[arg(default_value = ".")]
    controller: PathBuf,
    #[command(flatten)]
    module: ModuleArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    dev::run(&args.controller, args.module, stop).await?;
    Ok(ExitCode::SUCCESS)
}
