//! Carries out the leader's instruction for one rule in one shard, and reports on it.

use std::{sync::Arc, time::Duration};

use tokio::{sync::watch, time::sleep};
use wasmcontroller_core::{
    k8s::object::Object,
    lifecycle::workers::WorkerCommand,
    marks::WINDOW_HOLD_ANNOTATION,
    shard::{
        instruction::{Instruction, Run},
        report::{Retirement, ShardProblem, ShardReport},
    },
    sync::pause::Pausing,
    text::one_line,
};

use super::{HeldShard, StatusAnnotations, revision::Prepared};
use crate::{
    cache::Health,
    controller::Runner,
    rules::{Requeue, Revision, RuleSources},
    shared::Shared,
};

/// How often a shard that is being given up looks whether its syncs have ended.
const DRAIN_POLL_INTERVAL: Duration = Duration::from_millis(20);

struct Worker {
    shard: Arc<HeldShard>,
    name: String,
    status: StatusAnnotations,
    runner: Runner,
    sources: watch::Receiver<RuleSources>,
    prepared: watch::Receiver<Option<Arc<Prepared>>>,
    /// The revision that the shard's last holder was running.
    digest_at_start: Option<String>,
}

/// How far an instruction has been carried out.
enum Progress {
    /// Its revision is being loaded, or its watches are listing.
    Starting,
    Done,
    Failing(ShardProblem),
}

/// Returns once the shard is to be given up, and the rule's syncs in it have ended. Its queue and timers end with it.
pub async fn run(
    shared: Arc<Shared>,
    shard: Arc<HeldShard>,
    name: String,
    sources: watch::Receiver<RuleSources>,
    prepared: watch::Receiver<Option<Arc<Prepared>>>,
) {
    let (status, runner) = (StatusAnnotations::new(&shared, &name), Runner::new(&shared, &name));
    let mut worker = Worker { shard: shard.clone(), name, status, runner, sources, prepared, digest_at_start: None };
    if shard.stopping.run_until_cancelled(worker.take_over()).await.is_none() {
        return;
    }
    shard.stopping.run_until_cancelled(worker.follow_instructions()).await;
    worker.hand_over().await;
}

impl Worker {
    /// The status may have changed since the watch last showed it, and the last holder may have acted on that.
    async fn take_over(&mut self) {
        let mut requeue = Requeue::default();
        while let Err(error) = self.status.refresh().await {
            tracing::warn!(rule = %one_line(&self.name), "could not read the rule's status: {}", one_line(&error.to_string()));
            sleep(requeue.next_delay(true)).await;
        }
        let Some(status) = self.status.cached() else { return };
        let mut hold = status.annotation(WINDOW_HOLD_ANNOTATION).map(str::to_owned);
        if let Some((instruction, report)) = self.instruction_and_report(&status) {
            hold = report.window_hold.or(hold);
            self.digest_at_start =
                instruction.run.filter(|_| report.instruction == instruction.id).map(|run| run.revision);
        }
        self.runner.delete_window().lock().restore_hold(hold);
    }

    /// The report is empty if the shard has made none.
    fn instruction_and_report(&self, status: &Object) -> Option<(Instruction, ShardReport)> {
        let instruction = Instruction::of(status).filter(|instruction| instruction.is_for(&self.shard.layout))?;
        let report = ShardReport::of(status, self.shard.key.shard, &instruction);
        let report =
            report.unwrap_or_else(|| ShardReport { layout: instruction.layout.clone(), ..ShardReport::default() });
        Some((instruction, report))
    }

    async fn follow_instructions(&mut self) {
        let mut requeue = Requeue::default();
        loop {
            let is_pending = self.pass().await;
            tokio::select! {
                () = sleep(requeue.next_delay(is_pending)) => continue,
                () = self.status.changed() => {}
                () = self.runner.changed() => {}
                Ok(()) = self.sources.changed() => {}
                Ok(()) = self.prepared.changed() => {}
            }
            requeue = Requeue::default();
        }
    }

    /// Returns true if the next pass should come soon.
    async fn pass(&mut self) -> bool {
        let status = self.status.cached();
        let Some((instruction, stored)) = status.as_ref().and_then(|status| self.instruction_and_report(status)) else {
            self.runner.stop();
            return false;
        };
        let progress = match &instruction.run {
            Some(run) => self.run_revision(run, instruction.resumed),
            None => {
                self.runner.stop();
                Progress::Done
            }
        };
        if let Some(id) = status.as_ref().and_then(|status| status.annotation(WINDOW_HOLD_ANNOTATION)) {
            self.runner.rename_window_hold(id);
        }
        self.runner.review_window_hold();

        let report = self.report_on(&instruction, progress).unwrap_or_else(|| self.with_hold(&stored));
        let is_retiring = instruction.run.is_some_and(|run| run.retiring);
        let is_pending = report.instruction != instruction.id || report.window_hold.is_some() || is_retiring;
        !self.publish(&report, &stored).await || is_pending
    }

    fn run_revision(&mut self, run: &Run, resumed: bool) -> Progress {
        let (may_run, is_paused) = {
            let sources = self.sources.borrow();
            (sources.may_run(), sources.is_paused())
        };
        let prepared = self.prepared.borrow().clone().filter(|prepared| may_run && prepared.digest == run.revision);
        let Some(Ok((revision, rule))) = prepared.as_ref().map(|prepared| &prepared.result) else {
            self.runner.stop();
            let message = prepared.and_then(|prepared| prepared.result.as_ref().err().cloned());
            return message
                .map_or(Progress::Starting, |message| Progress::Failing(ShardProblem { message, forbidden: false }));
        };

        let revision = Revision { api: revision.api.during(&self.shard.term), ..revision.clone() };
        let mut rule = rule.clone();
        rule.retiring = run.retiring;
        rule.pausing = if is_paused { Pausing::AllParents } else { Pausing::AnnotatedParents };
        rule.minds_other_hosts = true;
        rule.is_sharded = true;
        self.runner.ensure_controller(
            &revision,
            &rule,
            resumed || self.digest_at_start.as_ref() == Some(&run.revision),
        );

        // A hook must never see a cache that is incomplete or out of date.
        let health = self.runner.observe_health();
        self.runner.command_workers(if health == Some(Health::Synced) {
            WorkerCommand::Run
        } else {
            WorkerCommand::Suspend
        });
        match health {
            None | Some(Health::Starting) => Progress::Starting,
            Some(Health::Synced) => Progress::Done,
            Some(Health::Failing { message, forbidden }) => Progress::Failing(ShardProblem { message, forbidden }),
        }
    }

    /// `None` until the instruction has been carried out.
    fn report_on(&self, instruction: &Instruction, progress: Progress) -> Option<ShardReport> {
        let problem = match progress {
            Progress::Starting => return None,
            Progress::Done => None,
            Progress::Failing(problem) => Some(problem),
        };
        // The order matters. If no sync is running now, every finalizer that a sync added is already in the cache.
        let is_syncing = self.runner.is_syncing();
        let retirement = instruction.ends_syncs().then(|| self.runner.retirement_progress()).flatten();
        let retirement = retirement.filter(|progress| progress.watches_synced).map(|progress| Retirement {
            parents_with_finalizer: progress.parents_with_finalizer,
            finalizing_parents: progress.finalizing_parents,
        });
        let report = self.with_hold(&ShardReport {
            layout: instruction.layout.clone(),
            instruction: instruction.id.clone(),
            problem,
            retirement,
            window_hold: None,
            failing_parents: self.runner.failing_parents(),
        });
        (!is_syncing || !report.would_end_work(instruction)).then(|| report.shortened())
    }

    fn with_hold(&self, report: &ShardReport) -> ShardReport {
        ShardReport { window_hold: self.runner.delete_window().lock().hold().map(str::to_owned), ..report.clone() }
    }

    /// Returns false if it could not be written.
    async fn publish(&self, report: &ShardReport, stored: &ShardReport) -> bool {
        if report == stored {
            return true;
        }
        let Err(error) = self.status.write_report(self.shard.key.shard, report).await else { return true };
        tracing::warn!(rule = %one_line(&self.name), "could not report to the leader: {}", one_line(&error.to_string()));
        false
    }

    /// One of the last syncs may set a hold, which the next holder must find.
    async fn hand_over(mut self) {
        self.runner.stop();
        while self.runner.is_syncing() {
            sleep(DRAIN_POLL_INTERVAL).await;
        }
        if let Some((_, stored)) = self.status.cached().and_then(|status| self.instruction_and_report(&status)) {
            self.publish(&self.with_hold(&stored), &stored).await;
        }
    }
}
