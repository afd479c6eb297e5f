//! Running other programs.

use std::{
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Context, Result, ensure};

/// A named check.
pub type Step = (&'static str, fn() -> Result<()>);

/// Runs every step, even after one has failed, so that one run shows all that is wrong.
pub fn run_steps(steps: &[Step]) -> Result<()> {
    let mut failed = Vec::new();
    for (name, step) in steps {
        eprintln!("==> {name}");
        let started = Instant::now();
        match step() {
            Ok(()) => eprintln!("==> {name}: passed in {:.0?}", started.elapsed()),
            Err(error) => {
                eprintln!("==> {name}: {error:#}");
                failed.push(*name);
            }
        }
    }
    ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
    Ok(())
}

/// The top of the checkout.
pub fn root() -> PathBuf {
    let xtask = env::var_os("CARGO_MANIFEST_DIR").unwrap_or_else(|| env!("CARGO_MANIFEST_DIR").into());
    Path::new(&xtask).ancestors().nth(1).unwrap_or(Path::new(".")).to_owned()
}

/// A program to run at the top of the checkout.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root());
    // `cargo run` describes xtask in these. Build scripts that watch them would rebuild, and again under plain cargo.
    let describes_xtask = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_str().is_some_and(describes_xtask)) {
        command.env_remove(name);
    }
    command
}

/// The cargo that builds the host.
pub fn cargo() -> Command {
    command(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

pub trait Run {
    /// Runs to the end. A program that is missing or fails is an error.
    fn run(&mut self) -> Result<()>;

    /// The same, and returns its stdout.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| format!("cannot run `{}`", line(self)))?;
        ensure!(status.success(), "`{}` failed ({status})", line(self));
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stderr(Stdio::inherit()).output().with_context(|| format!("cannot run `{}`", line(self)))?;
        ensure!(output.status.success(), "`{}` failed ({})", line(self), output.status);
        Ok(String::from_utf8(output.stdout)?)
    }
}

fn line(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ")
}
