//! Programs at pinned versions that conda-forge lacks, installed with pip or npm on first use.

use std::{
    fs::{self, File},
    path::{self, Path, PathBuf},
    process::{Command, Stdio},
};

use crate::{Error, error::cannot};

pub const PYTHON: Packages = Packages::pip("python-tools", &["componentize-py==0.25.1", "mypy==2.5.0", "ruff==0.17.8"]);
pub const JCO: Packages =
    Packages::npm("jco", &["@bytecodealliance/jco@1.42.0", "@bytecodealliance/componentize-js@0.23.0"]);

/// Written last, and holds the package list: without it an installation was cut short, or is of other packages.
const RECEIPT: &str = ".installed";

/// Some packages, kept together in `CACHE/tools/NAME`.
pub struct Packages {
    name: &'static str,
    pins: &'static [&'static str],
    installer: Installer,
}

enum Installer {
    Pip,
    Npm,
}

impl Packages {
    pub const fn pip(name: &'static str, pins: &'static [&'static str]) -> Self {
        Self { name, pins, installer: Installer::Pip }
    }

    pub const fn npm(name: &'static str, pins: &'static [&'static str]) -> Self {
        Self { name, pins, installer: Installer::Npm }
    }

    /// The path of one of the packages' programs. Installs them if the cache lacks them.
    pub fn program(&self, cache: &Path, program: &str) -> Result<PathBuf, Error> {
        let tools = path::absolute(cache.join("tools")).map_err(cannot("find", cache))?;
        fs::create_dir_all(&tools).map_err(cannot("create", &tools))?;
        let lock_path = tools.join(format!(".{}.lock", self.name));
        let lock = File::create(&lock_path).map_err(cannot("create", &lock_path))?;
        lock.lock().map_err(cannot("lock", &lock_path))?;

        let prefix = tools.join(self.name);
        let (receipt, pins) = (prefix.join(RECEIPT), self.pins.join("\n"));
        if !fs::read_to_string(&receipt).is_ok_and(|found| found == pins) {
            self.install(&prefix)?;
            fs::write(&receipt, pins).map_err(cannot("write", &receipt))?;
        }
        let bin = match self.installer {
            Installer::Pip => "bin",
            Installer::Npm => "node_modules/.bin",
        };
        Ok(prefix.join(bin).join(program))
    }

    fn install(&self, prefix: &Path) -> Result<(), Error> {
        eprintln!("Installing {} into {}", self.name, prefix.display());
        if prefix.exists() {
            fs::remove_dir_all(prefix).map_err(cannot("remove", prefix))?;
        }
        match self.installer {
            Installer::Pip => {
                self.run(Command::new("python3").args(["-m", "venv"]).arg(prefix))?;
                self.run(Command::new(prefix.join("bin/python")).args(["-m", "pip", "install"]).args(self.pins))
            }
            Installer::Npm => {
                let flags = ["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"];
                self.run(Command::new("npm").args(flags).arg(prefix).args(self.pins))
            }
        }
    }

    fn run(&self, command: &mut Command) -> Result<(), Error> {
        let program = PathBuf::from(command.get_program());
        let output = command.stdin(Stdio::null()).output().map_err(cannot("run", &program))?;
        if output.status.success() {
            return Ok(());
        }
        let output = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim().to_owned();
        Err(Error::Install { tool: self.name.to_owned(), output })
    }
}
