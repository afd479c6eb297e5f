//! Answers one sync's lookups from the caches, and subscribes the parent to each.

use std::{collections::HashSet, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;
use wasmcontroller_core::k8s::{
    kind::{Address, Kind},
    object::Object,
    reader::{ObjectReader, Query, ReadError, ReadRequest},
};

use super::{Controller, SyncState, store_for, subscriptions::Topic};
use crate::cache::Store;

pub struct CachedObjects {
    controller: Arc<Controller>,
    desk: Arc<SyncState>,
    parent: Address,
    topics: Mutex<HashSet<Topic>>,
    read: Mutex<Vec<Arc<Object>>>,
}

impl CachedObjects {
    pub fn new(controller: Arc<Controller>, desk: Arc<SyncState>, parent: Address) -> Self {
        Self { controller, desk, parent, topics: Mutex::default(), read: Mutex::default() }
    }

    /// Ends the subscriptions that this sync did not renew. The objects that it read stay cached while they are held.
    pub fn finish(&self) -> Vec<Arc<Object>> {
        self.desk.subscriptions.lock().replace(&self.parent, std::mem::take(&mut self.topics.lock()));
        std::mem::take(&mut self.read.lock())
    }

    pub fn read_so_far(&self) -> Vec<Arc<Object>> {
        self.read.lock().clone()
    }

    /// Subscribing comes before reading, so that no change falls between the two.
    fn subscribe(&self, topic: Topic, kind: &Kind, namespace: Option<&str>) -> Result<&Arc<Store>, ReadError> {
        let request = match &topic {
            Topic::Object(address) => ReadRequest::Get(address.clone()),
            Topic::List(query) => ReadRequest::List(query.kind.clone()),
        };
        self.desk.subscriptions.lock().add(&self.parent, topic.clone());
        self.topics.lock().insert(topic);
        store_for(&self.controller.reads, kind, namespace).ok_or_else(|| ReadError {
            request,
            message: format!("{kind} is not being watched"),
            forbidden: false,
        })
    }
}

#[async_trait]
impl ObjectReader for CachedObjects {
    async fn get(&self, address: &Address) -> Result<Option<Arc<Object>>, ReadError> {
        let store = self.subscribe(Topic::Object(address.clone()), &address.kind, address.namespace.as_deref())?;
        let object =
            store.whole(address).await.map_err(|error| error.into_read_error(ReadRequest::Get(address.clone())))?;
        self.read.lock().extend(object.clone());
        Ok(object)
    }

    async fn list(&self, query: &Query) -> Result<Vec<Arc<Object>>, ReadError> {
        let store = self.subscribe(Topic::List(query.clone()), &query.kind, query.namespace.as_deref())?;
        let objects = store
            .whole_matching(query)
            .await
            .map_err(|error| error.into_read_error(ReadRequest::List(query.kind.clone())))?;
        self.read.lock().extend(objects.iter().cloned());
        Ok(objects)
    }
}
