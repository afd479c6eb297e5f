//! Tests against a real control plane.

mod api_server;
mod delivery;
mod support;
