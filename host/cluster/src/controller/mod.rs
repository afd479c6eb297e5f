//! Runs one revision of a rule: watches its kinds, queues the parents that a change affects, and syncs them.
//!
//! A change goes from a cache to `handlers`, which put its parent in the `queue`. The `dispatcher` takes it from there, and
//! `sync` runs the core crate's driver on it, with `lookups` for its reads and `cached_writer` for its writes.
//! It reaches services outside the cluster through `endpoints`.

mod attempts;
mod cached_writer;
mod cancellation;
mod delete_window;
mod dispatcher;
mod endpoints;
mod event_history;
mod handlers;
mod known_parent;
mod lookups;
mod observe;
mod predecessor;
pub mod queue;
mod runner;
mod secrets;
mod subscriptions;
mod sync;
mod sync_state;
mod turns;
mod watch_health;

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

pub use runner::Runner;
pub use sync_state::SyncState;
use tokio_util::sync::CancellationToken;
pub use turns::TURNS_PER_HOST;
use wasmcontroller_core::{
    hook::call::Hook,
    k8s::{
        kind::{Address, Kind},
        object::Object,
    },
    marks,
    rule::resolved::{Mode, ResolvedRule},
};

use self::{dispatcher::Dispatcher, handlers::Handler, predecessor::PredecessorChildren, watch_health::WatchHealth};
use crate::{
    cache::{Listening, Store, View, WatchKey, Watches},
    client::Api,
    endpoints::{EndpointClient, SecretCache},
    rules::Revision,
    shared::Shared,
};

/// One revision of a rule, with its hook and its watches. It syncs nothing until it is given to a [`Dispatcher`].
pub struct Controller {
    pub rule: Arc<ResolvedRule>,
    hook: Arc<dyn Hook>,
    api: Api,
    endpoint_client: Arc<EndpointClient>,
    /// The endpoints' credentials.
    secrets: Arc<SecretCache>,
    /// Cancelled when the host shuts down or loses its Lease.
    stopping: CancellationToken,
    watches: Arc<Watches>,
    parents: Vec<Arc<Store>>,
    /// These include the parents' ControllerRevisions, if the rule keeps any.
    children: Vec<Arc<Store>>,
    /// The kinds that the hook may look up.
    reads: Vec<Arc<Store>>,
    predecessor_children: PredecessorChildren,
    /// This revision was already running before the host started, so its current events have been published.
    resumed: bool,
    /// A hash of the revision's digest.
    revision: u64,
    _handlers: Vec<Listening>,
}

impl Controller {
    /// Opens the rule's watches, and from then on queues the parents that their events affect.
    pub fn start(
        shared: &Shared,
        state: &Arc<SyncState>,
        rule: ResolvedRule,
        revision: &Revision,
        resumed: bool,
    ) -> Self {
        let api = &revision.api;
        let (rule, watches) = (Arc::new(rule), &shared.watches);
        let key = |kind: &Arc<Kind>, scope: Option<&str>, view| WatchKey::new(api, kind, scope, view);

        // The API server cannot apply the rule's selector, because the host must see a parent stop matching. A selector
        // may match few objects out of many, so with one, only metadata is watched.
        // Metadata does not always show whether more than the status has changed, however.
        let must_see_content = rule.spec.parent.ignore_status_changes && rule.parent.changes_without_a_new_generation();
        // A tenant's limit counts only what its caches hold, and not what is fetched whole beside them.
        let least_view = if shared.tenant.is_some() { View::Whole } else { View::Metadata };
        let parent_view = if rule.has_selector() && !must_see_content { least_view } else { View::Whole };
        let schema = rule.schemas.get(&rule.parent).filter(|_| !rule.parent.is_built_in());
        let open_parents = |scope| {
            watches.open_key(
                api,
                key(&rule.parent, scope, parent_view).with_schema(schema.cloned()).in_shard(shared.shard),
            )
        };
        let parents: Vec<Arc<Store>> = rule.parent_scopes().into_iter().map(open_parents).collect();
        let mut children = Vec::new();
        for (kind, scopes) in rule.observed_kinds() {
            let keys = scopes.into_iter().map(|scope| key(&kind, scope, View::Managed).in_shard(shared.shard));
            children.extend(keys.map(|key| watches.open_key(api, key)));
        }
        let open_lookups = |key| match shared.shard {
            Some(shard) => watches.open_since(api, key, shard.taken_at),
            None => watches.open_key(api, key),
        };
        let mut reads = Vec::new();
        for read in &rule.reads {
            if let Some(kind) = &read.kind {
                let scopes = rule.spec.namespaces.scopes(kind, read.spec.any_namespace);
                reads.extend(scopes.into_iter().map(|scope| open_lookups(key(kind, scope, least_view))));
            }
        }

        let mut registered = Vec::new();
        let mut register = |stores: &[Arc<Store>], handler: Handler| {
            for store in stores {
                let (rule, state) = (rule.clone(), state.clone());
                registered.push(store.listen(move |update| handler(&rule, &state, update)));
            }
        };
        register(&parents, handlers::parent_changed);
        register(&children, handlers::child_changed);
        register(&reads, handlers::lookup_target_changed);

        Self {
            rule,
            hook: revision.hook.clone(),
            revision: BuildHasherDefault::<DefaultHasher>::default().hash_one(&revision.digest),
            api: api.clone(),
            endpoint_client: shared.endpoint_client().clone(),
            secrets: SecretCache::new(api),
            stopping: shared.stopping.clone(),
            watches: watches.clone(),
            parents,
            children,
            reads,
            predecessor_children: PredecessorChildren::default(),
            resumed,
            _handlers: registered,
        }
    }

    /// Whether this controller was started with exactly this rule and hook.
    pub fn runs(&self, rule: &ResolvedRule, hook: &Arc<dyn Hook>) -> bool {
        *self.rule == *rule && Arc::ptr_eq(&self.hook, hook)
    }

    pub fn watch_health(&self) -> WatchHealth {
        let stores = self.parents.iter().chain(&self.children).chain(&self.reads);
        WatchHealth::new(stores.map(|store| store.health()).collect())
    }

    /// How many parents have this rule's finalizer.
    pub fn parents_with_finalizer(&self) -> usize {
        let finalizers: Vec<String> = self.rule.all_names().map(marks::finalizer).collect();
        self.parents_where(|parent| finalizers.iter().any(|finalizer| parent.has_finalizer(finalizer))).count()
    }

    /// How many parents are waiting to be finalized.
    pub fn finalizing_parents(&self) -> usize {
        self.parents_where(|parent| matches!(self.rule.mode(parent), Mode::Finalize(_))).count()
    }

    /// Whether the rule has anything to do for this parent: to sync, finalize or release it.
    fn handles(&self, parent: &Object) -> bool {
        self.rule.mode(parent) != Mode::Ignore
    }

    fn parents_where(&self, wanted: impl Fn(&Object) -> bool) -> impl Iterator<Item = Arc<Object>> {
        self.parents.iter().flat_map(move |store| store.filter(&wanted))
    }

    fn parent_store(&self, parent: &Address) -> Option<&Arc<Store>> {
        store_for(&self.parents, &parent.kind, parent.namespace.as_deref())
    }

    /// The parent as it is cached, which may be only its metadata.
    fn cached_parent(&self, parent: &Address) -> Option<Arc<Object>> {
        self.parent_store(parent)?.get(parent)
    }

    fn cached_children(&self, parent: &Address) -> impl Iterator<Item = Arc<Object>> {
        let named = move |name| self.children.iter().flat_map(move |store| store.children_of(name, parent));
        self.rule.all_names().flat_map(named)
    }
}

fn store_for<'a>(stores: &'a [Arc<Store>], kind: &Kind, namespace: Option<&str>) -> Option<&'a Arc<Store>> {
    stores.iter().find(|store| store.key.covers(kind, namespace))
}
