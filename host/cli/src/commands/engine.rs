//! `wasmcontroller engine`: installs a script engine that is too large to be part of the binary.

use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Build an engine into the cache and print its path. Needs python3 and pip's package index
    Install { language: Language },
}

#[derive(Clone, clap::ValueEnum)]
enum Language {
    Python,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Action::Install { language: Language::Python } = args.action;
    let engine = crate::new_sandbox()?.install_python_engine().await?;
    println!("{}", engine.display());
    Ok(ExitCode::SUCCESS)
}
