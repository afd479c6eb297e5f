//! Runs a controller away from its cluster, on the production planner: rendering, test cases and recordings.

pub mod catalog;
pub mod input;
pub mod limits;
mod memory;
pub mod render;
mod simulation;
mod world;

use std::{fmt::Display, sync::Arc};

use serde_json::Value;
use sha2::{Digest, Sha256};
use wasmcontroller_core::{
    call::{Hook, LogLine, Seed},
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

/// To the second, as Kubernetes writes times.
fn timestamp(millis: u64) -> String {
    jiff::Timestamp::from_second((millis / 1000) as i64).unwrap_or(jiff::Timestamp::MAX).to_string()
}

fn seed_from(text: &str) -> Seed {
    Sha256::digest(text).into()
}

/// A guest's log line, safe to print.
pub fn log_line(parent: &impl Display, line: &LogLine) -> String {
    text::one_line(&format!("{}: {parent}: {}", format!("{:?}", line.level).to_lowercase(), line.message))
}
