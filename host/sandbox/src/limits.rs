//! The sandbox's fixed limits. docs/limits.md lists them for users.

/// A script's source.
pub const SCRIPT_BYTES: usize = 1 << 20;
/// Levels in a script's syntax tree.
pub const SCRIPT_NESTING: usize = 2_000;
/// Memory for parsing a script.
pub const PARSER_BYTES: u64 = 512 << 20;
/// CPU time for parsing a script.
pub const PARSER_SECONDS: u64 = 10;
/// Lines that one call logs or prints.
pub const LOG_LINES: usize = 10_000;
/// Bytes that one call logs or prints.
pub const LOG_BYTES: usize = 1 << 20;
/// A log line or a failure's message. The rest is cut off.
pub const MESSAGE_BYTES: usize = 8 << 10;
/// One request for random bytes.
pub const RANDOM_BYTES: usize = 1 << 20;
/// Lookups in one call.
pub const LOOKUPS: usize = 10_000;
/// The arguments of one lookup.
pub const LOOKUP_QUESTION_BYTES: usize = 16 << 10;
/// The answers to all of a call's lookups.
pub const LOOKUP_ANSWER_BYTES: usize = 256 << 20;
/// The Wasm call stack.
pub const STACK_BYTES: usize = 1 << 20;
/// Memories in one module.
pub const MEMORIES: u32 = 4;
/// Tables in one module.
pub const TABLES: u32 = 16;
/// Elements in all of an instance's tables.
pub const TABLE_ELEMENTS: usize = 200_000;
/// Core instances in one component.
pub const INSTANCES: u32 = 200;
/// Resource handles that an instance holds at once.
pub const HANDLES: usize = 10_000;
/// Compiled code on disk. The least recently used goes first.
pub const CACHE_BYTES: u64 = 2 << 30;
