//! Runs a controller without its cluster, with the same planner as the host: for `render`, `test` and `replay`.

mod answers;
pub mod cases;
pub mod catalog;
mod changes;
pub mod input;
pub mod limits;
mod memory;
pub mod recording;
pub mod render;
#[cfg(test)]
mod schemas;
mod simulation;
mod webhooks;
mod world;

use std::{fmt::Display, sync::Arc, time::Duration};

pub use answers::Answers;
use serde_json::Value;
use sha2::{Digest, Sha256};
use similar::TextDiff;
pub use wasmcontroller_core::model::timestamp;
use wasmcontroller_core::{
    hook::call::{Hook, Level, LogLine, Seed},
    rule::Rule,
    text,
};
pub use webhooks::Webhooks;
pub use world::World;

/// Where the clock starts unless the user says otherwise: 2026-01-01T00:00:00Z, in Unix milliseconds.
const DEFAULT_NOW: u64 = 1_767_225_600_000;
/// The namespace of objects that name none, unless the user says otherwise.
pub const DEFAULT_NAMESPACE: &str = "default";
/// The namespace that the host is assumed to run in.
pub const HOST_NAMESPACE: &str = "wasmcontroller";

/// A rule with its CRDs and its compiled module.
#[derive(Clone)]
pub struct Controller {
    pub name: String,
    pub rule: Arc<Rule>,
    pub crds: Vec<Value>,
    pub hook: Arc<dyn Hook>,
}

/// Reads an RFC 3339 time as Unix milliseconds.
pub fn parse_time(text: &str) -> Result<u64, String> {
    let invalid = || format!("{text:?} is not a time since 1970, such as 2026-01-01T00:00:00Z");
    let time: jiff::Timestamp = text.parse().map_err(|_| invalid())?;
    u64::try_from(time.as_millisecond()).map_err(|_| invalid())
}

fn seed_from(text: &str) -> Seed {
    Sha256::digest(text).into()
}

/// Formats a line that the hook logged, so that it is safe to print.
pub fn log_line(parent: &impl Display, line: &LogLine) -> String {
    text::one_line(&format!("{}: {parent}: {}", level_name(line.level), line.message))
}

fn level_name(level: Level) -> &'static str {
    match level {
        Level::Debug => "debug",
        Level::Info => "info",
        Level::Warn => "warn",
        Level::Error => "error",
    }
}

/// A diff with `-` and `+` before the lines that differ, a few lines of context, and `...` between hunks.
fn diff(old: &str, new: &str) -> String {
    const CONTEXT_LINES: usize = 8;
    let diff = TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(old, new);
    let mut hunks = Vec::new();
    for operations in diff.grouped_ops(CONTEXT_LINES) {
        let mut hunk = String::new();
        for line in operations.iter().flat_map(|operation| diff.iter_changes(operation)) {
            hunk += &format!("{} {}", line.tag(), line.value());
        }
        hunks.push(hunk);
    }
    hunks.join("  ...\n")
}
