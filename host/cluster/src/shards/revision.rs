//! Loads the revision that the leader's instruction names, and looks up its kinds, once for all of a replica's shards.
//!
//! The rule's latest edit is loaded too, so that it is compiled by the time that the leader has accepted it.

use std::sync::Arc;

use tokio::{sync::watch, time::sleep};
use wasmcontroller_core::{
    lifecycle::findings::Findings, rule::resolved::ResolvedRule, shard::instruction::Instruction,
};

use super::StatusAnnotations;
use crate::{
    client::discovery::DiscoveryError,
    rules::{CrdChanges, LoadError, Requeue, Revision, RuleLoader, RuleSources, unless_superseded},
    shared::Shared,
};

/// What this replica has made of one digest.
pub struct Prepared {
    pub digest: String,
    /// The error says why it cannot run here.
    pub result: Result<(Revision, ResolvedRule), String>,
}

struct Preparer<'a> {
    shared: &'a Shared,
    name: &'a str,
    status: StatusAnnotations,
    latest_edit: RuleLoader,
    /// The last revision that an instruction named. It stays while a later edit is rehearsed, or does not load.
    instructed: Option<Revision>,
    crd_changes: CrdChanges,
    prepared: watch::Sender<Option<Arc<Prepared>>>,
}

/// Never returns.
pub async fn keep_prepared(
    shared: &Arc<Shared>,
    name: &str,
    mut latest: watch::Receiver<RuleSources>,
    prepared: watch::Sender<Option<Arc<Prepared>>>,
) {
    let mut preparer = Preparer {
        shared,
        name,
        status: StatusAnnotations::new(shared, name),
        latest_edit: RuleLoader::default(),
        instructed: None,
        crd_changes: CrdChanges::default(),
        prepared,
    };
    let mut requeue = Requeue::default();
    loop {
        let sources = latest.borrow_and_update().clone();
        if unless_superseded(&sources, latest.clone(), preparer.load_latest_edit(&sources)).await.is_none() {
            continue;
        }
        let digest = instructed_digest(&preparer.status);
        let is_pending = preparer.prepare(&sources, digest.as_deref()).await;
        let instruction_changed = async {
            while instructed_digest(&preparer.status) == digest {
                preparer.status.changed().await;
            }
        };
        tokio::select! {
            () = sleep(requeue.next_delay(is_pending)) => continue,
            Ok(()) = latest.changed() => {}
            () = instruction_changed => {}
            () = preparer.crd_changes.changed() => {}
        }
        requeue = Requeue::default();
    }
}

fn instructed_digest(status: &StatusAnnotations) -> Option<String> {
    Some(Instruction::of(&*status.cached()?)?.run?.revision)
}

impl Preparer<'_> {
    async fn load_latest_edit(&mut self, sources: &RuleSources) {
        self.latest_edit.unload_if_barred(sources);
        if let Some(result) = self.latest_edit.load_if_due(self.shared, sources).await {
            self.latest_edit.record(sources, result);
        }
    }

    /// Returns true if this should be done again soon.
    async fn prepare(&mut self, sources: &RuleSources, digest: Option<&str>) -> bool {
        let mut findings = Findings::default();
        let mut may_load_later = false;
        match digest.filter(|_| sources.may_run()) {
            None => {
                self.instructed.take_if(|_| !sources.may_run());
                self.prepared.send_replace(None);
                // A leader without shards gives no instruction, and runs the rule itself.
                self.latest_edit.fall_back_on_copy(self.shared, self.name).await;
                may_load_later = self.latest_edit.waits_for_accepted_revision();
            }
            Some(digest) => match self.find_or_load(sources, digest).await {
                Ok(Some(revision)) => self.resolve(revision, &mut findings).await,
                not_loaded => {
                    let error = not_loaded.as_ref().err().or(self.latest_edit.error());
                    may_load_later = error.is_some_and(LoadError::is_transient);
                    let cause = error.map_or("its replica has other files".to_owned(), LoadError::to_string);
                    self.publish(digest, Err(format!("the accepted revision does not load: {cause}")));
                    findings.requeue();
                }
            },
        }
        // A rolling upgrade must not stop the replicas that run the rule while this one cannot, as when a registry is down.
        if !may_load_later {
            self.shared.update_readiness(|readiness| readiness.load_ended(self.name));
        }
        let retries_edit = self.latest_edit.error().is_some_and(LoadError::is_transient);
        findings.needs_requeue() || may_load_later || retries_edit || self.crd_changes.discovery_may_lag()
    }

    async fn find_or_load(&mut self, sources: &RuleSources, digest: &str) -> Result<Option<Revision>, LoadError> {
        // The latest edit comes first. It may have the same digest and another `deleteGuard.approve`.
        let mut found =
            self.latest_edit.revision().into_iter().chain(&self.instructed).find(|it| it.digest == digest).cloned();
        // A tenant could otherwise run more rules than it may, by making up statuses and copies.
        let may_use_copy = self.shared.tenant.is_none() || sources.active().is_some();
        if found.is_none() && may_use_copy {
            found = Revision::load_accepted_copy(self.shared, self.name).await?.filter(|copy| copy.digest == digest);
        }
        self.instructed.clone_from(&found);
        Ok(found)
    }

    async fn resolve(&mut self, revision: Revision, findings: &mut Findings) {
        self.crd_changes.listen(self.shared, &revision.definition.rule);
        let digest = revision.digest.clone();
        match revision.resolve(self.shared.namespace()).await {
            Ok(rule) => {
                findings.check_served_kinds(&rule);
                self.publish(&digest, Ok((revision, rule)));
            }
            Err(error) => {
                findings.requeue();
                // If discovery itself failed, the controllers keep running for as long as their watches work.
                let is_running =
                    self.prepared.borrow().as_ref().is_some_and(|it| it.digest == digest && it.result.is_ok());
                if !is_running || matches!(error, DiscoveryError::Rule(_)) {
                    self.publish(&digest, Err(error.to_string()));
                }
            }
        }
    }

    fn publish(&self, digest: &str, result: Result<(Revision, ResolvedRule), String>) {
        self.prepared.send_replace(Some(Arc::new(Prepared { digest: digest.to_owned(), result })));
    }
}
