//! The child's side: it limits itself, reads its input, and writes one output.

use std::{
    io::{self, Read, Write},
    process::ExitCode,
    thread,
    time::Duration,
};

use rustix::process::{Resource, Rlimit, Signal, getpid, kill_process, setrlimit};

use super::{Job, PANICKED, Priority, Work};
use crate::{code::compiler, script::javascript::parser};

/// Enough for a script within the nesting limit, in an unoptimised build.
const PARSER_STACK_BYTES: usize = 64 << 20;
const COMPILER_STACK_BYTES: usize = 8 << 20;
/// Such a process gets a tenth of the CPU time of an ordinary one, when both want it.
const LOW_PRIORITY_NICENESS: i32 = 10;
/// How much longer than its CPU time a child may take on a busy machine.
const WALL_CLOCK_FACTOR: u64 = 30;

/// Runs [`CHILD_SUBCOMMAND`](super::CHILD_SUBCOMMAND) with its argument, and returns the process's exit status.
///
/// Call this before starting any thread or async runtime: every thread's stack counts towards the limit on memory.
pub fn run_child(argument: &str) -> ExitCode {
    let Ok(job) = serde_json::from_str::<Job>(argument) else { return ExitCode::FAILURE };
    limit_this_process(job);

    let stack_bytes = if matches!(job.work, Work::Parse) { PARSER_STACK_BYTES } else { COMPILER_STACK_BYTES };
    let Ok(worker) = thread::Builder::new().stack_size(stack_bytes).spawn(move || work(job.work)) else {
        return ExitCode::FAILURE;
    };
    match worker.join() {
        Ok(Ok(())) => ExitCode::SUCCESS,
        Ok(Err(_)) => ExitCode::FAILURE,
        Err(_) => ExitCode::from(PANICKED),
    }
}

fn limit_this_process(job: Job) {
    if job.priority == Priority::Low {
        let _ = rustix::process::nice(LOW_PRIORITY_NICENESS);
    }
    set_limit(Resource::Core, 0);
    set_limit(Resource::Data, job.mebibytes << 20);
    set_limit(Resource::Cpu, job.cpu_seconds);
    #[cfg(target_os = "linux")]
    {
        // If the container runs out of memory all the same, the kernel should choose this process and not the host.
        let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
        let _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
    }
    // A child that is blocked uses no CPU time, and would keep others waiting for ever.
    thread::spawn(move || {
        thread::sleep(Duration::from_secs(WALL_CLOCK_FACTOR * job.cpu_seconds));
        kill_process(getpid(), Signal::KILL)
    });
}

fn set_limit(resource: Resource, limit: u64) {
    // The hard limit is higher so that too much CPU time raises SIGXCPU. SIGKILL would look like the OOM killer.
    let limits = Rlimit { current: Some(limit), maximum: Some(limit + 1) };
    // This fails only where a lower limit is already in force.
    let _ = setrlimit(resource, limits);
}

fn work(work: Work) -> io::Result<()> {
    let mut input = Vec::new();
    io::stdin().read_to_end(&mut input)?;
    let output = match work {
        Work::Parse => parser::parse_in_child(&input)?,
        Work::Compile { origin, bounds } => compiler::compile_in_child(&input, origin, bounds),
    };
    io::stdout().write_all(&output)?;
    io::stdout().flush()
}
