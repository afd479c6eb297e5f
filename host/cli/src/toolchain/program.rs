//! Running a toolchain's programs.

use std::{
    env,
    io::ErrorKind,
    path::{self, Path, PathBuf},
    process::{Command, Output, Stdio},
};

use anyhow::{Result, anyhow, ensure};

use super::shown;

pub struct Program {
    pub name: &'static str,
    /// The environment variable that names another one.
    pub variable: &'static str,
    /// Completes "To install it, ...".
    pub install: &'static str,
}

impl Program {
    pub fn path(&self) -> PathBuf {
        let given =
            PathBuf::from(env::var_os(self.variable).filter(|path| !path.is_empty()).unwrap_or(self.name.into()));
        // It runs in another folder.
        if given.components().count() > 1 { path::absolute(&given).unwrap_or(given) } else { given }
    }

    /// Its diagnostics go straight to the user.
    pub fn command(&self, dir: &Path) -> Command {
        let mut command = Command::new(self.path());
        command.current_dir(dir).stdin(Stdio::null()).stderr(Stdio::inherit());
        command
    }

    pub fn output(&self, command: &mut Command) -> Result<Output> {
        let Self { variable, install, .. } = self;
        let path = shown(&self.path());
        command.output().map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                anyhow!("{path} was not found. To install it, {install}; or set {variable} to its path")
            }
            _ => anyhow!("cannot run {path}: {error}"),
        })
    }

    /// Returns what it printed, if it succeeds.
    pub fn run(&self, command: &mut Command) -> Result<String> {
        let output = self.output(command)?;
        ensure!(output.status.success(), "{} failed ({})", self.name, output.status);
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}
