//! The subcommands. Each has a file with its arguments and a `run` function, and leaves the real work to other modules.

mod build;
mod completions;
mod crd;
mod dev;
mod diff;
mod engine;
mod import;
mod migrate;
mod new;
mod pack;
mod push;
mod rbac;
mod release;
mod render;
mod replay;
mod run;
mod status;
mod test;
mod types;

use std::process::ExitCode;

use crate::logging::LogFormat;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run the host
    Run(Box<run::Args>),
    /// Write a working controller: a rule with its schema, a sample parent and a hook
    New(new::Args),
    /// Write controller folders from Metacontroller's controllers
    Import(import::Args),
    /// Bundle a script's npm or Python packages, or compile a controller to one module that holds its rule and CRDs
    Build(build::Args),
    /// Print a controller's CRDs, with the one that the host makes of `parent.schema`
    Crd(crd::Args),
    /// Print the parent's TypeScript or Python types, for the hook to import
    Types(types::Args),
    /// Print the children that a controller wants for some parents, with no cluster
    Render(render::Args),
    /// Run the cases in controllers' tests folders
    Test(test::Args),
    /// Run a recorded call again, with no cluster
    Replay(replay::Args),
    /// Run a controller on a throwaway local control plane, reloading it on save
    Dev(dev::Args),
    /// Show what a controller would change for every live parent, and write nothing
    Diff(diff::Args),
    /// Print the ConfigMap that delivers a controller
    Pack(pack::Args),
    /// Print the least RBAC that a controller needs
    Rbac(rbac::Args),
    /// Publish a module to an OCI registry
    Push(push::Args),
    /// Install the engine that runs Python scripts
    Engine(engine::Args),
    /// Show how the rules are doing, or one rule's parents, or why one parent is not ready
    Status(status::Args),
    /// Store every object of a rule's CRD in its storage version, so that an old version can go
    Migrate(migrate::Args),
    /// Remove a rule's webhooks, and its finalizers without finalizing, when no host is left to
    Release(release::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
}

impl Command {
    pub fn log_format(&self) -> LogFormat {
        if let Self::Run(args) = self { args.log_format } else { LogFormat::Text }
    }

    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Run(args) => run::run(*args).await,
            Self::Migrate(args) => migrate::run(args).await,
            Self::Release(args) => release::run(args).await,
            Self::New(args) => new::run(args).await,
            Self::Import(args) => import::run(args).await,
            Self::Build(args) => build::run(args).await,
            Self::Crd(args) => crd::run(args).await,
            Self::Types(args) => types::run(args).await,
            Self::Render(args) => render::run(args).await,
            Self::Test(args) => test::run(args).await,
            Self::Replay(args) => replay::run(args).await,
            Self::Completions(args) => completions::run(args).await,
            Self::Dev(args) => dev::run(args).await,
            Self::Diff(args) => diff::run(args).await,
            Self::Status(args) => status::run(args).await,
            Self::Pack(args) => pack::run(args).await,
            Self::Rbac(args) => rbac::run(args).await,
            Self::Push(args) => push::run(args).await,
            Self::Engine(args) => engine::run(args).await,
        }
    }
}
