//! The leader's reconcile loop for one rule: loads each edit, starts it, reports its state, and retires the rule.
//!
//! The loop is level-triggered. Each [`Supervisor::pass`] looks at everything again and does what is due, so it does
//! not matter what woke it. The decisions are in [`wasmcontroller_core::lifecycle`].

mod retire;
mod shards;
mod start;
mod webhooks;
mod workers;

use std::sync::Arc;

use futures::future::OptionFuture;
use tokio::{sync::watch, time::sleep};
use wasmcontroller_core::{
    guard::GuardState,
    lifecycle::{accepted, findings::Findings, managed::ManagedResources, status::Status},
    tenant::limits::too_many_rules,
    text::one_line,
    webhook::registration::{Registered, Target},
};

use self::workers::Workers;
use super::{accepted_copy::AcceptedCopy, reporter::Reporter, validate::validate};
use crate::{
    rules::{CrdChanges, MAX_REQUEUE_DELAY, Requeue, RuleLoader, RuleSources, unless_superseded},
    server::RuleMetrics,
    shared::Shared,
    webhooks::Offer,
};

struct Supervisor {
    shared: Arc<Shared>,
    name: String,
    /// The rule's sources as they are now. A pass works on a copy, and these tell it when that is out of date.
    latest_sources: watch::Receiver<RuleSources>,
    loader: RuleLoader,
    workers: Workers,
    metrics: Arc<RuleMetrics>,
    reporter: Reporter,
    accepted_copy: AcceptedCopy,
    /// The accepted digest and the hold. The status stores them, and the next leader reads them back.
    guard: GuardState,
    /// The status stores this too. None until a revision has been allowed to write.
    managed: Option<ManagedResources>,
    /// And this.
    registered: Registered,
    /// Where the API server finds the host, as this pass knows it.
    target: Option<Target>,
    offer: Option<Offer>,
    /// The revision that the stored status had when this supervisor started, and which therefore ran before.
    digest_at_start: String,
    /// The notes from applying the loaded revision's crd.yaml. None until that has succeeded.
    crd_notes: Option<Vec<String>>,
    crd_changes: CrdChanges,
}

/// The rule was edited or removed while its module was loading or being rehearsed, so that work was cancelled.
struct Superseded;

/// When the next pass is due, unless an event comes first.
enum NextPass {
    /// At once, because the rule was edited during this one.
    Now,
    /// Soon, because something is pending.
    Requeue,
    /// After a long time.
    Resync,
    /// Never, because the rule has been retired.
    Never,
}

/// Supervises the rule `name`, and returns once it has been retired.
pub async fn run(shared: Arc<Shared>, name: String, mut sources: watch::Receiver<RuleSources>) {
    let mut supervisor = Supervisor::new(shared, name, sources.clone()).await;
    let mut requeue = Requeue::default();
    loop {
        let current_sources = sources.borrow_and_update().clone();
        let delay = match supervisor.pass(&current_sources).await {
            NextPass::Now => continue,
            NextPass::Requeue => requeue.next_delay(true),
            NextPass::Resync => requeue.next_delay(false),
            NextPass::Never => return,
        };
        let (webhooks, target) = (supervisor.shared.webhooks().cloned(), supervisor.target.clone());
        let target_changed = OptionFuture::from(webhooks.as_ref().map(|it| it.target_changed(target.as_ref())));
        tokio::select! {
            Some(()) = target_changed => {}
            () = sleep(delay) => continue,
            Ok(()) = sources.changed() => {}
            () = supervisor.workers.changed() => {}
            () = supervisor.accepted_copy.changed() => {}
            () = supervisor.crd_changes.changed() => {}
        }
        requeue = Requeue::default();
    }
}

impl Supervisor {
    /// Carries on from the status that the previous leader stored.
    async fn new(shared: Arc<Shared>, name: String, latest_sources: watch::Receiver<RuleSources>) -> Self {
        let reporter = Reporter::new(&shared, &name);
        let workers = Workers::new(&shared, &name);
        let (mut guard, mut managed, mut registered) = (GuardState::default(), None, Registered::default());
        if let Some(status) = read_stored_status(&reporter, &name).await {
            guard = GuardState { accepted: status.revision, hold: status.hold };
            (managed, registered) = (status.managed, status.registered);
            workers.delete_window().lock().restore_hold(status.window_hold);
        }
        Self {
            latest_sources,
            loader: RuleLoader::default(),
            workers,
            metrics: shared.metrics_of(&name),
            accepted_copy: AcceptedCopy::new(&shared, &name),
            offer: shared.webhooks().map(|webhooks| Offer::new(&webhooks.table, &name)),
            target: None,
            registered,
            shared,
            name,
            reporter,
            digest_at_start: guard.accepted.clone(),
            guard,
            managed,
            crd_notes: None,
            crd_changes: CrdChanges::default(),
        }
    }

    async fn pass(&mut self, sources: &RuleSources) -> NextPass {
        let mut findings = Findings::default();
        // The steps below may take long, or fail before they have replaced the controller by a paused one.
        if sources.is_paused() {
            self.workers.suspend_unless_paused();
        }
        self.loader.unload_if_barred(sources);
        if sources.is_over_limit {
            findings.lasting_failure(too_many_rules());
        }
        self.refresh_conversion(&mut findings).await;
        let Ok(()) = self.load_latest_edit(sources).await else { return NextPass::Now };
        let Ok(()) = self.fall_back_on_accepted_copy(sources).await else { return NextPass::Now };
        self.shared.update_readiness(|readiness| readiness.load_ended(&self.name));
        let Ok(managed_resources_updated) = self.start_revision(sources, &mut findings).await else {
            return NextPass::Now;
        };
        self.update_registrations(sources, &mut findings).await;
        if sources.is_paused() {
            findings.paused();
        }
        self.workers.review_window_hold();
        findings.check_window(&self.workers.delete_window().lock());
        findings.failing_parents = self.workers.failing_parents();
        self.report_load_errors(&mut findings);
        if sources.is_removed() && self.retire(sources, &mut findings).await {
            return NextPass::Never;
        }
        findings.registered = self.registered.clone();
        findings.advise_on_rights(&self.name, self.shared.rule_namespace(), sources.is_removed());
        self.update_accepted_copy(sources, &mut findings).await;
        let status_reported = self.report_status(sources, &findings).await;

        if let Err(error) = self.workers.run_if_ready(managed_resources_updated, status_reported).await {
            tracing::warn!(rule = %one_line(&self.name), "could not instruct the shards: {}", one_line(&error.to_string()));
            // Somebody may have deleted the status, which is where the instruction goes.
            self.reporter.forget_last_write();
            findings.requeue();
        }

        if findings.needs_requeue() || !status_reported || self.crd_changes.discovery_may_lag() {
            NextPass::Requeue
        } else {
            NextPass::Resync
        }
    }

    /// Loads and validates the rule's files if they have changed, or if a failed load is due for a retry.
    async fn load_latest_edit(&mut self, sources: &RuleSources) -> Result<(), Superseded> {
        let loaded = self.unless_superseded(sources, self.loader.load_if_due(&self.shared, sources)).await?;
        let Some(mut result) = loaded else { return Ok(()) };
        // A rule that is being removed applies no CRD, and its module may still be needed to finalize parents.
        if let Ok(revision) = &result
            && !sources.is_removed()
            && let Err(error) = validate(revision, self.shared.namespace(), self.registered.conversion.as_deref()).await
        {
            result = Err(error);
        }
        let has_loaded = result.is_ok();
        self.loader.record(sources, result);
        if has_loaded {
            self.crd_notes = None;
            self.listen_for_crd_changes();
        }
        Ok(())
    }

    /// If no edit has loaded since this leader started, loads the revision that an earlier leader accepted.
    async fn fall_back_on_accepted_copy(&mut self, sources: &RuleSources) -> Result<(), Superseded> {
        let loaded = self.unless_superseded(sources, self.loader.load_copy_if_due(&self.shared, &self.name)).await?;
        let Some(result) = loaded else { return Ok(()) };
        self.loader.record_copy(result.map(|copy| copy.filter(|copy| accepted::may_run(&copy.digest, &self.guard))));
        self.listen_for_crd_changes();
        Ok(())
    }

    fn report_load_errors(&self, findings: &mut Findings) {
        let Some(error) = self.loader.error() else { return };
        let answers = self.shared.webhooks().is_some_and(|it| it.table.accepted(&self.name).is_some())
            && !self.registered.is_empty();
        findings.load_failed(error, error.is_transient(), self.workers.has_controller() || answers);
        if let Some(error) = self.loader.copy_error() {
            findings.note(format!("the accepted revision does not load either: {error}"));
            if error.is_transient() {
                findings.requeue();
            }
        }
        if let (None, Some(hold)) = (self.loader.revision(), &self.guard.hold) {
            findings.note(format!("nothing is written, because the revision {} is still held", hold.revision));
        }
    }

    async fn update_accepted_copy(&mut self, sources: &RuleSources, findings: &mut Findings) {
        let Some(source) = sources.active().filter(|source| !source.is_being_removed()) else { return };
        let Some(revision) = self.loader.revision().filter(|it| it.digest == self.guard.accepted) else { return };
        if !self.accepted_copy.update(revision, &source.origin).await {
            findings.requeue();
        }
    }

    async fn unless_superseded<T>(
        &self,
        sources: &RuleSources,
        work: impl Future<Output = T>,
    ) -> Result<T, Superseded> {
        unless_superseded(sources, self.latest_sources.clone(), work).await.ok_or(Superseded)
    }

    /// Returns false if the status could not be written and the write should be retried soon.
    async fn report_status(&mut self, sources: &RuleSources, findings: &Findings) -> bool {
        let mut notes = self.loader.revision().map(|revision| revision.notes.clone()).unwrap_or_default();
        notes.extend(self.crd_notes.clone().unwrap_or_default());
        let Some(report) = findings.report(&sources.clashes(), &notes, &self.guard, self.managed.as_ref()) else {
            return true;
        };
        *self.metrics.state.lock() = Some(report.status.state);
        let config_maps: Vec<_> = sources.config_maps().cloned().collect();
        self.reporter.publish(report, &config_maps, sources.is_removed()).await
    }

    fn listen_for_crd_changes(&mut self) {
        if let Some(revision) = self.loader.revision() {
            self.crd_changes.listen(&self.shared, &revision.definition.rule);
        }
    }
}

impl Drop for Supervisor {
    /// The replica's shards may keep the metrics, and only the leader knows the rule's state.
    fn drop(&mut self) {
        *self.metrics.state.lock() = None;
    }
}

/// Retries until the API server answers. Starting without the stored status would forget a hold.
async fn read_stored_status(reporter: &Reporter, name: &str) -> Option<Status> {
    loop {
        match reporter.read_stored().await {
            Ok(status) => return status,
            Err(error) => {
                let error = one_line(&error.to_string());
                tracing::warn!(rule = %one_line(name), "could not read the rule's status: {error}");
            }
        }
        sleep(MAX_REQUEUE_DELAY).await;
    }
}
