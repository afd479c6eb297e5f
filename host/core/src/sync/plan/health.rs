//! The host's account of a sync: its conditions, and what the parent is waiting for.

use serde_json::Value;

use super::{
    Context, Doomed, Need, Plan, Slot,
    conditions::{self, READY, SYNCED},
};
use crate::{
    hook::response::Event,
    json,
    k8s::{
        kind::Address,
        readiness::{Readiness, readiness},
    },
    sync::problem::Reason,
    text,
};

pub(super) struct Health {
    pub conditions: Vec<Value>,
    /// Nothing is left to do but release the parent.
    pub releasing: bool,
}

impl Health {
    /// Also adds to `plan` what stands in the children's way.
    pub fn assess(
        context: &Context<'_>,
        slots: &[Slot<'_>],
        doomed: &Doomed<'_>,
        updated: Option<Value>,
        plan: &mut Plan,
    ) -> Self {
        plan.problems.extend(slots.iter().filter_map(|slot| match &slot.need {
            Need::Stranger(problem) => Some(problem.clone()),
            _ => None,
        }));
        let failures = failures_and_waits(context, slots, doomed, &mut plan.waiting);
        plan.warnings.extend(failures.iter().map(|failure| Event::warning("ChildFailed", failure.clone())));

        let waiting = format!("waiting for {}", text::first_few(&plan.waiting, ", "));
        let ready = match () {
            _ if context.response().is_none() => {
                conditions::new(READY, false, "SyncFailed", "the Synced condition has the cause")
            }
            _ if !failures.is_empty() => {
                conditions::new(READY, false, "ChildFailed", &text::first_few(&failures, "; "))
            }
            _ if context.is_finalizing() => conditions::new(READY, false, "Finalizing", &waiting),
            _ if !plan.waiting.is_empty() => conditions::new(READY, false, "WaitingForChildren", &waiting),
            _ => conditions::new(READY, true, "ChildrenReady", ""),
        };
        let conditions = [Some(synced(context, doomed, plan)), Some(ready), updated].into_iter().flatten().collect();
        Self { conditions, releasing: context.is_finalized() && doomed.is_empty() }
    }
}

/// Returns the children that have failed, and fills `waiting` with what is not ready.
fn failures_and_waits(
    context: &Context<'_>,
    slots: &[Slot<'_>],
    doomed: &Doomed<'_>,
    waiting: &mut Vec<String>,
) -> Vec<String> {
    let home = context.parent().address.namespace.as_deref();
    let name = |address: &Address| format!("{} {}", address.kind.kind, address.name_relative_to(home));
    let mut states: Vec<(String, Readiness)> = Vec::new();
    if context.response().is_some_and(|response| response.children.is_none()) && !context.is_finalized() {
        for child in context.observed.children(context.rule) {
            let ready_when = context.rule.child_rule(&child.address.kind).and_then(|spec| spec.ready_when.as_deref());
            states.push((name(&child.address), readiness(child, ready_when)));
        }
    }
    // Those that are held only wait their turn, so they are named only if nothing else is.
    let (held, active): (Vec<_>, Vec<_>) = slots.iter().filter(|slot| !slot.is_done()).partition(|slot| slot.held);
    for slot in if active.is_empty() { held } else { active } {
        let child = name(&slot.child.address);
        states.push(match slot.need {
            Need::Collected => (format!("{child}, which was collected and is not made again"), Readiness::NotYet),
            Need::Nothing => (child, slot.readiness.clone()),
            _ => (child, Readiness::NotYet),
        });
    }
    if context.is_finalized() {
        states.extend(doomed.next_to_go().map(|child| (format!("{} to go", name(&child.address)), Readiness::NotYet)));
    }

    let mut failures = Vec::new();
    for (child, readiness) in states.into_iter().filter(|(_, readiness)| *readiness != Readiness::Ready) {
        if let Readiness::Failed(cause) = readiness {
            failures.push(format!("{child} failed: {cause}"));
        }
        waiting.push(child);
    }
    if waiting.is_empty() && context.is_finalizing() && !context.is_finalized() {
        waiting.push("the finalize hook to return `finalized: true`".into());
    }
    failures
}

fn synced(context: &Context<'_>, doomed: &Doomed<'_>, plan: &Plan) -> Value {
    if let Some(first) = plan.problems.first() {
        let messages: Vec<String> = plan.problems.iter().map(|problem| problem.message.clone()).collect();
        return conditions::new(SYNCED, false, first.reason.as_str(), &text::first_few(&messages, "; "));
    }
    // Deletes come after the status. Until they have been tried again, a refusal of one stands, or it would flicker.
    let status = context.parent().status();
    let earlier = conditions::find(json::items(&status["conditions"]), SYNCED);
    match earlier
        .filter(|earlier| earlier["reason"] == Reason::DeleteFailed.as_str() && !doomed.deletes(context).is_empty())
    {
        Some(earlier) => conditions::new(
            SYNCED,
            false,
            Reason::DeleteFailed.as_str(),
            earlier["message"].as_str().unwrap_or_default(),
        ),
        None => conditions::new(SYNCED, true, "Synced", ""),
    }
}
