//! Keeps the Secrets and ConfigMaps that endpoints name for a few seconds.
//!
//! A watch would need the right to list them. This way the rule's account needs only `get`, on those names.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use wasmcontroller_core::k8s::{
    kind::Address,
    object::Object,
    reader::{ObjectReader, Query, ReadError},
};

use crate::{client::Api, memo::ExpiringMemo};

/// A rotated credential takes effect within this time.
const LIFETIME: Duration = Duration::from_secs(5);

/// Each is for one account, so that no rule is given what only another may read.
pub struct SecretCache {
    api: Api,
    objects: ExpiringMemo<Address, Option<Arc<Object>>>,
}

impl SecretCache {
    pub fn new(api: &Api) -> Arc<Self> {
        Arc::new(Self { api: api.clone(), objects: ExpiringMemo::new(LIFETIME) })
    }
}

#[async_trait]
impl ObjectReader for SecretCache {
    async fn get(&self, address: &Address) -> Result<Option<Arc<Object>>, ReadError> {
        let objects = self.objects.current();
        // A `parentSecret` is often a child that the sync before this one has just made.
        objects.forget_if(address, Option::is_none);
        objects.get(address, ObjectReader::get(&self.api, address)).await
    }

    async fn list(&self, query: &Query) -> Result<Vec<Arc<Object>>, ReadError> {
        ObjectReader::list(&self.api, query).await
    }
}
