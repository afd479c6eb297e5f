//! What every replica does: find the rules, load each edit and compile its module.
//!
//! A [`SourceWatcher`] gives each rule's [`RuleSources`], and a [`RuleLoader`] turns them into a [`Revision`].
//! Nothing here writes to the cluster, or depends on `lifecycle` or `controller`.

mod crd_changes;
mod loader;
mod requeue;
mod revision;
mod source;
mod standby;
mod watcher;

pub use crd_changes::CrdChanges;
pub use loader::{RuleLoader, unless_superseded};
pub use requeue::{MAX_REQUEUE_DELAY, Requeue};
pub use revision::{LoadError, Revision};
pub use source::{RuleSources, config_map_origin};
pub use standby::Standby;
pub use watcher::SourceWatcher;
