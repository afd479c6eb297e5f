//! Where objects live while a controller is tried out: in memory, or on a real API server.

use async_trait::async_trait;
use serde_json::Value;
use wasmcontroller_core::{
    k8s::{kind::Address, object::Part, reader::ObjectReader},
    sync::driver::Writer,
};

/// The host writes through [`Writer`]. The methods here are everybody else's. An error is the server's refusal.
#[async_trait]
pub trait World: Writer + ObjectReader {
    /// As `kubectl apply --server-side --force-conflicts`.
    async fn apply(&self, address: &Address, object: &Value) -> Result<(), String>;

    /// As `kubectl patch --type=merge`.
    async fn patch(&self, address: &Address, patch: &Value, part: Part) -> Result<(), String>;

    /// As `kubectl delete --wait=false`.
    async fn delete(&self, address: &Address) -> Result<(), String>;

    /// Returns once whatever has lost its owners or its namespace is deleted.
    async fn collect_garbage(&self) -> Result<(), String>;

    /// Sets the time of creations and deletions from here on, in Unix milliseconds.
    fn set_clock(&self, now: u64);

    /// Whether built-in kinds are stored as a real server stores them: quantities respelt, and zero values left out.
    fn normalises(&self) -> bool;

    /// What could not be checked since this was last asked.
    fn take_warnings(&self) -> Vec<String> {
        Vec::new()
    }
}
