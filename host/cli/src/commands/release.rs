//! `wasmcontroller release`: removes a rule's webhooks and finalizers, for when no host is running that could.

use std::process::ExitCode;

use wasmcontroller_core::text::one_line;

use crate::connection::{ConnectionArgs, TenantArgs, dns_label};

#[derive(clap::Args)]
pub struct Args {
    /// The rule's name
    #[arg(value_parser = dns_label, required_unless_present = "all")]
    rule: Option<String>,
    /// Release every rule in the namespace. In the host's, wait until no host holds the Lease, and include its tenants
    #[arg(long, conflicts_with = "rule")]
    all: bool,
    /// Where you lack the rights, impersonate this account of the host for a rule that has no `serviceAccount`
    #[arg(long, value_name = "NAME", value_parser = dns_label)]
    host_account: Option<String>,
    #[command(flatten)]
    tenant: TenantArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (api, namespace) = args.connection.connect_and_tell().await?;
    let rules_in = args.tenant.rules_in(&api, &namespace).await;
    let host_account = args.host_account.as_deref();
    let released = match &args.rule {
        Some(rule) => wasmcontroller_cluster::release(&api, rules_in, rule, host_account).await?,
        None => wasmcontroller_cluster::release_all(&api, rules_in, host_account).await?,
    };
    for registration in &released.registrations {
        println!("removed {}", one_line(registration));
    }
    for (rule, versions) in &released.still_converting {
        eprintln!("error: the rule {rule} is not released: {}", one_line(&versions.reason()));
        eprintln!("While a host runs, delete the CRD and so its objects, or else run these. Then release it again:");
        for step in versions.steps(rule, &namespace) {
            eprintln!("  {}", one_line(&step));
        }
    }
    for object in &released.objects {
        println!("released {}", one_line(&object.to_string()));
    }
    for failure in &released.failures {
        eprintln!("error: could not release {}", one_line(&failure.to_string()));
    }
    for failure in &released.tenants_failures {
        eprintln!("warning: could not release {}", one_line(&failure.to_string()));
    }
    let is_complete = released.failures.is_empty() && released.still_converting.is_empty();
    if released.objects.is_empty() && released.registrations.is_empty() && is_complete {
        match &args.rule {
            Some(rule) => eprintln!("nothing has a finalizer of the rule {rule}"),
            None => eprintln!("nothing has a finalizer of a rule in {namespace}"),
        }
    }
    Ok(if is_complete { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
