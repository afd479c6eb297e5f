//! Tells the API server of a rule's webhooks, and takes that back. What it is told is made in the core crate.
//!
//! Each function reads first, and writes only what differs.

pub mod admission;
pub mod api_service;
pub mod conversion;
