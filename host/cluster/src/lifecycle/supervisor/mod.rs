//! Keeps one rule running: loads each edit, follows its kinds, reports its state, and retires it.
//!
//! Each pass looks at everything afresh and does what is due, so it does not matter what woke it.

mod findings;
mod retire;
mod start;

use std::{sync::Arc, time::Duration};

use futures::future::OptionFuture;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep},
};
use wasmcontroller_core::{k8s::kind::group_of, text::one_line};

use self::findings::Findings;
use super::{
    reporter::Reporter,
    status::{Hold, Reach, State, Status},
};
use crate::{
    cache::{Health, Listening},
    controller::{Controller, WatchHealth, Worker},
    host::Shared,
    rules::{
        load::Edits,
        sources::{Offer, Offers},
    },
};

/// While something is amiss, passes come this soon at first, and then ever more slowly.
const SOONEST_PASS: Duration = Duration::from_millis(200);
const SLOWEST_UNSETTLED_PASS: Duration = Duration::from_secs(5);
const SETTLED_PASS: Duration = Duration::from_secs(60);
/// Discovery lags a little behind a CRD, so a kind that has just been installed or changed is looked for this long.
const DISCOVERY_LAG: Duration = Duration::from_secs(3);

struct Supervisor {
    shared: Arc<Shared>,
    name: String,
    reporter: Reporter,
    worker: Worker,
    edits: Edits,
    /// The digest in the status that this host found.
    resumed: String,
    /// The digest of the last revision that the delete guard let through.
    accepted: String,
    reach: Option<Reach>,
    hold: Option<Hold>,
    /// What came of applying the revision's crd.yaml. Absent until that has been done.
    crd_notes: Option<Vec<String>>,
    controller: Option<(Arc<Controller>, WatchHealth)>,
    crd_changed: Arc<Notify>,
    _listening: Option<Listening>,
    /// Until then, what discovery says may be out of date.
    kinds_in_flux: Instant,
}

pub async fn run(shared: Arc<Shared>, name: String, mut offered: watch::Receiver<Offers>) {
    let mut supervisor = Supervisor::new(shared, name).await;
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
    async fn new(shared: Arc<Shared>, name: String) -> Self {
        let reporter = Reporter::new(&shared.api, &shared.settings.namespace, &name);
        let stored = loop {
            match reporter.stored().await {
                Ok(stored) => break stored,
                Err(error) => {
                    let (rule, error) = (one_line(&name), one_line(&error.to_string()));
                    tracing::warn!(%rule, "could not read the rule's status: {error}");
                }
            }
            sleep(SLOWEST_UNSETTLED_PASS).await;
        };
        let (resumed, reach, hold) =
            stored.map(|status| (status.revision, status.reach, status.hold)).unwrap_or_default();
        Self {
            worker: Worker::start(&shared, &name),
            shared,
            name,
            reporter,
            edits: Edits::default(),
            accepted: resumed.clone(),
            resumed,
            reach,
            hold,
            crd_notes: None,
            controller: None,
            crd_changed: Arc::default(),
            _listening: None,
            kinds_in_flux: Instant::now(),
        }
    }

    /// Says whether to look again soon, or nothing once the rule is gone.
    async fn pass(&mut self, offers: &Offers) -> Option<bool> {
        let retiring = offers.ranked.first().is_none_or(Offer::is_leaving);
        if self.edits.follow(&self.shared, offers, true).await {
            self.crd_notes = None;
            self.listen_for_crds();
        }
        let mut findings = Findings::default();
        self.start(offers, retiring, &mut findings).await;

        if let Some(failure) = &self.edits.failure {
            let running = self.controller.as_ref().map(|_| "the last revision that loaded runs on".to_owned());
            findings.messages.splice(..0, [failure.message.clone()].into_iter().chain(running));
            findings.state = Some(State::Failed);
            findings.unsettled |= failure.transient;
        }
        if retiring && self.retire(offers, &mut findings).await {
            return None;
        }
        let reported = self.report(offers, &mut findings).await;
        // A revision writes only once its digest and reach are on record, so that a crash cannot lose track of it.
        if let Some((controller, vitals)) = &self.controller {
            if vitals.peek() != Health::Synced {
                self.worker.run(None);
            } else if reported && findings.may_start {
                self.worker.run(Some(controller));
            }
        }
        Some(findings.unsettled || !reported)
    }

    /// False if it is worth trying again soon.
    async fn report(&mut self, offers: &Offers, findings: &mut Findings) -> bool {
        let Some(state) = findings.state else { return true };
        *self.worker.desk.metrics.state.lock() = Some(state);

        let clashes = offers.clashes();
        let troubled = state != State::Running || !clashes.is_empty();
        let notes =
            self.edits.revision.iter().map(|revision| &revision.notes).chain(&self.crd_notes).flatten().cloned();
        let messages: Vec<String> = findings.messages.drain(..).chain(clashes).chain(notes).collect();
        let status = Status::new(state, &messages, self.accepted.clone(), self.reach.clone(), self.hold.clone());
        let config_maps: Vec<_> = offers.ranked.iter().filter_map(|offer| offer.config_map.clone()).collect();
        self.reporter.report(status, troubled, &config_maps).await
    }

    fn listen_for_crds(&mut self) {
        let kinds = self.edits.revision.iter().flat_map(|revision| revision.definition.rule.kind_refs());
        let suffixes: Vec<String> = kinds.map(|kind| format!(".{}", group_of(kind.api_version))).collect();
        let changed = self.crd_changed.clone();
        self._listening = Some(self.shared.crds.listen(move |update| {
            if update.objects().any(|crd| suffixes.iter().any(|suffix| crd.address.name.ends_with(suffix))) {
                changed.notify_one();
            }
        }));
    }

    fn stop(&mut self) {
        self.worker.run(None);
        self.controller = None;
    }
}
