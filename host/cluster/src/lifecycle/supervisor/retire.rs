//! Retires a rule that no source defines any more, without leaving a finalizer that nothing would remove.
//!
//! [`wasmcontroller_core::lifecycle::retire`] decides which step is due.

use wasmcontroller_core::{
    k8s::object::Object,
    lifecycle::{
        findings::Findings,
        managed::ManagedResources,
        retire::{Step, after_release, may_release, may_skip_forbidden_parents, next_step},
        status::State,
    },
    marks::RULE_FINALIZER,
    text::one_line,
};

use super::Supervisor;
use crate::{
    client::ApiError,
    lifecycle::{
        finalizer::remove_finalizer,
        release::{list_parents_with_finalizer, release_parents},
    },
    rules::RuleSources,
};

impl Supervisor {
    /// Returns true once only the rule's children are left.
    pub(super) async fn retire(&mut self, sources: &RuleSources, findings: &mut Findings) -> bool {
        match self.try_retire(sources, findings).await {
            Ok(is_retired) => is_retired,
            Err(error) => {
                findings.problem(State::Waiting, format!("could not finish removing the rule: {error}"));
                false
            }
        }
    }

    async fn try_retire(&mut self, sources: &RuleSources, findings: &mut Findings) -> Result<bool, ApiError> {
        // The order matters. If no sync is running now, every finalizer that a sync added is already in the cache.
        let is_syncing = self.runner.is_syncing();
        let progress = self.runner.retirement_progress();

        let mut step = next_step(is_syncing, progress, self.managed.as_ref(), findings);
        if let Step::ReleaseParents(managed) = step {
            let remaining = self.release_without_controller(managed).await?;
            step = after_release(&self.name, remaining, findings);
        }
        if step != Step::Finish {
            return Ok(false);
        }

        self.reporter.delete_stored().await?;
        self.managed = None;
        for config_map in sources.config_maps() {
            remove_finalizer(&self.shared.api, config_map, RULE_FINALIZER).await?;
        }
        tracing::info!(rule = %one_line(&self.name), "removed; its children stay");
        Ok(true)
    }

    /// Releases the parents that need no `finalize`. Returns how many parents still have the rule's finalizer.
    async fn release_without_controller(&self, managed: &ManagedResources) -> Result<usize, ApiError> {
        let api = self.shared.api.acting_as(&self.shared.settings.namespace, managed.account.as_deref())?;
        let source_was_seen = self.loader.has_seen_source();
        let should_release = |parent: &Object| may_release(parent, source_was_seen);

        let mut remaining = 0;
        for scope in managed.parent_scopes() {
            match release_parents(&api, &self.name, &managed.parent, scope, should_release).await {
                Ok(_) => {}
                Err(error) if error.code() == Some(403) && may_skip_forbidden_parents(managed) => continue,
                Err(error) => return Err(error),
            }
            remaining += list_parents_with_finalizer(&api, &self.name, &managed.parent, scope).await?.len();
        }
        Ok(remaining)
    }
}
