//! The interface to the objects that a controller is tested against, which are in memory or on a real API server.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use wasmcontroller_core::{
    k8s::{kind::Address, object::Part, reader::ObjectReader},
    sync::driver::Writer,
};

use crate::Webhooks;

/// The cluster of a test case or a rendering.
///
/// The host writes through [`Writer`]. The methods here are for the writes of users and other controllers. An error is
/// the API server's message, and is only shown to the user.
#[async_trait]
pub trait World: Writer + ObjectReader {
    /// From now on, these are asked about the writes of the parent's kind, and convert it.
    async fn register(&self, webhooks: &Arc<Webhooks>) -> Result<(), String>;

    /// As `kubectl apply --server-side --force-conflicts`.
    async fn apply(&self, address: &Address, object: &Value) -> Result<(), String>;

    /// As `kubectl patch --type=merge`.
    async fn patch(&self, address: &Address, patch: &Value, part: Part) -> Result<(), String>;

    /// As `kubectl delete --wait=false`.
    async fn delete(&self, address: &Address) -> Result<(), String>;

    /// Returns once every object whose owners or namespace have been deleted is deleted too.
    async fn collect_garbage(&self) -> Result<(), String>;

    /// Sets the time, in Unix milliseconds, for the timestamps of objects that are created or deleted from now on.
    fn set_clock(&self, now: u64);

    /// The time that was last set.
    fn now(&self) -> u64;

    /// Whether built-in kinds are stored as on a real server: with canonical quantities, and without zero values.
    fn normalises(&self) -> bool;

    /// Returns a message for each validation that had to be skipped since the last call.
    fn take_warnings(&self) -> Vec<String> {
        Vec::new()
    }
}
