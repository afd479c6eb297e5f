//! The host on a real cluster: discovery, watches, the queue, the writer and the life cycle of rules.

mod api;
mod cache;
mod controller;
mod crds;
mod discovery;
mod events;
mod host;
mod inheritance;
mod leader;
mod listing;
mod live;
mod monitor;
pub mod preview;
mod queue;
mod release;
mod rules;
mod uninstall;
mod user;
mod writer;

pub use api::{Api, ApiError, ConnectError};
pub use crds::{CrdError, install_crds};
pub use discovery::{DiscoveryError, resolve};

pub use host::{Accounts, HookWrapper, Operations, Settings, run};
pub use listing::{ListedRule, list_rules};
pub use live::observe;
pub use release::{Released, release};
pub use uninstall::release_all;
pub use user::User;
pub use writer::ClusterWriter;
