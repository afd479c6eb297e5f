//! Compatibility with Metacontroller.
//!
//! - `import` converts its controllers to rules, each of which keeps the controller as an [`Original`].
//! - `adapter` runs its hooks unchanged, with the help of `request`, `response` and `related`.
//! - `predecessor` recognises the objects that it managed, so that a rule can take them over.

mod adapter;
mod import;
mod original;
mod predecessor;
mod related;
mod request;
mod response;

pub use adapter::{Transport, adapt};
pub use import::{Imported, import, is_controller};
pub use original::Original;
pub(crate) use predecessor::FIELD_MANAGER;

#[cfg(test)]
mod tests;
