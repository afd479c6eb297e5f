//! `cargo xtask smoke`: installs the host on a real cluster as the manual says, disturbs it, and uninstalls it.

mod cluster;
mod examples;
mod footprint;
mod load;
mod manual;
mod shards;
mod tenants;
mod uninstall;
mod webhooks;

use std::path::PathBuf;

use anyhow::{Result, ensure};

use self::{cluster::Cluster, manual::Manual};
use crate::image;

#[derive(clap::Args)]
pub struct Args {
    /// The cluster is this file's current context. No other kubeconfig is read
    #[arg(long, value_name = "FILE")]
    kubeconfig: PathBuf,
    /// Where the nodes find what `cargo xtask image` built
    #[arg(long, value_name = "REPOSITORY", default_value = image::REPOSITORY)]
    image: String,
    /// Also run the Pods of the Website, etcd and SampleDB examples. etcd's module is pushed to this registry
    #[arg(long, value_name = "REGISTRY")]
    examples: Option<String>,
    /// That registry has no TLS
    #[arg(long, requires = "examples")]
    plain_http: bool,
    /// Run only these parts, between the installation and the uninstallation with Helm
    #[arg(long, value_name = "PARTS", value_delimiter = ',')]
    only: Vec<Part>,
    /// After a failure, leave everything in the cluster, and print the commands that remove it
    #[arg(long)]
    keep: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    /// A tenant's controller
    Tenants,
    /// Two replicas with shards
    Shards,
    /// The three examples that answer the API server
    Webhooks,
    Website,
    EtcdCluster,
    Sampledb,
}

impl Args {
    fn runs(&self, part: Part) -> bool {
        self.only.is_empty() || self.only.contains(&part)
    }
}

pub fn run(args: &Args) -> Result<()> {
    let names_an_example =
        args.only.iter().any(|part| matches!(part, Part::Website | Part::EtcdCluster | Part::Sampledb));
    ensure!(args.examples.is_some() || !names_an_example, "an example with Pods needs `--examples REGISTRY`");
    image::tagged(&args.image)?;
    let manual = Manual::read(&args.image)?;
    let cluster = Cluster::open(&args.kubeconfig)?;
    footprint::refuse_if_in_use(&cluster)?;

    let outcome = check(&cluster, &manual, args);
    if outcome.is_err() {
        cluster.print_diagnostics();
    }
    if outcome.is_err() && args.keep {
        eprintln!("==> To remove what is left:\n{}", footprint::removal_script(&cluster.user_flags));
        return outcome;
    }
    eprintln!("==> Removing what the test made");
    let removed = cluster.sh(&footprint::removal_script("--kubeconfig kubeconfig"));
    outcome.and(removed)?;
    eprintln!("==> The smoke test passed");
    Ok(())
}

fn check(cluster: &Cluster, manual: &Manual, args: &Args) -> Result<()> {
    cluster.sh(&format!("kubectl version; kubectl create namespace {}", footprint::NAMESPACE))?;

    if args.only.is_empty() {
        eprintln!("==> The README's tutorial, with a host on this machine");
        cluster.sh(&format!("trap 'kill $!' EXIT\n{}", manual.tutorial))?;
    }

    eprintln!("==> The README's installation and first controller");
    cluster.sh(&manual.install)?;
    cluster.write("free-tier.yaml", &manual.first_controller)?;
    cluster.sh(&manual.apply_first_controller)?;
    load::install(cluster, manual)?;

    if args.only.is_empty() {
        eprintln!("==> Killing and upgrading the host under load");
        load::survive_kill_and_upgrade(cluster, manual)?;
        load::run_python(cluster, manual)?;
    }

    if let Some(registry) = &args.examples {
        examples::run(cluster, manual, registry, args)?;
    }

    if args.runs(Part::Tenants) {
        eprintln!("==> A tenant's controller");
        tenants::run(cluster, manual)?;
    }

    if args.runs(Part::Shards) {
        eprintln!("==> Two replicas with shards");
        shards::run(
            cluster,
            manual,
            || if args.runs(Part::Tenants) { tenants::check_running(cluster) } else { Ok(()) },
        )?;
    }

    if args.runs(Part::Webhooks) {
        eprintln!("==> Upgrading the chart, with webhooks on");
        webhooks::run(cluster, manual)?;
    }

    eprintln!("==> Uninstalling with Helm");
    uninstall::with_helm(cluster, manual)?;
    if args.runs(Part::Webhooks) {
        webhooks::check_released(cluster)?;
    }
    if args.runs(Part::Tenants) {
        tenants::check_released(cluster)?;
    }
    if !args.only.is_empty() {
        return Ok(());
    }
    eprintln!("==> Installing and uninstalling the plain manifest");
    uninstall::with_plain_manifest(cluster, manual)
}
