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
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures::{StreamExt, future::OptionFuture};
use kube::{
    api::{ListParams, WatchEvent, WatchParams},
    core::ListMeta,
};
use serde::Deserialize;
use tokio::{
    sync::oneshot,
    time::{self, Instant},
};
use wasmcontroller_core::{
    k8s::{kind::Address, object::Object},
    marks,
    shard::Shard,
    text,
};

use super::{Health, Origin, Store, View, WatchKey, limit::CacheLimit, raw_object::RawObject};
use crate::client::{Api, ApiError, NoAnswer, PAGE_SIZE};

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
        let ended = match reflector.key.view {
            View::Metadata => reflector.list_and_watch::<true>().await,
            View::Whole | View::Managed => reflector.list_and_watch::<false>().await,
        };
        if let Err(failure) = ended {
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
    async fn list_and_watch<const METADATA_ONLY: bool>(&mut self) -> Result<(), Failure> {
        let api: kube::Api<RawObject<METADATA_ONLY>> = match &self.key.namespace {
            Some(namespace) => kube::Api::namespaced_with(self.api.client.clone(), namespace, &self.key.kind),
            None => kube::Api::all_with(self.api.client.clone(), &self.key.kind),
        };
        let mut version = self.list(&api).await.map_err(|error| Failure { verb: Verb::List, error })?;
        // If the last watch failed, the store is healthy only once the next one has started.
        if !self.last_watch_failed {
            self.set_health(Health::Synced);
        }
        let mut seconds = FIRST_WATCH_SECONDS;
        while let Some(reached) = self.watch_with_retries(&api, &version, seconds).await? {
            version = reached;
            seconds = WATCH_SECONDS;
        }
        Ok(())
    }

    /// Like [`Self::watch`], but a watch that fails to start is tried again for as long as that is safe.
    async fn watch_with_retries<const METADATA_ONLY: bool>(
        &mut self,
        api: &kube::Api<RawObject<METADATA_ONLY>>,
        version: &str,
        seconds: RangeInclusive<u32>,
    ) -> Result<Option<String>, Failure> {
        let give_up_at = Instant::now() + RESUME_WITHIN;
        let mut server_may_have_restarted = false;
        loop {
            let attempt = async {
                if server_may_have_restarted && !has_reached(api, version).await.map_err(WatchError::Start)? {
                    return Ok(None);
                }
                self.watch(api, version.to_owned(), rand::random_range(seconds.clone())).await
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
    async fn list<const METADATA_ONLY: bool>(
        &mut self,
        api: &kube::Api<RawObject<METADATA_ONLY>>,
    ) -> Result<String, ApiError> {
        self.with_store(Store::begin_list);
        let cache_limit = self.limit.clone();
        let limit = Some(if cache_limit.is_some() { TENANTS_PAGE_SIZE } else { PAGE_SIZE });
        let mut parameters = ListParams { label_selector: self.label_selector(), limit, ..Default::default() };
        loop {
            let _turn = OptionFuture::from(cache_limit.as_ref().map(|limit| limit.listing.lock())).await;
            let page = list_page(api, &parameters).await?;
            page.items.iter().flatten().for_each(|raw| self.record_object(raw));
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
    async fn watch<const METADATA_ONLY: bool>(
        &mut self,
        api: &kube::Api<RawObject<METADATA_ONLY>>,
        mut version: String,
        seconds: u32,
    ) -> Result<Option<String>, WatchError> {
        let parameters =
            WatchParams { label_selector: self.label_selector(), timeout: Some(seconds), ..Default::default() };

        let requested_at = Instant::now();
        let started = time::timeout(WATCH_START_TIMEOUT, api.watch(&parameters, &version)).await;
        let started = started.map_err(|_| WatchError::Start(NoAnswer::TimedOut(WATCH_START_TIMEOUT).into()))?;
        if matches!(&started, Err(kube::Error::Api(status)) if status.code == 410) {
            return Ok(None);
        }
        let mut events = pin!(started.map_err(|error| WatchError::Start(error.into()))?);
        let start_took = requested_at.elapsed();
        if start_took > SLOW_START && !has_reached(api, &version).await.map_err(WatchError::Start)? {
            return Ok(None);
        }
        self.last_watch_failed = false;
        self.set_health(Health::Synced);

        // The API server's timer started between the request and its answer. A longer gap is a pause of this host.
        let length = Duration::from_secs(seconds.into());
        let earliest_end = requested_at + length - Duration::from_secs(1);
        let overdue = requested_at + start_took.min(WATCH_START_TIMEOUT) + length + WATCH_END_TOLERANCE;
        while let Ok(event) = time::timeout_at(overdue, events.next()).await {
            let raw = match event {
                None => {
                    let on_time = (earliest_end..overdue).contains(&Instant::now());
                    if on_time {
                        self.retry_delays = RETRY_DELAYS.build();
                    }
                    return Ok(on_time.then_some(version));
                }
                Some(Err(_)) => return Ok(None),
                Some(Ok(WatchEvent::Error(status))) if status.code == 410 => return Ok(None),
                Some(Ok(WatchEvent::Error(status))) => return Err(WatchError::Stream(ApiError::Refused(status))),
                Some(Ok(WatchEvent::Bookmark(bookmark))) => {
                    version = bookmark.metadata.resource_version;
                    continue;
                }
                Some(Ok(WatchEvent::Added(raw) | WatchEvent::Modified(raw))) => {
                    self.record_object(&raw);
                    self.check_limit().map_err(WatchError::Stream)?;
                    raw
                }
                Some(Ok(WatchEvent::Deleted(raw))) => {
                    self.record_deletion(&raw);
                    raw
                }
            };
            version = raw.meta.resource_version.ok_or(WatchError::Stream(NoAnswer::NoResourceVersion.into()))?;
        }
        Ok(None)
    }

    fn check_limit(&self) -> Result<(), ApiError> {
        let is_over = self.limit.is_some() && self.store.upgrade().is_some_and(|store| store.is_over_limit());
        if is_over { Err(ApiError::over_tenants_limit()) } else { Ok(()) }
    }

    fn label_selector(&self) -> Option<String> {
        let of_children = || self.key.shard().map_or(marks::MANAGED_BY_LABEL.to_owned(), Shard::children_selector);
        (self.key.view == View::Managed).then(of_children)
    }

    fn record_object<const METADATA_ONLY: bool>(&self, raw: &RawObject<METADATA_ONLY>) {
        if self.key.is_parent_of_another_shard(raw.meta.namespace.as_deref(), raw.meta.name.as_deref().unwrap_or("")) {
            return;
        }
        self.with_store(|store| {
            // Most events repeat the reply to one of the host's writes, and most of a relist repeats the last list.
            if let Some(object) = same_version_in(store, raw).or_else(|| self.parse(raw)) {
                store.change(self.origin, |contents| contents.watch_applied(object));
            }
        });
    }

    fn record_deletion<const METADATA_ONLY: bool>(&self, raw: &RawObject<METADATA_ONLY>) {
        if let Some(object) = self.parse(raw) {
            self.with_store(|store| store.change(self.origin, |contents| contents.watch_deleted(&object)));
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

/// kube's own type needs `items`, which some kinds leave out of an empty list.
#[derive(Deserialize)]
struct Page<const METADATA_ONLY: bool> {
    metadata: ListMeta,
    items: Option<Vec<RawObject<METADATA_ONLY>>>,
}

async fn list_page<const METADATA_ONLY: bool>(
    api: &kube::Api<RawObject<METADATA_ONLY>>,
    parameters: &ListParams,
) -> Result<Page<METADATA_ONLY>, ApiError> {
    let collection = kube::core::Request::new(api.resource_url());
    let request = if METADATA_ONLY { collection.list_metadata(parameters) } else { collection.list(parameters) };
    let (client, request) = (api.clone().into_client(), request.map_err(kube::Error::BuildRequest)?);
    let page = time::timeout(LIST_PAGE_TIMEOUT, client.request(request)).await;
    Ok(page.map_err(|_| NoAnswer::TimedOut(LIST_PAGE_TIMEOUT))??)
}

/// Whether the cluster's history is at least as long as `version` says. After a restore of etcd it is shorter.
async fn has_reached<const METADATA_ONLY: bool>(
    api: &kube::Api<RawObject<METADATA_ONLY>>,
    version: &str,
) -> Result<bool, ApiError> {
    let current = list_page(api, &ListParams::default().limit(1)).await?.metadata.resource_version;
    let numbers = (current.unwrap_or_default().parse::<u64>(), version.parse::<u64>());
    Ok(matches!(numbers, (Ok(current), Ok(version)) if current >= version))
}

/// The cached object, if it has the same uid and resourceVersion as `raw`.
fn same_version_in<const METADATA_ONLY: bool>(store: &Store, raw: &RawObject<METADATA_ONLY>) -> Option<Arc<Object>> {
    let address = Address::new(&store.key.kind, raw.meta.namespace.as_deref(), raw.meta.name.as_ref()?);
    let (uid, resource_version) = (raw.meta.uid.as_ref()?, raw.meta.resource_version.as_ref()?);
    store.get(&address).filter(|cached| cached.meta.uid == *uid && cached.meta.resource_version == *resource_version)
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
