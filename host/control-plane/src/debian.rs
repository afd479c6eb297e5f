//! Programs that conda-forge lacks, unpacked from Debian's packages on first use.
//!
//! apt keeps its package lists and downloads in the cache folder here, so it needs no root and does not change the
//! system. The package is only unpacked, because installing it would start a server.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use crate::{
    Error,
    error::cannot,
    install::{self, Installation},
};

const DOCKER_REGISTRY: &str = "docker-registry";

/// Turns off the system's hooks, which write outside the cache folder, and the indexes that a download does not need.
const APT_CONFIG: &str = r#"
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
Acquire::Languages "none";
Acquire::IndexTargets::deb::DEP-11::DefaultEnabled "false";
Acquire::IndexTargets::deb::Contents-deb::DefaultEnabled "false";
"#;

/// The path of an OCI registry server: the `docker-registry` on `PATH` if there is one, else Debian's.
pub fn docker_registry(cache: &Path) -> Result<PathBuf, Error> {
    match find_on_path(DOCKER_REGISTRY) {
        Some(program) => Ok(program),
        None => unpacked_program(cache, DOCKER_REGISTRY, find_on_path("apt-get").as_deref()),
    }
}

/// The path of the program that is named after `package`. Downloads the package if the cache lacks it.
fn unpacked_program(cache: &Path, package: &str, apt_get: Option<&Path>) -> Result<PathBuf, Error> {
    let prefix = install::once(cache, package, &[package], |installation| {
        let apt_get = apt_get.ok_or_else(|| Error::NoApt { program: package.to_owned() })?;
        download_and_unpack(installation, apt_get, package)
    })?;
    Ok(prefix.join("usr/bin").join(package))
}

fn download_and_unpack(installation: &Installation, apt_get: &Path, package: &str) -> Result<(), Error> {
    let apt_dir = installation.prefix.join("apt");
    for folder in ["lists/partial", "cache/archives/partial"] {
        fs::create_dir_all(apt_dir.join(folder)).map_err(cannot("create", apt_dir.join(folder)))?;
    }
    let config = apt_dir.join("apt.conf");
    fs::write(&config, APT_CONFIG).map_err(cannot("write", &config))?;

    let apt = || {
        let mut apt = Command::new(apt_get);
        apt.current_dir(&apt_dir).arg("--quiet").arg("--config-file").arg(&config);
        apt.arg("--option").arg(format!("Dir::State::Lists={}", apt_dir.join("lists").display()));
        apt.arg("--option").arg(format!("Dir::Cache={}", apt_dir.join("cache").display()));
        apt
    };
    installation.run(apt().arg("update"))?;
    installation.run(apt().args(["download", package]))?;

    // The file's name includes the package's version, which depends on the system.
    for entry in fs::read_dir(&apt_dir).map_err(cannot("read", &apt_dir))? {
        let file = entry.map_err(cannot("read", &apt_dir))?.path();
        if file.extension().is_some_and(|extension| extension == "deb") {
            installation.run(Command::new("dpkg-deb").arg("--extract").arg(file).arg(installation.prefix))?;
        }
    }
    fs::remove_dir_all(&apt_dir).map_err(cannot("remove", &apt_dir))
}

fn find_on_path(program: &str) -> Option<PathBuf> {
    let search_path = env::var_os("PATH")?;
    env::split_paths(&search_path).map(|folder| folder.join(program)).find(|path| path.is_file())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_system_without_apt_is_told_what_to_put_on_path() {
        let cache = tempfile::tempdir().unwrap();
        let error = unpacked_program(cache.path(), DOCKER_REGISTRY, None).unwrap_err();
        assert!(matches!(error, Error::NoApt { .. }), "{error}");
        assert!(error.to_string().contains("put it on PATH as docker-registry"), "{error}");
    }
}
