//! What each shard tells the leader about one rule, in an annotation of its own on the rule's status.
//!
//! A report does not name its replica. Whichever takes the shard next reads the status afresh, so it starts from the
//! same instruction or a later one, and what the report says stays true.

use serde::{Deserialize, Serialize};

use super::{Shard, instruction::Instruction};
use crate::{
    explain::parent_state::FailingParents, k8s::object::Object, lifecycle::retire::ControllerProgress,
    marks::SHARD_REPORT_ANNOTATION_PREFIX, text,
};

/// The reports of 64 shards must fit in the 256 KiB of one object's annotations.
const MOST_FAILING_PARENTS: usize = 2;
const MAX_PROBLEM_BYTES: usize = 500;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ShardReport {
    pub layout: String,
    /// The id of the last instruction that the shard has carried out.
    pub instruction: String,
    /// Why the rule does not run there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<ShardProblem>,
    /// Set while the rule is being removed, once the shard's watches have synced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retirement: Option<Retirement>,
    /// The id of the hold that `deleteGuard.window` has set there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window_hold: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failing_parents: Option<FailingParents>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShardProblem {
    pub message: String,
    /// The API server answered 403.
    pub forbidden: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Retirement {
    pub parents_with_finalizer: usize,
    pub finalizing_parents: usize,
}

impl ShardReport {
    pub fn annotation(shard: Shard) -> String {
        format!("{SHARD_REPORT_ANNOTATION_PREFIX}{}", shard.number)
    }

    /// The shard's report for the layout of `instruction`, if the status has one.
    pub fn of(status: &Object, shard: Shard, instruction: &Instruction) -> Option<Self> {
        let report: Self = serde_json::from_str(status.annotation(&Self::annotation(shard))?).ok()?;
        Some(report).filter(|report| report.layout == instruction.layout)
    }

    pub fn shortened(mut self) -> Self {
        if let Some(failing) = &mut self.failing_parents {
            failing.first.truncate(MOST_FAILING_PARENTS);
        }
        if let Some(problem) = &mut self.problem {
            problem.message = text::clip(&problem.message, MAX_PROBLEM_BYTES);
        }
        self
    }

    /// Whether the leader could take this for the end of the shard's work. If so, it must wait for the running syncs.
    pub fn would_end_work(&self, instruction: &Instruction) -> bool {
        instruction.ends_syncs() && self.retirement.is_none_or(|retirement| retirement.parents_with_finalizer == 0)
    }
}

/// An instruction, and what the shards have said in its layout.
#[derive(Debug, PartialEq)]
pub struct Reports {
    pub instruction: Instruction,
    by_shard: Vec<Option<ShardReport>>,
}

impl Reports {
    pub fn of(status: &Object, instruction: Instruction, shards: u8) -> Self {
        Self {
            by_shard: Shard::all(shards).map(|shard| ShardReport::of(status, shard, &instruction)).collect(),
            instruction,
        }
    }

    /// The reports on this very instruction, each with its shard's number.
    fn current(&self) -> impl Iterator<Item = (usize, &ShardReport)> {
        let reports = self.by_shard.iter().enumerate().filter_map(|(number, report)| Some((number, report.as_ref()?)));
        reports.filter(|(_, report)| report.instruction == self.instruction.id)
    }

    fn all_have_carried_it_out(&self) -> bool {
        self.current().count() == self.by_shard.len()
    }

    /// Whether any shard may yet put a finalizer on a parent.
    pub fn may_be_syncing(&self) -> bool {
        !self.instruction.ends_syncs() || !self.all_have_carried_it_out()
    }

    /// That of the first shard that has one. A missing right comes first, since somebody has to act on it.
    pub fn problem(&self) -> Option<ShardProblem> {
        let problems = self.current().filter_map(|(number, report)| Some((number, report.problem.as_ref()?)));
        let (number, problem) = problems.min_by_key(|(_, problem)| !problem.forbidden)?;
        Some(ShardProblem { message: format!("shard {number}: {}", problem.message), forbidden: problem.forbidden })
    }

    /// That of all shards together.
    pub fn retirement_progress(&self) -> ControllerProgress {
        let retirements: Vec<Retirement> = self.current().filter_map(|(_, report)| report.retirement).collect();
        ControllerProgress {
            is_retiring: self.instruction.run.as_ref().is_some_and(|run| run.retiring),
            watches_synced: retirements.len() == self.by_shard.len(),
            parents_with_finalizer: retirements
                .iter()
                .map(|it| it.parents_with_finalizer)
                .fold(0, usize::saturating_add),
            finalizing_parents: retirements.iter().map(|it| it.finalizing_parents).fold(0, usize::saturating_add),
        }
    }

    /// The hold that the rule's status should have now, given the one that it has.
    ///
    /// The shards that hold deletes all take on its id, so that one approval is enough. Once that has been given, a new
    /// hold takes its place, even if some shard has yet to hear of the approval.
    pub fn window_hold(&self, stored: Option<&str>, approved: Option<&str>) -> Option<String> {
        let reported: Vec<&str> = self.by_shard.iter().flatten().filter_map(|it| it.window_hold.as_deref()).collect();
        if reported.is_empty() && self.all_have_carried_it_out() {
            return None;
        }
        let holds = stored.into_iter().chain(reported);
        holds.min_by_key(|id| Some(*id) == approved).map(str::to_owned)
    }

    pub fn failing_parents(&self) -> Option<FailingParents> {
        let reported: Vec<_> = self.by_shard.iter().flatten().filter_map(|it| it.failing_parents.as_ref()).collect();
        let listed = FailingParents::of(reported.iter().flat_map(|failing| &failing.first).collect())?;
        let count = reported.iter().map(|failing| failing.count).fold(0, usize::saturating_add);
        Some(FailingParents { count, ..listed })
    }
}
