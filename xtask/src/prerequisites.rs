//! Installs the programs that the other tasks need. None of this needs root.

use std::{env, os::unix::process::CommandExt, process::Command};

use anyhow::{Context, Result, ensure};
use wasmcontroller_control_plane::{
    cache_dir, debian, packages,
    tools::{self, GuestRust, Tool},
};

use crate::shell::{Run, cargo, command};

/// A program, arguments with which it succeeds if it is usable, and the tool to install if it is not.
const LANGUAGES: [(&str, &[&str], &Tool<'_>); 3] = [
    ("go", &["version"], &tools::GO),
    ("npm", &["--version"], &tools::NODE),
    // Debian's Python cannot make a virtual environment until this module is installed.
    ("python3", &["-c", "import ensurepip"], &tools::PYTHON),
];

/// Installs whichever of Go, Node.js and Python is missing, and then starts this process again with them on `PATH`.
/// Returns only if none was missing, or on an error.
pub fn put_languages_on_path() -> Result<()> {
    let inherited: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let mut folders = Vec::new();
    for (program, args, tool) in LANGUAGES {
        if succeeds(command(program).args(args)) {
            continue;
        }
        let mut folder = tool.program(&cache_dir()?, program)?;
        folder.pop();
        ensure!(!inherited.contains(&folder), "the {program} in {} does not work", folder.display());
        folders.push(folder);
    }
    if folders.is_empty() {
        return Ok(());
    }

    let search_path = env::join_paths(folders.iter().chain(&inherited))?;
    let error = Command::new(env::current_exe()?).args(env::args_os().skip(1)).env("PATH", search_path).exec();
    Err(error).context("cannot start xtask again")
}

pub fn install_rust_linters() -> Result<()> {
    for (subcommand, component) in [("fmt", "rustfmt"), ("clippy", "clippy")] {
        if !succeeds(cargo().args([subcommand, "--version"])) {
            let added = command("rustup").args(["component", "add", component]).run();
            added.with_context(|| format!("this Rust has no {component}, and it could not be added"))?;
        }
    }
    Ok(())
}

pub fn install_for_demo() -> Result<()> {
    let cache = cache_dir()?;
    GuestRust::find(&cache)?;
    tools::kubernetes(&cache, "kube-apiserver")?;
    Ok(())
}

/// A test would install what it needs by itself, but silently, and the time would count against its deadlines.
pub fn install_for_tests() -> Result<()> {
    install_for_demo()?;
    let cache = cache_dir()?;
    tools::HELM.program(&cache, "helm")?;
    tools::ORAS.program(&cache, "oras")?;
    tools::COSIGN_2.program(&cache, "cosign")?;
    tools::COSIGN_3.program(&cache, "cosign")?;
    tools::RABBITMQ.program(&cache, "rabbitmq-server")?;
    debian::PROMTOOL.path(&cache)?;
    debian::DOCKER_REGISTRY.path(&cache)?;
    packages::PYTHON.program(&cache, "componentize-py")?;
    packages::NPM_LIBRARIES.program(&cache, "esbuild")?;
    packages::JCO.program(&cache, "jco")?;
    Ok(())
}

fn succeeds(command: &mut Command) -> bool {
    command.output().is_ok_and(|output| output.status.success())
}
