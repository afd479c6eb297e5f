//! Loads the revisions that answer the API server: each rule's accepted one, and its latest edit.
//!
//! It needs no leader and reads no parent, because reading a parent may itself need `convert`.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{
    sync::{Notify, watch},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;
use wasmcontroller_core::{
    hook::call::HookName,
    k8s::{
        kind::{Address, Kind},
        object::Object,
    },
    lifecycle::status::{self, Status},
    marks,
    text::one_line,
};

use super::table::{Followed, Served, Table};
use crate::{
    cache::{Store, View},
    rules::{Revision, RuleLoader, RuleSources, SourceWatcher, unless_superseded},
    shared::Shared,
};

/// How often a load that has failed is looked at again.
const POLL_INTERVAL: Duration = Duration::from_secs(5);

/// Never returns. Each rule has a task of its own, so that a slow module delays no other.
pub async fn follow_rules(shared: Arc<Shared>, table: Arc<Table>) {
    let mut watcher = SourceWatcher::start(&shared).await;
    let namespace = Some(shared.settings.namespace.as_str());
    let config_maps = shared.watches.open(&shared.api, &Kind::config_map(), namespace, View::Metadata);
    let status_changed = Arc::new(Notify::new());
    let notify = status_changed.clone();
    let _listener = config_maps.listen(move |update| {
        if update.objects().any(|config_map| config_map.label(marks::STATUS_LABEL).is_some()) {
            notify.notify_one();
        }
    });

    let mut followers = BTreeMap::new();
    loop {
        if let Ok(mut rules) = watcher.read().await {
            // A rule whose source has gone is asked until the leader has removed its registrations.
            for status in config_maps.filter(has_registrations) {
                rules.entry(status.label(marks::STATUS_LABEL).unwrap_or_default().to_owned()).or_default();
            }
            followers.retain(|name, _| rules.contains_key(name));
            for (name, sources) in rules {
                let start = || Follower::start(&shared, &table, &config_maps, &name);
                followers.entry(name.clone()).or_insert_with(start).0.send_replace(sources);
            }
        }
        let changed = async {
            tokio::select! {
                () = watcher.changed() => {}
                () = status_changed.notified() => {}
            }
        };
        let _ = timeout(POLL_INTERVAL, changed).await;
    }
}

fn has_registrations(config_map: &Object) -> bool {
    config_map.label(marks::STATUS_LABEL).is_some() && !status::registered_in(config_map).is_empty()
}

struct Follower {
    shared: Arc<Shared>,
    table: Arc<Table>,
    config_maps: Arc<Store>,
    name: String,
    loader: RuleLoader,
    /// The sources as they were last seen, and whether their rule.yaml asks for a webhook.
    sources: (RuleSources, bool),
    followed: Followed,
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.table.set_followed(&self.name, None);
    }
}

impl Follower {
    fn start(
        shared: &Arc<Shared>,
        table: &Arc<Table>,
        config_maps: &Arc<Store>,
        name: &str,
    ) -> (watch::Sender<RuleSources>, AbortOnDropHandle<()>) {
        let follower = Self {
            shared: shared.clone(),
            table: table.clone(),
            config_maps: config_maps.clone(),
            name: name.to_owned(),
            loader: RuleLoader::default(),
            sources: Default::default(),
            followed: Followed::default(),
        };
        let (sender, latest) = watch::channel(RuleSources::default());
        (sender, AbortOnDropHandle::new(tokio::spawn(follower.run(latest))))
    }

    async fn run(mut self, mut latest: watch::Receiver<RuleSources>) {
        while latest.changed().await.is_ok() {
            let sources = latest.borrow_and_update().clone();
            self.publish(true);
            // The accepted revision comes first, because the latest edit may take minutes to compile.
            self.load_accepted().await;
            self.publish(true);
            if unless_superseded(&sources, latest.clone(), self.load_latest(&sources)).await.is_none() {
                continue;
            }
            self.find_accepted_among_loaded();
            self.remember_converter();
            self.publish(false);
            self.shared.monitor.readiness.lock().load_ended(&self.name);
        }
    }

    fn publish(&self, is_loading: bool) {
        self.table.set_followed(&self.name, Some(Followed { is_loading, ..self.followed.clone() }));
    }

    async fn load_accepted(&mut self) {
        let namespace = &self.shared.settings.namespace;
        let address = Address::new(&Kind::config_map(), Some(namespace), &status::config_map_name(&self.name));
        let Ok(stored) = self.config_maps.whole(&address).await else { return };
        let status = stored.as_deref().and_then(Status::from_config_map);
        (self.followed.accepted_digest, self.followed.registered) =
            status.map(|status| (status.revision, status.registered)).unwrap_or_default();
        if self.find_accepted_among_loaded() {
            return;
        }
        if self.followed.registered.is_empty() {
            self.followed.accepted = None;
            return;
        }
        match Revision::load_accepted_copy(&self.shared, &self.name).await {
            Ok(copy) => {
                // Without a copy of the new revision, the earlier one answers until the latest edit has loaded.
                if let Some(copy) = copy.filter(|copy| copy.digest == self.followed.accepted_digest) {
                    self.followed.accepted = Some(Served::new(&copy, &self.shared.settings.namespace));
                }
            }
            Err(error) => {
                tracing::warn!(rule = %self.name, "cannot load the accepted revision: {}", one_line(&error.to_string()));
            }
        }
    }

    fn find_accepted_among_loaded(&mut self) -> bool {
        let Followed { accepted_digest, accepted, latest, .. } = &self.followed;
        let Some(found) = accepted.iter().chain(latest).find(|it| it.revision.digest == *accepted_digest) else {
            return false;
        };
        self.followed.accepted = Some(found.clone());
        true
    }

    fn remember_converter(&mut self) {
        let Followed { registered, latest, last_converter, .. } = &mut self.followed;
        let earlier = last_converter.take().filter(|_| registered.conversion.is_some());
        *last_converter = latest.clone().filter(|latest| latest.has(HookName::Convert)).or(earlier);
    }

    async fn load_latest(&mut self, sources: &RuleSources) {
        if self.sources.0 != *sources {
            self.sources = (sources.clone(), sources.rule().is_some_and(|rule| !rule.webhooks().is_empty()));
        }
        let has_webhooks = self.sources.1;
        if !has_webhooks {
            (self.loader, self.followed.latest) = (RuleLoader::default(), None);
            return;
        }
        let Some(result) = self.loader.load_if_due(&self.shared, sources).await else { return };
        if let Ok(revision) = &result {
            self.followed.latest = Some(Served::new(revision, &self.shared.settings.namespace));
        }
        self.loader.record(sources, result);
    }
}
