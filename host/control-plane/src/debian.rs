//! Programs that conda-forge lacks, unpacked from Debian's packages on first use.
//!
//! apt keeps its package lists and downloads in the cache folder here, so it needs no root and does not change the
//! system. A package is only unpacked, because installing it would start a server.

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

/// An OCI registry server.
pub const DOCKER_REGISTRY: Program = Program { name: "docker-registry", packages: &["docker-registry"] };
/// conda-forge's prometheus package has only the server.
pub const PROMTOOL: Program = Program { name: "promtool", packages: &["promtool", "prometheus"] };

/// Turns off the system's hooks, which write outside the cache folder, and the indexes that a download does not need.
const APT_CONFIG: &str = r#"
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
Acquire::Languages "none";
Acquire::IndexTargets::deb::DEP-11::DefaultEnabled "false";
Acquire::IndexTargets::deb::Contents-deb::DefaultEnabled "false";
"#;

pub struct Program {
    name: &'static str,
    /// The packages that contain it in different releases of Debian. The first that apt can download is used.
    packages: &'static [&'static str],
}

impl Program {
    /// The program on `PATH` if there is one. Otherwise Debian's, which is downloaded if the cache lacks it.
    pub fn path(&self, cache: &Path) -> Result<PathBuf, Error> {
        match find_on_path(self.name) {
            Some(program) => Ok(program),
            None => self.install(cache, find_on_path("apt-get").as_deref()),
        }
    }

    fn install(&self, cache: &Path, apt_get: Option<&Path>) -> Result<PathBuf, Error> {
        const BIN: &str = "usr/bin";
        let prefix = install::once(cache, self.name, self.packages, |installation| {
            let apt_get = apt_get.ok_or_else(|| Error::NoApt { program: self.name.to_owned() })?;
            download_and_unpack(installation, apt_get, self.packages)?;
            let bin = installation.prefix.join(BIN);
            if !bin.join(self.name).is_file() {
                return Err(Error::NoProgram { program: self.name.to_owned(), place: bin.display().to_string() });
            }
            Ok(())
        })?;
        Ok(prefix.join(BIN).join(self.name))
    }
}

fn download_and_unpack(installation: &Installation, apt_get: &Path, packages: &[&str]) -> Result<(), Error> {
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
    let mut downloaded = Ok(());
    for package in packages {
        downloaded = installation.run(apt().args(["download", package]));
        if downloaded.is_ok() {
            break;
        }
    }
    downloaded?;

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
        let error = DOCKER_REGISTRY.install(cache.path(), None).unwrap_err();
        assert!(matches!(error, Error::NoApt { .. }), "{error}");
        assert!(error.to_string().contains("put it on PATH as docker-registry"), "{error}");
    }
}
