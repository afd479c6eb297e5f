//! One revision of a rule at work: its hook, its watches, and what their changes queue.

mod cached_writer;
mod lookups;
mod memory;
mod pace;
mod predecessor;
pub mod queue;
mod secrets;
mod subscriptions;
mod sync;
mod worker;

use std::sync::Arc;

use futures::future::select_all;
use tokio::sync::watch;
use wasmcontroller_core::{
    hook::call::Hook,
    k8s::{kind::Kind, object::Object},
    marks,
    rule::resolved::{Mode, ResolvedRule},
};
pub use worker::{SyncState, Worker};

use crate::{
    cache::{Health, Listening, Origin, Store, Update, View, Watches},
    client::Api,
    controller::{predecessor::Inheritance, queue::Priority},
};

pub struct Controller {
    pub rule: Arc<ResolvedRule>,
    hook: Arc<dyn Hook>,
    api: Api,
    watches: Arc<Watches>,
    parents: Vec<Arc<Store>>,
    /// With the parents' revisions, if the rule keeps any.
    children: Vec<Arc<Store>>,
    reads: Vec<Arc<Store>>,
    inheritance: Inheritance,
    /// This revision ran before the host started, so its events are old news.
    resumed: bool,
    _listening: Vec<Listening>,
}

impl Controller {
    pub fn start(
        api: &Api,
        watches: &Arc<Watches>,
        desk: &Arc<SyncState>,
        rule: ResolvedRule,
        hook: Arc<dyn Hook>,
        resumed: bool,
    ) -> Self {
        let rule = Arc::new(rule);
        let open = |kind: &Arc<Kind>, scopes: Vec<Option<&str>>, view| -> Vec<Arc<Store>> {
            scopes.into_iter().map(|scope| watches.open(api, kind, scope, view)).collect()
        };
        // A selector may pick a few out of many. The server cannot do that for us: we must see a parent stop matching.
        let parent_view = if rule.has_selector() { View::Metadata } else { View::Whole };
        let parents = open(&rule.parent, rule.parent_scopes(), parent_view);
        let mut children = Vec::new();
        for (kind, scopes) in rule.observed_kinds() {
            children.extend(open(&kind, scopes, View::Managed));
        }
        let mut reads = Vec::new();
        for read in &rule.reads {
            if let Some(kind) = &read.kind {
                reads.extend(open(kind, rule.spec.namespaces.scopes(kind, read.spec.any_namespace), View::Metadata));
            }
        }

        let listen = |stores: &[Arc<Store>], react: fn(&ResolvedRule, &SyncState, &Update<'_>)| -> Vec<Listening> {
            let listen = |store: &Arc<Store>| {
                let (rule, desk) = (rule.clone(), desk.clone());
                store.listen(move |update| react(&rule, &desk, update))
            };
            stores.iter().map(listen).collect()
        };
        let listening =
            [listen(&parents, parent_changed), listen(&children, child_changed), listen(&reads, read_changed)];
        let _listening = listening.into_iter().flatten().collect();
        Self {
            rule,
            hook,
            api: api.clone(),
            watches: watches.clone(),
            parents,
            children,
            reads,
            inheritance: Inheritance::default(),
            resumed,
            _listening,
        }
    }

    pub fn runs(&self, rule: &ResolvedRule, hook: &Arc<dyn Hook>) -> bool {
        *self.rule == *rule && Arc::ptr_eq(&self.hook, hook)
    }

    pub fn watch_health(&self) -> WatchHealth {
        WatchHealth(self.parents.iter().chain(&self.children).chain(&self.reads).map(|store| store.health()).collect())
    }

    fn parents_where(&self, wanted: impl Fn(&Object) -> bool) -> impl Iterator<Item = Arc<Object>> {
        self.parents.iter().flat_map(move |store| store.filter(&wanted))
    }

    /// How many parents have this rule's finalizer.
    pub fn parents_with_finalizer(&self) -> usize {
        let finalizer = self.rule.finalizer();
        self.parents_where(|parent| parent.has_finalizer(&finalizer)).count()
    }

    pub fn finalizing_parents(&self) -> usize {
        self.parents_where(|parent| matches!(self.rule.mode(parent), Mode::Finalize(_))).count()
    }
}

fn store_for<'a>(stores: &'a [Arc<Store>], kind: &Kind, namespace: Option<&str>) -> Option<&'a Arc<Store>> {
    stores.iter().find(|store| store.key.covers(kind, namespace))
}

fn priority(update: &Update<'_>) -> Priority {
    if update.origin == Origin::Start { Priority::Routine } else { Priority::Change }
}

fn parent_changed(rule: &ResolvedRule, desk: &SyncState, update: &Update<'_>) {
    let only_status = update.old.zip(update.new).is_some_and(|(old, new)| old.same_apart_from_status(new));
    let concerned = update.objects().find(|parent| rule.mode(parent) != Mode::Ignore);
    if let Some(parent) = concerned.filter(|_| !(only_status && rule.spec.parent.ignore_status_changes)) {
        desk.queue.add(parent.address.clone(), priority(update));
    }
}

fn child_changed(rule: &ResolvedRule, desk: &SyncState, update: &Update<'_>) {
    let parent_of = |child: &Object| {
        rule.parent_named_by(child).filter(|_| child.label(marks::MANAGED_BY_LABEL) == Some(&rule.name))
    };
    let (before, after) = (update.old.and_then(parent_of), update.new.and_then(parent_of));
    // A child that only lost its label looks deleted. And if it was collected, its parent's deletion may not be cached yet.
    if let Some((parent, child)) =
        before.as_ref().zip(update.old).filter(|_| before != after && update.origin == Origin::Watch)
    {
        desk.doubt(parent, child.address.clone());
    }
    before.into_iter().chain(after).for_each(|parent| desk.queue.add(parent, priority(update)));
}

fn read_changed(_: &ResolvedRule, desk: &SyncState, update: &Update<'_>) {
    let readers = desk.subscriptions.lock().readers_of(update.objects());
    readers.into_iter().for_each(|parent| desk.queue.add(parent, priority(update)));
}

/// The health of all of a controller's watches.
pub struct WatchHealth(Vec<watch::Receiver<Health>>);

impl WatchHealth {
    /// Marks their health as seen, and gives the worst.
    pub fn now(&mut self) -> Health {
        self.0.iter_mut().for_each(watch::Receiver::mark_unchanged);
        self.peek()
    }

    pub fn peek(&self) -> Health {
        let severity = |health: &Health| match health {
            Health::Synced => 0,
            Health::Starting => 1,
            Health::Failing { forbidden, .. } => 2 + u8::from(*forbidden),
        };
        self.0.iter().rev().map(|health| health.borrow().clone()).max_by_key(severity).unwrap_or(Health::Synced)
    }

    /// Waits for a change since [`Self::now`].
    pub async fn changed(&mut self) {
        let _ = select_all(self.0.iter_mut().map(|health| Box::pin(health.changed()))).await;
    }
}
