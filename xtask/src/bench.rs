//! `cargo xtask bench`: builds the benchmark and its contenders for release, and runs it.

use std::{os::unix::fs::symlink, path, thread};

use anyhow::Result;
use wasmcontroller_control_plane::cache_dir;

use crate::{
    dist::PACKAGE,
    shell::{Run, cargo, command, target_dir},
};

const BENCH: &str = "wasmcontroller-bench";

pub fn run(args: &[String]) -> Result<()> {
    eprintln!("==> Building for release. The first build takes a long time");
    cargo().args(["build", "--release", "--locked", "--package", PACKAGE, "--package", BENCH]).run()?;
    // The control planes collect garbage as in a cluster. With a higher GOGC, several would not fit in memory at once.
    command(target_dir()?.join("release").join(BENCH)).args(args).env_remove("GOGC").run()
}

/// Runs every part of the debug build that the tests made, at a size too small to time. It fails if a contender does
/// not do the job, and never for its speed.
pub fn check() -> Result<()> {
    let debug_dir = target_dir()?.join("debug");

    // A cache with the usual tools, and with the script engines that the tests have built and compiled.
    let cache = tempfile::tempdir()?;
    symlink(path::absolute(cache_dir()?)?.join("tools"), cache.path().join("tools"))?;
    for name in ["compiled", "engines"] {
        let from_tests = debug_dir.join("test-cache").join(name);
        if from_tests.is_dir() {
            symlink(from_tests, cache.path().join(name))?;
        }
    }

    let bench = |out: &str, args: &[&str]| {
        let mut bench = command(debug_dir.join(BENCH));
        bench.args(["--parents=10", "--rounds=1", &format!("--out=target/bench-check/{out}")]).args(args);
        bench.env("WASMCONTROLLER_CACHE_DIR", cache.path()).run()
    };
    thread::scope(|scope| {
        // This part mostly waits for Leases, so it runs beside the others.
        let shards = scope.spawn(|| bench("shards", &["--parts=shards"]));
        // Each contender of each part starts a control plane, so the forms of the job share the contenders out.
        bench("rest", &["--parts=conditions,operators,rules,children,calls,worst,endpoint,webhook,tenants"])?;
        bench("rest", &["--add", "--parts=small", "--contenders=floor,kopf,bare-script"])?;
        bench("rest", &["--add", "--parts=large,resync,idle", "--contenders=script"])?;
        shards.join().expect("it only waits for a process")
    })
}
