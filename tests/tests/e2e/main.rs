//! Tests against a real control plane.

mod support;
