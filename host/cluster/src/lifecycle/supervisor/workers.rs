//! Where a rule's syncs run: on the leader itself, or on the replicas that hold the shards.

use std::sync::Arc;

use wasmcontroller_core::{
    explain::parent_state::FailingParents,
    guard::window_writer::SharedWindow,
    lifecycle::{
        retire::ControllerProgress,
        workers::{StartConditions, WorkerCommand, worker_command},
    },
    rule::resolved::ResolvedRule,
};

use super::shards::Shards;
use crate::{
    cache::Health, client::ApiError, controller::Runner, rules::Revision, shards::StatusAnnotations, shared::Shared,
};

/// [`Runner`] describes the methods that have no comment here.
pub enum Workers {
    Local(Runner, Box<StatusAnnotations>),
    Shards(Box<Shards>),
}

impl Workers {
    pub fn new(shared: &Arc<Shared>, rule: &str) -> Self {
        let status = StatusAnnotations::new(shared, rule);
        match &shared.layout {
            Some(layout) => Self::Shards(Box::new(Shards::new(status, layout.clone()))),
            None => Self::Local(Runner::new(shared, rule), Box::new(status)),
        }
    }

    pub fn ensure_controller(&mut self, revision: &Revision, rule: &ResolvedRule, resumed: bool) {
        match self {
            Self::Local(runner, _) => runner.ensure_controller(revision, rule, resumed),
            Self::Shards(shards) => shards.choose(revision, rule.retiring, resumed),
        }
    }

    pub fn has_controller(&self) -> bool {
        match self {
            Self::Local(runner, _) => runner.has_controller(),
            Self::Shards(shards) => shards.has_chosen(),
        }
    }

    pub fn stop(&mut self) {
        match self {
            Self::Local(runner, _) => runner.stop(),
            Self::Shards(shards) => shards.stop(),
        }
    }

    /// Shards read the annotation for themselves, so that a pause needs no leader.
    pub fn suspend_unless_paused(&self) {
        if let Self::Local(runner, _) = self
            && runner.is_unpaused()
        {
            runner.command_workers(WorkerCommand::Suspend);
        }
    }

    /// Returns true once no other revision will start a sync.
    pub fn make_way_for(&mut self, revision: &Revision) -> bool {
        match self {
            Self::Local(runner, _) => {
                runner.command_workers(WorkerCommand::Suspend);
                true
            }
            Self::Shards(shards) => shards.make_way_for(revision),
        }
    }

    /// Call this at the end of each pass.
    pub async fn run_if_ready(
        &mut self,
        managed_resources_updated: bool,
        status_reported: bool,
    ) -> Result<(), ApiError> {
        let command = |watches_synced| {
            worker_command(StartConditions { watches_synced, managed_resources_updated, status_reported })
        };
        match self {
            Self::Local(runner, status) => {
                runner.command_workers(command(runner.watches_synced()));
                // Children are written without their buckets from now on, so no later shard may follow an old instruction.
                status.remove_all().await
            }
            // Each shard waits for its own watches.
            Self::Shards(shards) => shards.instruct(command(true)).await,
        }
    }

    pub fn is_syncing(&self) -> bool {
        match self {
            Self::Local(runner, _) => runner.is_syncing(),
            Self::Shards(shards) => shards.may_be_syncing(),
        }
    }

    pub fn watches_synced(&self) -> bool {
        match self {
            Self::Local(runner, _) => runner.watches_synced(),
            Self::Shards(shards) => shards.reports().is_some() && shards.health() == Some(Health::Synced),
        }
    }

    pub fn observe_health(&mut self) -> Option<Health> {
        match self {
            Self::Local(runner, _) => runner.observe_health(),
            Self::Shards(shards) => shards.health(),
        }
    }

    pub async fn changed(&mut self) {
        match self {
            Self::Local(runner, _) => runner.changed().await,
            Self::Shards(shards) => shards.changed().await,
        }
    }

    pub fn failing_parents(&self) -> Option<FailingParents> {
        match self {
            Self::Local(runner, _) => runner.failing_parents(),
            Self::Shards(shards) => shards.reports()?.failing_parents(),
        }
    }

    pub fn delete_window(&self) -> &SharedWindow {
        match self {
            Self::Local(runner, _) => runner.delete_window(),
            Self::Shards(shards) => &shards.window,
        }
    }

    pub fn review_window_hold(&self) {
        match self {
            Self::Local(runner, _) => runner.review_window_hold(),
            Self::Shards(shards) => shards.review_window_hold(),
        }
    }

    pub fn retirement_progress(&self) -> Option<ControllerProgress> {
        match self {
            Self::Local(runner, _) => runner.retirement_progress(),
            Self::Shards(shards) => shards.retirement_progress(),
        }
    }
}
