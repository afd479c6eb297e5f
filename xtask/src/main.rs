//! `cargo xtask`: the project's chores. Each installs the pinned tools that it lacks.

mod bench;
mod ci;
mod demo;
mod deploy;
mod dist;
mod guests;
mod image;
mod installs;
mod lint;
mod lock_file;
mod prerequisites;
mod publish;
mod shell;
mod smoke;
mod steps;
mod test;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Measure the host beside controller-runtime, kube-rs, Kopf and a bare client
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Run every check of `lint` and `test`, overlapping them
    Ci,
    /// Run the Website example on a throwaway control plane
    Demo {
        /// Leave it running, and print its KUBECONFIG
        #[arg(long)]
        keep: bool,
    },
    /// Build the release archive and its checksum, in target/dist
    Dist {
        /// Also install it, and by `cargo install --git`, and run a controller with each
        #[arg(long)]
        check: bool,
    },
    /// Build the container image, as the OCI archive target/image/wasmcontroller.tar
    Image(image::Args),
    /// Push the images of all platforms and the chart to a registry, and write the plain manifest for them
    Publish(publish::Args),
    /// Install the image on a cluster, disturb it, uninstall it, and check each step
    Smoke(smoke::Args),
    /// Write deploy/wasmcontroller.yaml again from the chart
    Manifest,
    /// Check formatting, lints and types
    Lint,
    /// Run every test, the end-to-end ones included
    Test {
        /// Run only the host's tests whose names contain this
        filter: Option<String>,
        /// Run only the host's tests, on this version of Kubernetes from conda-forge, such as 1.30.3
        #[arg(long, value_name = "VERSION")]
        kubernetes: Option<String>,
    },
}

fn main() -> ExitCode {
    if let Err(error) = run(Task::parse()) {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run(task: Task) -> Result<()> {
    if matches!(task, Task::Bench { .. } | Task::Ci | Task::Image(_) | Task::Lint | Task::Test { .. }) {
        prerequisites::put_languages_on_path()?;
    }
    match task {
        Task::Bench { args } => bench::run(&args),
        Task::Ci => ci::run(),
        Task::Demo { keep } => demo::build_and_run(keep),
        Task::Dist { check: true } => installs::check_release(),
        Task::Dist { check: false } => dist::build().map(|archive| println!("{}", archive.display())),
        Task::Image(args) => image::run(&args),
        Task::Publish(args) => publish::run(&args),
        Task::Smoke(args) => smoke::run(&args),
        Task::Manifest => deploy::write_manifest(),
        Task::Lint => lint::run(),
        Task::Test { filter, kubernetes } => test::run(filter.as_deref(), kubernetes.as_deref()),
    }
}
