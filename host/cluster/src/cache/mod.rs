//! Watches and their caches. Rules that need the same watch share it, and it stops when the last of them drops it.

mod contents;
mod limit;
mod reflector;
mod store;

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Weak},
    time::Instant,
};

pub use contents::CacheSize;
use parking_lot::Mutex;
pub use store::{Health, Listening, Origin, Store, Update};
use wasmcontroller_core::{
    k8s::{
        kind::{Address, Kind},
        object::Object,
        schema::Schema,
    },
    shard::{Bucket, Shard},
};

use self::{contents::ListCount, limit::CacheLimit};
use crate::client::{Api, Identity};

/// Which objects a store caches, and how much of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum View {
    /// Every object, whole.
    Whole,
    /// Only the objects with the host's managed-by label, whole.
    Managed,
    /// Every object's metadata. An object is fetched whole when it is read, and stays cached while a reader keeps it.
    Metadata,
}

/// Confines a store to one shard's parents, or with [`View::Managed`], to their children.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ShardKey {
    pub shard: Shard,
    /// The replica must list afresh when it takes a shard, since a running watch may not yet have the last holder's
    /// writes, or what that holder saw.
    pub taken_at: Instant,
}

/// Requests for a watch with equal keys get the same store.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WatchKey {
    identity: Identity,
    pub kind: Arc<Kind>,
    /// `None` means all namespaces.
    pub namespace: Option<String>,
    pub view: View,
    /// The API server prunes and defaults a custom object as it reads it. So a cached one is out of date once its CRD's
    /// schema has changed, although no watch says so. A key with the new schema gets a new list.
    schema: Option<Arc<Schema>>,
    shard: Option<ShardKey>,
    /// Set only by [`Watches::open_since`].
    started_at: Option<Instant>,
}

impl WatchKey {
    pub fn new(api: &Api, kind: &Arc<Kind>, namespace: Option<&str>, view: View) -> Self {
        let (identity, namespace) = (api.identity.clone(), namespace.map(str::to_owned));
        Self { identity, kind: kind.clone(), namespace, view, schema: None, shard: None, started_at: None }
    }

    pub fn with_schema(self, schema: Option<Arc<Schema>>) -> Self {
        Self { schema, ..self }
    }

    pub fn in_shard(self, shard: Option<ShardKey>) -> Self {
        Self { shard, ..self }
    }

    fn shard(&self) -> Option<Shard> {
        self.shard.map(|key| key.shard)
    }

    /// Parents have no label that the API server could select them by, so it sends those of all shards.
    fn is_parent_of_another_shard(&self, namespace: Option<&str>, name: &str) -> bool {
        let shard = self.shard().filter(|_| self.view != View::Managed);
        shard.is_some_and(|shard| !shard.contains(Bucket::of_name(&self.kind, namespace, name)))
    }

    /// Whether the watch includes objects of this kind in this namespace.
    pub fn covers(&self, kind: &Kind, namespace: Option<&str>) -> bool {
        *self.kind == *kind && (self.namespace.is_none() || self.namespace.as_deref() == namespace)
    }
}

/// The running watches of the administrator's rules, or of one tenant's.
#[derive(Default)]
pub struct Watches {
    stores: Mutex<HashMap<WatchKey, Weak<Store>>>,
    tenants_limits: Option<TenantsLimits>,
}

#[derive(Default)]
struct TenantsLimits {
    /// For the host's watch of the rules' ConfigMaps. It is apart, so that an edit which mends an excess is still seen.
    as_host: Arc<CacheLimit>,
    as_account: Arc<CacheLimit>,
}

impl Watches {
    pub fn for_tenant() -> Self {
        Self { tenants_limits: Some(TenantsLimits::default()), ..Self::default() }
    }

    /// Returns the store for this watch, and starts the watch if it is not running.
    pub fn open(&self, api: &Api, kind: &Arc<Kind>, namespace: Option<&str>, view: View) -> Arc<Store> {
        self.open_key(api, WatchKey::new(api, kind, namespace, view))
    }

    /// Like [`Self::open_key`], but the store shows nothing that was out of date at `since`.
    pub fn open_since(&self, api: &Api, key: WatchKey, since: Instant) -> Arc<Store> {
        let is_recent_enough = |running: &WatchKey| {
            running.started_at >= Some(since) && *running == WatchKey { started_at: running.started_at, ..key.clone() }
        };
        let running = self.stores_where(is_recent_enough).into_iter().max_by_key(|store| store.key.started_at);
        running.unwrap_or_else(|| self.open_key(api, WatchKey { started_at: Some(Instant::now()), ..key }))
    }

    pub fn open_key(&self, api: &Api, key: WatchKey) -> Arc<Store> {
        let mut stores = self.stores.lock();
        stores.retain(|_, store| store.strong_count() > 0);
        if let Some(running) = stores.get(&key).and_then(Weak::upgrade) {
            return running;
        }
        let limit = self.tenants_limits.as_ref().map(|limits| match api.identity {
            Identity::Host => limits.as_host.clone(),
            Identity::Account(_) => limits.as_account.clone(),
        });
        let store = Store::start(api.clone(), key.clone(), limit);
        stores.insert(key, Arc::downgrade(&store));
        store
    }

    /// Replaces each of the objects that a running watch has too with that one, so that its memory is not taken twice.
    pub fn share_memory(&self, api: &Api, kind: &Kind, objects: &mut [Arc<Object>]) {
        let stores = self.stores_where(|key| key.identity == api.identity && *key.kind == *kind);
        for object in objects {
            if let Some(cached) = stores.iter().find_map(|store| store.same_version(object)) {
                *object = cached;
            }
        }
    }

    /// Adds up how much is cached for each resource.
    pub fn add_sizes_to(&self, sizes: &mut BTreeMap<String, CacheSize>) {
        for store in self.stores_where(|_| true) {
            let size = store.size();
            let total = sizes.entry(store.key.kind.resource()).or_default();
            total.objects += size.objects;
            total.json_bytes += size.json_bytes;
        }
    }

    /// Call this before reading or writing an object, and [`PendingRequest::record_reply`] afterwards.
    pub fn before_request(&self, api: &Api, address: &Address) -> PendingRequest {
        let namespace = address.namespace.as_deref();
        let stores = self.stores_where(|key| {
            key.identity == api.identity
                && key.covers(&address.kind, namespace)
                && !key.is_parent_of_another_shard(namespace, &address.name)
        });
        let mut affected = Vec::new();
        for store in stores {
            affected.push(AffectedStore { cached: store.get(address), lists: store.completed_lists(), store });
        }
        PendingRequest { affected }
    }

    fn stores_where(&self, wanted: impl Fn(&WatchKey) -> bool) -> Vec<Arc<Store>> {
        let stores = self.stores.lock();
        stores.iter().filter(|(key, _)| wanted(key)).filter_map(|(_, store)| store.upgrade()).collect()
    }
}

/// A request about one object, whose reply will update every store that may contain the object.
pub struct PendingRequest {
    affected: Vec<AffectedStore>,
}

/// A store, and its state when the request was sent.
struct AffectedStore {
    store: Arc<Store>,
    cached: Option<Arc<Object>>,
    lists: ListCount,
}

impl PendingRequest {
    /// Puts the reply in the stores without waiting for their watches, which lag. A hook therefore never sees a cache
    /// that is older than what the API server has already told the host. `None` means that the object does not exist.
    pub fn record_reply(self, reply: Option<&Arc<Object>>) {
        for AffectedStore { store, cached, lists } in self.affected {
            match (reply, cached) {
                (Some(object), _) => store.record_reply(object, lists),
                (None, Some(cached)) => store.record_deletion(&cached),
                (None, None) => {}
            }
        }
    }
}
