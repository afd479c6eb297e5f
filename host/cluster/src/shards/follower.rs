//! Keeps a task for each rule, of the host's namespace and of each tenant, and in that a worker for each shard.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use tokio::{
    sync::{Notify, watch},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;
use wasmcontroller_core::{
    k8s::{kind::Kind, object::Object},
    marks::STATUS_LABEL,
    tenant::limits::RULES_WITH_A_STATUS,
};

use super::{HeldShards, revision, worker};
use crate::{
    cache::View,
    rules::{RuleSources, SourceWatcher},
    shared::Shared,
    tenants,
};

/// How often rules that could not be read are read again, and tasks that panicked are replaced.
const POLL_INTERVAL: Duration = Duration::from_secs(5);

struct FollowedRule {
    sources: watch::Sender<RuleSources>,
    task: AbortOnDropHandle<()>,
}

/// Never returns.
pub async fn follow(shared: &Arc<Shared>, held: HeldShards) {
    let of_tenants = async {
        // The leader retires a former tenant's rules only once each shard has said that they have stopped.
        let former = tenants::possibly_former(shared).await;
        tenants::for_each(shared, former, |tenant| follow_rules(tenant, held.clone())).await;
    };
    tokio::join!(follow_rules(shared.clone(), held.clone()), of_tenants);
}

/// Returns only once the namespace is no longer a tenant, and the leader has retired all of its rules.
async fn follow_rules(shared: Arc<Shared>, held: HeldShards) {
    let mut watcher = SourceWatcher::start(&shared).await;
    let config_maps = shared.watches.open(&shared.api, &Kind::config_map(), Some(shared.namespace()), View::Metadata);
    let is_status = |config_map: &Object| config_map.label(STATUS_LABEL).is_some();
    let statuses_changed = Arc::new(Notify::new());
    let notify = statuses_changed.clone();
    let _listener = config_maps.listen(move |update| {
        if update.old.is_some_and(is_status) != update.new.is_some_and(is_status) {
            notify.notify_one();
        }
    });

    let mut followed = BTreeMap::new();
    loop {
        if let Ok(mut rules) = watcher.read().await {
            let has_left = watcher.tenant_has_left();
            rules.retain(|_, sources| sources.active().is_some() && !has_left);
            // A rule whose source has gone is followed until the leader has retired it.
            for status in config_maps.filter(is_status) {
                let name = status.label(STATUS_LABEL).unwrap_or_default();
                rules.entry(name.to_owned()).or_default().tenant_has_left = has_left;
            }
            if has_left && rules.is_empty() {
                return;
            }
            update(&shared, &held, &mut followed, rules);
        }
        let changed = async {
            tokio::select! {
                () = watcher.changed() => {}
                () = statuses_changed.notified() => {}
            }
        };
        let _ = timeout(POLL_INTERVAL, changed).await;
    }
}

fn update(
    shared: &Arc<Shared>,
    held: &HeldShards,
    followed: &mut BTreeMap<String, FollowedRule>,
    rules: BTreeMap<String, RuleSources>,
) {
    followed.retain(|name, rule| rules.contains_key(name) && !rule.task.is_finished());
    let most = if shared.tenant.is_some() { RULES_WITH_A_STATUS } else { usize::MAX };
    let mut rules = Vec::from_iter(rules);
    rules.sort_by_key(|(_, sources)| (sources.active().is_none(), sources.is_over_limit));
    for (name, sources) in rules {
        if let Some(rule) = followed.get(&name) {
            rule.sources.send_if_modified(|known| std::mem::replace(known, sources.clone()) != sources);
        } else if followed.len() < most {
            let (sources, latest) = watch::channel(sources);
            let task =
                tokio::spawn(shared.run_for_rule(follow_rule(shared.clone(), name.clone(), latest, held.clone())));
            followed.insert(name, FollowedRule { sources, task: AbortOnDropHandle::new(task) });
        }
    }
}

async fn follow_rule(shared: Arc<Shared>, name: String, sources: watch::Receiver<RuleSources>, mut held: HeldShards) {
    // With this, the rule's counters do not start again whenever the replica has been without shards.
    let _metrics = shared.metrics_of(&name);
    let (sender, prepared) = watch::channel(None);
    let run_workers = async {
        let mut workers = HashMap::new();
        loop {
            let shards = held.borrow_and_update().clone();
            workers.retain(|key, worker: &mut AbortOnDropHandle<()>| {
                !worker.is_finished() && shards.iter().any(|it| it.key == *key)
            });
            for shard in shards.into_iter().filter(|shard| !shard.stopping.is_cancelled()) {
                workers.entry(shard.key).or_insert_with(|| {
                    let work = worker::run(
                        shared.for_shard(&shard),
                        shard.clone(),
                        name.clone(),
                        sources.clone(),
                        prepared.clone(),
                    );
                    AbortOnDropHandle::new(shard.work.spawn(shared.run_for_rule(work)))
                });
            }
            if let Ok(Err(_)) = timeout(POLL_INTERVAL, held.changed()).await {
                return;
            }
        }
    };
    tokio::join!(revision::keep_prepared(&shared, &name, sources.clone(), sender), run_workers);
}
