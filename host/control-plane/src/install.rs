//! Installing a tool exactly once, whoever else is trying and wherever the last attempt stopped.

use std::{
    fs::{self, File},
    path::{self, Path, PathBuf},
    process::Command,
};

use crate::{Error, error::cannot};

/// Written last, and holds the package list: without it an installation was cut short, or is of other packages.
pub const RECEIPT: &str = ".installed";

/// An installation under way, into a folder that does not exist yet.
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
    let (receipt, contents) = (prefix.join(RECEIPT), packages.join("\n"));
    let is_installed = || fs::read_to_string(&receipt).is_ok_and(|found| found == contents);
    if is_installed() {
        return Ok(prefix);
    }

    fs::create_dir_all(&tools).map_err(cannot("create", &tools))?;
    let lock_path = tools.join(format!(".{name}.lock"));
    let lock = File::options().read(true).append(true).create(true).open(&lock_path);
    let lock = lock.and_then(|lock| lock.lock().map(|()| lock)).map_err(cannot("lock", &lock_path))?;
    if is_installed() {
        return Ok(prefix);
    }

    eprintln!("Installing {name} into {}", prefix.display());
    // Packages have their prefix written into them, so they cannot be installed elsewhere and then moved.
    if prefix.exists() {
        fs::remove_dir_all(&prefix).map_err(cannot("remove", &prefix))?;
    }
    install(&Installation { prefix: &prefix, name, lock })?;
    fs::write(&receipt, &contents).map_err(cannot("write", &receipt))?;
    Ok(prefix)
}

impl Installation<'_> {
    pub fn run(&self, command: &mut Command) -> Result<(), Error> {
        // The empty lock file is the installer's input, so that the lock holds if the installer outlives this process.
        let output = self.lock.try_clone().and_then(|lock| command.stdin(lock).output());
        let output = output.map_err(cannot("run", command.get_program()))?;
        if output.status.success() {
            return Ok(());
        }
        let output = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim().to_owned();
        Err(Error::Install { tool: self.name.to_owned(), output })
    }
}
