//! The harness's fixed limits. docs/limits.md lists them for users.

/// Times that the parents are synced, with no change from outside, before they count as never settling.
pub const ROUNDS: usize = 50;
/// Parents that the hook itself may make in that time.
pub const NEW_PARENTS: usize = 1_000;
/// Timed resyncs in one step of a case.
pub const WAKE_UPS: usize = 10_000;
/// The hook's last log lines, which a failed step shows.
pub const LOG_LINES: usize = 50;
/// The request, lookups, response and logs of one recording, and of all those that wait to be written.
pub const RECORDING_BYTES: usize = 32 << 20;
/// Recordings in a folder.
pub const RECORDINGS: usize = 2_000;
/// A shorter Secret value is replaced only in its Secret, because it would match all sorts of other text.
pub const SHORTEST_TRACED_SECRET: usize = 6;
