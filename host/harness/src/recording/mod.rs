//! Saving a live host's calls, and running them again with no cluster.

mod case;
mod folder;
mod format;
mod recorder;
mod replay;
#[cfg(test)]
mod tests;

pub use format::{ModuleInfo, Recording};
pub use recorder::{Calls, Recorder};
pub use replay::Replay;
