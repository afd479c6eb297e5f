//! `cargo xtask bench`: builds the benchmark and its contenders for release, and runs it.

use anyhow::Result;

use crate::{
    dist::{PACKAGE, target_dir},
    shell::{Run, cargo, command},
};

const BENCH: &str = "wasmcontroller-bench";

pub fn run(args: &[String]) -> Result<()> {
    eprintln!("==> Building for release. The first build takes a long time");
    let packages = ["--package", PACKAGE, "--package", BENCH];
    cargo().args(["build", "--release", "--locked"]).args(packages).arg("--target-dir").arg(target_dir()).run()?;
    // For the control planes: the less that they collect garbage, the less they hide of a contender's own cost.
    command(target_dir().join("release").join(BENCH)).args(args).env("GOGC", "400").run()
}

/// Every part at a size too small to time. It fails if a contender does not do the job, and never for its speed.
pub fn check() -> Result<()> {
    // The tests have made this build already. One for release would share little with that of `dist`.
    cargo().args(["build", "--locked", "--workspace", "--target-dir"]).arg(target_dir()).run()?;
    let args = ["--parents=10", "--rounds=1", "--out=target/bench-check"];
    command(target_dir().join("debug").join(BENCH)).args(args).run()
}
