//! The steps that keep a rule's registrations equal to what its accepted revision asks for.

use wasmcontroller_core::{
    lifecycle::{findings::Findings, status::State},
    rule::admission::Admission,
    webhook::registration::{Target, admission_note},
};

use super::Supervisor;
use crate::{
    client::{Api, ApiError},
    lifecycle::registrations::{
        admission,
        api_service::{self, RegisterError},
        conversion::ConvertedCrd,
    },
    rules::{Revision, RuleSources},
    webhooks::Served,
};

impl Supervisor {
    /// Returns false while the loaded revision has a webhook that this replica cannot answer yet.
    pub(super) fn can_answer_webhooks(&self, findings: &mut Findings) -> bool {
        let revision = self.loader.revision().filter(|revision| !revision.definition.rule.webhooks().is_empty());
        let Some(webhooks) = revision.and(self.shared.webhooks()) else { return true };
        match webhooks.target() {
            Err(cause) if !cause.is_empty() => findings.problem(State::Waiting, cause),
            // A Service sends requests only to a replica that is ready.
            Ok(_) if self.target.is_some() && (!self.registered.is_empty() || self.shared.monitor.is_ready()) => {
                return true;
            }
            _ => findings.still_starting(),
        }
        false
    }

    /// A new certificate authority must reach the CRD whichever revision runs, and even while none does.
    pub(super) async fn refresh_conversion(&mut self, findings: &mut Findings) {
        self.target = self.shared.webhooks().and_then(|webhooks| webhooks.target().ok());
        let Some(target) = &self.target else { return };
        let refresh = async {
            let Some(crd) = self.converted_crd().await? else { return Ok(()) };
            crd.refresh(&self.account_of_registrations()?, target).await
        };
        if let Err(error) = refresh.await {
            findings.note(format!("could not update the conversion webhook of its CRD: {error}"));
            findings.requeue();
        }
    }

    /// This comes before the CRDs are applied, which they may be for a revision that is then held. Returns false while
    /// another CRD is in the way.
    pub(super) async fn record_conversion(&mut self, findings: &mut Findings) -> bool {
        let Some(Revision { definition, .. }) = self.loader.revision() else { return true };
        let Some(crd) = definition.converted_crd() else { return true };
        let (name, account) =
            (crd["metadata"]["name"].as_str().map(str::to_owned), definition.rule.service_account.clone());
        if self.registered.conversion != name {
            match self.unregister_conversion(findings).await {
                Ok(true) => {}
                Ok(false) => return false,
                Err(error) => {
                    report(findings, "could not remove the conversion webhook of its earlier CRD", &error);
                    return false;
                }
            }
        }
        (self.registered.conversion, self.registered.account) = (name, account);
        true
    }

    /// Returns false if the loaded revision converts, and the stored CRD does not call it. A sync would then lose fields.
    pub(super) async fn confirm_conversion(&mut self, findings: &mut Findings) -> bool {
        let Some(revision) = self.loader.revision() else { return true };
        let Some(crd) = revision.definition.converted_crd() else { return true };
        let name = crd["metadata"]["name"].as_str().unwrap_or_default();
        match ConvertedCrd::read(&revision.api, name, &[&self.name]).await {
            Ok(Some(_)) => return true,
            Ok(None) => {
                findings
                    .problem(State::Failed, format!("`conversion` needs the CRD {name} to be applied by this rule"));
                self.crd_notes = self.crd_notes.take().filter(|notes| !notes.is_empty());
            }
            Err(error) => report(findings, "could not read its CRD", &error),
        }
        false
    }

    /// This also runs while an edit is held or does not load, with the revision that was accepted before it.
    pub(super) async fn update_registrations(&mut self, sources: &RuleSources, findings: &mut Findings) {
        let accepted = self.shared.webhooks().and_then(|webhooks| webhooks.table.accepted(&self.name));
        let loaded = self.loader.revision().filter(|revision| revision.digest == self.guard.accepted);
        let wants_none = loaded.is_some_and(|revision| revision.definition.rule.webhooks().is_empty());
        let no_longer_converts = loaded.is_some_and(|it| !it.definition.rule.conversion) && self.crds_are_applied();

        if sources.is_removed() || wants_none {
            if let Err(error) = self.unregister_admission_and_api().await {
                report(findings, "could not remove its webhooks", &error);
            }
        } else if let (Some(served), Some(target)) = (accepted, self.target.clone()) {
            self.register_admission(&served, &target, findings).await;
            self.register_api(&served, &target, findings).await;
        }
        self.give_up_what_the_host_does_not_serve(findings).await;
        if no_longer_converts && let Err(error) = self.unregister_conversion(findings).await {
            report(findings, "could not remove the conversion webhook of its CRD", &error);
        }
    }

    /// The host has lost a flag. An APIService would harm the whole cluster, so it goes. To let requests through
    /// unchecked is the user's decision.
    async fn give_up_what_the_host_does_not_serve(&mut self, findings: &mut Findings) {
        if !self.shared.settings.allows_api()
            && let Err(error) = self.unregister_api().await
        {
            report(findings, "could not remove its APIService", &error);
        }
        if self.shared.webhooks().is_none() && !self.registered.is_empty() {
            let (name, namespace) = (&self.name, self.shared.namespace());
            findings.note(format!(
                "the API server still calls its webhooks, in vain: `wasmcontroller release {name} --namespace {namespace}` removes them"
            ));
        }
    }

    async fn register_admission(&mut self, served: &Served, target: &Target, findings: &mut Findings) {
        let is_wanted = Admission::HOOKS.into_iter().any(|hook| served.has(hook));
        if !is_wanted && !self.registered.admission {
            return;
        }
        // The steps before this one have reported why the rule's kinds are not known.
        let Ok(rule) = served.resolved().await else { return findings.requeue() };
        for hook in Admission::HOOKS {
            let entry = target.admission_entry(&rule, hook);
            match admission::set_entry(&self.shared.api, &target.host_namespace, &self.name, hook, entry).await {
                Ok(()) => self.registered.admission |= served.has(hook),
                Err(error) => {
                    let state = State::after_api_error(error.code() == Some(403) || error.is_invalid());
                    return findings.problem(state, format!("could not register {hook}: {error}"));
                }
            }
        }
        self.registered.admission = is_wanted;
        if let Some(note) = admission_note(&rule.spec) {
            findings.note(note);
        }
    }

    async fn register_api(&mut self, served: &Served, target: &Target, findings: &mut Findings) {
        let rule = &served.revision.definition.rule;
        let wanted = rule.api.as_ref().map(|api| api.served_kind());
        let wanted_version = wanted.as_ref().map(|kind| &kind.api_version);
        if self.registered.api.as_ref().is_some_and(|kind| Some(&kind.api_version) != wanted_version)
            && let Err(error) = self.unregister_api().await
        {
            return report(findings, "could not remove its earlier APIService", &error);
        }
        let (Some(kind), Some(webhooks)) = (wanted, self.shared.webhooks()) else { return };
        // An APIService that cannot be answered would stop the deletion of every namespace.
        if let Err(cause) = webhooks.check_front_proxy().await {
            return findings.problem(State::Failed, cause);
        }
        match api_service::register(&self.shared.api, &served.revision.api, target, &self.name, &kind).await {
            Ok(unavailable) => {
                (self.registered.api, self.registered.account) = (Some(kind), rule.service_account.clone());
                if let Some(cause) = unavailable {
                    findings.problem(State::Waiting, format!("the API server does not use its APIService: {cause}"));
                }
            }
            Err(RegisterError::Request(error)) => report(findings, "could not register its APIService", &error),
            Err(taken) => findings.problem(State::Failed, taken),
        }
    }

    pub(super) async fn unregister_admission_and_api(&mut self) -> Result<(), ApiError> {
        if self.registered.admission {
            admission::remove_entries(&self.shared.api, self.shared.namespace(), &self.name).await?;
            self.registered.admission = false;
        }
        self.unregister_api().await
    }

    async fn unregister_api(&mut self) -> Result<(), ApiError> {
        let Some(kind) = &self.registered.api else { return Ok(()) };
        let api = self.account_of_registrations()?;
        api_service::unregister(&api, self.shared.namespace(), &self.name, kind).await?;
        self.registered.api = None;
        Ok(())
    }

    /// Returns false, and reports the steps that are left, while the CRD needs the rule.
    pub(super) async fn unregister_conversion(&mut self, findings: &mut Findings) -> Result<bool, ApiError> {
        if let Some(crd) = self.converted_crd().await?
            && let Some(versions) = crd.remove_webhook(&self.account_of_registrations()?).await?
        {
            findings.problem(State::Waiting, versions.reason_and_steps(&self.name, self.shared.namespace()));
            return Ok(false);
        }
        self.registered.conversion = None;
        Ok(true)
    }

    async fn converted_crd(&self) -> Result<Option<ConvertedCrd>, ApiError> {
        let Some(name) = &self.registered.conversion else { return Ok(None) };
        ConvertedCrd::read(&self.account_of_registrations()?, name, &[&self.name]).await
    }

    fn account_of_registrations(&self) -> Result<Api, ApiError> {
        let account = self.shared.settings.operations.accounts.to_act_as(self.registered.account.as_deref());
        self.shared.api.acting_as(self.shared.namespace(), account)
    }
}

fn report(findings: &mut Findings, what: &str, error: &ApiError) {
    let is_forbidden = error.code() == Some(403);
    if is_forbidden {
        findings.forbidden();
    }
    findings.problem(State::after_api_error(is_forbidden), format!("{what}: {error}"));
}
