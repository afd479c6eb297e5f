//! Parses JavaScript and TypeScript in a process of its own.
//!
//! oxc recurses and backtracks without limit, so a few hundred contrived bytes can take all of a
//! process's stack or memory, and a thread cannot be stopped. The process is this same executable.

use std::{
    env,
    io::{self, Read, Write},
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::{self, Command, Output, Stdio},
    thread,
    time::Duration,
};

use rustix::process::{Resource, Rlimit, Signal, getpid, kill_process, setrlimit};
use serde::{Deserialize, Serialize};
use tokio::{sync::Semaphore, task};
use wasmcontroller_core::yaml::SourceError;

use super::lower::{Lowered, lower};
use crate::{
    LoadError,
    limits::{PARSER_BYTES, PARSER_SECONDS},
};

/// Set in the parser's environment.
const ROLE: &str = "WASMCONTROLLER_INTERNAL_PARSER";
/// Enough for a script within the nesting limit, in an unoptimised build.
const STACK_BYTES: usize = 64 << 20;
const GIVE_UP_AFTER: Duration = Duration::from_secs(300);

static PROCESSES: Semaphore = Semaphore::const_new(4);

#[derive(Serialize, Deserialize)]
struct Job {
    file: String,
    source: String,
}

/// The error is a line and a message.
type Answer = Result<Lowered, (Option<u64>, String)>;

pub async fn parse(file: &str, source: String) -> Result<Lowered, LoadError> {
    let not_its_fault = |cause: String| LoadError::new(file, format!("cannot run the parser: {cause}")).transient();
    let job = Job { file: file.to_owned(), source };
    let turn = PROCESSES.acquire().await;
    let running = task::spawn_blocking(move || {
        let _turn = turn;
        start_and_wait(&job)
    });
    let output =
        running.await.unwrap_or_else(|crash| Err(crash.into())).map_err(|error| not_its_fault(error.to_string()))?;

    if let Ok(answer) = serde_json::from_slice::<Answer>(&output.stdout) {
        return answer.map_err(|(line, message)| SourceError { file: file.to_owned(), line, message }.into());
    }
    let outside = [Signal::KILL, Signal::TERM, Signal::INT].map(|signal| Some(signal.as_raw()));
    if outside.contains(&output.status.signal()) {
        return Err(not_its_fault(output.status.to_string()));
    }
    let limits = format!("{} MiB and {PARSER_SECONDS} seconds", PARSER_BYTES >> 20);
    Err(LoadError::new(file, format!("the script is nested too deeply to parse within the limits of {limits}")))
}

fn start_and_wait(job: &Job) -> io::Result<Output> {
    // Linux keeps a way to an executable that has been replaced since it started.
    let executable = env::current_exe().ok().filter(|path| path.exists()).unwrap_or(PathBuf::from("/proc/self/exe"));
    let input = serde_json::to_vec(job)?;
    let mut command = Command::new(executable);
    // Printing a backtrace when memory has run out deadlocks.
    command.env("RUST_BACKTRACE", "0");
    let mut parser =
        command.env(ROLE, "1").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let sent = parser.stdin.take().map_or(Ok(()), |mut stdin| stdin.write_all(&input));
    let output = parser.wait_with_output()?;
    sent.map(|()| output)
}

/// Runs before `main`, so that every program that links the sandbox can be its parser, tests included.
#[used]
#[expect(unsafe_code, reason = "a constructor is registered by its link section")]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static BEFORE_MAIN: extern "C" fn() = serve_if_parser;

extern "C" fn serve_if_parser() {
    if env::var_os(ROLE).is_none() {
        return;
    }
    for (resource, limit) in [(Resource::Core, 0), (Resource::Data, PARSER_BYTES), (Resource::Cpu, PARSER_SECONDS)] {
        // This fails where a lower limit is already in force. The margin lets SIGXCPU come before SIGKILL.
        let _ = setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit + 1) });
    }
    // A parser that is blocked uses no CPU time, and would keep its turn for ever.
    thread::spawn(|| {
        thread::sleep(GIVE_UP_AFTER);
        kill_process(getpid(), Signal::KILL)
    });
    let served = thread::Builder::new().stack_size(STACK_BYTES).spawn(serve).map(thread::JoinHandle::join);
    process::exit(i32::from(!matches!(served, Ok(Ok(Ok(()))))));
}

fn serve() -> io::Result<()> {
    let mut input = Vec::new();
    io::stdin().read_to_end(&mut input)?;
    let Job { file, source } = serde_json::from_slice(&input)?;
    let answer: Answer = lower(&file, &source).map_err(|error| (error.line, error.message));
    io::stdout().write_all(&serde_json::to_vec(&answer)?)?;
    io::stdout().flush()
}
