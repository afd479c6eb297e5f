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
mod process_group;
mod server;
pub mod tools;

use std::{env, path::PathBuf};

pub use credentials::{Authority, Identity};
pub use error::Error;
pub use plane::{ControlPlane, EtcdSnapshot, Options, free_address};
pub use process_group::{PauseSwitch, ProcessGroup};

/// Where tools, compiled code, pulled modules and the Python engine are kept.
pub fn cache_dir() -> Result<PathBuf, Error> {
    if let Some(dir) = path_from_env("WASMCONTROLLER_CACHE_DIR") {
        return Ok(dir);
    }
    let user_cache = match path_from_env("XDG_CACHE_HOME") {
        Some(dir) => dir,
        None => env::home_dir().ok_or(Error::NoHome)?.join(".cache"),
    };
    Ok(user_cache.join("wasmcontroller"))
}

/// The value of an environment variable that names a path. An empty value counts as unset.
fn path_from_env(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
