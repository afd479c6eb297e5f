//! The decisions of wasmcontroller: rules, documents, the planner and the sync driver.
//!
//! Nothing here has a client, a runtime or a clock, so every command shares it.

pub mod action;
pub mod call;
pub mod crd;
pub mod digest;
pub mod driver;
pub mod fields;
#[cfg(test)]
mod fuzz;
pub mod json;
pub mod kind;
pub mod limits;
pub mod lookup;
pub mod marks;
pub mod metacontroller;
pub mod object;
pub mod observed;
mod path;
pub mod plan;
pub mod predecessor;
pub mod problem;
mod quantity;
mod readiness;
pub mod repair;
pub mod request;
pub mod resolved;
pub mod response;
mod revision;
pub mod rule;
pub mod selector;
pub mod status_schema;
#[cfg(test)]
mod stored_values;
#[cfg(test)]
mod testing;
pub mod text;
pub mod yaml;
