//! `wasmcontroller migrate`: stores a converted CRD's objects in its storage version, so that an old one can go.

use std::process::ExitCode;

use wasmcontroller_cluster::Migrated;

use crate::connection::{ConnectionArgs, dns_label};

#[derive(clap::Args)]
pub struct Args {
    /// The name of a rule that has `conversion`
    #[arg(value_parser = dns_label)]
    rule: String,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (api, namespace) = args.connection.connect_and_tell().await?;
    let Migrated { crd, storage_version, objects } =
        wasmcontroller_cluster::migrate(&api, &namespace, &args.rule).await?;
    println!("{crd} is now stored only in {storage_version}. Objects: {objects}");
    Ok(ExitCode::SUCCESS)
}
