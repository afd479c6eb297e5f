//! The host on a real cluster. The decisions are in the core crate, and this one does their I/O.
//!
//! Start reading at [`run`]. Every replica loads the rules (`rules`), the leader decides which revision of each may run
//! (`lifecycle`), and a controller syncs that revision's parents (`controller`). Every replica can also answer the
//! API server (`webhooks`). With `--shards`, the controllers run on whichever replicas hold the `shards`.

mod cache;
mod client;
mod controller;
mod endpoints;
mod heavy;
mod hook_log;
mod host;
pub mod inspect;
mod lease;
mod lifecycle;
mod memo;
pub mod preview;
mod rate_limit;
mod rules;
mod server;
mod settings;
mod shards;
mod shared;
mod tenants;
mod webhooks;

pub use client::{
    Api, ApiError, ConnectError,
    access::forbidden_watches,
    discovery::{DiscoveryError, resolve},
    user::User,
    writer::ClusterWriter,
};
pub use endpoints::EndpointClient;
pub use host::run;
pub use lifecycle::{
    crds::{CrdError, install_crds},
    migrate::{MigrateError, Migrated, migrate},
    release::{ReleaseFailure, Released, release},
    uninstall::release_all,
};
pub use settings::{Accounts, HookWrapper, Operations, Settings, TenantSettings, WebhookSettings};
