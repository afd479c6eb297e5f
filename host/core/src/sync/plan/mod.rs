//! The planner: decides what to send to the API server next, from what is observed and what the hook returned.
//!
//! A sync has stages, and each depends on the replies to the one before. So [`plan`] returns only the first stage that
//! has work to do. The driver sends it, updates the observed state, and plans again until no actions are left.
//!
//! | Stage | Decided in |
//! |---|---|
//! | 1. Read the live objects for which the cache is not enough | `reads.rs` |
//! | 2. Add the rule's finalizer to the parent | `finalizer.rs` |
//! | 3. Adopt objects, and restore the marks on children | `claims.rs`, `predecessor.rs` |
//! | 4. Record a rollout's next step in the ControllerRevisions | `rollout.rs` |
//! | 5. Create, update and replace children | `writes.rs` |
//! | 6. Patch the parent | `parent.rs` |
//! | 7. Write the parent's status | `status.rs`, `health.rs` |
//! | 8. Delete unwanted children | `deletes.rs` |
//! | 9. Delete unused ControllerRevisions | `rollout.rs` |
//! | 10. Remove the rule's finalizer | `finalizer.rs` |
//!
//! Before any stage, `children.rs` and `drift.rs` compare each child that the hook returned with the stored object.
//! Then `rollout.rs` and `waves.rs` decide which of them must wait.

mod child_marks;
mod children;
mod claims;
mod conditions;
mod context;
mod deletes;
mod drift;
mod finalizer;
mod garbage_collection;
mod health;
mod parent;
mod predecessor;
mod reads;
mod rollout;
mod status;
mod waves;
mod writes;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use self::garbage_collection::{collectable_children, may_recreate_collected_child};
use self::{context::Context, deletes::UnwantedChildren, health::Health, rollout::Rollout};
use crate::{
    hook::response::{Event, Response},
    k8s::{kind::Address, object::Object},
    rule::resolved::{Mode, ResolvedRule},
    sync::{
        action::{Action, Step},
        observed::Observed,
        problem::Problem,
    },
};

/// The checked responses to all of the hook calls of one sync.
#[derive(Clone, Debug)]
pub struct Responses {
    /// The response for the parent as it is now, or why there is none.
    pub latest: Result<Response, Problem>,
    /// The responses for earlier versions of the parent, by the name of the ControllerRevision that stores the version.
    /// A version for which the hook fails is left out.
    pub earlier: BTreeMap<String, Response>,
    /// The children that the garbage collector removes with a deleted parent. One that is missing is not created again.
    pub garbage_collected: BTreeSet<Address>,
    /// The generation of the parent that the hook saw.
    pub generation: Option<i64>,
}

impl Responses {
    pub fn new(parent: &Object, latest: Result<Response, Problem>) -> Self {
        Self {
            latest,
            earlier: BTreeMap::new(),
            garbage_collected: BTreeSet::new(),
            generation: parent.meta.generation,
        }
    }
}

/// The next stage of a sync. The last plan of a sync has no actions, and only there are the other fields complete.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// These do not depend on one another, and may be sent together.
    pub actions: Vec<Action>,
    /// Why the sync failed, if it did.
    pub problems: Vec<Problem>,
    /// What must happen before the parent is ready, or before its finalizer is removed.
    pub waiting: Vec<String>,
    /// Things the user should know that do not fail the sync.
    pub warnings: Vec<Event>,
}

/// Plans the next stage of a sync. `now` is in Unix milliseconds.
pub fn plan(rule: &ResolvedRule, observed: &Observed, responses: &Responses, now: u64) -> Plan {
    let context = Context { rule, observed, responses, mode: rule.mode(&observed.parent), now };
    let mut plan = Plan { problems: problems_so_far(&context), ..Plan::default() };
    plan.actions = match context.mode {
        Mode::Ignore => Vec::new(),
        Mode::Release => finalizer::release(&context),
        Mode::Sync | Mode::Finalize(_) => next_stage(&context, &mut plan),
    };
    plan
}

/// Returns a stage's actions from the calling function, unless there are none.
macro_rules! return_if_any {
    ($actions:expr) => {
        let actions = $actions;
        if !actions.is_empty() {
            return actions;
        }
    };
}

/// The actions of the first stage that has any. Also adds problems, waits and warnings to `plan`.
fn next_stage(context: &Context<'_>, plan: &mut Plan) -> Vec<Action> {
    let mut desired = children::desired_children(context);
    let rollout = Rollout::plan_step(context, &mut desired);
    waves::defer_later_waves(&mut desired);
    let response_is_current = context.response_is_current();
    if !response_is_current {
        children::defer_disruptive_changes(&mut desired);
    }
    let unwanted = UnwantedChildren::find(context, &desired);
    let claims = claims::claims(context, &desired);

    return_if_any!(reads::live_reads(context, &desired, &claims));
    return_if_any!(finalizer::add(context, &desired));

    // A child could be left behind for good if the parent lacks its finalizer, or could not be read and may have gone.
    let may_write_children = !context.parent_refused(Step::Read) && !context.parent_refused(Step::AddFinalizer);
    if may_write_children {
        return_if_any!(claims);
        if response_is_current {
            return_if_any!(rollout.write_controller_revisions(context));
        }
        return_if_any!(writes::next_writes(context, &desired));
    }

    let health = Health::assess(context, &desired, &unwanted, rollout.updated_condition(), plan);
    return_if_any!(parent::patch(context));
    return_if_any!(status::write(context, &health, plan));

    // The parent may be the only record that a child, such as a Job, has done its work. So no unwanted child is deleted
    // until the parent's patch and status are stored.
    let parent_write_refused =
        [Step::Patch, Step::AnnotateConditions, Step::Status].into_iter().any(|step| context.parent_refused(step));
    if !may_write_children || parent_write_refused || !response_is_current {
        return Vec::new();
    }
    return_if_any!(unwanted.next_deletes(context));
    return_if_any!(rollout.delete_unused_controller_revisions(context));
    if context.is_finalized() && unwanted.is_empty() {
        return finalizer::release(context);
    }
    Vec::new()
}

/// The hook's failure, if it failed, and then the requests of this sync that the API server refused.
fn problems_so_far(context: &Context<'_>) -> Vec<Problem> {
    let mut problems = Vec::new();
    if let Err(problem) = &context.responses.latest {
        problems.push(problem.clone());
    }
    for ((address, step), refusal) in &context.observed.attempts {
        let Some(refusal) = refusal else { continue };
        let repeats_status_refusal = *step == Step::SecondStatus && context.parent_refused(Step::Status);
        let was_replaced_instead = *step == Step::Update && context.observed.attempted(address, Step::Replace);
        if !repeats_status_refusal && !was_replaced_instead {
            problems.push(Problem::refused(address, *step, refusal));
        }
    }
    problems
}

#[cfg(test)]
mod tests;
