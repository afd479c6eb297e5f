//! Lists and watches one kind to keep a store up to date, and starts again with backoff when that fails.
//!
//! After a watch that ended early or late, etcd may have been restored from a snapshot. The API server accepts a watch
//! from a resourceVersion of the lost history without complaint, and it would skip changes. So the kind is listed again.
//! kube's own watcher does not tell such an end from a timely one.
//!
//! A watch that only fails to start is tried again from the same resourceVersion, since lists would add to the load of
//! a server that is already in trouble.

use std::{
    fmt,
    ops::RangeInclusive,
    sync::{Arc, Weak},
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures::future::OptionFuture;
use kube::{
    api::{ListParams, WatchParams},
    core::{ListMeta, Request, Status},
};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{
    io::AsyncBufRead,
    sync::oneshot,
    time::{self, Instant},
};
use wasmcontroller_core::{
    k8s::{kind::Address, object::Object},
    marks,
    shard::Shard,
    text,
};

use super::{Health, Origin, Store, View, WatchKey, limit::CacheLimit};
use crate::client::{
    Api, ApiError, NoAnswer, PAGE_SIZE, Url,
    watch::{EventType, Metadata, WatchEvent, WatchStream},
};

/// The API server ends each watch after a time from this range. It is short, so that a stalled watch is soon noticed.
const WATCH_SECONDS: RangeInclusive<u32> = 24..=29;
/// The same for the first watch after a list. Lists come together, so this is wide enough to spread the restarts.
const FIRST_WATCH_SECONDS: RangeInclusive<u32> = 3..=29;
/// For how long a watch that fails to start is tried again, before its kind is listed again.
const RESUME_WITHIN: Duration = Duration::from_secs(60);
/// A watch that ends this much later than it should have has stalled, or the host was paused.
const WATCH_END_TOLERANCE: Duration = Duration::from_secs(5);
/// This includes the client's own retries, while the API server asks it to wait.
const WATCH_START_TIMEOUT: Duration = Duration::from_secs(30);
/// While a watch took longer than this to start, etcd may have been restored.
const SLOW_START: Duration = Duration::from_secs(1);
const LIST_PAGE_TIMEOUT: Duration = Duration::from_secs(60);
/// A tenant can make each object over a megabyte, so its pages are shorter.
const TENANTS_PAGE_SIZE: u32 = 25;
const OVER_LIMIT_PAUSE: Duration = Duration::from_secs(5);

/// A list and its watches that lasted this long were working, so their end is retried soon.
const BACKOFF_RESET_AFTER: Duration = Duration::from_secs(2);
const MIN_RETRY_DELAY: Duration = Duration::from_millis(250);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(8);
const RETRY_DELAYS: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(MIN_RETRY_DELAY).with_max_delay(MAX_RETRY_DELAY).without_max_times();

/// Runs until the store aborts it. The store owns this task, so it is built later and arrives through a channel.
pub async fn run(api: Api, key: WatchKey, limit: Option<Arc<CacheLimit>>, store: oneshot::Receiver<Weak<Store>>) {
    let Ok(store) = store.await else { return };
    let mut reflector = Reflector {
        api,
        key,
        limit,
        store,
        origin: Origin::InitialList,
        retry_delays: RETRY_DELAYS.build(),
        last_watch_failed: false,
    };
    loop {
        let started = Instant::now();
        if let Err(failure) = reflector.list_and_watch().await {
            reflector.record_failure(&failure);
        }
        if reflector.check_limit().is_err() {
            time::sleep(OVER_LIMIT_PAUSE).await;
        }
        if started.elapsed() > BACKOFF_RESET_AFTER {
            reflector.retry_delays = RETRY_DELAYS.build();
        }
        reflector.back_off().await;
    }
}

struct Reflector {
    api: Api,
    key: WatchKey,
    limit: Option<Arc<CacheLimit>>,
    store: Weak<Store>,
    /// What listeners are told about where the next change comes from.
    origin: Origin,
    retry_delays: ExponentialBackoff,
    last_watch_failed: bool,
}

impl Reflector {
    /// Runs until a request fails, or a watch ends in such a way that the kind must be listed again.
    async fn list_and_watch(&mut self) -> Result<(), Failure> {
        let mut version = self.list().await.map_err(|error| Failure { verb: Verb::List, error })?;
        // If the last watch failed, the store is healthy only once the next one has started.
        if !self.last_watch_failed {
            self.set_health(Health::Synced);
        }
        let mut seconds = FIRST_WATCH_SECONDS;
        while let Some(reached) = self.watch_with_retries(&version, seconds).await? {
            version = reached;
            seconds = WATCH_SECONDS;
        }
        Ok(())
    }

    /// Like [`Self::watch`], but a watch that fails to start is tried again for as long as that is safe.
    async fn watch_with_retries(
        &mut self,
        version: &str,
        seconds: RangeInclusive<u32>,
    ) -> Result<Option<String>, Failure> {
        let give_up_at = Instant::now() + RESUME_WITHIN;
        let mut server_may_have_restarted = false;
        loop {
            let attempt = async {
                if server_may_have_restarted && !self.has_reached(version).await.map_err(WatchError::Start)? {
                    return Ok(None);
                }
                self.watch(version.to_owned(), rand::random_range(seconds.clone())).await
            };
            let error = match attempt.await {
                Ok(reached) => return Ok(reached),
                Err(WatchError::Start(error)) if is_outage(&error) && Instant::now() < give_up_at => error,
                Err(WatchError::Start(error) | WatchError::Stream(error)) => {
                    return Err(Failure { verb: Verb::Watch, error });
                }
            };
            server_may_have_restarted |= error.code().is_none();
            self.record_failure(&Failure { verb: Verb::Watch, error });
            self.back_off().await;
        }
    }

    async fn back_off(&mut self) {
        // backon's own jitter cannot be limited, and adds up to the whole delay.
        let delay = self.retry_delays.next().unwrap_or(MAX_RETRY_DELAY);
        time::sleep(delay.mul_f64(rand::random_range(0.75..1.25))).await;
    }

    /// Replaces what the store has with a new list, and returns the resourceVersion of that.
    async fn list(&mut self) -> Result<String, ApiError> {
        self.with_store(Store::begin_list);
        let cache_limit = self.limit.clone();
        let limit = Some(if cache_limit.is_some() { TENANTS_PAGE_SIZE } else { PAGE_SIZE });
        let mut parameters = ListParams { label_selector: self.label_selector(), limit, ..Default::default() };
        loop {
            let _turn = OptionFuture::from(cache_limit.as_ref().map(|limit| limit.listing.lock())).await;
            let text = self.list_page(&parameters).await?;
            let page: Page<'_> = serde_json::from_str(&text)?;
            page.items.iter().flatten().try_for_each(|item| self.record_listed(item.get()))?;
            parameters.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if parameters.continue_token.is_none() {
                let version =
                    page.metadata.resource_version.filter(|it| !it.is_empty()).ok_or(NoAnswer::NoResourceVersion)?;
                self.with_store(|store| store.change(self.origin, |contents| contents.end_list()));
                self.origin = Origin::Watch;
                return self.check_limit().map(|()| version);
            }
        }
    }

    /// Runs one watch from `version`. Returns the resourceVersion to resume from, or `None` if resuming is not safe.
    async fn watch(&mut self, mut version: String, seconds: u32) -> Result<Option<String>, WatchError> {
        let requested_at = Instant::now();
        let events = match self.start_watch(&version, seconds).await {
            Err(error) if error.code() == Some(410) => return Ok(None),
            started => started.map_err(WatchError::Start)?,
        };
        let start_took = requested_at.elapsed();
        if start_took > SLOW_START && !self.has_reached(&version).await.map_err(WatchError::Start)? {
            return Ok(None);
        }
        self.last_watch_failed = false;
        self.set_health(Health::Synced);

        // The API server's timer started between the request and its answer. A longer gap is a pause of this host.
        let length = Duration::from_secs(seconds.into());
        let earliest_end = requested_at + length - Duration::from_secs(1);
        let overdue = requested_at + start_took.min(WATCH_START_TIMEOUT) + length + WATCH_END_TOLERANCE;
        match time::timeout_at(overdue, self.follow(WatchStream::new(events), &mut version)).await {
            Ok(Err(error)) if error.code() != Some(410) => Err(WatchError::Stream(error)),
            Ok(Ok(Ending::Closed)) if (earliest_end..overdue).contains(&Instant::now()) => {
                self.retry_delays = RETRY_DELAYS.build();
                Ok(Some(version))
            }
            _ => Ok(None),
        }
    }

    /// Puts each event in the store, and keeps `version` at that of the latest.
    async fn follow(
        &self,
        mut events: WatchStream<impl AsyncBufRead + Unpin>,
        version: &mut String,
    ) -> Result<Ending, ApiError> {
        loop {
            let event = match events.next().await {
                Ok(Some(event)) => event,
                Ok(None) => return Ok(Ending::Closed),
                Err(_) => return Ok(Ending::Broken),
            };
            match event.r#type {
                EventType::Added | EventType::Modified => {
                    self.record_object(&event.metadata, || event.object());
                    self.check_limit()?;
                }
                EventType::Deleted => self.record_deletion(&event),
                EventType::Bookmark => {}
                EventType::Error => {
                    return Err(ApiError::Refused(serde_json::from_str::<Box<Status>>(event.object())?));
                }
            }
            if event.metadata.resource_version.is_empty() {
                return Err(NoAnswer::NoResourceVersion.into());
            }
            event.metadata.resource_version.as_ref().clone_into(version);
        }
    }

    fn collection(&self) -> Request {
        Request::new(Url::collection(&self.key.kind, self.key.namespace.as_deref()).as_str())
    }

    /// Returns the body, which has the events.
    async fn start_watch(&self, version: &str, seconds: u32) -> Result<impl AsyncBufRead + Unpin + use<>, ApiError> {
        let parameters =
            WatchParams { label_selector: self.label_selector(), timeout: Some(seconds), ..Default::default() };
        let request = match self.key.view {
            View::Metadata => self.collection().watch_metadata(&parameters, version),
            View::Whole | View::Managed => self.collection().watch(&parameters, version),
        };
        let events = self.api.client.request_stream(request.map_err(kube::Error::BuildRequest)?);
        Ok(time::timeout(WATCH_START_TIMEOUT, events).await.map_err(|_| NoAnswer::TimedOut(WATCH_START_TIMEOUT))??)
    }

    /// Returns the JSON of a [`Page`].
    async fn list_page(&self, parameters: &ListParams) -> Result<String, ApiError> {
        let request = match self.key.view {
            View::Metadata => self.collection().list_metadata(parameters),
            View::Whole | View::Managed => self.collection().list(parameters),
        };
        let page = self.api.client.request_text(request.map_err(kube::Error::BuildRequest)?);
        Ok(time::timeout(LIST_PAGE_TIMEOUT, page).await.map_err(|_| NoAnswer::TimedOut(LIST_PAGE_TIMEOUT))??)
    }

    /// Whether the cluster's history is at least as long as `version` says. After a restore of etcd it is shorter.
    async fn has_reached(&self, version: &str) -> Result<bool, ApiError> {
        let text = self.list_page(&ListParams::default().limit(1)).await?;
        let current = serde_json::from_str::<Page<'_>>(&text)?.metadata.resource_version;
        let numbers = (current.unwrap_or_default().parse::<u64>(), version.parse::<u64>());
        Ok(matches!(numbers, (Ok(current), Ok(version)) if current >= version))
    }

    fn check_limit(&self) -> Result<(), ApiError> {
        let is_over = self.limit.is_some() && self.store.upgrade().is_some_and(|store| store.is_over_limit());
        if is_over { Err(ApiError::over_tenants_limit()) } else { Ok(()) }
    }

    fn label_selector(&self) -> Option<String> {
        let of_children = || self.key.shard().map_or(marks::MANAGED_BY_LABEL.to_owned(), Shard::children_selector);
        (self.key.view == View::Managed).then(of_children)
    }

    fn record_listed(&self, json: &str) -> serde_json::Result<()> {
        self.record_object(&Metadata::of(json)?, || json);
        Ok(())
    }

    fn record_object<'a>(&self, metadata: &Metadata<'_>, json: impl FnOnce() -> &'a str) {
        let Metadata { namespace, name, uid, resource_version } = metadata;
        let address = Address::new(&self.key.kind, Some(namespace), name);
        if self.key.is_parent_of_another_shard(address.namespace.as_deref(), name) {
            return;
        }
        let is_same_version = |cached: &Arc<Object>| {
            !resource_version.is_empty() && cached.meta.resource_version == *resource_version && cached.meta.uid == *uid
        };
        self.with_store(|store| {
            // Most events repeat the reply to one of the host's writes, and most of a relist repeats the last list.
            if let Some(object) = store.get(&address).filter(is_same_version).or_else(|| self.parse(json())) {
                store.change(self.origin, |contents| contents.watch_applied(object));
            }
        });
    }

    fn record_deletion(&self, event: &WatchEvent<'_>) {
        if let Some(object) = self.parse(event.object()) {
            self.with_store(|store| store.change(self.origin, |contents| contents.watch_deleted(&object)));
        }
    }

    fn parse(&self, json: &str) -> Option<Arc<Object>> {
        match Object::parse(&self.key.kind, json) {
            Ok(object) if self.key.view == View::Metadata => Some(Arc::new(object.metadata_only())),
            Ok(object) => Some(Arc::new(object)),
            Err(error) => {
                tracing::warn!("passing over an unreadable {}: {error}", self.key.kind);
                None
            }
        }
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
        self.with_store(|store| store.set_health(health));
    }

    fn with_store(&self, action: impl FnOnce(&Store)) {
        if let Some(store) = self.store.upgrade() {
            action(&store);
        }
    }
}

/// Whether the API server is unreachable, overloaded or failing, as opposed to refusing this request for good.
fn is_outage(error: &ApiError) -> bool {
    matches!(error.code(), None | Some(401 | 429 | 500..))
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: ListMeta,
    /// Some kinds leave this out of an empty list.
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

/// How a watch's stream ended, if it reported no error.
enum Ending {
    Closed,
    /// The connection was lost, or a line was not an event.
    Broken,
}

enum WatchError {
    /// No event has come, so the cache is still at the resourceVersion that the watch asked for.
    Start(ApiError),
    Stream(ApiError),
}

/// A failed request that makes the store unhealthy.
struct Failure {
    verb: Verb,
    error: ApiError,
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
