//! The planner: from what is observed and what the hook said, the next actions.
//!
//! A sync's order is: reads that the cache cannot answer, the finalizer, claims, revisions, children, the
//! parent's patch and status, deletes, and the release. Each stage depends on the replies to the one before, so
//! [`plan`] gives one stage at a time, and the driver plans again until there is nothing to do.

mod children;
mod conditions;
mod deletes;
mod health;
mod ownership;
mod parent;
mod predecessor;
mod rollout;
mod status;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use self::ownership::{collectable, may_remake_collected};
use self::{
    children::{Need, Slot},
    deletes::Doomed,
    health::Health,
};
use crate::{
    hook::response::{Event, Response},
    k8s::{kind::Address, object::Object},
    rule::resolved::{FinalizeReason, Mode, ResolvedRule},
    sync::{
        action::{Action, Step, Verb},
        observed::Observed,
        problem::Problem,
    },
};

/// The checked responses to a sync's requests.
#[derive(Clone, Debug)]
pub struct Responses {
    pub latest: Result<Response, Problem>,
    /// By the name of the earlier revision. One that the hook now refuses is left out.
    pub earlier: BTreeMap<String, Response>,
    /// The children that the garbage collector has taken from a deleted parent, which are not made again.
    pub collected: BTreeSet<Address>,
    /// The generation of the parent that the hook saw.
    pub generation: Option<i64>,
}

impl Responses {
    pub fn new(parent: &Object, latest: Result<Response, Problem>) -> Self {
        Self { latest, earlier: BTreeMap::new(), collected: BTreeSet::new(), generation: parent.meta.generation }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// The next stage. Its actions are independent, and may be sent together.
    pub actions: Vec<Action>,
    /// These three are complete once there are no actions.
    pub problems: Vec<Problem>,
    /// What must happen before the parent is ready, or released.
    pub waiting: Vec<String>,
    /// Things the user should know that do not fail the sync.
    pub warnings: Vec<Event>,
}

/// What every part of the planner reads.
struct Context<'a> {
    rule: &'a ResolvedRule,
    observed: &'a Observed,
    responses: &'a Responses,
    mode: Mode,
    /// Unix milliseconds.
    now: u64,
}

pub fn plan(rule: &ResolvedRule, observed: &Observed, responses: &Responses, now: u64) -> Plan {
    let context = Context { rule, observed, responses, mode: rule.mode(&observed.parent), now };
    let mut plan = Plan { problems: context.refusals(), ..Plan::default() };
    plan.actions = match context.mode {
        Mode::Ignore => Vec::new(),
        Mode::Release => parent::release(&context),
        Mode::Sync | Mode::Finalize(_) => next_stage(&context, &mut plan),
    };
    plan
}

fn next_stage(context: &Context<'_>, plan: &mut Plan) -> Vec<Action> {
    macro_rules! stage {
        ($actions:expr) => {
            let actions = $actions;
            if !actions.is_empty() {
                return actions;
            }
        };
    }
    let mut slots = children::assess(context);
    let rollout = rollout::pace(context, &mut slots);
    children::hold_later_waves(&mut slots);
    let is_current = context.answer_is_current();
    if !is_current {
        children::hold_disruptive_changes(&mut slots);
    }
    let doomed = Doomed::find(context, &slots);
    let claims = ownership::claims(context, &slots);

    stage!(children::reads(context, &slots, &claims));
    stage!(parent::add_finalizer(context, &slots));
    let may_write = !context.parent_refused(Step::Read) && !context.parent_refused(Step::AddFinalizer);
    if may_write {
        stage!(claims);
        if is_current {
            stage!(rollout.record(context));
        }
        stage!(children::writes(context, &slots));
    }

    let health = Health::assess(context, &slots, &doomed, rollout.condition(), plan);
    stage!(parent::patch(context));
    stage!(status::write(context, &health, plan));

    // The status may be the only record that a child has done its work.
    let recorded =
        ![Step::Patch, Step::AnnotateConditions, Step::Status].into_iter().any(|step| context.parent_refused(step));
    if may_write && recorded && is_current {
        stage!(doomed.deletes(context));
        stage!(rollout.retire(context));
        if context.is_finalized() && doomed.is_empty() {
            return parent::release(context);
        }
    }
    Vec::new()
}

impl Context<'_> {
    fn parent(&self) -> &Object {
        &self.observed.parent
    }

    fn response(&self) -> Option<&Response> {
        self.responses.latest.as_ref().ok()
    }

    fn is_finalizing(&self) -> bool {
        matches!(self.mode, Mode::Finalize(_))
    }

    fn is_deleted(&self) -> bool {
        self.mode == Mode::Finalize(FinalizeReason::Deleted)
    }

    fn is_finalized(&self) -> bool {
        self.is_finalizing() && self.response().is_some_and(|response| response.finalized)
    }

    /// False once a reply shows an edit that the hook has not seen. It may undo a mistake, and it brings another sync.
    fn answer_is_current(&self) -> bool {
        // Our own patch may raise the generation too. On some built-in kinds, even one of annotations does.
        let patch = self.response().and_then(|response| response.patch.as_ref());
        let raised = self.observed.succeeded(&self.parent().address, Step::Patch)
            && (self.rule.parent.is_built_in() || patch.is_some_and(|it| it.keys().any(|key| key != "metadata")));
        self.parent().meta.generation <= self.responses.generation.map(|seen| seen.saturating_add(raised.into()))
    }

    fn parent_refused(&self, step: Step) -> bool {
        self.observed.refusal(&self.parent().address, step).is_some()
    }

    /// The action, unless this sync has taken that step already.
    fn once(&self, address: &Address, verb: Verb) -> Option<Action> {
        (!self.observed.attempted(address, verb.step())).then(|| Action { address: address.clone(), verb })
    }

    /// The hook's failure and the server's refusals.
    fn refusals(&self) -> Vec<Problem> {
        let refused = self.observed.attempts.iter().filter_map(|((address, step), refusal)| {
            let superseded = *step == Step::SecondStatus && self.parent_refused(Step::Status)
                || *step == Step::Update && self.observed.attempted(address, Step::Replace);
            Some(Problem::refused(address, *step, refusal.as_ref().filter(|_| !superseded)?))
        });
        self.responses.latest.as_ref().err().cloned().into_iter().chain(refused).collect()
    }
}

#[cfg(test)]
mod tests;
