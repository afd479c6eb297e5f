//! Reads a controller from a folder, a ConfigMap or a self-contained module, and fetches its module.
//!
//! Loading has three steps:
//!
//! 1. A [`Source`] is the controller's files, not yet parsed.
//! 2. [`Source::define`] parses and checks the rule and the CRDs, and gives a [`Definition`].
//! 3. [`Loader::load`] fetches the module, from a registry if need be, verifies its signature, and gives a [`Bundle`].
//!
//! The crate also does the reverse, for [`pack`], [`embed`] and [`push`], and watches a folder of controllers.

pub mod address_guard;
mod config_map;
mod definition;
mod error;
mod file;
mod folder;
pub mod http_client;
mod imports;
mod loader;
mod oci;
mod pack;
pub mod rate_limits;
mod sections;
mod signature;
mod source;
mod tenant;
#[cfg(test)]
mod tests;
mod watch;

pub use config_map::RULE_LABEL;
pub use definition::Definition;
pub use error::Error;
pub use folder::{file_names, read_imports};
pub use loader::{Bundle, Loader, Module, Options};
pub use oci::{Credentials, module_to_push, push};
pub use pack::{Packed, pack, pack_pinned};
pub use sections::embed;
pub use signature::{PublicKey, read_public_keys};
pub use source::Source;
pub use watch::{Snapshot, watch_folder};

pub const RULE_FILE: &str = "rule.yaml";
pub const CRD_FILE: &str = "crd.yaml";
