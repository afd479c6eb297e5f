//! A controller's files, however they arrive: a folder, a ConfigMap, a self-contained module or a registry.
//!
//! A [`Source`] is the files as found. It defines a [`Definition`], whose module a [`Loader`] fetches to make a
//! [`Bundle`].

mod config_map;
mod definition;
mod error;
mod file;
mod folder;
mod loader;
mod oci;
mod pack;
mod sections;
mod source;
#[cfg(test)]
mod tests;
mod watch;

pub use config_map::RULE_LABEL;
pub use definition::Definition;
pub use error::Error;
pub use loader::{Bundle, Loader, Module, Options};
pub use oci::{Credentials, module_to_push, push};
pub use pack::{Packed, pack};
pub use sections::embed;
pub use source::Source;
pub use watch::{Snapshot, watch_folder};

pub const RULE_FILE: &str = "rule.yaml";
pub const CRD_FILE: &str = "crd.yaml";
