//! Answers one sync's lookups from the caches, and subscribes the parent to changes in what was looked up.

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

pub struct CachedReader {
    controller: Arc<Controller>,
    state: Arc<SyncState>,
    parent: Address,
    /// What this sync has subscribed to.
    topics: Mutex<HashSet<Topic>>,
    /// The objects that this sync's lookups have returned.
    read: Mutex<Vec<Arc<Object>>>,
}

impl CachedReader {
    pub fn new(controller: Arc<Controller>, state: Arc<SyncState>, parent: Address) -> Self {
        Self { controller, state, parent, topics: Mutex::default(), read: Mutex::default() }
    }

    /// Ends the parent's subscriptions that this sync did not renew, and returns the objects that it read.
    ///
    /// Their bodies stay in the caches for as long as the caller keeps them.
    pub fn finish(&self) -> Vec<Arc<Object>> {
        let topics = std::mem::take(&mut *self.topics.lock());
        self.state.subscriptions.lock().retain(&self.parent, topics);
        std::mem::take(&mut self.read.lock())
    }

    pub fn read_so_far(&self) -> Vec<Arc<Object>> {
        self.read.lock().clone()
    }

    /// Call this before reading. A change that arrives between the two then queues the parent, and is not missed.
    fn subscribe(&self, topic: Topic) {
        self.state.subscriptions.lock().add(&self.parent, topic.clone());
        self.topics.lock().insert(topic);
    }

    fn store(&self, kind: &Kind, namespace: Option<&str>, request: &ReadRequest) -> Result<&Arc<Store>, ReadError> {
        store_for(&self.controller.reads, kind, namespace).ok_or_else(|| ReadError {
            request: request.clone(),
            message: format!("{kind} is not being watched"),
            forbidden: false,
        })
    }
}

#[async_trait]
impl ObjectReader for CachedReader {
    async fn get(&self, address: &Address) -> Result<Option<Arc<Object>>, ReadError> {
        self.subscribe(Topic::Object(address.clone()));
        let request = ReadRequest::Get(address.clone());
        let store = self.store(&address.kind, address.namespace.as_deref(), &request)?;
        let object = store.whole(address).await.map_err(|error| error.into_read_error(request))?;
        self.read.lock().extend(object.clone());
        Ok(object)
    }

    async fn list(&self, query: &Query) -> Result<Vec<Arc<Object>>, ReadError> {
        self.subscribe(Topic::List(query.clone()));
        let request = ReadRequest::List(query.kind.clone());
        let store = self.store(&query.kind, query.namespace.as_deref(), &request)?;
        let objects = store.whole_matching(query).await.map_err(|error| error.into_read_error(request))?;
        self.read.lock().extend(objects.iter().cloned());
        Ok(objects)
    }
}
