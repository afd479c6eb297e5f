//! What the API server would do with a write, worked out without one.
//!
//! `render`, `test` and the planner's tests keep their objects in a [`Store`]. `diff` and the delete guard use
//! [`Model`] alone, on one live object at a time. tests/tests/e2e/api_server/model.rs compares both with a real server.
//!
//! The model reads no OpenAPI schema, so it differs from the server in these ways:
//! - A list is merged by key only if some managedFields entry of the object shows its key. `metadata.finalizers` and
//!   `metadata.ownerReferences` always are. Any other list is replaced whole.
//! - A merged list has the applied items first, and then those of other managers.
//! - Maps are always merged key by key, also those that the schema marks as atomic.
//! - A map that its manager stops applying stays for as long as it has keys that the manager did not apply.
//! - A map that an apply empties, and that another manager owns, stays empty. In a custom object the server makes it
//!   null, and refuses the apply.
//! - Defaults and validation are whatever the caller's [`Admission`] does.

mod apply;
pub mod change;
mod fields;
mod list_types;
mod object;
mod store;
#[cfg(test)]
mod tests;
mod write;

pub use object::{StoredObject, drop_server_metadata, timestamp};
pub use store::Store;
pub use write::{AcceptAll, Admission, Model, WriteError};
