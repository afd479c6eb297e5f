//! `cargo xtask test`: the host's tests, then each guest language's own.

use std::{env, num::NonZero, thread};

use anyhow::Result;
use wasmcontroller_control_plane::{
    cache_dir, packages,
    tools::{self, GuestRust},
};

use crate::{
    bench, demo, deploy, guests, installs,
    shell::{Run, Step, cargo, run_steps},
};

const STEPS: &[Step] = &[
    ("host", || host(None)),
    ("demo", || demo::run(false)),
    ("Rust guests", guests::test_rust),
    ("Go guests", guests::test_go),
    ("Python guests", guests::test_python),
    ("plain manifest", deploy::check_manifest),
    ("benchmark", bench::check),
    ("installing", installs::check),
];

pub fn run(filter: Option<&str>) -> Result<()> {
    // Tests would install these themselves, but silently, and inside their deadlines.
    let cache = cache_dir()?;
    tools::kubernetes(&cache, "kube-apiserver")?;
    tools::HELM.program(&cache, "helm")?;
    tools::ORAS.program(&cache, "oras")?;
    GuestRust::find(&cache)?;
    packages::PYTHON.program(&cache, "componentize-py")?;
    packages::JCO.program(&cache, "jco")?;
    match filter {
        Some(_) => host(filter),
        None => run_steps(STEPS),
    }
}

fn host(filter: Option<&str>) -> Result<()> {
    // The tests run the binary, which `cargo test` does not build for them.
    cargo().args(["build", "--locked", "--workspace"]).run()?;
    let threads = env::var("RUST_TEST_THREADS").unwrap_or_else(|_| test_threads().to_string());
    cargo()
        .args(["test", "--locked", "--workspace", "--no-fail-fast"])
        .args(filter)
        .env("RUST_TEST_THREADS", threads)
        .run()
}

/// An end-to-end test mostly waits, but all of them share one API server.
fn test_threads() -> usize {
    (3 * thread::available_parallelism().map_or(1, NonZero::get)).min(16)
}
