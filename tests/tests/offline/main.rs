//! Tests of the binary and the guests that need no cluster.

mod build;
mod conformance;
mod delivery;
mod harness;
mod metacontroller;
mod new;
mod rust_sdk;
mod sandbox;
mod yaml;
