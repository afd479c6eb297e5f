//! The steps that take the last revision that loaded to the point where its workers may run.

use wasmcontroller_core::{
    guard::{Precheck, Verdict},
    lifecycle::{
        finalizer::{
            FinalizerChange, LoadedRevision, config_map_finalizer, may_be_registered, parents_may_have_finalizer,
        },
        findings::Findings,
        status::State,
        workers::must_wait_for_syncs,
    },
    marks::RULE_FINALIZER,
    rule::resolved::ResolvedRule,
    sync::pause::Pausing,
};

use super::{Superseded, Supervisor, Workers};
use crate::{
    cache::Health,
    client::{ApiError, discovery::DiscoveryError},
    lifecycle::{
        crds::install_crds_for,
        finalizer::{add_finalizer, remove_finalizer},
        guard::{RehearsalError, rehearse},
        previous_revision,
    },
    rules::{Revision, RuleSources},
};

impl Supervisor {
    /// Returns true if every step succeeded, so that only writing the status is left before the workers may run.
    ///
    /// A rule that is being removed also starts, to finalize and release its parents. It gets no CRDs or finalizer.
    pub(super) async fn start_revision(
        &mut self,
        sources: &RuleSources,
        findings: &mut Findings,
    ) -> Result<bool, Superseded> {
        let retiring = sources.is_removed();
        // Marks the watches' health as seen, so that an early return does not start another pass at once.
        self.workers.observe_health();

        if !sources.may_run() {
            self.workers.stop();
            return Ok(false);
        }
        if !retiring && let Err(error) = self.update_config_map_finalizers(sources, findings).await {
            findings.problem(State::Waiting, format!("could not set the finalizer of its ConfigMap: {error}"));
            return Ok(false);
        }
        if retiring && self.hands_over(sources) {
            self.workers.stop();
            return Ok(false);
        }
        if !sources.predecessors.is_empty() {
            self.workers.stop();
            let names = sources.predecessors.join(", ");
            findings.problem(State::Waiting, format!("it takes over from the rule {names} once that has been removed"));
            return Ok(false);
        }
        if !retiring && !self.can_answer_webhooks(findings) {
            return Ok(false);
        }
        // The previous revision keeps running during a rehearsal, but not once its successor has been refused.
        if !self.pass_delete_guard(sources, findings).await? {
            self.workers.stop();
            return Ok(false);
        }
        if let (Some(offer), Some(revision)) = (&self.offer, self.loader.revision()) {
            offer.set(revision, self.shared.namespace());
        }
        if !retiring {
            if !self.make_way_for_crds(findings) {
                return Ok(false);
            }
            self.apply_crds_once(findings).await;
            if !self.confirm_conversion(findings).await {
                self.workers.stop();
                return Ok(false);
            }
        }

        let rule = self.resolve_kinds(sources, findings).await;
        let mut is_ready = false;
        if let Some(rule) = &rule {
            if self.loader.revision().is_some_and(Revision::syncs) {
                is_ready = self.start_controller(rule, findings)
                    && self.update_managed_resources(rule, findings).await
                    && self.label_children(rule, findings).await;
            } else {
                self.run_without_controller(rule, findings).await;
            }
        }
        if rule.is_none_or(|rule| !rule.missing_kinds().is_empty()) {
            self.restore_missing_crds(retiring, findings).await;
        }
        Ok(is_ready)
    }

    /// Runs before anything else, so that the rule's ConfigMap has its finalizer before any parent gets one.
    async fn update_config_map_finalizers(
        &self,
        sources: &RuleSources,
        findings: &mut Findings,
    ) -> Result<(), ApiError> {
        let revision = self.loader.revision().map(|revision| LoadedRevision {
            rule: &revision.definition.rule,
            has_finalize_hook: revision.has_finalize_hook(),
        });
        let is_needed = parents_may_have_finalizer(self.managed.as_ref(), revision)
            || may_be_registered(&self.registered, revision.map(|revision| revision.rule));

        for (source, role) in sources.with_roles() {
            let Some(config_map) = &source.config_map else { continue };
            let result = match config_map_finalizer(role, is_needed) {
                FinalizerChange::Add => add_finalizer(&self.shared.api, config_map, RULE_FINALIZER).await,
                FinalizerChange::Remove => remove_finalizer(&self.shared.api, config_map, RULE_FINALIZER).await,
                FinalizerChange::Leave => continue,
            };
            match result {
                Ok(()) => {}
                Err(error) if error.code() == Some(403) => {
                    findings.note(format!("deleting {} will not wait for its parents: {error}", source.origin));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Returns true if a revision is loaded and the delete guard accepts it. This is where a hold is set and lifted.
    async fn pass_delete_guard(&mut self, sources: &RuleSources, findings: &mut Findings) -> Result<bool, Superseded> {
        let Some(revision) = self.loader.revision() else { return Ok(false) };
        let settings = &revision.definition.rule.delete_guard;
        let result = match self.guard.precheck(&revision.digest, settings, sources.is_removed()) {
            Precheck::Decided(verdict) => Ok(verdict),
            Precheck::NeedsRehearsal => {
                self.unless_superseded(sources, rehearse(&self.shared, revision, &self.guard)).await?
            }
            Precheck::Skipped => return Ok(false),
        };
        Ok(match result {
            Ok(verdict) => {
                if let Verdict::Held(hold) = &verdict {
                    findings.problem(State::Held, hold.message());
                }
                let is_accepted = verdict == Verdict::Accepted;
                self.guard.record(&revision.digest, verdict);
                is_accepted
            }
            Err(RehearsalError::CrdsNotApplied(_)) => {
                if self.make_way_for_crds(findings) {
                    self.apply_crds(findings).await;
                }
                findings.requeue();
                false
            }
            Err(error) => {
                if error.is_forbidden() {
                    findings.forbidden();
                }
                findings.problem(error.state(), error);
                false
            }
        })
    }

    /// The notes are kept from the time that crd.yaml was applied for the loaded revision.
    pub(super) fn crds_are_applied(&self) -> bool {
        self.crd_notes.is_some()
    }

    /// The previous revision must not see its parents as a new schema prunes them. Returns false until it has stopped.
    fn make_way_for_crds(&mut self, findings: &mut Findings) -> bool {
        let Some(revision) = self.loader.revision().filter(|_| self.has_crds() && !self.crds_are_applied()) else {
            return true;
        };
        let has_stopped = self.workers.make_way_for(revision);
        if !has_stopped {
            findings.still_starting();
        }
        has_stopped
    }

    /// Applies crd.yaml, unless that has already succeeded for the loaded revision.
    async fn apply_crds_once(&mut self, findings: &mut Findings) {
        if self.crds_are_applied() {
            return;
        }
        self.apply_crds(findings).await;
        if self.crds_are_applied() && self.has_crds() {
            self.crd_changes.expect_discovery_lag();
        }
    }

    /// One of the rule's kinds is not served. If the rule has CRDs, one was either just applied or has been deleted.
    async fn restore_missing_crds(&mut self, retiring: bool, findings: &mut Findings) {
        if !self.has_crds() {
            return;
        }
        if self.crd_changes.discovery_may_lag() {
            findings.crds_not_yet_discovered();
        } else if !retiring {
            self.apply_crds(findings).await;
        }
    }

    fn has_crds(&self) -> bool {
        self.loader.revision().is_some_and(|revision| !revision.definition.crds.is_empty())
    }

    async fn apply_crds(&mut self, findings: &mut Findings) {
        if !self.record_conversion(findings).await {
            return;
        }
        let Some(revision) = self.loader.revision() else { return };
        match install_crds_for(&revision.api, &revision.definition, self.target.as_ref()).await {
            Ok(notes) => self.crd_notes = Some(notes),
            Err(error) => {
                findings.note(error);
                findings.requeue();
            }
        }
    }

    /// Looks up the revision's kinds in discovery. Stops the controller if the rule cannot run with those.
    async fn resolve_kinds(&mut self, sources: &RuleSources, findings: &mut Findings) -> Option<ResolvedRule> {
        match self.loader.revision()?.resolve(self.shared.namespace()).await {
            Ok(mut rule) => {
                rule.retiring = sources.is_removed();
                rule.pausing = if sources.is_paused() { Pausing::AllParents } else { Pausing::AnnotatedParents };
                rule.minds_other_hosts = true;
                Some(rule)
            }
            // Discovery itself failed. The controller keeps running for as long as its watches work.
            Err(error @ DiscoveryError::Unavailable { .. }) => {
                findings.problem(State::Waiting, error);
                None
            }
            Err(DiscoveryError::Rule(error)) => {
                self.workers.stop();
                findings.resolve_failed(&error);
                None
            }
        }
    }

    /// Starts the revision's watches unless they are running. Returns false while they are still listing.
    fn start_controller(&mut self, rule: &ResolvedRule, findings: &mut Findings) -> bool {
        let Some(revision) = self.loader.revision() else { return false };
        self.workers.ensure_controller(revision, rule, revision.digest == self.digest_at_start);
        match self.workers.observe_health() {
            None | Some(Health::Starting) => return false,
            Some(Health::Synced) => findings.running(),
            Some(Health::Failing { message, forbidden }) => {
                if forbidden {
                    findings.forbidden();
                }
                findings.problem(State::after_api_error(forbidden), message)
            }
        }
        findings.check_served_kinds(rule);
        true
    }

    /// A shard does not see a child that lacks its bucket. Returns true once all have one, or if there are no shards.
    async fn label_children(&mut self, rule: &ResolvedRule, findings: &mut Findings) -> bool {
        let (Workers::Shards(shards), Some(revision)) = (&mut self.workers, self.loader.revision()) else {
            return true;
        };
        let Err(error) = shards.label_children_once(&revision.api, rule).await else { return true };
        if error.is_forbidden() {
            findings.forbidden();
        }
        findings.problem(State::after_api_error(error.is_forbidden()), error);
        false
    }

    /// For a revision that only answers the API server. An earlier one may have left finalizers on its parents.
    async fn run_without_controller(&mut self, rule: &ResolvedRule, findings: &mut Findings) {
        self.workers.stop();
        if self.workers.is_syncing() {
            return findings.still_starting();
        }
        findings.running();
        findings.check_missing_kinds(rule);
        let Some(managed) = &self.managed else { return };
        match self.release_without_controller(managed, true).await {
            Ok(0) => self.managed = None,
            Ok(waiting) => {
                let message = format!("{waiting} parents are waiting for a `finalize` that the module no longer has");
                findings.problem(State::Waiting, message);
            }
            Err(error) => findings.problem(State::Waiting, format!("could not release its parents: {error}")),
        }
    }

    /// Cleans up after the previous revision, and notes what this one manages. Returns true once that is done.
    async fn update_managed_resources(&mut self, rule: &ResolvedRule, findings: &mut Findings) -> bool {
        if must_wait_for_syncs(self.workers.is_syncing(), self.managed.as_ref(), rule) {
            findings.still_starting();
            return false;
        }
        match previous_revision::clean_up(&self.shared.api, self.managed.as_ref(), rule).await {
            Ok(cleaned_up) => {
                self.managed = Some(cleaned_up.managed);
                for note in cleaned_up.notes {
                    findings.note(note);
                }
                true
            }
            Err(error) => {
                findings.problem(State::Waiting, format!("could not tidy up after the previous revision: {error}"));
                false
            }
        }
    }
}
