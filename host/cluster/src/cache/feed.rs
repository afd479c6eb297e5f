//! Keeps a store filled, from kube's watcher.

use std::{
    borrow::Cow,
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use futures::{Stream, StreamExt};
use kube::{
    Resource,
    core::{DynamicResourceScope, ObjectMeta},
    runtime::watcher::{self, Event, watcher},
};
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::value::RawValue;
use tokio::{sync::oneshot, time};
use wasmcontroller_core::{
    k8s::{
        kind::{Address, Kind},
        object::Object,
    },
    marks, text,
};

use super::{Health, Origin, Store, View, WatchKey};
use crate::client::{Api, ApiError, PAGE_SIZE};

/// The server ends each watch after this long, so one that stays silent for longer has been stalled on the way.
const WATCH_SECONDS: u32 = 30;
/// The watcher puts no deadline on a list.
const LIST_PAGE_DEADLINE: Duration = Duration::from_secs(60);
/// Nothing says that a watch has started, so after one was refused, this long without an error must do.
const PROBATION: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

pub async fn run(api: Api, key: WatchKey, store: oneshot::Receiver<Weak<Store>>) {
    let Ok(store) = store.await else { return };
    let mut feed = Feed { key, store, origin: Origin::Start, pause: FIRST_PAUSE, watch_refused: false };
    loop {
        let (verb, error) = match feed.key.view {
            View::Metadata => feed.follow(events::<true>(&api, &feed.key)).await,
            View::Whole | View::Managed => feed.follow(events::<false>(&api, &feed.key)).await,
        };
        feed.watch_refused = verb == "watch";
        let place = feed.key.namespace.as_ref().map_or(String::new(), |namespace| format!(" in {namespace}"));
        let message = format!("cannot {verb} {}{place}: {error}", feed.key.kind.resource());
        tracing::debug!("{}", text::one_line(&message));
        feed.report(Health::Failing { message, forbidden: error.code() == Some(403) });
        time::sleep(feed.pause.mul_f64(rand::random_range(0.75..1.25))).await;
        feed.pause = (feed.pause * 2).min(LONGEST_PAUSE);
    }
}

fn events<const METADATA: bool>(
    api: &Api,
    key: &WatchKey,
) -> impl Stream<Item = watcher::Result<Event<Raw<METADATA>>>> + use<METADATA> {
    let api = match &key.namespace {
        Some(namespace) => kube::Api::namespaced_with(api.client.clone(), namespace, &key.kind),
        None => kube::Api::all_with(api.client.clone(), &key.kind),
    };
    let label_selector = (key.view == View::Managed).then(|| marks::MANAGED_BY_LABEL.to_owned());
    watcher(api, watcher::Config { label_selector, ..Default::default() }.timeout(WATCH_SECONDS).page_size(PAGE_SIZE))
}

struct Feed {
    key: WatchKey,
    store: Weak<Store>,
    origin: Origin,
    pause: Duration,
    watch_refused: bool,
}

impl Feed {
    /// Runs until a request fails, and returns its verb and the error. The next run starts from a new list.
    async fn follow<const METADATA: bool>(
        &mut self,
        events: impl Stream<Item = watcher::Result<Event<Raw<METADATA>>>>,
    ) -> (&'static str, ApiError) {
        let mut events = pin!(events);
        let (mut listing, mut on_probation) = (true, false);
        loop {
            let patience = if listing {
                LIST_PAGE_DEADLINE
            } else if on_probation {
                PROBATION
            } else {
                Duration::MAX
            };
            let event = match time::timeout(patience, events.next()).await {
                Ok(Some(Ok(event))) => Some(event),
                Ok(Some(Err(watcher::Error::InitialListFailed(error)))) => return ("list", error.into()),
                Ok(Some(Err(watcher::Error::WatchStartFailed(error)))) => return ("watch", error.into()),
                Ok(Some(Err(watcher::Error::WatchError(status)))) if status.code != 410 => {
                    return ("watch", ApiError::Refused(status));
                }
                Ok(Some(Err(error @ watcher::Error::NoResourceVersion))) => {
                    return ("watch", ApiError::NoAnswer(error.to_string()));
                }
                // The watcher resumes a broken connection, and lists again after a 410.
                Ok(Some(Err(_))) => {
                    time::sleep(FIRST_PAUSE).await;
                    continue;
                }
                Err(_) if !listing => None,
                Err(_) | Ok(None) => return ("list", ApiError::NoAnswer(format!("waited {LIST_PAGE_DEADLINE:?}"))),
            };
            listing = matches!(event, Some(Event::Init | Event::InitApply(_)));
            on_probation = self.watch_refused && matches!(event, Some(Event::InitDone));
            event.into_iter().for_each(|event| self.apply(event));
            if !listing && !on_probation {
                (self.pause, self.watch_refused) = (FIRST_PAUSE, false);
                self.report(Health::Synced);
            }
        }
    }

    fn apply<const METADATA: bool>(&mut self, event: Event<Raw<METADATA>>) {
        let Some(store) = self.store.upgrade() else { return };
        let parse = |raw: Raw<METADATA>| match Object::parse(&self.key.kind, raw.json.get()) {
            Ok(object) => Some(Arc::new(if METADATA { object.metadata_only() } else { object })),
            Err(error) => {
                tracing::warn!("passing over an unreadable {}: {error}", self.key.kind);
                None
            }
        };
        match event {
            Event::Init => store.change(self.origin, |contents| {
                contents.begin_list();
                None
            }),
            Event::InitApply(raw) | Event::Apply(raw) => {
                // Most events repeat the reply to a write of ours, and most of a second list repeats the first.
                let object = raw.cached_in(&store).or_else(|| parse(raw));
                store.change(self.origin, |contents| contents.watched(object?));
            }
            Event::Delete(raw) => {
                let object = parse(raw);
                store.change(self.origin, |contents| contents.watched_removal(&*object?));
            }
            Event::InitDone => {
                store.change(self.origin, |contents| contents.end_list());
                self.origin = Origin::Watch;
            }
        }
    }

    fn report(&self, health: Health) {
        if let Some(store) = self.store.upgrade() {
            store.health.send_if_modified(|known| std::mem::replace(known, health.clone()) != health);
        }
    }
}

/// An object left as text, with the little metadata that tells which version it is.
#[derive(Clone, Debug)]
struct Raw<const METADATA: bool> {
    json: Box<RawValue>,
    meta: ObjectMeta,
}

impl<'de, const METADATA: bool> Deserialize<'de> for Raw<METADATA> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Outline {
            metadata: Version,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Version {
            name: Option<String>,
            namespace: Option<String>,
            uid: Option<String>,
            resource_version: Option<String>,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Outline { metadata: Version { name, namespace, uid, resource_version } } =
            serde_json::from_str(json.get()).map_err(D::Error::custom)?;
        Ok(Self { json, meta: ObjectMeta { name, namespace, uid, resource_version, ..ObjectMeta::default() } })
    }
}

impl<const METADATA: bool> Raw<METADATA> {
    /// This very version, if the store has it.
    fn cached_in(&self, store: &Store) -> Option<Arc<Object>> {
        let ObjectMeta { name, namespace, uid, resource_version, .. } = &self.meta;
        let cached = store.get(&Address::new(&store.key.kind, namespace.as_deref(), name.as_ref()?))?;
        (cached.meta.resource_version == *resource_version.as_ref()? && cached.meta.uid == *uid.as_ref()?)
            .then_some(cached)
    }
}

impl<const METADATA: bool> Resource for Raw<METADATA> {
    type DynamicType = Arc<Kind>;
    type Scope = DynamicResourceScope;

    fn kind(kind: &Arc<Kind>) -> Cow<'_, str> {
        kind.kind.as_str().into()
    }

    fn group(kind: &Arc<Kind>) -> Cow<'_, str> {
        kind.group().into()
    }

    fn version(kind: &Arc<Kind>) -> Cow<'_, str> {
        kind.version().into()
    }

    fn plural(kind: &Arc<Kind>) -> Cow<'_, str> {
        kind.plural.as_str().into()
    }

    fn metadata_api() -> bool {
        METADATA
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
