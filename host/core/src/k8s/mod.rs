//! Kubernetes concepts, without a client: objects, kinds, selectors, paths, quantities, managedFields and readiness.

pub mod kind;
pub mod managed_fields;
pub mod object;
pub(crate) mod path;
pub(crate) mod quantity;
pub mod reader;
pub(crate) mod readiness;
pub mod selector;
pub mod status_schema;
