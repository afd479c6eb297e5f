//! What a replica does while another one leads: it keeps each rule's module compiled, and writes nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use tokio::{
    sync::{Mutex, watch},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use super::{RuleLoader, RuleSources, SourceWatcher, unless_superseded};
use crate::{shared::Shared, tenants};

/// How often a standby looks for failed loads that are due for a retry.
const POLL_INTERVAL: Duration = Duration::from_secs(5);

/// The sandbox shares compiled code for as long as anything uses it. While this exists, a replica that becomes leader
/// therefore starts its rules without compiling them again.
#[derive(Default)]
pub struct Standby {
    loaders: BTreeMap<String, Arc<Mutex<RuleLoader>>>,
}

/// Each rule loads in a task of its own, so that a slow module delays no other.
struct Loading {
    sources: watch::Sender<RuleSources>,
    _task: AbortOnDropHandle<()>,
}

impl Standby {
    /// Never returns. Dropping the future stops every load.
    pub async fn keep_modules_compiled(&mut self, shared: &Arc<Shared>) {
        let of_tenant = |shared: Arc<Shared>| async move { Self::default().load_rules(&shared).await };
        tokio::join!(self.load_rules(shared), tenants::for_each(shared, BTreeSet::new(), of_tenant));
    }

    /// Returns only once the namespace is no longer a tenant.
    async fn load_rules(&mut self, shared: &Arc<Shared>) {
        let mut watcher = SourceWatcher::start(shared).await;
        let mut loading = BTreeMap::new();
        loop {
            if let Ok(mut rules) = watcher.read().await {
                if watcher.tenant_has_left() {
                    return;
                }
                rules.retain(|_, sources| sources.may_run() && (shared.tenant.is_none() || sources.active().is_some()));
                self.loaders.retain(|name, _| rules.contains_key(name));
                loading.retain(|name, _| rules.contains_key(name));
                for (name, sources) in rules {
                    let rule = loading.entry(name.clone()).or_insert_with(|| self.start_loading(shared, name));
                    rule.sources.send_replace(sources);
                }
            }
            let _ = timeout(POLL_INTERVAL, watcher.changed()).await;
        }
    }

    fn start_loading(&mut self, shared: &Arc<Shared>, name: String) -> Loading {
        let loader = self.loaders.entry(name.clone()).or_default().clone();
        let (sources, latest) = watch::channel(RuleSources::default());
        let task = tokio::spawn(shared.run_for_rule(load_each_edit(shared.clone(), name, loader, latest)));
        Loading { sources, _task: AbortOnDropHandle::new(task) }
    }
}

async fn load_each_edit(
    shared: Arc<Shared>,
    name: String,
    loader: Arc<Mutex<RuleLoader>>,
    mut latest: watch::Receiver<RuleSources>,
) {
    let mut loader = loader.lock().await;
    while latest.changed().await.is_ok() {
        let sources = latest.borrow_and_update().clone();
        if unless_superseded(&sources, latest.clone(), load(&shared, &name, &mut loader, &sources)).await.is_some()
            && loader.has_seen_source()
            && !loader.waits_for_accepted_revision()
        {
            shared.update_readiness(|readiness| readiness.load_ended(&name));
        }
    }
}

async fn load(shared: &Shared, name: &str, loader: &mut RuleLoader, sources: &RuleSources) {
    if let Some(result) = loader.load_if_due(shared, sources).await {
        if result.is_ok() {
            tracing::info!(rule = %name, "loaded for standby");
        }
        loader.record(sources, result);
    }
    loader.fall_back_on_copy(shared, name).await;
}
