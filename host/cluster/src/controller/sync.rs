//! One sync on a cluster: reads the parent and its children, runs the driver, reports, and schedules the next sync.

use std::{
    collections::BTreeSet,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use tracing::{Instrument, field::display};
use wasmcontroller_core::{
    budget::Reservation,
    endpoint::{Endpoints, history::Outcome},
    explain::parent_state::{ParentState, ParentSummary},
    guard::{window::SyncCause, window_writer::WindowWriter},
    hook::response::Event,
    k8s::{kind::Address, object::Object},
    sync::{
        delete_events,
        driver::{Driver, Report},
        failed_sync::{FailedSync, Versions},
        loop_detection::Fingerprint,
        observed::Observed,
        pause,
        plan::FINALIZE_CUT_SHORT,
    },
    text::{first_few, one_line},
};

use super::{
    Controller, SyncState, cached_writer::CachedWriter, cancellation::Cancellation, endpoints::LiveEndpoints,
    known_parent::LastFailure, lookups::CachedReader, queue::Priority, turns::Job,
};
use crate::{
    client::events::{self, Fallback},
    server::TimedHook,
    shared::Shared,
    tenants::Tenant,
};

/// No watch reports that a paused parent's namespace has begun to terminate, so the host asks this often.
const NAMESPACE_POLL_INTERVAL: Duration = Duration::from_secs(10);

/// One attempt at a sync. If its memory is postponed it records nothing, and another is made.
#[derive(Clone)]
pub(super) struct Attempt {
    pub shared: Arc<Shared>,
    pub controller: Arc<Controller>,
    pub state: Arc<SyncState>,
    pub parent: Address,
    pub job: Arc<Job>,
    pub memory: Reservation,
    pub cancellation: Arc<Cancellation>,
}

/// What a sync starts from, for comparing with what it leaves.
struct Start {
    fingerprint: Fingerprint,
    versions: Versions,
    controller_changes: u64,
    cause: SyncCause,
    /// The sync before this one, if it failed, and the rule and what its hook looked up are as they were then.
    failed_sync: Option<FailedSync>,
}

/// Objects that the caches may be wrong about. Dropping this leaves them to the parent's next sync.
struct Unread<'a> {
    state: &'a SyncState,
    parent: &'a Address,
    addresses: BTreeSet<Address>,
}

impl Drop for Unread<'_> {
    fn drop(&mut self) {
        if !self.addresses.is_empty() {
            self.state.with_parent(self.parent, |known| known.possibly_stale.append(&mut self.addresses));
        }
    }
}

impl Attempt {
    /// Returns whether the sync ran to its end.
    pub async fn run(self) -> bool {
        let (rule, parent) = (&self.controller.rule.name, one_line(&self.parent.name_relative_to(None)));
        let tenant = self.controller.rule.spec.tenant.as_ref().map(display);
        self.observe_and_sync().instrument(tracing::error_span!("sync", tenant, %rule, %parent)).await
    }

    async fn observe_and_sync(&self) -> bool {
        let Self { controller, state, parent, .. } = self;
        let possibly_stale = state.with_parent(parent, |known| std::mem::take(&mut known.possibly_stale));
        // Nothing else remembers that these must be read, so they go back unless this sync runs to its end.
        let mut unread = Unread { state, parent, addresses: possibly_stale };
        match controller.observe(parent, &unread.addresses).await {
            Ok(Some(observed)) => {
                if self.sync(observed).await {
                    unread.addresses.clear();
                    return true;
                }
            }
            Ok(None) => {
                unread.addresses.clear();
                state.forget(parent);
            }
            Err(error) => {
                tracing::warn!("could not observe the parent: {}", one_line(&error.to_string()));
                let delay = state.with_parent(parent, |known| known.backoff.next_delay());
                state.queue.set_timer(parent, Some(delay));
            }
        }
        false
    }

    /// Returns false if the sync was not due, or was postponed.
    async fn sync(&self, mut observed: Observed) -> bool {
        let Some(start) = self.start_if_due(&mut observed) else { return false };
        let (rule, state) = (&self.controller.rule, &self.state);
        state.delete_window.lock().begin_sync(rule, &observed, start.cause);
        let mut report = self.run_driver(observed, start.controller_changes).await;
        let (deletes, mut events) = (delete_events::of(rule, &report), Vec::new());
        let postponed_for = self.memory.postponed_for();
        if postponed_for.is_none() || report.observed.requests.has_new_replies() {
            let history = report.observed.requests.clone();
            state.with_parent(&self.parent, |known| known.keep_request_history(history, start.controller_changes));
        }
        if let Some(need) = postponed_for {
            tracing::debug!("waiting for {} MiB of --call-memory", need.bytes >> 20);
            log_writes(&report, || self.may_log());
        } else {
            report.logs.retain(|_| self.may_log());
            log(&report, || self.may_log());
            state.metrics.count_sync(rule, &report);
            let failure = ParentSummary::of_failure(&report).filter(|_| !rule.keeps_conditions());
            state.set_failure(&self.parent, failure);
            self.tell_delete_window(&report, start.cause);
            events = self.record_and_schedule(start, &mut report);
        }

        let parent = report.observed.parent.clone();
        drop(report);
        self.memory.release_kept_over(0);
        self.memory.release_advance_over(0);
        events::publish_while_accepted(&self.controller.api, &rule.name, &parent, &deletes).await;
        self.publish(&parent, events).await;
        postponed_for.is_none()
    }

    /// Call this once for each line.
    fn may_log(&self) -> bool {
        self.shared.tenant.as_deref().is_none_or(Tenant::may_log)
    }

    fn tell_delete_window(&self, report: &Report, cause: SyncCause) {
        let mut window = self.state.delete_window.lock();
        window.end_sync(&self.controller.rule, report, cause);
        if window.take_new_hold() {
            self.state.window_held.notify_one();
        }
    }

    async fn publish(&self, parent: &Object, new_events: Vec<Event>) {
        let Controller { api, rule, .. } = &*self.controller;
        for event in new_events {
            if event.reason == FINALIZE_CUT_SHORT {
                tracing::warn!(reason = %event.reason, "{}", one_line(&event.message));
            }
            let fallback = Fallback { api: &self.shared.api, namespace: &rule.host_namespace };
            events::publish(api, &rule.name, parent, &event, self.shared.tenant.is_none().then_some(fallback)).await;
        }
    }

    /// Sets a timer instead, and returns `None`, if the parent is backing off or is slowed down for a loop.
    fn start_if_due(&self, observed: &mut Observed) -> Option<Start> {
        let Self { controller, state, parent, .. } = self;
        let (fingerprint, versions) = (Fingerprint::of(&controller.rule, observed), Versions::of(observed));
        let controller_changes = state.controller_changes.load(Ordering::Relaxed);
        let now = Instant::now();

        let start_or_delay = state.with_parent(parent, |known| {
            known.reset_if_recreated(&observed.parent);
            let lookups_changed = std::mem::take(&mut known.lookups_changed);
            known.failed_sync.take_if(|failed| lookups_changed || failed.controller_changes != controller_changes);
            observed.requests = known.request_history(controller_changes);
            let may_wait = !known.has_new_replies();
            if let Some(LastFailure { sync: failed, .. }) = known.failed_sync.as_deref().filter(|_| may_wait)
                && failed.is_too_soon(versions, now)
            {
                return Err(failed.time_until_retry(now));
            }
            if let Some(delay) = known.loop_detector.delay(&fingerprint, now).filter(|_| may_wait) {
                return Err(Some(delay));
            }
            let failed_sync = known.failed_sync.take().map(|failed| failed.sync);
            Ok(Start {
                fingerprint,
                versions,
                controller_changes,
                cause: controller.sync_cause(lookups_changed),
                failed_sync,
            })
        });
        start_or_delay.map_err(|delay| state.queue.set_timer(parent, delay)).ok()
    }

    /// Calls the hook and makes the writes.
    async fn run_driver(&self, observed: Observed, controller_changes: u64) -> Report {
        let Self { controller, state, parent, memory, cancellation, .. } = self;
        let reader = Arc::new(CachedReader::new(controller.clone(), state.clone(), parent.clone()));
        let writer = CachedWriter::new(controller, state, &observed, &reader, cancellation);
        let endpoints = || LiveEndpoints::new(self, controller_changes) as Arc<dyn Endpoints>;
        let driver = Driver {
            rule: &controller.rule,
            hook: &TimedHook { hook: &*controller.hook, metrics: &state.metrics },
            objects: reader.clone(),
            endpoints: controller.rule.has_endpoints().then(endpoints),
            writer: &WindowWriter::new(&writer, &controller.rule, &observed, &state.delete_window, &**controller),
            now: jiff::Timestamp::now().as_millisecond().unsigned_abs(),
            seed: rand::random(),
            memory: memory.clone(),
        };
        let report = driver.sync(observed).await;
        if memory.postponed_for().is_none() {
            cancellation.rule_out().await;
            reader.finish();
        }
        report
    }

    /// Updates what is known of the parent, and sets the timer for its next sync. Returns the events to publish.
    fn record_and_schedule(&self, start: Start, report: &mut Report) -> Vec<Event> {
        let Self { controller, state, parent, .. } = self;
        let (before, after) = (start.fingerprint, Fingerprint::of(&controller.rule, &report.observed));
        let is_routine = self.job.item.priority == Priority::Routine;
        let wrote = !report.writes.is_empty();
        let only_own_writes_changed = wrote && !report.conflicted && !after.parent_changed_since(&before);
        if is_routine && only_own_writes_changed {
            controller.demote_follow_up_sync(state, &report.observed);
        }

        let events_already_published = controller.resumed && is_routine && !wrote;
        let resync_delay = controller.rule.spec.resync.map(|period| with_jitter(period.0));
        let awaits_namespace = pause::depends_on_namespace(&controller.rule, &report.observed.parent);
        let poll_delay = awaits_namespace.then_some(NAMESPACE_POLL_INTERVAL);
        let (new_events, next_sync) = state.with_parent(parent, |known| {
            let now = Instant::now();
            known.kept_in_cache = Some(report.observed.parent.clone());
            known.outcome = Some(ParentState::after_sync(&controller.rule, report));
            known.memory_need = self.memory.need_of_repeat();
            let loop_warning = known.loop_detector.record_sync(&before, after, &report.writes, now);
            report.events.extend(loop_warning);

            let retry_delay = known.backoff.after_sync(&report.problems, rand::random());
            let next_sync = [retry_delay, resync_delay, poll_delay, report.resync_after].into_iter().flatten().min();
            let retry_at = next_sync.map(|delay| now + delay);
            let failed_sync = FailedSync::of(report, start.versions, start.failed_sync.as_ref(), retry_at);
            // A reply may have shown an edit of the parent that the hook has not seen.
            let failed_sync = failed_sync.filter(|_| !after.parent_changed_since(&before));
            known.failed_sync =
                failed_sync.map(|sync| Box::new(LastFailure { sync, controller_changes: start.controller_changes }));
            (known.events.record_sync(report, events_already_published, now), next_sync)
        });
        state.queue.set_timer(parent, next_sync);
        new_events
    }
}

impl Controller {
    /// A sync's own writes queue a follow-up sync as a change, so that the hook sees their result. After a routine sync
    /// this makes the follow-up routine too, unless someone else has changed the parent or a child since the writes.
    fn demote_follow_up_sync(&self, state: &SyncState, after_writes: &Observed) {
        // With lookups, the follow-up may also be for a change to a looked-up object, and there is no way to tell.
        if !self.reads.is_empty() {
            return;
        }
        let address = &after_writes.parent.address;
        // Demoting first and comparing second means that a change which arrives in between is not demoted.
        state.queue.demote(address);
        let cached = self.cached_parent(address).map(|parent| Observed::new(parent, self.cached_children(address)));
        if !cached.is_some_and(|cached| cached.has_the_versions_of(after_writes)) {
            state.queue.add(address.clone(), Priority::Change);
        }
    }
}

/// Spreads out the resyncs of parents that were synced at the same time.
fn with_jitter(period: Duration) -> Duration {
    period.mul_f64(rand::random_range(0.9..1.1))
}

/// Logs the hook's output, the writes and the problems. `wasmcontroller dev` selects these lines by this module's path.
fn log(report: &Report, may_log: impl Fn() -> bool) {
    crate::hook_log::write(&report.logs);
    log_writes(report, &may_log);
    for problem in report.problems.iter().filter(|_| may_log()) {
        tracing::warn!(reason = %problem.reason, "{}", one_line(&problem.message));
    }
}

fn log_writes(report: &Report, may_log: impl Fn() -> bool) {
    let parent_namespace = report.observed.parent.address.namespace.as_deref();
    let mut writes = Vec::new();
    for write in &report.writes {
        let name = write.address.name_relative_to(parent_namespace);
        writes.push(format!("{} {} {name}", write.verb.step(), write.address.kind.kind));
    }
    if writes.is_empty() && report.requests.is_empty() {
        tracing::debug!("nothing to write");
    }
    if !writes.is_empty() && may_log() {
        tracing::info!(writes = writes.len(), "{}", one_line(&first_few(&writes, ", ")));
    }
    for request in report.requests.iter().filter(|_| may_log()) {
        let outcome = match report.observed.requests.outcome_of(request) {
            Some(Outcome::Answered(answer)) => answer.status.to_string(),
            _ => "no answer".to_owned(),
        };
        tracing::info!("{}: {outcome}", one_line(&request.http.to_string()));
    }
}
