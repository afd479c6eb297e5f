//! Watches, shared by every rule that needs the same one, and stopped with the last of them.

mod contents;
mod feed;
mod store;

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
pub use store::{Health, Listening, Origin, Store, Update};
use wasmcontroller_core::k8s::{
    kind::{Address, Kind},
    object::Object,
};

use crate::client::{Api, Identity};

/// What a watch holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum View {
    Whole,
    /// Only objects with our label, whole.
    Managed,
    /// Every object's metadata. An object is fetched whole when it is read, and kept while a reader holds it.
    Metadata,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WatchKey {
    identity: Identity,
    pub kind: Arc<Kind>,
    /// None means all namespaces.
    pub namespace: Option<String>,
    pub view: View,
}

impl WatchKey {
    pub fn covers(&self, kind: &Kind, namespace: Option<&str>) -> bool {
        *self.kind == *kind && self.namespace.as_deref().is_none_or(|own| Some(own) == namespace)
    }
}

#[derive(Default)]
pub struct Watches(Mutex<HashMap<WatchKey, Weak<Store>>>);

impl Watches {
    pub fn open(&self, api: &Api, kind: &Arc<Kind>, namespace: Option<&str>, view: View) -> Arc<Store> {
        let key = WatchKey {
            identity: api.identity.clone(),
            kind: kind.clone(),
            namespace: namespace.map(str::to_owned),
            view,
        };
        let mut stores = self.0.lock();
        stores.retain(|_, store| store.strong_count() > 0);
        stores.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let store = Store::start(api.clone(), key.clone());
            stores.insert(key, Arc::downgrade(&store));
            store
        })
    }

    /// The number of objects and the bytes of JSON that are cached, by resource.
    pub fn sizes(&self) -> BTreeMap<String, (usize, usize)> {
        let stores: Vec<Arc<Store>> = self.0.lock().values().filter_map(Weak::upgrade).collect();
        let mut sizes = BTreeMap::<String, (usize, usize)>::new();
        for store in stores {
            let ((objects, bytes), total) = (store.size(), sizes.entry(store.key.kind.resource()).or_default());
            *total = (total.0 + objects, total.1 + bytes);
        }
        sizes
    }

    /// Call this before a request about an object, and tell the result what the reply was.
    pub fn before_request(&self, api: &Api, address: &Address) -> Pending {
        let covers =
            |key: &WatchKey| key.identity == api.identity && key.covers(&address.kind, address.namespace.as_deref());
        let stores: Vec<Arc<Store>> =
            self.0.lock().iter().filter(|(key, _)| covers(key)).filter_map(|(_, store)| store.upgrade()).collect();
        Pending(stores.into_iter().map(|store| (store.get(address), store.moment(), store)).collect())
    }
}

/// The caches that a reply is to be laid over, with what each held when the request was made.
pub struct Pending(Vec<(Option<Arc<Object>>, store::Moment, Arc<Store>)>);

impl Pending {
    /// Watches lag, and no hook may run on a cache that is older than what the host has itself been told.
    pub fn replied(self, reply: Option<&Arc<Object>>) {
        for (cached, asked, store) in self.0 {
            match (reply, cached) {
                (Some(object), _) => store.lay_over(object, asked),
                (None, Some(cached)) => store.bury(&cached),
                (None, None) => {}
            }
        }
    }
}
