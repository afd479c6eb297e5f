//! A real Kubernetes control plane on loopback, and the pinned tools that it and the guests' builds need.
//!
//! ```no_run
//! use wasmcontroller_control_plane::{ControlPlane, Options, cache_dir};
//!
//! let plane = ControlPlane::start(&cache_dir()?, Options::default())?;
//! println!("export KUBECONFIG={}", plane.kubeconfig().display());
//! # Ok::<(), wasmcontroller_control_plane::Error>(())
//! ```

mod credentials;
pub mod debian;
mod error;
mod install;
pub mod packages;
mod plane;
mod server;
mod tether;
pub mod tools;

use std::{env, path::PathBuf};

pub use credentials::{Authority, Identity};
pub use error::Error;
pub use plane::{ControlPlane, Options};
pub use tether::Tether;

/// Where tools, compiled code, pulled modules and the Python engine are kept.
pub fn cache_dir() -> Result<PathBuf, Error> {
    let user_cache = || path_variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    path_variable("WASMCONTROLLER_CACHE_DIR")
        .or_else(|| Some(user_cache()?.join("wasmcontroller")))
        .ok_or(Error::NoHome)
}

fn path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
