//! The host on a real cluster. The decisions are in the core crate, and this one does their I/O.

mod cache;
mod client;
mod controller;
mod host;
mod lease;
mod lifecycle;
pub mod preview;
mod rules;
mod server;

pub use client::{
    Api, ApiError, ConnectError,
    discovery::{DiscoveryError, resolve},
    user::User,
    writer::ClusterWriter,
};
pub use host::{Accounts, HookWrapper, Operations, Settings, run};
pub use lifecycle::{
    crds::{CrdError, install_crds},
    listing::{ListedRule, list_rules},
    release::{Released, release},
    uninstall::release_all,
};
