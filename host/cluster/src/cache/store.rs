//! One watch's cache, and those who listen to it.

use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use wasmcontroller_core::k8s::{kind::Address, object::Object, reader::Query};

use super::{
    WatchKey,
    contents::{Contents, Transition},
    feed,
};
use crate::client::{Api, ApiError, Detail};

/// With more objects than this to fetch, one list is cheaper than getting each.
const MOST_SINGLE_FETCHES: usize = 8;

pub struct Store {
    pub key: WatchKey,
    api: Api,
    contents: Mutex<Contents>,
    listeners: RwLock<Vec<Weak<Listener>>>,
    pub(super) health: watch::Sender<Health>,
    _feed: AbortOnDropHandle<()>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Starting,
    Synced,
    /// It keeps trying.
    Failing {
        message: String,
        forbidden: bool,
    },
}

pub struct Update<'a> {
    pub old: Option<&'a Object>,
    pub new: Option<&'a Object>,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The first list: the object is new only to us.
    Start,
    Watch,
    /// The reply to a request of the host's.
    Reply,
}

/// When a request was made, as far as its reply's worth depends on that.
#[derive(Clone, Copy)]
pub(super) struct Moment(u64);

type Listener = dyn Fn(&Update<'_>) + Send + Sync;

/// The listener is called until this is dropped.
pub struct Listening {
    _listener: Arc<Listener>,
}

impl Update<'_> {
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.old.into_iter().chain(self.new)
    }
}

impl Store {
    pub(super) fn start(api: Api, key: WatchKey) -> Arc<Self> {
        let (built, store) = tokio::sync::oneshot::channel();
        let feed = feed::run(api.clone(), key.clone(), store);
        let store = Arc::new(Self {
            contents: Mutex::new(Contents::new(key.view)),
            key,
            api,
            listeners: RwLock::default(),
            health: watch::Sender::new(Health::Starting),
            _feed: AbortOnDropHandle::new(tokio::spawn(feed)),
        });
        let _ = built.send(Arc::downgrade(&store));
        store
    }

    pub fn health(&self) -> watch::Receiver<Health> {
        self.health.subscribe()
    }

    /// The listener runs on the watch's task, so it must be quick.
    pub fn listen(&self, listener: impl Fn(&Update<'_>) + Send + Sync + 'static) -> Listening {
        let listener: Arc<Listener> = Arc::new(listener);
        let mut listeners = self.listeners.write();
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(Arc::downgrade(&listener));
        Listening { _listener: listener }
    }

    /// In a view of metadata, this has no body.
    pub fn get(&self, address: &Address) -> Option<Arc<Object>> {
        self.contents.lock().get(address).cloned()
    }

    /// In a view of metadata, these have no bodies.
    pub fn filter(&self, wanted: impl Fn(&Object) -> bool) -> Vec<Arc<Object>> {
        self.contents.lock().in_namespace(None).filter(|object| wanted(object)).cloned().collect()
    }

    /// Objects, and bytes of JSON.
    pub(super) fn size(&self) -> (usize, usize) {
        self.contents.lock().size()
    }

    /// The objects that have the rule's label and name this parent.
    pub fn children_of(&self, rule: &str, parent: &Address) -> Vec<Arc<Object>> {
        self.contents.lock().children_of(rule, parent)
    }

    pub async fn whole(&self, address: &Address) -> Result<Option<Arc<Object>>, ApiError> {
        let Some(cached) = self.get(address) else { return Ok(None) };
        if let Some(whole) = self.contents.lock().whole(address) {
            return Ok(Some(whole));
        }
        let asked = self.moment();
        let fetched = self.api.get(address).await?;
        match &fetched {
            Some(object) => self.lay_over(object, asked),
            None => self.bury(&cached),
        }
        Ok(fetched)
    }

    pub async fn whole_matching(&self, query: &Query) -> Result<Vec<Arc<Object>>, ApiError> {
        let matches: Vec<(Address, Option<Arc<Object>>)> = {
            let contents = self.contents.lock();
            let matches = contents.in_namespace(query.namespace.as_deref()).filter(|object| query.matches(object));
            matches.map(|object| (object.address.clone(), contents.whole(&object.address))).collect()
        };
        if matches.iter().filter(|(_, whole)| whole.is_none()).count() > MOST_SINGLE_FETCHES {
            let asked = self.moment();
            let listed = self
                .api
                .list(&query.kind, query.namespace.as_deref(), &query.selector.to_string(), Detail::Whole)
                .await?;
            listed.iter().for_each(|object| self.lay_over(object, asked));
            // Readers of the same version share one copy.
            let shared = |object: Arc<Object>| self.contents.lock().whole(&object.address).unwrap_or(object);
            return Ok(listed.into_iter().map(shared).filter(|object| query.matches(object)).collect());
        }
        let mut objects = Vec::with_capacity(matches.len());
        for (address, whole) in matches {
            objects.extend(if whole.is_some() {
                whole
            } else {
                self.whole(&address).await?.filter(|object| query.matches(object))
            });
        }
        Ok(objects)
    }

    pub(super) fn moment(&self) -> Moment {
        Moment(self.contents.lock().lists_ended())
    }

    pub(super) fn lay_over(&self, object: &Arc<Object>, asked: Moment) {
        let mut overtaken = false;
        self.change(Origin::Reply, |contents| {
            overtaken = contents.has_overtaken(object, asked.0);
            if overtaken { None } else { contents.lay_over(object) }
        });
        if overtaken {
            // Listeners hear what the list would have told them, so that a child's parent reads it again.
            self.change(Origin::Watch, |_| Some((Some(object.clone()), None)));
        }
    }

    pub(super) fn bury(&self, object: &Object) {
        self.change(Origin::Reply, |contents| contents.bury(object));
    }

    /// Listeners hear of a change after it is in the cache, and with the cache unlocked.
    pub(super) fn change<T: IntoIterator<Item = Transition>>(
        &self,
        origin: Origin,
        edit: impl FnOnce(&mut Contents) -> T,
    ) {
        let transitions = edit(&mut self.contents.lock());
        for (old, new) in transitions {
            let update = Update { old: old.as_deref(), new: new.as_deref(), origin };
            let listeners: Vec<Arc<Listener>> = self.listeners.read().iter().filter_map(Weak::upgrade).collect();
            listeners.iter().for_each(|listener| listener(&update));
        }
    }
}
