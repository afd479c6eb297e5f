//! `wasmcontroller push`: publishes a module to an OCI registry, and prints its reference with the digest.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use wasmcontroller_bundle::{module_to_push, push};

use crate::{controller::RegistryArgs, stale::warn_if_stale, terminal::shell_quote};

#[derive(clap::Args)]
pub struct Args {
    /// A WebAssembly module, or a controller that has one
    controller: PathBuf,
    /// Where to put it: REGISTRY/REPOSITORY:TAG
    reference: String,
    #[command(flatten)]
    registry: RegistryArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let module = module_to_push(&args.controller)?;
    warn_if_stale(&args.controller);
    let pinned = push(&module, &args.reference, &args.registry.plain_http).await?;
    writeln!(io::stdout(), "{pinned}")?;
    eprintln!("To sign it: {}", command_that_signs(&pinned, &args.registry));
    Ok(ExitCode::SUCCESS)
}

/// It names the digest, so it signs what was pushed even if the tag has moved since.
fn command_that_signs(pinned: &str, registry: &RegistryArgs) -> String {
    let allow_http = if registry.plain_http.is_empty() { "" } else { " --allow-http-registry" };
    format!("cosign sign --key cosign.key{allow_http} {}", shell_quote(pinned.trim_start_matches("oci://")))
}
