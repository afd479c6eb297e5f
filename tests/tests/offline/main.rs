//! Tests of the binary and the guests that need no cluster.

mod delivery;
mod sandbox;
mod yaml;
