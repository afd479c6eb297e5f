//! The planner: decides what to send to the API server next, from what is observed and what the hook returned.
//!
//! A sync has stages, and each depends on the replies to the one before. So [`plan`] returns only the first stage that
//! has work to do. The driver sends it, updates the observed state, and plans again until no actions are left.
//!
//! | Stage | Decided in |
//! |---|---|
//! | 1. Ask whether another host still runs the rule, or answer that | `other_hosts.rs` |
//! | 2. Read the live objects for which the cache is not enough | `reads.rs`, `orphans.rs` |
//! | 3. Add the rule's finalizer to the parent, and a witness of orphan deletion | `finalizer.rs`, `orphans.rs` |
//! | 4. Adopt objects, and restore the marks on children | `claims.rs`, `predecessor.rs` |
//! | 5. Record a rollout's next step in the ControllerRevisions | `rollout.rs` |
//! | 6. Create, update and replace children, then write their statuses | `writes.rs`, `further_steps.rs`, `child_status.rs` |
//! | 7. Patch the parent | `parent.rs`, `parent_apply/` |
//! | 8. Write the parent's status | `status.rs`, `health.rs`, `parent_apply/` |
//! | 9. Send the requests to endpoints | `requests.rs` |
//! | 10. Delete unwanted children | `make_room.rs`, `deletes.rs` |
//! | 11. Delete unused ControllerRevisions | `rollout.rs` |
//! | 12. Remove the rule's finalizer, or delete the parent if the hook asks | `finalizer.rs`, `parent.rs` |
//!
//! Before any stage, `children.rs` and `drift.rs` compare each child that the hook returned with the stored object.
//! Then `rollout.rs` and `waves.rs` decide which of them must wait.

mod child_marks;
mod child_status;
mod children;
mod claims;
mod conditions;
mod context;
mod deletes;
mod drift;
mod finalizer;
mod further_steps;
mod garbage_collection;
mod health;
mod make_room;
mod orphans;
mod other_hosts;
mod parent;
mod parent_apply;
mod paused;
mod predecessor;
mod reads;
mod requests;
mod rollout;
mod status;
mod terminating_namespace;
mod waves;
mod writes;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use self::{
    children::ChildState, context::Context, deletes::UnwantedChildren, health::Health, requests::Progress,
    rollout::Rollout,
};
pub(crate) use self::{
    further_steps::step_is_complete,
    garbage_collection::{collectable_children, may_recreate_collected_child, should_have_owner},
    orphans::orphans_left_out,
    terminating_namespace::end_hopeless_finalizing,
};
pub use self::{requests::RequestsOutcome, terminating_namespace::FINALIZE_CUT_SHORT};
use crate::{
    hook::response::{Child, Event, Response},
    k8s::{
        kind::Address,
        object::{Object, Part},
    },
    rule::resolved::{Mode, ResolvedRule},
    sync::{
        action::{Action, RefusalCause, Step},
        observed::Observed,
        pause,
        problem::Problem,
    },
    text,
};

/// The checked responses to all of the hook calls of one sync.
#[derive(Clone, Debug)]
pub struct Responses {
    /// The response for the parent as it is now, or why there is none.
    pub latest: Result<Response, Problem>,
    /// For each earlier ControllerRevision, by its name, its members as the hook returns them for that version of the
    /// parent. A version for which the hook fails has none.
    pub earlier: BTreeMap<String, Vec<Child>>,
    /// The children that the garbage collector removes with a deleted parent. One that is missing is not created again.
    pub garbage_collected: BTreeSet<Address>,
    /// The generation of the parent that the hook saw.
    pub generation: Option<i64>,
    /// The hook might answer differently by now.
    pub inputs_have_changed: bool,
    /// A write had a conflict, so the observed parent may not be the one that the hook saw.
    pub has_conflicted: bool,
    /// As in a preview, no child takes time to go.
    pub deletes_at_once: bool,
    /// The host has set `finalized`, because the hook never would.
    pub finalizing_was_cut_short: bool,
    /// `None` until the requests of `latest` have been sent.
    pub requests_outcome: Option<RequestsOutcome>,
}

impl Responses {
    pub fn new(parent: &Object, latest: Result<Response, Problem>) -> Self {
        Self {
            latest,
            earlier: BTreeMap::new(),
            garbage_collected: BTreeSet::new(),
            generation: parent.meta.generation,
            inputs_have_changed: false,
            has_conflicted: false,
            deletes_at_once: false,
            finalizing_was_cut_short: false,
            requests_outcome: None,
        }
    }
}

/// The next stage of a sync. The last plan of a sync has no actions, and only there are the other fields complete.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// These do not depend on one another, and may be sent together.
    pub actions: Vec<Action>,
    /// The steps of a rollout that follow `actions`. Each is sent only if [`step_is_complete`] for the one before.
    pub further_steps: Vec<Action>,
    /// The next stage is the response's requests, and there are no `actions`.
    pub sends_requests: bool,
    /// The children, the patch and the status are as the hook returned them, so it needs its replies no longer.
    pub has_written_everything: bool,
    /// Why the sync failed, if it did.
    pub problems: Vec<Problem>,
    /// What must happen before the parent is ready, or before its finalizer is removed.
    pub waiting: Vec<String>,
    /// Things the user should know that do not fail the sync.
    pub warnings: Vec<Event>,
    /// The planner has something to look at again after this long.
    pub resync_after: Option<Duration>,
}

/// Plans the next stage of a sync. `now` is in Unix milliseconds.
pub fn plan(rule: &ResolvedRule, observed: &Observed, responses: &Responses, now: u64) -> Plan {
    let context = Context::new(rule, observed, responses, now);
    let mut plan = Plan { problems: problems_so_far(&context), warnings: warnings_so_far(&context), ..Plan::default() };
    context.other_hosts.report(&context, &mut plan);
    plan.actions = match context.mode {
        Mode::Ignore => Vec::new(),
        Mode::Release => finalizer::release(&context),
        _ if pause::is_paused(rule, observed) => paused::report(&context, &mut plan),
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
    // A rollout is recorded for the parent as a whole, so only the host that writes to the parent may advance one.
    let writes_to_parent = !context.other_hosts.another_writes_parent;
    let may_disrupt = context.response_is_current() && writes_to_parent;
    if !may_disrupt {
        children::defer_disruptive_changes(&mut desired);
    }
    let unwanted = UnwantedChildren::find(context, &desired);
    let claims = claims::claims(context, &desired);

    return_if_any!(context.other_hosts.ask_and_answer(context));
    return_if_any!(orphans::live_read(context));
    return_if_any!(reads::live_reads(context, &desired, &claims));
    return_if_any!(finalizer::add(context, &desired));

    let may_write_children = may_write_children(context);
    if may_write_children {
        return_if_any!(orphans::ensure_witness(context, &desired, || {
            let writes_children = desired.iter().any(|desired| desired.needs_write_now());
            let has_claimed = context.observed.attempts.keys().any(|(_, step)| *step == Step::Claim);
            writes_children || has_claimed || !claims.is_empty() || !unwanted.next_deletes(context).is_empty()
        }));
        return_if_any!(claims);
        if may_disrupt {
            return_if_any!(rollout.write_controller_revisions(context));
        }
        let writes = writes::next_writes(context, &desired);
        plan.further_steps = further_steps::after(context, &writes, &rollout.in_turn);
        return_if_any!(writes);
        return_if_any!(child_status::writes(context, &desired));
    }

    let nothing_was_refused = plan.problems.is_empty();
    plan.problems.extend(requests::problem(context));
    let health = Health::assess(context, &desired, &unwanted, rollout.updated_condition(), plan);
    if writes_to_parent {
        return_if_any!(parent::patch(context));
        return_if_any!(status::write(context, &health, plan));
    }

    if !may_write_children || !context.response_is_current() || response_is_unrecorded(context) {
        return Vec::new();
    }
    plan.has_written_everything = nothing_was_refused && desired.iter().all(|it| it.state == ChildState::InSync);
    match requests::progress(context) {
        Progress::Done => {}
        Progress::Due => {
            // A request may carry a value, such as a generated password, that only a child would have kept.
            let is_unstored = |state: &ChildState| matches!(state, ChildState::Refused | ChildState::NameTaken(_));
            plan.sends_requests = !desired.iter().any(|it| is_unstored(&it.state));
            return Vec::new();
        }
        Progress::Waiting(wait) => {
            plan.resync_after = [plan.resync_after, Some(wait)].into_iter().flatten().min();
            return Vec::new();
        }
        Progress::Failed => return Vec::new(),
    }
    return_if_any!(make_room::next_delete(context, &desired, &unwanted));
    return_if_any!(unwanted.next_deletes(context));
    if orphans::is_orphan_deletion(context) {
        // The garbage collector has yet to orphan the ControllerRevisions. It then removes its finalizer, which causes
        // another sync.
        if context.parent().has_finalizer("orphan") && context.controller_revisions().next().is_some() {
            return Vec::new();
        }
        return_if_any!(orphans::return_controller_revisions(context));
    } else if writes_to_parent && !orphans::is_unknown(context) {
        return_if_any!(rollout.delete_unused_controller_revisions(context));
    }
    if context.is_finalized() && unwanted.is_empty() {
        return finalizer::release(context);
    }
    if writes_to_parent && plan.has_written_everything {
        return parent::delete(context, plan);
    }
    Vec::new()
}

/// A child could be left behind for good if the parent lacks its finalizer, or could not be read and may have gone. It
/// could be deleted against its owner's wish if the parent lacks its witness, which only this sync would make.
fn may_write_children(context: &Context<'_>) -> bool {
    let witness_may_yet_be_made =
        orphans::witness_refusal(context).is_some_and(|(_, it)| it.cause == RefusalCause::Other);
    !context.parent_refused(Step::Read) && !context.parent_refused(Step::AddFinalizer) && !witness_may_yet_be_made
}

/// Whether the API server refused the parent's patch or status.
///
/// The parent may be the only record that a child, such as a Job, has done its work. So no unwanted child is deleted
/// until those are stored. That does not hold back a parent which is about to go, and whose hook had nothing to record.
fn response_is_unrecorded(context: &Context<'_>) -> bool {
    let has_nothing_to_record = context.response().is_some_and(|it| it.status.is_none() && it.patch.is_none());
    if context.parent_is_deleted() && context.is_finalized() && has_nothing_to_record {
        return false;
    }
    let entries = [Part::Main, Part::Status].map(Step::AnnotateEntries);
    let mut steps = [Step::Patch, Step::AnnotateConditions, Step::Status].into_iter().chain(entries);
    steps.any(|step| context.parent_refused(step))
}

/// The hook's failure, if it failed, and then the requests of this sync that the API server refused.
fn problems_so_far(context: &Context<'_>) -> Vec<Problem> {
    let mut problems = Vec::new();
    if let Err(problem) = &context.responses.latest {
        problems.push(problem.clone());
    }
    let witness = orphans::witness_refusal(context).map(|(address, _)| address);
    for ((address, step), refusal) in &context.observed.attempts {
        let Some(refusal) = refusal else { continue };
        let is_reported_otherwise = match step {
            _ if witness.as_ref() == Some(address) => refusal.cause != RefusalCause::Other,
            Step::SecondStatus => context.parent_refused(Step::Status),
            Step::Update => context.observed.attempted(address, Step::Replace),
            Step::Create => context.responses.finalizing_was_cut_short,
            _ => false,
        };
        if !is_reported_otherwise {
            problems.push(Problem::refused(address, *step, refusal));
        }
    }
    problems
}

fn warnings_so_far(context: &Context<'_>) -> Vec<Event> {
    let mut warnings = Vec::new();
    if let Some(response) = context.response().filter(|response| !response.passed_over.is_empty()) {
        let children: Vec<String> = response.passed_over.iter().map(Address::to_string).collect();
        let message = format!(
            "passed over {}: only a parent that lives in the host's namespace may have children there",
            text::first_few(&children, ", ")
        );
        warnings.push(Event::warning("ChildPassedOver", message));
    }
    if let Some((_, refusal)) = orphans::witness_refusal(context)
        && refusal.cause != RefusalCause::Other
        && context.mode == Mode::Sync
    {
        warnings.push(orphans::missing_witness_warning(refusal));
    }
    warnings
}

#[cfg(test)]
mod tests;
