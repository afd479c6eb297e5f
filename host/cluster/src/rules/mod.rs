//! What every replica does: find the rules, load each edit and compile its module. Nothing here writes to the cluster.

pub mod load;
pub mod sources;
mod standby;

pub use standby::Standby;
