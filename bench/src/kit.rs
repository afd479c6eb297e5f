//! The programs and modules that the parts run, built and compiled before anything is timed.

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use rustix::fs::{Advice, fadvise};
use tempfile::TempDir;
use wasmcontroller_bench::module;
use wasmcontroller_control_plane::{cache_dir, packages, tools::GuestRust};
use wasmcontroller_sandbox::{HostBinary, Sandbox};

pub const JAVASCRIPT: &str = include_str!("../controllers/js/hook.js");
pub const PYTHON: &str = include_str!("../controllers/python/hook.py");

pub struct Kit {
    pub cache: PathBuf,
    pub kopf: PathBuf,
    modules: TempDir,
}

impl Kit {
    pub async fn prepare() -> Result<Self> {
        let cache = cache_dir()?;
        let kit = Self { kopf: packages::PYTHON.program(&cache, "kopf")?, cache, modules: tempfile::tempdir()? };
        for program in ["wasmcontroller", "bench-bare", "bench-floor", "bench-kube-rs"] {
            drop_from_page_cache(&sibling(program)?)?;
        }
        // Fills the compile cache. `build` does so for a module.
        kit.sandbox()?.load(module("hook.js", JAVASCRIPT.into())).await?;
        Ok(kit)
    }

    pub fn sandbox(&self) -> Result<Sandbox> {
        Ok(Sandbox::new(&self.cache, HostBinary::At(sibling("wasmcontroller")?))?)
    }

    /// The folder of that name in controllers/, compiled to Wasm.
    pub fn built(&self, folder: &str) -> Result<Vec<u8>> {
        let path = self.modules.path().join(format!("{}.wasm", folder.replace('/', "-")));
        if !path.exists() {
            let tools = self.kopf.parent().map(Path::to_owned);
            let search_path = env::var_os("PATH").unwrap_or_default();
            let mut build = Command::new(sibling("wasmcontroller")?);
            build.arg("build").arg(controller(folder)).arg("--output").arg(&path).stdout(Stdio::null());
            build.envs(GuestRust::find(&self.cache)?.variables()).env("CARGO_TARGET_DIR", root().join("target/guests"));
            build.env("PATH", env::join_paths(env::split_paths(&search_path).chain(tools))?);
            ensure!(build.status()?.success(), "cannot build the hook in {folder}");
        }
        Ok(fs::read(path)?)
    }

    /// The path of the controller-runtime manager.
    pub fn controller_runtime(&self) -> Result<PathBuf> {
        let path = self.modules.path().join("controller-runtime");
        if !path.exists() {
            let mut build = Command::new("go");
            build.args(["build", "-o"]).arg(&path).current_dir(controller("controller-runtime"));
            ensure!(build.status().context("cannot run go")?.success(), "cannot build the controller-runtime manager");
            drop_from_page_cache(&path)?;
        }
        Ok(path)
    }
}

/// Linux caches a file that has just been linked in large pieces, and maps a piece whole when any of it is used. That
/// would add up to 8 MiB to a program's resident memory, which it does not have once it is read from a disk.
fn drop_from_page_cache(program: &Path) -> Result<()> {
    let file = File::open(program).with_context(|| format!("cannot open {}", program.display()))?;
    file.sync_all()?;
    Ok(fadvise(&file, 0, None, Advice::DontNeed)?)
}

/// A program that was built with this one.
pub fn sibling(name: &str) -> Result<PathBuf> {
    Ok(env::current_exe().context("cannot find this program's folder")?.with_file_name(name))
}

pub fn controller(name: &str) -> PathBuf {
    root().join("bench/controllers").join(name)
}

/// The top of the checkout.
pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("")
}
