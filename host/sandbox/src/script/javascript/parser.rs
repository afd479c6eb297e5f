//! Parses JavaScript and TypeScript in a child process, because oxc recurses and backtracks without limit.

use serde::{Deserialize, Serialize};
use wasmcontroller_core::yaml::SourceError;

use super::link::{Files, Linked, link};
use crate::{
    LoadError,
    child_process::{ChildProcesses, Job, Priority, Stopped, Work},
    limits::SCRIPT_BYTES,
};

/// What the child reads from stdin, as JSON.
#[derive(Serialize, Deserialize)]
struct Request {
    module: String,
    files: Files,
}

/// What the child writes to stdout, as JSON.
#[derive(Serialize, Deserialize)]
enum Response {
    Parsed(Linked),
    Invalid { file: String, line: Option<u64>, message: String },
}

/// Checks a script, and turns it into the text that the engine evaluates.
pub async fn parse(
    children: &ChildProcesses,
    file: &str,
    files: Files,
    priority: Priority,
) -> Result<Linked, LoadError> {
    // The files are parsed one at a time, so many take no more memory than the largest that is allowed.
    let job = Job::new(Work::Parse, files.values().map(String::len).sum::<usize>().min(SCRIPT_BYTES)).at(priority);
    let request = serde_json::to_vec(&Request { module: file.to_owned(), files }).expect("it has only strings");
    let (output, _turn) = children.in_turn(job, || children.run(job, &request)).await;
    let output = output.map_err(|stopped| match stopped {
        Stopped::CannotRun(error) => LoadError::unavailable(file, error),
        Stopped::OutOfMemory | Stopped::OutOfTime => {
            let limits = format!("{} MiB and {} seconds", job.mebibytes, job.cpu_seconds);
            LoadError::invalid(file, format!("the script is nested too deeply to parse within the limits of {limits}"))
        }
    })?;
    match serde_json::from_slice(&output) {
        Ok(Response::Parsed(script)) => Ok(script),
        Ok(Response::Invalid { file, line, message }) => Err(SourceError { file, line, message }.into()),
        Err(error) => Err(LoadError::unavailable(file, job.cannot_run(error))),
    }
}

pub fn parse_in_child(request: &[u8]) -> serde_json::Result<Vec<u8>> {
    let request: Request = serde_json::from_slice(request)?;
    serde_json::to_vec(&match link(&request.module, &request.files) {
        Ok(script) => Response::Parsed(script),
        Err(SourceError { file, line, message }) => Response::Invalid { file, line, message },
    })
}
