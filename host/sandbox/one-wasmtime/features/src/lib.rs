//! Only its Cargo.toml matters.
