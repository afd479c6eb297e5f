//! The revisions with which this replica can answer the API server, by rule.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::watch;
use wasmcontroller_core::{
    hook::call::HookName,
    k8s::kind::Kind,
    rule::resolved::ResolvedRule,
    webhook::registration::{Registered, versions_hash},
};

use crate::{
    client::discovery::{self, DiscoveryError},
    endpoints::SecretCache,
    memo::ExpiringMemo,
    rules::Revision,
    server::WebhookMetrics,
};

/// A kind that a rule reads may be installed after the rule. It is found within this time.
const KINDS_LIFETIME: Duration = Duration::from_secs(15);

/// A revision, and what its calls share.
pub struct Served {
    pub revision: Revision,
    pub(super) secrets: Arc<SecretCache>,
    /// Of the CRD that it converts.
    versions_hash: Option<String>,
    host_namespace: String,
    resolved: ExpiringMemo<(), Arc<ResolvedRule>>,
}

impl Served {
    pub fn new(revision: &Revision, host_namespace: &str) -> Arc<Self> {
        Arc::new(Self {
            revision: revision.clone(),
            secrets: SecretCache::new(&revision.api),
            versions_hash: revision.definition.converted_crd().map(versions_hash),
            host_namespace: host_namespace.to_owned(),
            resolved: ExpiringMemo::new(KINDS_LIFETIME),
        })
    }

    pub fn has(&self, hook: HookName) -> bool {
        self.revision.definition.rule.webhooks().contains(&hook)
    }

    pub async fn resolved(&self) -> Result<Arc<ResolvedRule>, DiscoveryError> {
        let resolve =
            discovery::resolve_for_webhooks(&self.revision.api, &self.revision.definition, &self.host_namespace);
        self.resolved.current().get(&(), async { resolve.await.map(Arc::new) }).await
    }
}

/// What a replica has learnt of one rule from its sources, its status and its accepted copy.
#[derive(Clone, Default)]
pub(super) struct Followed {
    /// The digest in the rule's status.
    pub accepted_digest: String,
    pub registered: Registered,
    pub accepted: Option<Arc<Served>>,
    pub latest: Option<Arc<Served>>,
    /// An edit that was held may have applied its CRD, which then needs it whatever is edited next.
    pub last_converter: Option<Arc<Served>>,
    /// A revision that is missing may be about to arrive.
    pub is_loading: bool,
}

#[derive(Default)]
struct Entry {
    followed: Option<Followed>,
    /// The leader knows which revision it has accepted before the rule's status says so.
    offered: Option<Arc<Served>>,
}

impl Entry {
    fn accepted(&self) -> Option<&Arc<Served>> {
        self.offered.as_ref().or(self.followed.as_ref()?.accepted.as_ref())
    }

    fn revisions(&self) -> impl Iterator<Item = &Arc<Served>> {
        self.accepted()
            .into_iter()
            .chain(self.followed.iter().flat_map(|it| it.latest.iter().chain(&it.last_converter)))
    }

    /// A hook is registered just before the status names its revision. Until then, the latest edit is that revision.
    fn answering(&self, hook: HookName) -> Option<&Arc<Served>> {
        if let Some(offered) = &self.offered {
            return Some(offered).filter(|offered| offered.has(hook));
        }
        let Followed { registered, accepted, latest, .. } = self.followed.as_ref()?;
        let is_registered = if hook == HookName::Query { registered.api.is_some() } else { registered.admission };
        if is_registered && accepted.is_none() {
            return None;
        }
        accepted.iter().chain(latest).find(|served| served.has(hook))
    }
}

#[derive(Default)]
pub struct Table {
    entries: watch::Sender<BTreeMap<String, Entry>>,
    metrics: Mutex<BTreeMap<(String, &'static str), Arc<WebhookMetrics>>>,
}

/// While it exists, this replica answers with the revision that its supervisor has accepted.
pub struct Offer {
    table: Arc<Table>,
    rule: String,
}

impl Offer {
    pub fn new(table: &Arc<Table>, rule: &str) -> Self {
        Self { table: table.clone(), rule: rule.to_owned() }
    }

    pub fn set(&self, revision: &Revision, host_namespace: &str) {
        self.table.update(&self.rule, |entry| {
            if entry.offered.as_ref().is_none_or(|offered| offered.revision.digest != revision.digest) {
                entry.offered = Some(Served::new(revision, host_namespace));
            }
        });
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        self.table.update(&self.rule, |entry| entry.offered = None);
    }
}

impl Table {
    pub(super) fn set_followed(&self, rule: &str, followed: Option<Followed>) {
        self.update(rule, |entry| entry.followed = followed);
    }

    fn update(&self, rule: &str, change: impl FnOnce(&mut Entry)) {
        self.entries.send_modify(|entries| {
            let entry = entries.entry(rule.to_owned()).or_default();
            change(entry);
            if entry.followed.is_none() && entry.offered.is_none() {
                entries.remove(rule);
                self.metrics.lock().retain(|(name, _), _| name != rule);
            }
        });
    }

    pub fn accepted(&self, rule: &str) -> Option<Arc<Served>> {
        self.entries.borrow().get(rule)?.accepted().cloned()
    }

    /// The revision that answers for `validate`, `mutate` or `query`.
    pub(super) async fn answering(&self, rule: &str, hook: HookName) -> Option<Arc<Served>> {
        self.once_loaded(rule, |entries| entries.get(rule)?.answering(hook).cloned()).await
    }

    /// The revisions that can convert for a CRD which has this rule and hash in its URL, the accepted one first.
    pub(super) async fn converting(&self, rule: &str, hash: &str) -> Vec<Arc<Served>> {
        let of_rule = |entries: &BTreeMap<String, Entry>| -> Vec<Arc<Served>> {
            let converts = |Revision { definition, .. }: &Revision| {
                definition.rule.conversion && definition.rule.all_names(&definition.name).any(|name| name == rule)
            };
            entries.values().flat_map(Entry::revisions).filter(|served| converts(&served.revision)).cloned().collect()
        };
        let with_hash = |entries: &BTreeMap<String, Entry>| {
            let mut revisions = of_rule(entries);
            revisions.retain(|served| served.versions_hash.as_deref() == Some(hash));
            revisions.dedup_by(|a, b| a.revision.digest == b.revision.digest);
            Some(revisions).filter(|revisions| !revisions.is_empty())
        };
        // If the CRD's own revision has gone, the one that replaces it must read the objects before it can be accepted.
        self.once_loaded(rule, with_hash).await.unwrap_or_else(|| of_rule(&self.entries.borrow()))
    }

    /// Waits for `find` to find something, but only while the rule is loading.
    async fn once_loaded<T>(&self, rule: &str, find: impl Fn(&BTreeMap<String, Entry>) -> Option<T>) -> Option<T> {
        let mut entries = self.entries.subscribe();
        loop {
            {
                let entries = entries.borrow_and_update();
                let followed = entries.get(rule).and_then(|entry| entry.followed.as_ref());
                let found = find(&entries);
                if found.is_some() || !followed.is_some_and(|followed| followed.is_loading) {
                    return found;
                }
            }
            entries.changed().await.ok()?;
        }
    }

    /// Each served kind with its rule. The status gives it even while the module does not load.
    pub(super) fn served_kinds(&self) -> Vec<(String, Arc<Kind>)> {
        let kind_of = |entry: &Entry| {
            let loaded =
                entry.answering(HookName::Query).and_then(|served| served.revision.definition.rule.api.as_ref());
            loaded.map(|api| api.served_kind()).or_else(|| entry.followed.as_ref()?.registered.api.clone())
        };
        let is_registered = |entry: &Entry| entry.followed.as_ref().is_some_and(|it| it.registered.api.is_some());
        let entries = self.entries.borrow();
        let mut in_order: Vec<_> = entries.iter().collect();
        // Two rules may ask for one group and version, and only the one that has registered it may answer.
        in_order.sort_by_key(|(_, entry)| !is_registered(entry));
        let mut kinds: Vec<(String, Arc<Kind>)> = Vec::new();
        for (rule, entry) in in_order {
            let kind = kind_of(entry).filter(|kind| kinds.iter().all(|(_, it)| it.api_version != kind.api_version));
            kinds.extend(kind.map(|kind| (rule.clone(), kind)));
        }
        kinds
    }

    /// Nothing for a rule that does not exist, so that a caller cannot add time series.
    pub(super) fn metrics_of(&self, rule: &str, hook: HookName) -> Arc<WebhookMetrics> {
        if !self.entries.borrow().contains_key(rule) {
            return Arc::default();
        }
        self.metrics.lock().entry((rule.to_owned(), hook.as_str())).or_default().clone()
    }

    /// By rule and hook.
    pub fn metrics(&self) -> BTreeMap<(String, &'static str), Arc<WebhookMetrics>> {
        self.metrics.lock().clone()
    }
}
