//! Ends a rule whose files are gone, without leaving a finalizer that nothing would remove.

use wasmcontroller_core::{k8s::object::Object, text::one_line};

use super::{Findings, Offers, State, Supervisor};
use crate::{
    cache::Health,
    client::ApiError,
    lifecycle::{
        RULE_FINALIZER,
        release::{held_parents, release_in},
        set_finalizer,
    },
};

impl Supervisor {
    /// True once nothing of the rule is left.
    pub(super) async fn retire(&mut self, offers: &Offers, findings: &mut Findings) -> bool {
        let retired =
            async { Ok::<_, ApiError>(self.has_let_go(offers, findings).await? && self.clear(offers).await?) };
        retired.await.unwrap_or_else(|error| {
            findings.amiss(State::Waiting, format!("could not finish removing the rule: {error}"));
            false
        })
    }

    async fn has_let_go(&mut self, offers: &Offers, findings: &mut Findings) -> Result<bool, ApiError> {
        // Syncs are asked about first: one that ends after this has put its finalizer in the cache.
        let is_syncing = self.worker.is_syncing();
        let may_hold = self.reach.as_ref().is_some_and(|reach| reach.finalizers);
        let Some((controller, vitals)) = &mut self.controller else {
            findings.unsettled |= is_syncing;
            return Ok(!is_syncing && self.release_without_module(offers, findings).await?);
        };
        let is_counting = controller.rule.retiring && vitals.now() == Health::Synced;
        // Releasing is usually over at once, and only a wait for `finalize` is news.
        let finalizing = controller.finalizing_parents();
        if finalizing > 0 {
            findings.amiss(
                State::Waiting,
                format!("the rule is being removed, and is still finalizing {finalizing} of its parents"),
            );
        }
        findings.unsettled = true;
        Ok(!is_syncing && controller.parents_with_finalizer() == 0 && (is_counting || !may_hold))
    }

    /// With no revision that may run, parents can be released but not finalized. False while any waits for that.
    async fn release_without_module(&self, offers: &Offers, findings: &mut Findings) -> Result<bool, ApiError> {
        let Some(reach) = &self.reach else { return Ok(true) };
        // Only its status says that this rule ever was, and perhaps the host was started without its folder.
        let is_leftover = offers.ranked.is_empty() && self.edits.revision.is_none() && self.edits.failure.is_none();
        let api = reach.api(&self.shared.api, &self.shared.settings.namespace)?;
        let mut held = 0;
        for scope in reach.scopes(&reach.parent) {
            let is_living = |parent: &Object| !is_leftover && !parent.is_terminating();
            match release_in(&api, &self.name, &reach.parent, scope, is_living).await {
                // Only a child's annotation could have led to a finalizer, which is too unlikely to wait for rights.
                Err(error) if error.code() == Some(403) && !reach.finalizers => continue,
                released => released?,
            };
            held += held_parents(&api, &self.name, &reach.parent, scope).await?.len();
        }
        if held > 0 {
            let remedy = format!("`wasmcontroller release {}` removes it", self.name);
            findings
                .messages
                .push(format!("the rule is removed, and {held} of its parents still have its finalizer: {remedy}"));
            findings.state = Some(State::Failed);
        }
        Ok(held == 0)
    }

    async fn clear(&mut self, offers: &Offers) -> Result<bool, ApiError> {
        self.reporter.remove().await?;
        self.reach = None;
        for config_map in offers.ranked.iter().filter_map(|offer| offer.config_map.as_ref()) {
            set_finalizer(&self.shared.api, config_map, RULE_FINALIZER, false).await?;
        }
        tracing::info!(rule = %one_line(&self.name), "removed; its children stay");
        Ok(true)
    }
}
