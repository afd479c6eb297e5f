//! `cargo xtask dist`: the release archive for this machine's platform, and its checksum.

use std::{fs, path::PathBuf};

use anyhow::Result;

use crate::shell::{Run, cargo, command, root};

pub const PACKAGE: &str = "wasmcontroller";

/// Returns the archive's path. It holds one folder, named like itself.
pub fn build() -> Result<PathBuf> {
    eprintln!("==> Building for release. The first build takes a long time");
    cargo().args(["build", "--release", "--locked", "--package", PACKAGE, "--target-dir"]).arg(target_dir()).run()?;

    let platform = command("rustc").args(["--print", "host-tuple"]).read()?;
    let name = format!("{PACKAGE}-{}-{}", env!("CARGO_PKG_VERSION"), platform.trim());
    let stage = tempfile::tempdir()?;
    let folder = stage.path().join(&name);
    fs::create_dir(&folder)?;
    fs::copy(target_dir().join("release").join(PACKAGE), folder.join(PACKAGE))?;
    command("cp").args(["-R", "deploy", "docs"]).arg(&folder).run()?;

    let (dist, archive) = (target_dir().join("dist"), format!("{name}.tar.gz"));
    fs::create_dir_all(&dist)?;
    let mut tar = command("tar");
    tar.args(["--create", "--gzip", "--owner=0", "--group=0", "--numeric-owner", "--sort=name", "--file"]);
    tar.arg(dist.join(&archive)).arg(&name).current_dir(stage.path()).run()?;
    let checksum = command("sha256sum").arg(&archive).current_dir(&dist).read()?;
    fs::write(dist.join(format!("{archive}.sha256")), checksum)?;
    Ok(dist.join(archive))
}

pub fn target_dir() -> PathBuf {
    root().join("target")
}
