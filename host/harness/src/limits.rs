//! The harness's fixed limits. docs/limits.md lists them for users.

/// Times that the parents are synced, with no change from outside, before they count as never settling.
pub const ROUNDS: usize = 50;
/// Parents that the hook itself may make in that time.
pub const NEW_PARENTS: usize = 1_000;
/// Timed resyncs in one step of a case.
pub const WAKE_UPS: usize = 10_000;
