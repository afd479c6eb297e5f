//! One watch's cache, with its health and the listeners that are told of each change.

use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use tokio::sync::{oneshot, watch};
use tokio_util::task::AbortOnDropHandle;
use wasmcontroller_core::k8s::{
    kind::Address,
    object::Object,
    reader::{Query, json_bytes},
};

use super::{
    WatchKey,
    contents::{CacheSize, Contents, Delta, ListCount},
    limit::{CacheLimit, Usage},
    reflector,
};
use crate::client::{Api, ApiError};

/// When more objects than this must be fetched, one list is cheaper than a get for each.
const MAX_SINGLE_FETCHES: usize = 8;

pub struct Store {
    pub key: WatchKey,
    api: Api,
    contents: Mutex<Contents>,
    listeners: RwLock<Vec<Weak<Listener>>>,
    health: watch::Sender<Health>,
    /// Held while whole objects are listed. Many parents often ask for the same, and one list then serves them all.
    listing: tokio::sync::Mutex<()>,
    _reflector: AbortOnDropHandle<()>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    /// The first list is not complete yet.
    Starting,
    Synced,
    /// A list or watch failed, and is being retried.
    Failing {
        message: String,
        /// The API server answered 403.
        forbidden: bool,
    },
}

/// A change to one cached object. `old` is `None` if it was added, and `new` is `None` if it was removed.
pub struct Update<'a> {
    pub old: Option<&'a Object>,
    pub new: Option<&'a Object>,
    pub origin: Origin,
}

impl Update<'_> {
    /// The old and the new version, as far as they exist.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.old.into_iter().chain(self.new)
    }
}

/// How the store learnt of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The store's first list. The object is new to the cache, but need not have changed in the cluster.
    InitialList,
    /// A watch event, or a later list.
    Watch,
    /// The reply to one of the host's own requests.
    Reply,
}

type Listener = dyn Fn(&Update<'_>) + Send + Sync;

/// Dropping this removes the listener from its store.
pub struct Listening {
    _listener: Arc<Listener>,
}

impl Store {
    pub(super) fn start(api: Api, key: WatchKey, limit: Option<Arc<CacheLimit>>) -> Arc<Self> {
        let (store_sender, store_receiver) = oneshot::channel();
        let reflector = reflector::run(api.clone(), key.clone(), limit.clone(), store_receiver);
        let store = Arc::new(Self {
            contents: Mutex::new(Contents::new(key.view).in_shard(key.shard()).counted_in(limit.map(Usage::of))),
            key,
            api,
            listeners: RwLock::default(),
            health: watch::Sender::new(Health::Starting),
            listing: tokio::sync::Mutex::default(),
            _reflector: AbortOnDropHandle::new(tokio::spawn(reflector)),
        });
        let _ = store_sender.send(Arc::downgrade(&store));
        store
    }

    pub fn health(&self) -> watch::Receiver<Health> {
        self.health.subscribe()
    }

    /// Calls `listener` for each later change. It runs on the task that made the change, so it must be quick.
    pub fn listen(&self, listener: impl Fn(&Update<'_>) + Send + Sync + 'static) -> Listening {
        let listener: Arc<Listener> = Arc::new(listener);
        let mut listeners = self.listeners.write();
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(Arc::downgrade(&listener));
        Listening { _listener: listener }
    }

    /// The cached object. In a metadata-only store, it has only its metadata.
    pub fn get(&self, address: &Address) -> Option<Arc<Object>> {
        self.contents.lock().get(address).cloned()
    }

    /// The cached objects that are `wanted`. In a metadata-only store, they have only their metadata.
    pub fn filter(&self, wanted: impl Fn(&Object) -> bool) -> Vec<Arc<Object>> {
        self.contents.lock().in_namespace(None).filter(|object| wanted(object)).cloned().collect()
    }

    /// The objects that have this rule's label and name this parent in their annotation.
    pub fn children_of(&self, rule: &str, parent: &Address) -> Vec<Arc<Object>> {
        self.contents.lock().children_of(rule, parent)
    }

    /// The whole object. It is fetched from the API server if only its metadata is cached.
    pub async fn whole(&self, address: &Address) -> Result<Option<Arc<Object>>, ApiError> {
        let Some(cached) = self.get(address) else { return Ok(None) };
        if let Some(whole) = self.contents.lock().whole(address) {
            return Ok(Some(whole));
        }
        let lists_before = self.completed_lists();
        let fetched = self.api.get(address).await?;
        match &fetched {
            Some(object) => self.record_reply(object, lists_before),
            None => self.record_deletion(&cached),
        }
        Ok(fetched)
    }

    /// The whole objects that match the query, or `None` if their JSON is over `max_bytes`.
    ///
    /// Those of which only the metadata is cached are fetched.
    pub async fn whole_matching(&self, query: &Query, max_bytes: usize) -> Result<Option<Vec<Arc<Object>>>, ApiError> {
        let needs_list = |matches: &[(Address, Option<Arc<Object>>)]| {
            matches.iter().filter(|(_, whole)| whole.is_none()).count() > MAX_SINGLE_FETCHES
        };
        let mut matches = self.cached_matches(query);
        if needs_list(&matches) {
            let _listing = self.listing.lock().await;
            matches = self.cached_matches(query);
            if needs_list(&matches) {
                return self.fetch_by_list(query, max_bytes).await;
            }
        }
        let mut objects = Vec::with_capacity(matches.len());
        for (address, cached) in matches {
            match cached {
                Some(whole) => objects.push(whole),
                // The fetched object may be newer than its cached metadata, and no longer match.
                None => objects.extend(self.whole(&address).await?.filter(|object| query.matches(object))),
            }
        }
        Ok(Some(objects).filter(|objects| json_bytes(objects) <= max_bytes))
    }

    /// The address of each match, with the whole object if that is cached.
    fn cached_matches(&self, query: &Query) -> Vec<(Address, Option<Arc<Object>>)> {
        let contents = self.contents.lock();
        let matches = contents.in_namespace(query.namespace.as_deref()).filter(|object| query.matches(object));
        matches.map(|object| (object.address.clone(), contents.whole(&object.address))).collect()
    }

    async fn fetch_by_list(&self, query: &Query, max_bytes: usize) -> Result<Option<Vec<Arc<Object>>>, ApiError> {
        let lists_before = self.completed_lists();
        let Some(listed) = self.api.pages_of(query).all_within(max_bytes).await? else { return Ok(None) };
        for object in &listed {
            self.record_reply(object, lists_before);
        }
        let mut objects = Vec::new();
        for object in listed {
            // The cached copy is preferred, so that all readers of one version share its memory.
            let object = self.contents.lock().whole(&object.address).unwrap_or(object);
            if query.matches(&object) {
                objects.push(object);
            }
        }
        Ok(Some(objects))
    }

    /// The cached object, if it is whole and is this very version.
    pub(super) fn same_version(&self, object: &Object) -> Option<Arc<Object>> {
        self.contents.lock().whole(&object.address).filter(|cached| cached.json().get() == object.json().get())
    }

    pub(super) fn size(&self) -> CacheSize {
        self.contents.lock().size()
    }

    /// Receivers are woken only if the health differs from before.
    pub(super) fn set_health(&self, health: Health) {
        self.health.send_if_modified(|current| {
            let differs = *current != health;
            *current = health;
            differs
        });
    }

    pub(super) fn is_over_limit(&self) -> bool {
        self.contents.lock().is_over_limit()
    }

    pub(super) fn begin_list(&self) {
        self.contents.lock().begin_list();
    }

    pub(super) fn completed_lists(&self) -> ListCount {
        self.contents.lock().completed_lists()
    }

    /// Caches an object that the API server returned. `lists_before` was taken when the request was sent.
    pub(super) fn record_reply(&self, object: &Arc<Object>, lists_before: ListCount) {
        let mut contents = self.contents.lock();
        if contents.is_missing_from_later_list(object, lists_before) {
            drop(contents);
            // The object may be gone. Listeners are told of a deletion, so that a child's parent reads it again.
            self.notify(Origin::Watch, &Delta::removed(object.clone()));
        } else if let Some(delta) = contents.record_reply(object) {
            drop(contents);
            self.notify(Origin::Reply, &delta);
        }
    }

    /// Removes an object that the API server has said no longer exists.
    pub(super) fn record_deletion(&self, object: &Object) {
        self.change(Origin::Reply, |contents| contents.record_deletion(object));
    }

    /// Edits the cache, and then tells the listeners. The cache is unlocked by then, so they may read it.
    pub(super) fn change<T: IntoIterator<Item = Delta>>(&self, origin: Origin, edit: impl FnOnce(&mut Contents) -> T) {
        let deltas = edit(&mut self.contents.lock());
        for delta in deltas {
            self.notify(origin, &delta);
        }
    }

    fn notify(&self, origin: Origin, delta: &Delta) {
        let update = Update { old: delta.old.as_deref(), new: delta.new.as_deref(), origin };
        let listeners: Vec<Arc<Listener>> = self.listeners.read().iter().filter_map(Weak::upgrade).collect();
        for listener in listeners {
            listener(&update);
        }
    }
}
