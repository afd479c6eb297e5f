//! The leader's side of one rule's shards: it writes their instruction, and reads their reports.

use wasmcontroller_core::{
    guard::window_writer::SharedWindow,
    lifecycle::{retire::ControllerProgress, workers::WorkerCommand},
    rule::resolved::ResolvedRule,
    shard::{
        instruction::{Instruction, Run},
        layout::Layout,
        report::{Reports, ShardProblem},
    },
};

use crate::{
    cache::Health,
    client::{Api, ApiError},
    lifecycle::bucket_labels::{ChildrenToLabel, LabelError},
    rules::Revision,
    shards::StatusAnnotations,
};

pub struct Shards {
    status: StatusAnnotations,
    layout: Layout,
    /// What the shards should run once the supervisor is ready for that.
    chosen: Option<Run>,
    resumed: bool,
    /// The chosen revision's `deleteGuard.approve`.
    approved: Option<String>,
    wanted: Wanted,
    /// The last write may have been stored although the cache does not show it.
    last_write_failed: bool,
    labelled: Option<ChildrenToLabel>,
    /// It counts nothing, and only keeps the id of the hold for the rule's status.
    pub window: SharedWindow,
}

enum Wanted {
    /// The shards run on while a new leader starts.
    AsItIs,
    Stop,
    Run(Run),
}

impl Shards {
    pub fn new(status: StatusAnnotations, layout: Layout) -> Self {
        Self {
            status,
            layout,
            chosen: None,
            resumed: false,
            approved: None,
            wanted: Wanted::AsItIs,
            last_write_failed: false,
            labelled: None,
            window: SharedWindow::default(),
        }
    }

    /// `None` if the shards of this layout have no instruction, and so run nothing.
    pub fn reports(&self) -> Option<Reports> {
        let status = self.status.cached()?;
        let instruction = Instruction::of(&status).filter(|instruction| instruction.is_for(&self.layout))?;
        Some(Reports::of(&status, instruction, self.layout.shards))
    }

    fn instructed_run(&self) -> Option<Run> {
        self.reports()?.instruction.run
    }

    /// Anything else that the shards run is stopped, unless the pass gets as far as running this.
    pub fn choose(&mut self, revision: &Revision, retiring: bool, resumed: bool) {
        let chosen = Some(Run { revision: revision.digest.clone(), retiring });
        if self.instructed_run() != chosen {
            self.wanted = Wanted::Stop;
        }
        (self.chosen, self.resumed) = (chosen, resumed);
        self.approved.clone_from(&revision.definition.rule.delete_guard.approve);
    }

    pub fn has_chosen(&self) -> bool {
        self.chosen.is_some()
    }

    pub fn stop(&mut self) {
        (self.chosen, self.wanted) = (None, Wanted::Stop);
    }

    pub fn make_way_for(&mut self, revision: &Revision) -> bool {
        if self.instructed_run().is_some_and(|run| run.revision == revision.digest) {
            return true;
        }
        self.wanted = Wanted::Stop;
        self.instructed_run().is_none() && !self.may_be_syncing()
    }

    pub async fn label_children_once(&mut self, api: &Api, rule: &ResolvedRule) -> Result<(), LabelError> {
        let children = ChildrenToLabel::of(rule);
        if self.labelled.as_ref() != Some(&children) {
            children.label(api, rule).await?;
            self.labelled = Some(children);
        }
        Ok(())
    }

    /// Writes a new instruction, if the stored one is not what is wanted.
    pub async fn instruct(&mut self, command: WorkerCommand) -> Result<(), ApiError> {
        if let (WorkerCommand::Run, Some(chosen)) = (command, &self.chosen) {
            self.wanted = Wanted::Run(chosen.clone());
        }
        let run = match &self.wanted {
            Wanted::AsItIs => return Ok(()),
            Wanted::Stop => None,
            Wanted::Run(run) => Some(run.clone()),
        };
        if self.instructed_run() == run && !self.last_write_failed {
            return Ok(());
        }
        let id = format!("{:016x}", rand::random::<u64>());
        let instruction = Instruction { layout: self.layout.id.clone(), id, run, resumed: self.resumed };
        let result = self.status.write_instruction(&instruction).await;
        self.last_write_failed = result.as_ref().is_err_and(|error| !matches!(error.code(), Some(400..500)));
        result
    }

    pub fn may_be_syncing(&self) -> bool {
        self.last_write_failed || self.reports().is_some_and(|reports| reports.may_be_syncing())
    }

    /// The reports on what has been chosen, once that has been instructed.
    fn reports_on_chosen(&self) -> Option<Reports> {
        self.reports().filter(|reports| reports.instruction.run == self.chosen)
    }

    pub fn health(&self) -> Option<Health> {
        self.chosen.as_ref()?;
        Some(match self.reports_on_chosen().and_then(|reports| reports.problem()) {
            Some(ShardProblem { message, forbidden }) => Health::Failing { message, forbidden },
            None => Health::Synced,
        })
    }

    pub async fn changed(&self) {
        self.status.changed().await;
    }

    pub fn review_window_hold(&self) {
        let Some(reports) = self.reports() else { return };
        let mut window = self.window.lock();
        let hold = reports.window_hold(window.hold(), self.approved.as_deref());
        window.restore_hold(hold);
    }

    pub fn retirement_progress(&self) -> Option<ControllerProgress> {
        self.chosen.as_ref()?;
        Some(self.reports_on_chosen().map(|reports| reports.retirement_progress()).unwrap_or_default())
    }
}
