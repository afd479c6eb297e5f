//! What to do about one parent. A sync flows one way: observe, call the hook, check its response, plan, write.

pub mod action;
pub mod adjustments;
pub mod backoff;
mod calls;
pub(crate) mod controller_revision;
pub mod delete_events;
pub mod driver;
pub mod failed_sync;
pub mod gather;
pub mod loop_detection;
pub(crate) mod members;
pub mod observed;
pub mod pause;
pub mod plan;
pub mod predecessor;
pub mod problem;
pub mod rename;
pub mod repair;
pub mod replacement;
mod requests;
