//! Counts the memory of a tenant's caches together.
//!
//! A cache that is over the limit stops following its watch, and so only lags. It never drops an object that exists,
//! which a hook would take for a deletion.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use wasmcontroller_core::{k8s::object::Object, tenant::limits::CACHE_BYTES};

#[derive(Default)]
pub struct CacheLimit {
    used_bytes: AtomicUsize,
    /// Held while a page of a list is read, so that only one is in memory besides the caches.
    pub listing: tokio::sync::Mutex<()>,
}

/// One cache's part. It is given back when this is dropped.
pub struct Usage {
    limit: Arc<CacheLimit>,
    bytes: usize,
}

impl Usage {
    pub fn of(limit: Arc<CacheLimit>) -> Self {
        Self { limit, bytes: 0 }
    }

    pub fn add(&mut self, object: &Object) {
        let bytes = object.memory_bytes();
        self.bytes += bytes;
        self.limit.used_bytes.fetch_add(bytes, Ordering::Relaxed);
    }

    pub fn remove(&mut self, object: &Object) {
        let bytes = object.memory_bytes();
        self.bytes -= bytes;
        self.limit.used_bytes.fetch_sub(bytes, Ordering::Relaxed);
    }

    /// Whether all the caches together are over the limit.
    pub fn is_over_limit(&self) -> bool {
        self.limit.used_bytes.load(Ordering::Relaxed) > CACHE_BYTES
    }
}

impl Drop for Usage {
    fn drop(&mut self) {
        self.limit.used_bytes.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}
