//! Runs a controller away from its cluster, on the production planner: rendering, test cases and recordings.

pub mod cases;
pub mod catalog;
pub mod input;
pub mod limits;
mod memory;
pub mod recording;
pub mod render;
#[cfg(test)]
mod schemas;
mod simulation;
mod world;

use std::{fmt::Display, sync::Arc, time::Duration};

use serde_json::Value;
use sha2::{Digest, Sha256};
use similar::TextDiff;
pub use wasmcontroller_core::model::timestamp;
use wasmcontroller_core::{
    hook::call::{Hook, Level, LogLine, Seed},
    rule::Rule,
    text,
};
pub use world::World;

/// Where the clock starts unless the user says otherwise: 2026-01-01T00:00:00Z, in Unix milliseconds.
const DEFAULT_NOW: u64 = 1_767_225_600_000;
pub const DEFAULT_NAMESPACE: &str = "default";
/// The namespace that the host is taken to run in.
pub const HOST_NAMESPACE: &str = "wasmcontroller";

/// A controller, loaded.
#[derive(Clone)]
pub struct Controller {
    pub name: String,
    pub rule: Arc<Rule>,
    pub crds: Vec<Value>,
    pub hook: Arc<dyn Hook>,
}

/// Reads an RFC 3339 time as Unix milliseconds.
pub fn parse_time(text: &str) -> Result<u64, String> {
    let millis = text.parse::<jiff::Timestamp>().ok().and_then(|time| time.as_millisecond().try_into().ok());
    millis.ok_or_else(|| format!("{text:?} is not a time since 1970, such as 2026-01-01T00:00:00Z"))
}

fn seed_from(text: &str) -> Seed {
    Sha256::digest(text).into()
}

/// A guest's log line, safe to print.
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

/// The lines that differ, marked `-` and `+`, among a few that do not.
fn diff(old: &str, new: &str) -> String {
    let lines = TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(old, new);
    let hunks = lines.grouped_ops(8).into_iter().map(|hunk| {
        let changes = hunk.iter().flat_map(|operation| lines.iter_changes(operation));
        changes.map(|change| format!("{} {}", change.tag(), change.value())).collect::<String>()
    });
    hunks.collect::<Vec<_>>().join("  ...\n")
}
