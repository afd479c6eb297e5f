//! The harness's fixed limits. docs/limits.md lists them for users.

/// How often the parents are synced, with no change from outside, before the hook is reported as never settling.
pub const SYNC_ROUNDS: usize = 50;
/// How many new parents the hook itself may create during those rounds.
pub const NEW_PARENTS: usize = 1_000;
/// How many timed resyncs one step of a case may take.
pub const TIMED_RESYNCS: usize = 10_000;
/// How many new parts of one object a step of a case gives to `convert`.
pub const CONVERTED_PARTS: usize = 200;
/// How many of the hook's last log lines a failed step shows.
pub const LOG_LINES: usize = 50;
/// The size of a recording's request, lookups, response and logs. It also limits all those that wait to be written.
pub const RECORDING_BYTES: usize = 32 << 20;
/// How many recordings a folder keeps.
pub const RECORDINGS: usize = 2_000;
