//! The decisions of wasmcontroller. docs/architecture.md has a map.
//!
//! Nothing here has a client, a runtime or a clock, so every command shares it and its tests are quick.

pub mod budget;
pub mod digest;
pub mod endpoint;
pub mod explain;
#[cfg(test)]
mod fuzz;
pub mod guard;
pub mod hook;
pub mod imports;
pub mod json;
pub mod k8s;
pub mod lifecycle;
pub mod limits;
pub mod marks;
pub mod metacontroller;
pub mod model;
pub mod parent_types;
pub mod rate;
pub mod redact;
pub mod rule;
pub mod shard;
#[cfg(test)]
mod stored_values;
pub mod sync;
pub mod tenant;
#[cfg(test)]
mod testing;
pub mod text;
pub mod webhook;
pub mod yaml;
