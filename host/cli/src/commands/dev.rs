//! `wasmcontroller dev`: runs one controller on a throwaway control plane, and reloads it on each save.

use std::{path::PathBuf, process::ExitCode};

use crate::{allow_http::AllowHttpArgs, controller::ModuleArgs, dev, signals};

#[derive(clap::Args)]
pub struct Args {
    /// A folder, a rule's ConfigMap manifest or a self-contained module
    #[arg(default_value = ".")]
    controller: PathBuf,
    #[command(flatten)]
    http: AllowHttpArgs,
    #[command(flatten)]
    module: ModuleArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    dev::run(&args.controller, args.module, args.http, signals::shutdown_requested()?).await?;
    Ok(ExitCode::SUCCESS)
}
