//! One thin file a command.

mod pack;
mod push;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the ConfigMap that delivers a controller
    Pack(pack::Args),
    /// Publish a module to an OCI registry
    Push(push::Args),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Pack(args) => pack::run(args).await,
            Self::Push(args) => push::run(args).await,
        }
    }
}
