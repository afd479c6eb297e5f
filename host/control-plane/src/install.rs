//! Installs a tool once, even if several processes ask for it at the same time or an earlier attempt was interrupted.

use std::{
    fs::{self, File},
    path::{self, Path, PathBuf},
    process::Command,
};

use crate::{Error, error::cannot};

/// A file that lists the installed packages, written as the last step. If it is missing, the installation was
/// interrupted. If it lists other packages, the installation is out of date.
pub const RECEIPT: &str = ".installed";

/// An installation in progress. This process has the tool's lock, and `prefix` does not exist at first.
pub struct Installation<'a> {
    pub prefix: &'a Path,
    name: &'a str,
    lock: File,
}

/// Returns `CACHE/tools/NAME`, after calling `install` unless exactly these packages are there.
pub fn once(
    cache: &Path,
    name: &str,
    packages: &[&str],
    install: impl FnOnce(&Installation) -> Result<(), Error>,
) -> Result<PathBuf, Error> {
    let tools = path::absolute(cache.join("tools")).map_err(cannot("find", cache))?;
    let prefix = tools.join(name);
    let receipt = prefix.join(RECEIPT);
    let package_list = packages.join("\n");
    let is_installed = || fs::read_to_string(&receipt).is_ok_and(|found| found == package_list);
    if is_installed() {
        return Ok(prefix);
    }

    fs::create_dir_all(&tools).map_err(cannot("create", &tools))?;
    let lock_path = tools.join(format!(".{name}.lock"));
    let lock = File::options().read(true).append(true).create(true).open(&lock_path);
    let lock = lock.map_err(cannot("lock", &lock_path))?;
    lock.lock().map_err(cannot("lock", &lock_path))?;
    // Another process may have installed the tool while this one waited for the lock.
    if is_installed() {
        return Ok(prefix);
    }

    eprintln!("Installing {name} into {}", prefix.display());
    // Packages have their prefix written into them, so they cannot be installed elsewhere and then moved.
    if prefix.exists() {
        fs::remove_dir_all(&prefix).map_err(cannot("remove", &prefix))?;
    }
    install(&Installation { prefix: &prefix, name, lock })?;
    fs::write(&receipt, &package_list).map_err(cannot("write", &receipt))?;
    Ok(prefix)
}

impl Installation<'_> {
    /// Runs an installer. Its output is shown only if it fails.
    pub fn run(&self, command: &mut Command) -> Result<(), Error> {
        // The installer inherits the empty lock file as its stdin. So if this process is killed, the file stays locked
        // until the installer has ended too.
        let output = self.lock.try_clone().and_then(|lock| command.stdin(lock).output());
        let output = output.map_err(cannot("run", command.get_program()))?;
        if output.status.success() {
            return Ok(());
        }
        let output = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim().to_owned();
        Err(Error::Install { tool: self.name.to_owned(), output })
    }
}
