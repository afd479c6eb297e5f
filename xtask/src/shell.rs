//! Running other programs.

use std::{
    cell::RefCell,
    env,
    ffi::OsStr,
    fs::File,
    io::{self, Read, Seek},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

thread_local! {
    /// Where the programs that this thread runs write, in place of the terminal.
    static CAPTURE: RefCell<Option<File>> = const { RefCell::new(None) };
}

/// Calls `work`, and also returns everything that the programs which it ran through [`Run`] printed.
pub fn capture_output<T>(work: impl FnOnce() -> T) -> Result<(T, String)> {
    let mut file = tempfile::tempfile()?;
    CAPTURE.set(Some(file.try_clone()?));
    let result = work();
    CAPTURE.set(None);

    let mut output = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut output)?;
    Ok((result, String::from_utf8_lossy(&output).into_owned()))
}

fn capture_file() -> io::Result<Option<File>> {
    CAPTURE.with_borrow(|file| file.as_ref().map(File::try_clone).transpose())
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

/// The folder in which cargo leaves the host's binaries. It is `target` unless cargo is configured otherwise.
pub fn target_dir() -> Result<PathBuf> {
    cargo_folder("target_directory")
}

/// The folder in which cargo keeps compiled dependencies. By default it is the same as [`target_dir`].
pub fn build_dir() -> Result<PathBuf> {
    cargo_folder("build_directory")
}

fn cargo_folder(key: &str) -> Result<PathBuf> {
    let metadata: Value = serde_json::from_str(&cargo().args(["metadata", "--format-version=1", "--no-deps"]).read()?)?;
    let folder = metadata[key].as_str().with_context(|| format!("`cargo metadata` gives no {key}"))?;
    Ok(folder.into())
}

pub trait Run {
    /// Runs to the end. A program that is missing or fails is an error.
    fn run(&mut self) -> Result<()>;

    /// The same, and returns its stdout.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        if let Some(file) = capture_file()? {
            self.stdout(file.try_clone()?).stderr(file);
        }
        let status = self.status().with_context(|| format!("cannot run `{}`", line(self)))?;
        ensure!(status.success(), "`{}` failed ({status})", line(self));
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let stderr = capture_file()?.map_or_else(Stdio::inherit, Stdio::from);
        let output = self.stderr(stderr).output().with_context(|| format!("cannot run `{}`", line(self)))?;
        let stdout = String::from_utf8(output.stdout)?;
        ensure!(output.status.success(), "`{}` failed ({})\n{stdout}", line(self), output.status);
        Ok(stdout)
    }
}

fn line(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ")
}
