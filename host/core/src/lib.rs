//! The decisions of wasmcontroller: rules, documents, the planner and the sync driver.
//!
//! Nothing here has a client, a runtime or a clock, so every command shares it.

pub mod call;
pub mod digest;
pub mod limits;
mod quantity;
pub mod rule;
pub mod selector;
pub mod text;
pub mod yaml;
