//! Gets the last revision that loaded running, with its kinds as they are served now.

use std::sync::Arc;

use tokio::time::Instant;
use wasmcontroller_core::{
    hook::call::HookName,
    rule::resolved::{ResolveError, ResolvedRule},
};

use super::{DISCOVERY_LAG, Findings, Offers, State, Supervisor};
use crate::{
    cache::Health,
    client::{ApiError, discovery::DiscoveryError},
    controller::Controller,
    lifecycle::{
        RULE_FINALIZER,
        crds::install_crds,
        guard::{self, Verdict},
        reach, set_finalizer,
    },
    rules::load::Revision,
};

impl Supervisor {
    pub(super) async fn start(&mut self, offers: &Offers, retiring: bool, findings: &mut Findings) {
        // Marks the watches' health as seen, however this ends.
        self.controller.iter_mut().for_each(|(_, vitals)| drop(vitals.now()));
        if !retiring && let Err(error) = self.hold_config_maps(offers, findings).await {
            return findings.amiss(State::Waiting, format!("could not set the finalizer of its ConfigMap: {error}"));
        }
        if !self.admit(retiring, findings).await {
            return;
        }
        if self.crd_notes.is_none() && !retiring {
            self.apply_crds(findings).await;
            if self.crd_notes.is_some() && self.edits.revision.as_ref().is_some_and(|it| !it.definition.crds.is_empty())
            {
                self.kinds_in_flux = Instant::now() + DISCOVERY_LAG;
            }
        }
        let Some(revision) = &self.edits.revision else { return };
        let resolved = revision.resolve(&self.shared).await;
        let lacks_own_kind = !revision.definition.crds.is_empty()
            && !resolved.as_ref().is_ok_and(|rule| rule.missing_kinds().is_empty());
        match resolved {
            Ok(mut rule) => {
                rule.retiring = retiring;
                self.run(rule, findings).await;
            }
            // The controller carries on for as long as its watches do.
            Err(error @ DiscoveryError::Unavailable { .. }) => findings.amiss(State::Waiting, error.to_string()),
            Err(DiscoveryError::Rule(error)) => {
                self.stop();
                let is_missing = matches!(error, ResolveError::ParentMissing(_));
                findings.amiss(if is_missing { State::Waiting } else { State::Failed }, error.to_string());
            }
        }
        // A kind from crd.yaml is not missing while it is being installed. After that, it has been deleted.
        if lacks_own_kind && self.kinds_in_flux > Instant::now() {
            findings.state.take_if(|state| *state == State::Waiting);
        } else if lacks_own_kind && !retiring {
            self.apply_crds(findings).await;
        }
    }

    /// Whether the revision may write. The one before it runs on while it is being judged, and no longer.
    async fn admit(&mut self, retiring: bool, findings: &mut Findings) -> bool {
        let Some(revision) = &self.edits.revision else { return false };
        if revision.digest == self.accepted {
            self.hold = None;
            return true;
        }
        if !retiring {
            match guard::judge(&self.shared, revision, self.hold.as_ref()).await {
                Verdict::Accepted => {
                    (self.accepted, self.hold) = (revision.digest.clone(), None);
                    return true;
                }
                Verdict::Held(hold) => findings.amiss(State::Held, guard::explain(self.hold.insert(hold))),
                Verdict::NeedsItsCrds => {
                    self.apply_crds(findings).await;
                    findings.unsettled = true;
                }
                Verdict::Stopped(state, message) => findings.amiss(state, message),
            }
        }
        self.stop();
        false
    }

    async fn apply_crds(&mut self, findings: &mut Findings) {
        let Some(revision) = &self.edits.revision else { return };
        match install_crds(&revision.api, &self.name, &revision.definition.crds).await {
            Ok(notes) => self.crd_notes = Some(notes),
            Err(error) => {
                findings.messages.push(error.to_string());
                findings.unsettled = true;
            }
        }
    }

    /// The ConfigMap is held before any parent is. One that has given way to another has nothing to wait for.
    async fn hold_config_maps(&self, offers: &Offers, findings: &mut Findings) -> Result<(), ApiError> {
        let will_hold = |revision: &Revision| {
            revision.hook.implements(HookName::Finalize) || revision.definition.rule.has_host_deleted_children()
        };
        let holds_parents = self.reach.as_ref().is_some_and(|reach| reach.finalizers)
            || self.edits.revision.as_ref().is_some_and(will_hold);
        for (index, offer) in offers.ranked.iter().enumerate() {
            let wanted = !offer.is_leaving();
            let concerned = !wanted || (index == 0 && holds_parents);
            let Some(config_map) = offer.config_map.as_ref().filter(|_| concerned) else { continue };
            match set_finalizer(&self.shared.api, config_map, RULE_FINALIZER, wanted).await {
                Err(error) if error.code() == Some(403) => {
                    findings.messages.push(format!("deleting {} will not wait for its parents: {error}", offer.origin));
                }
                other => other?,
            }
        }
        Ok(())
    }

    async fn run(&mut self, rule: ResolvedRule, findings: &mut Findings) {
        let (Some(revision), shared) = (&self.edits.revision, &self.shared) else { return };
        // The old controller goes only once the new one has opened the watches that they share.
        let (controller, vitals) = match self.controller.take() {
            Some(running) if running.0.runs(&rule, &revision.hook) => self.controller.insert(running),
            _old => {
                self.worker.run(None);
                let (desk, hook, resumed) = (&self.worker.desk, revision.hook.clone(), revision.digest == self.resumed);
                let controller = Controller::start(&revision.api, &shared.watches, desk, rule, hook, resumed);
                let vitals = controller.watch_health();
                self.controller.insert((Arc::new(controller), vitals))
            }
        };
        let (health, rule) = (vitals.now(), &controller.rule);

        match health {
            Health::Starting => return,
            Health::Synced => findings.state = Some(State::Running),
            Health::Failing { message, forbidden } => {
                findings.amiss(if forbidden { State::Failed } else { State::Waiting }, message)
            }
        }
        findings.note_unserved_kinds(rule);
        // A sync of the old revision could put the finalizer back on a parent that is about to be released.
        if self.worker.is_syncing() && self.reach.as_ref().is_some_and(|reach| !reach.has_the_parents_of(rule)) {
            (findings.state, findings.unsettled) = (None, true);
            return;
        }

        match reach::succeed(&shared.api, self.reach.as_ref(), rule).await {
            Ok((reach, notes)) => {
                (self.reach, findings.may_start) = (Some(reach), true);
                findings.messages.extend(notes);
            }
            Err(error) => {
                findings.amiss(State::Waiting, format!("could not tidy up after the previous revision: {error}"));
            }
        }
    }
}
