//! Keeps one rule running: loads each edit, follows its kinds, reports its state, and retires it.
//!
//! Each pass looks at everything afresh and does what is due, so it does not matter what woke it.

use std::{sync::Arc, time::Duration};

use futures::future::OptionFuture;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep},
};
use wasmcontroller_bundle::{Error, Source};
use wasmcontroller_core::{
    kind::group_of,
    resolved::{ResolveError, ResolvedRule},
    status_schema::StatusSchema,
    text::one_line,
};

use super::{
    RULE_FINALIZER,
    load::{self, LoadFailure, Revision},
    reach,
    reporter::Reporter,
    set_finalizer,
    sources::{Offer, Offers},
    status::{Reach, State, Status},
};
use crate::{
    api::ApiError,
    cache::{Health, Listening},
    controller::{Controller, Vitals, Worker},
    discovery::DiscoveryError,
    host::Shared,
};

/// While something is amiss, passes come this soon at first, and then ever more slowly.
const SOONEST_PASS: Duration = Duration::from_millis(200);
const SLOWEST_UNSETTLED_PASS: Duration = Duration::from_secs(5);
const SETTLED_PASS: Duration = Duration::from_secs(60);
const LONGEST_LOAD_RETRY: Duration = Duration::from_secs(15);
/// Discovery lags a little behind a CRD, so a kind that has just been installed or changed is looked for this long.
const DISCOVERY_LAG: Duration = Duration::from_secs(3);

struct Supervisor {
    shared: Arc<Shared>,
    name: String,
    reporter: Reporter,
    worker: Worker,
    /// The digest in the status that this host found.
    earlier_digest: String,
    reach: Option<Reach>,
    tried: Option<Tried>,
    /// The last revision that loaded.
    revision: Option<Revision>,
    controller: Option<(Arc<Controller>, Vitals)>,
    crd_changed: Arc<Notify>,
    _listening: Option<Listening>,
    /// Until then, what discovery says may be out of date.
    kinds_in_flux: Instant,
}

/// The last attempt to load.
struct Tried {
    source: Result<Source, Error>,
    folder_version: Option<u64>,
    failure: Option<LoadFailure>,
    retry_in: Duration,
    at: Instant,
}

/// What a pass found.
#[derive(Default)]
struct Findings {
    /// Absent while the caches fill for the first time, which is not worth a write.
    state: Option<State>,
    messages: Vec<String>,
    /// Something may change with nothing to announce it.
    unsettled: bool,
    parent_missing: bool,
}

pub async fn run(shared: Arc<Shared>, name: String, mut offered: watch::Receiver<Offers>) {
    let mut supervisor = Supervisor::start(shared, name).await;
    let mut pause = SOONEST_PASS;
    loop {
        let offers = offered.borrow_and_update().clone();
        let Some(unsettled) = supervisor.pass(&offers).await else { return };
        let wait = if unsettled || supervisor.kinds_in_flux > Instant::now() { pause } else { SETTLED_PASS };
        pause = tokio::select! {
            () = sleep(wait) => (pause * 2).min(SLOWEST_UNSETTLED_PASS),
            Ok(()) = offered.changed() => SOONEST_PASS,
            Some(()) = OptionFuture::from(supervisor.controller.as_mut().map(|(_, vitals)| vitals.changed())) => SOONEST_PASS,
            () = supervisor.crd_changed.notified() => {
                supervisor.kinds_in_flux = Instant::now() + DISCOVERY_LAG;
                SOONEST_PASS
            }
        };
    }
}

impl Supervisor {
    async fn start(shared: Arc<Shared>, name: String) -> Self {
        let reporter = Reporter::new(&shared.api, &shared.settings.namespace, &name);
        let stored = loop {
            match reporter.stored().await {
                Ok(stored) => break stored,
                Err(error) => {
                    tracing::warn!(rule = %one_line(&name), "could not read the rule's status: {}", one_line(&error.to_string()))
                }
            }
            sleep(SLOWEST_UNSETTLED_PASS).await;
        };
        let (earlier_digest, reach) = stored.map(|status| (status.revision, status.reach)).unwrap_or_default();
        let (tried, revision, controller, crd_changed, _listening) = Default::default();
        let (worker, kinds_in_flux) = (Worker::start(&shared), Instant::now());
        Self {
            shared,
            name,
            reporter,
            worker,
            earlier_digest,
            reach,
            tried,
            revision,
            controller,
            crd_changed,
            _listening,
            kinds_in_flux,
        }
    }

    /// Says whether to look again soon, or nothing once the rule is gone.
    async fn pass(&mut self, offers: &Offers) -> Option<bool> {
        let chosen = offers.ranked.first();
        let retiring = chosen.is_none_or(Offer::is_leaving);
        if let Some(offer) = chosen {
            self.load(offer, offers.folder_version).await;
        }
        let mut findings = Findings::default();
        self.follow_cluster(offers, retiring, &mut findings).await;

        if let Some(failure) = self.tried.as_ref().and_then(|tried| tried.failure.as_ref()) {
            let running = self.revision.as_ref().map(|_| "the last revision that loaded runs on".to_owned());
            findings.messages.splice(..0, [failure.message.clone()].into_iter().chain(running));
            findings.state = Some(State::Failed);
            findings.unsettled |= failure.transient;
        }
        if retiring && self.retire(offers, &mut findings).await {
            return None;
        }
        let clashes = chosen.into_iter().flat_map(|chosen| offers.ranked[1..].iter().map(move |other| (chosen, other)));
        let clashes = clashes.filter(|(_, other)| !other.is_leaving());
        let clashes: Vec<String> = clashes
            .map(|(chosen, other)| {
                format!("{} also defines this rule, and gives way to {}", other.origin, chosen.origin)
            })
            .collect();

        let Some(state) = findings.state else { return Some(findings.unsettled) };
        let troubled = state != State::Running || !clashes.is_empty();
        let notes = self.revision.iter().flat_map(|revision| revision.notes.clone());
        let messages: Vec<String> = findings.messages.into_iter().chain(clashes).chain(notes).collect();
        let digest = self.revision.as_ref().map_or(&self.earlier_digest, |revision| &revision.digest).clone();
        let config_maps: Vec<_> = offers.ranked.iter().filter_map(|offer| offer.config_map.clone()).collect();
        let reported = self
            .reporter
            .report(Status::new(state, &messages, digest, self.reach.clone()), troubled, &config_maps)
            .await;
        Some(findings.unsettled || !reported)
    }

    async fn load(&mut self, offer: &Offer, folder_version: u64) {
        let uses_folder = |source: &Source| source.define().is_ok_and(|definition| definition.uses_controllers_dir());
        let same = self
            .tried
            .as_ref()
            .filter(|tried| tried.source == offer.source && tried.folder_version.is_none_or(|it| it == folder_version));
        let retry_in = match same {
            None => SOONEST_PASS,
            Some(tried)
                if tried.failure.as_ref().is_some_and(|it| it.transient) && tried.at.elapsed() >= tried.retry_in =>
            {
                (tried.retry_in * 2).min(LONGEST_LOAD_RETRY)
            }
            Some(_) => return,
        };
        let failure = match load::load(&self.shared, offer, self.revision.as_ref()).await {
            Ok(revision) => {
                revision.into_iter().for_each(|revision| self.accept(revision));
                None
            }
            Err(failure) => Some(failure),
        };
        let folder_version = offer.source.as_ref().is_ok_and(uses_folder).then_some(folder_version);
        self.tried =
            Some(Tried { source: offer.source.clone(), folder_version, failure, retry_in, at: Instant::now() });
    }

    fn accept(&mut self, revision: Revision) {
        let suffixes: Vec<String> =
            revision.definition.rule.kind_refs().map(|kind| format!(".{}", group_of(kind.api_version))).collect();
        let changed = self.crd_changed.clone();
        self._listening = Some(self.shared.crds.listen(move |update| {
            if update.objects().any(|crd| suffixes.iter().any(|suffix| crd.address.name.ends_with(suffix))) {
                changed.notify_one();
            }
        }));
        if !revision.definition.crds.is_empty() {
            self.kinds_in_flux = Instant::now() + DISCOVERY_LAG;
        }
        self.revision = Some(revision);
    }

    /// Runs the revision with its kinds as they are served now.
    async fn follow_cluster(&mut self, offers: &Offers, retiring: bool, findings: &mut Findings) {
        let Some(revision) = &self.revision else { return };
        let resolved = revision.resolve(&self.shared).await;
        let incomplete = resolved.as_ref().map_or(true, |rule| !rule.missing_kinds().is_empty());
        if incomplete && !retiring && self.kinds_in_flux < Instant::now() {
            findings.messages.extend(revision.install_crds(&self.shared).await.err().map(|failure| failure.message));
        }
        let is_installing = incomplete && !revision.definition.crds.is_empty() && self.kinds_in_flux > Instant::now();
        let outcome = match resolved {
            Ok(mut rule) => {
                rule.retiring = retiring;
                self.run(rule, offers, findings).await.map_err(|error| (State::Waiting, error.to_string()))
            }
            // The controller carries on if it can: its watches will tell whether more than discovery is down.
            Err(error @ DiscoveryError::Unavailable { .. }) => Err((State::Waiting, error.to_string())),
            Err(DiscoveryError::Rule(error)) => {
                self.worker.run(None);
                self.controller = None;
                findings.parent_missing = matches!(error, ResolveError::ParentMissing(_));
                Err((if findings.parent_missing { State::Waiting } else { State::Failed }, error.to_string()))
            }
        };
        if let Err((state, message)) = outcome {
            // Marks the watches' health as seen.
            self.controller.iter_mut().for_each(|(_, vitals)| drop(vitals.now()));
            findings.amiss(state, message);
        }
        if is_installing && findings.state == Some(State::Waiting) {
            findings.state = None;
        }
    }

    async fn run(&mut self, rule: ResolvedRule, offers: &Offers, findings: &mut Findings) -> Result<(), ApiError> {
        let Some(revision) = &self.revision else { return Ok(()) };
        let shared = &self.shared;
        // The ConfigMap is held before any parent is. One that has given way to another has nothing to wait for.
        for (index, offer) in offers.ranked.iter().enumerate().filter(|_| !rule.retiring) {
            let wanted = !offer.is_leaving();
            if let Some(config_map) =
                offer.config_map.as_ref().filter(|_| !wanted || (index == 0 && rule.uses_finalizers()))
            {
                match set_finalizer(&shared.api, config_map, RULE_FINALIZER, wanted).await {
                    Err(error) if error.code() == Some(403) => findings
                        .messages
                        .push(format!("deleting {} will not wait for its parents: {error}", offer.origin)),
                    other => other?,
                }
            }
        }

        // The old controller goes only once the new one has opened the watches that they share.
        let (controller, vitals) = match self.controller.take() {
            Some(running) if running.0.runs(&rule, &revision.hook) => self.controller.insert(running),
            _old => {
                let resumed = revision.digest == self.earlier_digest;
                let controller = Controller::start(
                    &shared.api,
                    &shared.watches,
                    &self.worker.desk,
                    rule,
                    revision.hook.clone(),
                    resumed,
                );
                let vitals = controller.vitals();
                self.controller.insert((Arc::new(controller), vitals))
            }
        };
        let (health, rule) = (vitals.now(), &controller.rule);
        self.worker.run((health == Health::Synced).then_some(controller));
        match health {
            Health::Starting => return Ok(()),
            Health::Synced => findings.state = Some(State::Running),
            Health::Failing { message, forbidden } => {
                findings.amiss(if forbidden { State::Failed } else { State::Waiting }, message)
            }
        }
        findings.note_unserved_kinds(rule);

        match reach::succeed(&shared.api, self.reach.as_ref(), rule).await {
            Ok((reach, notes)) => {
                self.reach = Some(reach);
                findings.messages.extend(notes);
            }
            Err(error) => {
                findings.messages.push(format!("could not tidy up after the previous revision: {error}"));
                findings.unsettled = true;
            }
        }
        Ok(())
    }

    /// True once nothing of the rule is left.
    async fn retire(&mut self, offers: &Offers, findings: &mut Findings) -> bool {
        let may_hold = self.reach.as_ref().is_some_and(|reach| reach.finalizers) && !findings.parent_missing;
        let is_counting = self
            .controller
            .as_mut()
            .is_some_and(|(controller, vitals)| controller.rule.retiring && vitals.now() == Health::Synced);
        let is_syncing = self.worker.is_syncing();
        let held = self.controller.as_ref().map_or(0, |(controller, _)| controller.held_parents());
        if self.revision.is_none() && may_hold {
            let remedy = format!(
                "the rule is removed, and parents may still have its finalizer: `wasmcontroller release {}` removes it",
                self.name
            );
            findings.messages.push(remedy);
            findings.state = Some(State::Failed);
            return false;
        }
        findings.unsettled = true;
        if held > 0 || is_syncing || (may_hold && !is_counting) {
            // Releasing is usually over at once, and only a wait for `finalize` is news.
            let finalizing = self.controller.as_ref().map_or(0, |(controller, _)| controller.finalizing_parents());
            if finalizing > 0 {
                findings.amiss(
                    State::Waiting,
                    format!("the rule is being removed, and is still finalizing {finalizing} of its parents"),
                );
            }
            return false;
        }
        let cleared = async {
            self.reporter.remove().await?;
            self.reach = None;
            for config_map in offers.ranked.iter().filter_map(|offer| offer.config_map.as_ref()) {
                set_finalizer(&self.shared.api, config_map, RULE_FINALIZER, false).await?;
            }
            Ok::<(), ApiError>(())
        };
        match cleared.await {
            Ok(()) => tracing::info!(rule = %one_line(&self.name), "removed; its children stay"),
            Err(error) => {
                findings.amiss(State::Waiting, format!("could not finish removing the rule: {error}"));
                return false;
            }
        }
        true
    }
}

impl Findings {
    fn amiss(&mut self, state: State, message: String) {
        self.state = if self.state == Some(State::Failed) { self.state } else { Some(state) };
        self.messages.push(message);
        self.unsettled = true;
    }

    fn note_unserved_kinds(&mut self, rule: &ResolvedRule) {
        for kind in rule.missing_kinds() {
            self.amiss(State::Waiting, format!("{kind} is not served"));
        }
        for child in rule.children.iter().filter(|child| child.kind.is_none() && child.spec.optional) {
            self.messages.push(format!("the optional {} is not served", child.spec.kind_ref()));
            self.unsettled = true;
        }
        self.unsettled |= !rule.parent.is_built_in() && !matches!(rule.status, StatusSchema::Declared(_));
    }
}
