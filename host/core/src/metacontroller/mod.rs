//! Everything that the host knows of Metacontroller: its controllers, its protocol, and what it leaves behind.

mod adapter;
mod import;
mod leftovers;
mod original;
mod related;
mod request;
mod response;

pub use adapter::{Transport, adapt};
pub use import::{Imported, import, is_controller};
pub(crate) use leftovers::FIELD_MANAGER;
pub use original::Original;

#[cfg(test)]
mod tests;
