//! Fixed limits on input, each well above real use. docs/limits.md lists them for users.

/// A YAML or JSON file.
pub const FILE_BYTES: usize = 64 << 20;
/// Keys and values in such a file.
pub const FILE_VALUES: usize = 5_000_000;
/// What its anchors and aliases may expand to, counting each value as 100 bytes more than its text.
pub const ALIAS_BYTES: usize = 32 << 20;
/// Levels of maps and lists, in a file or a response.
pub const NESTING: usize = 100;
/// A hook's response.
pub const RESPONSE_BYTES: usize = 32 << 20;
/// Children in one response.
pub const CHILDREN: usize = 10_000;
/// Events in one response.
pub const EVENTS: usize = 20;
/// A module, after decompression.
pub const MODULE_BYTES: usize = 128 << 20;
