//! The parser's own process: it limits itself, reads one request, and writes one response.

use std::{
    io::{self, Read, Write},
    process::ExitCode,
    thread,
    time::Duration,
};

use rustix::process::{Resource, Rlimit, Signal, getpid, kill_process, setrlimit};

use super::{PARSER_PANICKED, Request, Response};
use crate::{
    limits::{PARSER_BYTES, PARSER_SECONDS},
    script::javascript::transform::transform,
};

/// Enough for a script within the nesting limit, in an unoptimised build.
const STACK_BYTES: usize = 64 << 20;
const WALL_CLOCK_LIMIT: Duration = Duration::from_secs(300);

/// Runs [`PARSER_SUBCOMMAND`](super::PARSER_SUBCOMMAND), and returns the process's exit status.
///
/// Call this before starting any thread or async runtime: every thread's stack counts towards the limit on memory.
pub fn run_parser() -> ExitCode {
    set_limit(Resource::Core, 0);
    set_limit(Resource::Data, PARSER_BYTES);
    set_limit(Resource::Cpu, PARSER_SECONDS);
    // A parser that is blocked uses no CPU time, and would keep other scripts waiting for ever.
    thread::spawn(|| {
        thread::sleep(WALL_CLOCK_LIMIT);
        kill_process(getpid(), Signal::KILL)
    });

    let Ok(parser) = thread::Builder::new().stack_size(STACK_BYTES).spawn(answer_request) else {
        return ExitCode::FAILURE;
    };
    match parser.join() {
        Ok(Ok(())) => ExitCode::SUCCESS,
        Ok(Err(_)) => ExitCode::FAILURE,
        Err(_) => ExitCode::from(PARSER_PANICKED),
    }
}

fn set_limit(resource: Resource, limit: u64) {
    // The hard limit is higher so that too much CPU time raises SIGXCPU. SIGKILL would look like the OOM killer.
    let limits = Rlimit { current: Some(limit), maximum: Some(limit + 1) };
    // This fails only where a lower limit is already in force.
    let _ = setrlimit(resource, limits);
}

fn answer_request() -> io::Result<()> {
    let mut input = Vec::new();
    io::stdin().read_to_end(&mut input)?;
    let request: Request = serde_json::from_slice(&input)?;
    let response = match transform(&request.file, &request.source) {
        Ok(script) => Response::Parsed(script),
        Err(error) => Response::Invalid { line: error.line, message: error.message },
    };
    io::stdout().write_all(&serde_json::to_vec(&response)?)?;
    io::stdout().flush()
}
