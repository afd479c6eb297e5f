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
            Ok(false) => false,
            Ok(true) => {
                tracing::info!(rule = %one_line(&self.name), "removed; its children stay");
                true
            }
            Err(error) => {
                if error.code() == Some(403) {
                    findings.forbidden();
                }
                findings.problem(State::Waiting, format!("could not finish removing the rule: {error}"));
                false
            }
        }
    }

    /// Whether a rule with this one under `formerly` will look after all of its parents.
    pub(super) fn hands_over(&self, sources: &RuleSources) -> bool {
        self.managed.as_ref().zip(sources.successor.as_ref()).is_some_and(|(managed, rule)| managed.is_covered_by(rule))
    }

    async fn try_retire(&mut self, sources: &RuleSources, findings: &mut Findings) -> Result<bool, ApiError> {
        if self.was_released_by_user(sources).await? {
            return Ok(true);
        }
        // The order matters. If no sync is running now, every finalizer that a sync added is already in the cache.
        let is_syncing = self.workers.is_syncing();
        let progress = self.workers.retirement_progress();

        // The successor replaces the parents' finalizers, so that there is no moment at which they have none.
        let mut step = if self.hands_over(sources) && !is_syncing {
            Step::Finish
        } else {
            next_step(is_syncing, progress, self.managed.as_ref(), findings)
        };
        if let Step::ReleaseParents(managed) = step {
            let is_known_to_be_removed = self.loader.has_seen_source() || sources.tenant_has_left;
            let remaining = self.release_without_controller(managed, is_known_to_be_removed).await?;
            step = after_release(self.shared.rule_namespace(), &self.name, remaining, findings);
        }
        if step != Step::Finish {
            return Ok(false);
        }

        // The parents cannot be read without `convert`, so it goes last. A successor that converts takes it over.
        self.unregister_admission_and_api().await?;
        let successor_converts = sources.successor.as_ref().is_some_and(|rule| rule.conversion);
        if !successor_converts && !self.unregister_conversion(findings).await? {
            return Ok(false);
        }

        // A former tenant is found only by its statuses, so after a crash nothing else would lead back to its ConfigMaps.
        if sources.tenant_has_left {
            self.release_config_maps(sources).await?;
            self.reporter.delete_stored().await?;
        } else {
            self.reporter.delete_stored().await?;
            self.managed = None;
            self.release_config_maps(sources).await?;
        }
        Ok(true)
    }

    async fn release_config_maps(&self, sources: &RuleSources) -> Result<(), ApiError> {
        for config_map in sources.config_maps() {
            remove_finalizer(&self.shared.api, config_map, RULE_FINALIZER).await?;
        }
        Ok(())
    }

    /// Whether `wasmcontroller release` has done the work, which ends with deleting the status. A rule that has lost
    /// its rights cannot see that in its parents.
    async fn was_released_by_user(&self, sources: &RuleSources) -> Result<bool, ApiError> {
        let is_only_left_in_memory = sources.active().is_none() && self.reporter.has_stored_status();
        Ok(is_only_left_in_memory && !self.workers.watches_synced() && self.reporter.read_stored().await?.is_none())
    }

    /// Releases the parents that need no `finalize`. Returns how many parents still have the rule's finalizer.
    pub(super) async fn release_without_controller(
        &self,
        managed: &ManagedResources,
        source_was_seen: bool,
    ) -> Result<usize, ApiError> {
        let api = self.shared.api.acting_as(self.shared.namespace(), managed.account.as_deref())?;
        let name = self.shared.rule_namespace().name_in_marks(&self.name);
        let should_release = |parent: &Object| may_release(parent, source_was_seen);

        let mut remaining = 0;
        for scope in managed.parent_scopes() {
            match release_parents(&api, &name, &managed.parent, scope, should_release).await {
                Ok(_) => {}
                Err(error) if error.code() == Some(403) && may_skip_forbidden_parents(managed) => continue,
                Err(error) => return Err(error),
            }
            remaining += list_parents_with_finalizer(&api, &name, &managed.parent, scope).await?.len();
        }
        Ok(remaining)
    }
}
