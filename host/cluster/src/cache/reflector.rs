//! Lists and watches one kind to keep a store up to date, and starts again with backoff when that fails.

use std::{
    fmt,
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures::{Stream, StreamExt};
use kube::runtime::watcher::{self, Event, watcher};
use tokio::{sync::oneshot, time};
use wasmcontroller_core::{
    k8s::{kind::Address, object::Object},
    marks, text,
};

use super::{Health, Origin, Store, View, WatchKey, raw_object::RawObject};
use crate::client::{Api, ApiError, NoAnswer, PAGE_SIZE};

/// The API server ends each watch after this long. A connection that stays silent for longer is known to have stalled.
const WATCH_TIMEOUT_SECONDS: u32 = 30;
/// kube's watcher has no timeout of its own for a list.
const LIST_PAGE_TIMEOUT: Duration = Duration::from_secs(60);
/// The watcher does not report that a watch has started. After a watch has failed, the next one counts as working once
/// it has delivered an event, or has gone this long without an error.
const WATCH_CONFIRMED_AFTER: Duration = Duration::from_secs(1);

const MIN_RETRY_DELAY: Duration = Duration::from_millis(250);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(8);
const RETRY_DELAYS: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(MIN_RETRY_DELAY).with_max_delay(MAX_RETRY_DELAY).without_max_times();

/// Runs until the store aborts it. The store owns this task, so it is built later and arrives through a channel.
pub async fn run(api: Api, key: WatchKey, store: oneshot::Receiver<Weak<Store>>) {
    let Ok(store) = store.await else { return };
    let mut reflector = Reflector {
        api,
        key,
        store,
        origin: Origin::InitialList,
        retry_delays: RETRY_DELAYS.build(),
        last_watch_failed: false,
    };
    loop {
        let failure = match reflector.key.view {
            View::Metadata => reflector.list_and_watch::<true>().await,
            View::Whole | View::Managed => reflector.list_and_watch::<false>().await,
        };
        reflector.record_failure(&failure);
        // backon's own jitter cannot be limited, and adds up to the whole delay.
        let delay = reflector.retry_delays.next().unwrap_or(MAX_RETRY_DELAY);
        time::sleep(delay.mul_f64(rand::random_range(0.75..1.25))).await;
    }
}

struct Reflector {
    api: Api,
    key: WatchKey,
    store: Weak<Store>,
    /// What listeners are told about where the next change comes from.
    origin: Origin,
    retry_delays: ExponentialBackoff,
    last_watch_failed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Listing,
    /// The list is complete, but the previous watch failed, so the store is not yet reported as synced.
    ConfirmingWatch,
    Watching,
}

impl Phase {
    /// How long to wait for the next event.
    fn timeout(self) -> Duration {
        match self {
            Self::Listing => LIST_PAGE_TIMEOUT,
            Self::ConfirmingWatch => WATCH_CONFIRMED_AFTER,
            Self::Watching => Duration::MAX,
        }
    }
}

impl Reflector {
    /// Runs until a request fails. Each call starts with a new list.
    async fn list_and_watch<const METADATA_ONLY: bool>(&mut self) -> Failure {
        let mut events = pin!(watch_events::<METADATA_ONLY>(&self.api, &self.key));
        let mut phase = Phase::Listing;
        loop {
            match time::timeout(phase.timeout(), events.next()).await {
                Ok(Some(Ok(event))) => {
                    phase = match event {
                        Event::Init | Event::InitApply(_) => Phase::Listing,
                        Event::InitDone if self.last_watch_failed => Phase::ConfirmingWatch,
                        Event::InitDone | Event::Apply(_) | Event::Delete(_) => Phase::Watching,
                    };
                    self.apply(event);
                }
                Ok(Some(Err(error))) => {
                    if let Some(failure) = Failure::from_watcher(error) {
                        return failure;
                    }
                    time::sleep(MIN_RETRY_DELAY).await;
                    continue;
                }
                Err(_timed_out) if phase != Phase::Listing => phase = Phase::Watching,
                Err(_) | Ok(None) => {
                    return Failure { verb: Verb::List, error: NoAnswer::TimedOut(LIST_PAGE_TIMEOUT).into() };
                }
            }
            if phase == Phase::Watching {
                self.record_success();
            }
        }
    }

    fn apply<const METADATA_ONLY: bool>(&mut self, event: Event<RawObject<METADATA_ONLY>>) {
        let Some(store) = self.store.upgrade() else { return };
        match event {
            Event::Init => store.begin_list(),
            Event::InitApply(raw) | Event::Apply(raw) => {
                // Most events repeat the reply to one of the host's writes, and most of a relist repeats the last list.
                if let Some(object) = same_version_in(&store, &raw).or_else(|| self.parse(&raw)) {
                    store.change(self.origin, |contents| contents.watch_applied(object));
                }
            }
            Event::Delete(raw) => {
                if let Some(object) = self.parse(&raw) {
                    store.change(self.origin, |contents| contents.watch_deleted(&object));
                }
            }
            Event::InitDone => {
                store.change(self.origin, |contents| contents.end_list());
                self.origin = Origin::Watch;
            }
        }
    }

    fn parse<const METADATA_ONLY: bool>(&self, raw: &RawObject<METADATA_ONLY>) -> Option<Arc<Object>> {
        match Object::parse(&self.key.kind, raw.json.get()) {
            Ok(object) if METADATA_ONLY => Some(Arc::new(object.metadata_only())),
            Ok(object) => Some(Arc::new(object)),
            Err(error) => {
                tracing::warn!("passing over an unreadable {}: {error}", self.key.kind);
                None
            }
        }
    }

    fn record_success(&mut self) {
        self.retry_delays = RETRY_DELAYS.build();
        self.last_watch_failed = false;
        self.set_health(Health::Synced);
    }

    fn record_failure(&mut self, Failure { verb, error }: &Failure) {
        self.last_watch_failed = *verb == Verb::Watch;
        let resource = self.key.kind.resource();
        let message = match &self.key.namespace {
            Some(namespace) => format!("cannot {verb} {resource} in {namespace}: {error}"),
            None => format!("cannot {verb} {resource}: {error}"),
        };
        tracing::debug!("{}", text::one_line(&message));
        self.set_health(Health::Failing { message, forbidden: error.code() == Some(403) });
    }

    fn set_health(&self, health: Health) {
        if let Some(store) = self.store.upgrade() {
            store.set_health(health);
        }
    }
}

fn watch_events<const METADATA_ONLY: bool>(
    api: &Api,
    key: &WatchKey,
) -> impl Stream<Item = watcher::Result<Event<RawObject<METADATA_ONLY>>>> + use<METADATA_ONLY> {
    let api = match &key.namespace {
        Some(namespace) => kube::Api::namespaced_with(api.client.clone(), namespace, &key.kind),
        None => kube::Api::all_with(api.client.clone(), &key.kind),
    };
    let label_selector = (key.view == View::Managed).then(|| marks::MANAGED_BY_LABEL.to_owned());
    let config = watcher::Config { label_selector, ..Default::default() };
    watcher(api, config.timeout(WATCH_TIMEOUT_SECONDS).page_size(PAGE_SIZE))
}

/// The cached object, if it has the same uid and resourceVersion as `raw`.
fn same_version_in<const METADATA_ONLY: bool>(store: &Store, raw: &RawObject<METADATA_ONLY>) -> Option<Arc<Object>> {
    let address = Address::new(&store.key.kind, raw.meta.namespace.as_deref(), raw.meta.name.as_ref()?);
    let (uid, resource_version) = (raw.meta.uid.as_ref()?, raw.meta.resource_version.as_ref()?);
    store.get(&address).filter(|cached| cached.meta.uid == *uid && cached.meta.resource_version == *resource_version)
}

/// A failed request that makes the store unhealthy.
struct Failure {
    verb: Verb,
    error: ApiError,
}

impl Failure {
    /// `None` if the watcher recovers by itself: it resumes a broken connection, and lists again after a 410 Gone.
    fn from_watcher(error: watcher::Error) -> Option<Self> {
        let (verb, error) = match error {
            watcher::Error::InitialListFailed(error) => (Verb::List, error.into()),
            watcher::Error::WatchStartFailed(error) => (Verb::Watch, error.into()),
            watcher::Error::WatchError(status) if status.code != 410 => (Verb::Watch, ApiError::Refused(status)),
            watcher::Error::NoResourceVersion => (Verb::Watch, NoAnswer::Watcher(Arc::new(error)).into()),
            _ => return None,
        };
        Some(Self { verb, error })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Verb {
    List,
    Watch,
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::List => "list",
            Self::Watch => "watch",
        })
    }
}
