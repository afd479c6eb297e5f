//! Parses JavaScript and TypeScript in a subprocess.
//!
//! oxc, the parser, recurses and backtracks without limit, so a few hundred contrived bytes can take all of a
//! process's stack or memory. A thread cannot be stopped, but a process can. The subprocess is the `wasmcontroller`
//! binary, run with [`PARSER_SUBCOMMAND`]. This file is the host's side, and subprocess.rs is the other.

mod subprocess;

use std::{
    env,
    io::{self, Write},
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::{Command, ExitStatus, Output, Stdio},
};

use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use tokio::{sync::Semaphore, task};
use wasmcontroller_core::yaml::SourceError;

pub use self::subprocess::run_parser;
use super::transform::Transformed;
use crate::{
    LoadError,
    limits::{PARSER_BYTES, PARSER_SECONDS},
};

/// The hidden subcommand that makes the binary call [`run_parser`].
pub const PARSER_SUBCOMMAND: &str = "__parse-script";

/// The subprocess's exit status after oxc panics, which is how its allocator reports that memory ran out.
const PARSER_PANICKED: u8 = 3;

/// Limits how many subprocesses run at once, because each may take [`PARSER_BYTES`] of memory.
static SUBPROCESSES: Semaphore = Semaphore::const_new(4);

/// Where the sandbox finds the `wasmcontroller` binary, which it runs to parse each JavaScript or TypeScript file.
#[derive(Clone, Debug)]
pub enum ParserBinary {
    /// The running program is that binary.
    CurrentExecutable,
    /// For any other program that links the sandbox, such as a test or the benchmark.
    At(PathBuf),
}

/// What the subprocess reads from stdin, as JSON.
#[derive(Serialize, Deserialize)]
struct Request {
    file: String,
    source: String,
}

/// What the subprocess writes to stdout, as JSON.
#[derive(Serialize, Deserialize)]
enum Response {
    Parsed(Transformed),
    Invalid { line: Option<u64>, message: String },
}

impl ParserBinary {
    fn path(&self) -> PathBuf {
        match self {
            Self::At(path) => path.clone(),
            Self::CurrentExecutable => match env::current_exe() {
                Ok(path) if path.exists() => path,
                // An upgrade has replaced the file since this process started. Linux keeps the old one here.
                _ => PathBuf::from("/proc/self/exe"),
            },
        }
    }
}

/// Checks a script, and turns it into the text that the engine evaluates.
pub async fn parse(binary: &ParserBinary, file: &str, source: String) -> Result<Transformed, LoadError> {
    let cannot_run = |cause: String| LoadError::unavailable(file, format!("cannot run the parser: {cause}"));
    let request = Request { file: file.to_owned(), source };
    let output = run_subprocess(binary.clone(), request).await.map_err(|error| cannot_run(error.to_string()))?;

    match serde_json::from_slice(&output.stdout) {
        Ok(Response::Parsed(script)) => Ok(script),
        Ok(Response::Invalid { line, message }) => Err(SourceError { file: file.to_owned(), line, message }.into()),
        Err(_) if exceeded_a_limit(output.status) => {
            let limits = format!("{} MiB and {PARSER_SECONDS} seconds", PARSER_BYTES >> 20);
            let cause = format!("the script is nested too deeply to parse within the limits of {limits}");
            Err(LoadError::invalid(file, cause))
        }
        Err(_) => Err(cannot_run(output.status.to_string())),
    }
}

/// Whether the script is to blame for a subprocess that ended without a response.
fn exceeded_a_limit(status: ExitStatus) -> bool {
    // These come from outside, as from the OOM killer or a shutdown. The subprocess's own limits raise other signals.
    const FROM_OUTSIDE: [Signal; 3] = [Signal::KILL, Signal::TERM, Signal::INT];
    match status.signal() {
        Some(signal) => !FROM_OUTSIDE.iter().any(|outside| outside.as_raw() == signal),
        None => status.code() == Some(PARSER_PANICKED.into()),
    }
}

async fn run_subprocess(binary: ParserBinary, request: Request) -> io::Result<Output> {
    let permit = SUBPROCESSES.acquire().await;
    let running = task::spawn_blocking(move || {
        // The permit lasts as long as the subprocess does, even if the caller stops waiting.
        let _permit = permit;
        spawn_and_wait(&binary, &request)
    });
    running.await?
}

fn spawn_and_wait(binary: &ParserBinary, request: &Request) -> io::Result<Output> {
    let input = serde_json::to_vec(request)?;
    let mut subprocess = Command::new(binary.path())
        .arg(PARSER_SUBCOMMAND)
        // Printing a backtrace when memory has run out deadlocks.
        .env("RUST_BACKTRACE", "0")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let sent = subprocess.stdin.take().expect("stdin is a pipe").write_all(&input);
    // Wait even if the write failed, so that no zombie is left.
    let output = subprocess.wait_with_output()?;
    sent?;
    Ok(output)
}
