//! `wasmcontroller release`: removes a rule's finalizers when no host is left to.

use std::process::ExitCode;

use wasmcontroller_core::text::one_line;

use crate::connection::{ConnectionArgs, dns_label};

#[derive(clap::Args)]
pub struct Args {
    /// The rule's name
    #[arg(value_parser = dns_label)]
    rule: String,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (api, namespace) = args.connection.connect().await?;
    let released = wasmcontroller_cluster::release(&api, &namespace, &args.rule).await?;
    for object in &released.objects {
        println!("released {}", one_line(&object.to_string()));
    }
    for failure in &released.failures {
        eprintln!("error: could not release {}", one_line(failure));
    }
    if released.objects.is_empty() && released.failures.is_empty() {
        eprintln!("nothing has a finalizer of the rule {}", args.rule);
    }
    Ok(if released.failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
