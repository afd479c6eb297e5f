//! Runs the script parser and the Wasm compiler in child processes, under limits on memory and CPU time.
//!
//! A few contrived kilobytes can make either take all the memory there is. A thread cannot be stopped, but a process
//! can, and all that it used goes back to the system. The child is the `wasmcontroller` binary, run with
//! [`CHILD_SUBCOMMAND`]. This file is the host's side, and child.rs is the other.

mod allowance;
mod child;
mod turns;

use std::{
    env, io,
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::{ExitStatus, Output, Stdio},
};

use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use tokio::{io::AsyncWriteExt, process::Command};
use wasmcontroller_core::budget::Reservation;

pub use self::child::run_child;
use self::{
    allowance::{Allowance, LARGE_MEBIBYTES, SMALL_MEBIBYTES},
    turns::Turns,
};
use crate::{background::cores, code::Origin, container::container_memory_limit, wasmtime_config::Bounds};

/// The hidden subcommand that makes the binary call [`run_child`].
pub const CHILD_SUBCOMMAND: &str = "__child-process";

/// The child's exit status after a panic, which is how the parser's allocator reports that memory ran out.
const PANICKED: u8 = 3;
/// Each of the compiler's threads works on a function of its own, so the memory that it needs grows with their number.
const MOST_COMPILER_THREADS: usize = 4;

/// Where the sandbox finds the `wasmcontroller` binary.
#[derive(Clone, Debug)]
pub enum HostBinary {
    /// The running program is that binary.
    CurrentExecutable,
    /// For any other program that links the sandbox, such as a test or the benchmark.
    At(PathBuf),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Work {
    Parse,
    Compile { origin: Origin, bounds: Bounds },
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Priority {
    Normal,
    /// It runs on one thread, which gives way to those of the host, and is stopped while others wait for its memory.
    Low,
}

/// The child's one argument, as JSON. Its input is on stdin.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Job {
    work: Work,
    priority: Priority,
    pub mebibytes: u64,
    pub cpu_seconds: u64,
}

/// Why a child gave no output.
pub enum Stopped {
    OutOfMemory,
    OutOfTime,
    CannotRun(CannotRun),
}

/// The input is not to blame, so another attempt may work.
#[derive(Debug, thiserror::Error)]
#[error("cannot run the {program}: {cause}")]
pub struct CannotRun {
    program: &'static str,
    cause: String,
}

#[derive(Clone)]
pub struct ChildProcesses {
    binary: HostBinary,
    turns: Turns,
}

impl Job {
    pub fn new(work: Work, input_bytes: usize) -> Self {
        let Allowance { mebibytes, cpu_seconds } = match work {
            Work::Parse => Allowance::for_parsing(input_bytes),
            Work::Compile { .. } => Allowance::for_compiling(input_bytes, container_memory_limit()),
        };
        Self { work, priority: Priority::Normal, mebibytes, cpu_seconds }
    }

    pub fn at(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }

    fn threads(self) -> usize {
        match self.priority {
            Priority::Normal => cores().min(MOST_COMPILER_THREADS),
            Priority::Low => 1,
        }
    }

    fn program(self) -> &'static str {
        match self.work {
            Work::Parse => "parser",
            Work::Compile { .. } => "compiler",
        }
    }

    pub fn cannot_run(self, cause: impl ToString) -> CannotRun {
        CannotRun { program: self.program(), cause: cause.to_string() }
    }
}

impl HostBinary {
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

impl ChildProcesses {
    pub fn new(binary: HostBinary) -> Self {
        Self { binary, turns: Turns::new(((LARGE_MEBIBYTES + SMALL_MEBIBYTES) << 20) as usize) }
    }

    /// Does `work`, which calls [`Self::run`], once there is memory for the job. At a low priority it may be started
    /// several times. Keep the reservation for as long as the job's output is in memory.
    pub async fn in_turn<F: Future>(&self, job: Job, work: impl Fn() -> F) -> (F::Output, Reservation) {
        // Only one large job runs at a time, so what it may use beyond that is not counted.
        let bytes = (job.mebibytes.min(LARGE_MEBIBYTES) << 20) as usize;
        self.turns.take(job.program(), bytes, job.priority, work).await
    }

    /// Returns what the child wrote to stdout. Dropping the future kills the child.
    pub async fn run(&self, job: Job, input: &[u8]) -> Result<Vec<u8>, Stopped> {
        let output = self.spawn_and_wait(job, input).await;
        let Output { status, stdout, .. } = output.map_err(|error| Stopped::CannotRun(job.cannot_run(error)))?;
        if status.success() { Ok(stdout) } else { Err(why_it_stopped(job, status)) }
    }

    async fn spawn_and_wait(&self, job: Job, input: &[u8]) -> io::Result<Output> {
        let mut child = Command::new(self.binary.path())
            .args([CHILD_SUBCOMMAND, &serde_json::to_string(&job)?])
            // Printing a backtrace when memory has run out deadlocks.
            .env("RUST_BACKTRACE", "0")
            .env("RAYON_NUM_THREADS", job.threads().to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        // This fails if the child has already stopped, and its exit status then says why.
        let _ = child.stdin.take().expect("stdin is a pipe").write_all(input).await;
        child.wait_with_output().await
    }
}

fn why_it_stopped(job: Job, status: ExitStatus) -> Stopped {
    // A failed allocation or a full stack raises these. Any other comes from outside, as from the OOM killer.
    const OUT_OF_MEMORY: [Signal; 3] = [Signal::ABORT, Signal::SEGV, Signal::BUS];
    match status.signal() {
        Some(signal) if signal == Signal::XCPU.as_raw() => Stopped::OutOfTime,
        Some(signal) if OUT_OF_MEMORY.iter().any(|own| own.as_raw() == signal) => Stopped::OutOfMemory,
        None if status.code() == Some(PANICKED.into()) => Stopped::OutOfMemory,
        _ => Stopped::CannotRun(job.cannot_run(status)),
    }
}
