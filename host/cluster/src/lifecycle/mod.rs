//! What the leader does for each rule: apply its CRDs, run the delete guard, write its status, and retire it.
//!
//! [`supervise`] keeps one supervisor task running for each rule. The command `release` is here too, because it
//! removes what the supervisors store.

mod accepted_copy;
mod bucket_labels;
pub mod crds;
mod finalizer;
mod guard;
pub mod layout;
pub mod migrate;
mod own_config_map;
mod previous_revision;
mod registrations;
pub mod release;
mod reporter;
pub(crate) mod status;
mod supervisor;
mod tenants;
pub mod uninstall;
mod unregister;
mod validate;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use tokio::{
    sync::watch,
    task::{self, JoinError, JoinSet},
    time::sleep,
};
use wasmcontroller_core::{tenant::limits::RULES_WITH_A_STATUS, text::one_line};

use crate::{
    rules::{RuleSources, SourceWatcher},
    shared::Shared,
};

/// The pause after the rules could not be read, or after a supervisor panicked.
const RETRY_DELAY: Duration = Duration::from_secs(2);

/// Never returns. Dropping the future stops every supervisor.
pub async fn supervise(shared: &Arc<Shared>) {
    tokio::join!(supervise_rules(shared), tenants::supervise(shared));
}

/// Returns only once the namespace is no longer a tenant, and all of its rules have been retired.
async fn supervise_rules(shared: &Arc<Shared>) {
    let mut watcher = SourceWatcher::start(shared).await;
    let mut supervisors = Supervisors::default();
    loop {
        match watcher.read().await {
            Ok(rules) => supervisors.update(shared, rules, watcher.tenant_has_left()),
            Err(error) => {
                tracing::warn!("could not read the rules' ConfigMaps: {}", one_line(&error.to_string()));
                sleep(RETRY_DELAY).await;
                continue;
            }
        }
        if watcher.tenant_has_left() && supervisors.senders.is_empty() {
            return;
        }
        tokio::select! {
            () = watcher.changed() => {}
            // If a source still defines the rule, the next `update` starts a new supervisor for it.
            Some(ended) = supervisors.join_next() => {
                if ended.is_err() {
                    sleep(RETRY_DELAY).await;
                }
            }
        }
    }
}

/// Tells each rule of the others that it takes over from, or that take over from it, by `formerly`.
fn link_renamed_rules(rules: &mut BTreeMap<String, RuleSources>) {
    let renamed: Vec<_> = rules.iter().map(|(name, sources)| (name.clone(), sources.former_names())).collect();
    for (name, former_names) in renamed {
        for former in former_names.into_iter().filter(|former| *former != name) {
            if !rules.contains_key(&former) {
                continue;
            }
            let successor = rules[&name].rule();
            rules.entry(former.clone()).or_default().successor = successor;
            rules.entry(name.clone()).or_default().predecessors.push(former);
        }
    }
}

/// The running supervisor tasks.
#[derive(Default)]
struct Supervisors {
    tasks: JoinSet<()>,
    rule_of_task: HashMap<task::Id, String>,
    /// Tells each rule's supervisor of changes to the rule's sources.
    senders: BTreeMap<String, watch::Sender<RuleSources>>,
    has_been_updated: bool,
}

impl Supervisors {
    /// Sends each supervisor its rule's sources if they changed, and starts a supervisor for each new rule.
    fn update(&mut self, shared: &Arc<Shared>, mut rules: BTreeMap<String, RuleSources>, tenant_has_left: bool) {
        // With no sources, a supervisor retires its rule and then ends.
        for name in self.senders.keys() {
            rules.entry(name.clone()).or_default();
        }
        for sources in rules.values_mut() {
            sources.tenant_has_left = tenant_has_left;
        }
        link_renamed_rules(&mut rules);
        for (name, sender) in &self.senders {
            let sources = rules.remove(name).unwrap_or_default();
            sender.send_if_modified(|known| {
                let is_modified = *known != sources;
                *known = sources;
                is_modified
            });
        }

        // A former tenant's ConfigMaps stay after their rules have been retired, and must not start them again.
        if std::mem::replace(&mut self.has_been_updated, true) && tenant_has_left {
            return;
        }
        let most = if shared.tenant.is_some() { RULES_WITH_A_STATUS } else { usize::MAX };
        let mut new_rules = Vec::from_iter(rules);
        new_rules.sort_by_key(|(_, sources)| (sources.active().is_none(), sources.is_over_limit));
        new_rules.truncate(most - self.senders.len());
        for (name, sources) in new_rules {
            let (sender, receiver) = watch::channel(sources);
            let task = self.tasks.spawn(shared.run_for_rule(supervisor::run(shared.clone(), name.clone(), receiver)));
            self.rule_of_task.insert(task.id(), name.clone());
            self.senders.insert(name, sender);
        }
    }

    /// Waits for a supervisor to end or panic, and forgets it. None if no supervisor is running.
    async fn join_next(&mut self) -> Option<Result<(), JoinError>> {
        let (id, ended) = match self.tasks.join_next_with_id().await? {
            Ok((id, ())) => (id, Ok(())),
            Err(error) => (error.id(), Err(error)),
        };
        if let Some(name) = self.rule_of_task.remove(&id) {
            self.senders.remove(&name);
        }
        Some(ended)
    }
}
