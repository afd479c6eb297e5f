//! Decides the parent's `Synced` and `Ready` conditions, and lists what the parent is waiting for.

use serde_json::Value;

use super::{
    Context, Plan,
    children::{ChildState, DesiredChild},
    conditions::{self, READY, SYNCED},
    deletes::UnwantedChildren,
    requests,
};
use crate::{
    hook::response::Event,
    json,
    k8s::{kind::Address, readiness::Readiness},
    sync::problem::{Problem, Reason},
    text,
};

/// What the host reports in the parent's status.
pub(super) struct Health {
    /// `Synced`, `Ready`, and `Updated` if the parent has one.
    pub conditions: Vec<Value>,
    /// Nothing is left to do but remove the parent's finalizer.
    pub releasing: bool,
}

impl Health {
    /// Also adds to `plan` the children whose names are taken, those that have failed, and those that are not ready.
    pub fn assess(
        context: &Context<'_>,
        desired: &[DesiredChild<'_>],
        unwanted: &UnwantedChildren<'_>,
        updated_condition: Option<Value>,
        plan: &mut Plan,
    ) -> Self {
        for desired in desired {
            if let ChildState::NameTaken(problem) = &desired.state {
                plan.problems.push(problem.clone());
            }
        }

        let awaited_requests = requests::awaited(context);
        plan.waiting.extend_from_slice(&awaited_requests);
        let mut failures = Vec::new();
        for (child, readiness) in awaited_children(context, desired, unwanted) {
            if let Readiness::Failed(cause) = readiness {
                let failure = format!("{child} failed: {cause}");
                plan.warnings.push(Event::warning("ChildFailed", failure.clone()));
                failures.push(failure);
            }
            plan.waiting.push(child);
        }
        if plan.waiting.is_empty() && context.is_finalizing() && !context.is_finalized() {
            plan.waiting.push("the finalize hook to return `finalized: true`".into());
        }

        let mut conditions = vec![
            synced_condition(context, unwanted, &plan.problems),
            ready_condition(context, &failures, &plan.waiting, awaited_requests.len()),
        ];
        conditions.extend(updated_condition);
        Self { conditions, releasing: context.is_finalized() && unwanted.is_empty() && awaited_requests.is_empty() }
    }
}

/// The children that the parent waits for, each as words to follow "waiting for", and with its readiness.
fn awaited_children(
    context: &Context<'_>,
    desired: &[DesiredChild<'_>],
    unwanted: &UnwantedChildren<'_>,
) -> Vec<(String, Readiness)> {
    let parent_namespace = context.parent().address.namespace.as_deref();
    let describe = |child: &Address| format!("{} {}", child.kind.kind, child.name_relative_to(parent_namespace));
    let mut awaited = Vec::new();

    // A response without `children` keeps the existing ones, so it is their readiness that counts.
    let keeps_existing_children = context.response().is_some_and(|response| response.children.is_none());
    if keeps_existing_children && !context.is_finalized() {
        for child in context.existing_children() {
            awaited.push((describe(&child.address), context.rule.readiness_of(child)));
        }
    }

    // A deferred child is only waiting its turn, so it is named only if no other child is pending.
    let pending = desired.iter().filter(|desired| !desired.is_in_sync_and_ready());
    let (deferred, in_progress): (Vec<_>, Vec<_>) = pending.partition(|desired| desired.deferred);
    let to_name = if in_progress.is_empty() { deferred } else { in_progress };
    for desired in to_name {
        let child = describe(&desired.child.address);
        awaited.push(match desired.state {
            ChildState::InSync => (child, desired.readiness.clone()),
            ChildState::GarbageCollected => {
                (format!("{child}, which was collected and is not made again"), Readiness::NotYet)
            }
            _ => (child, Readiness::NotYet),
        });
    }

    if context.is_finalized() {
        for child in unwanted.next_to_go() {
            awaited.push((format!("{} to go", describe(&child.address)), Readiness::NotYet));
        }
    }
    awaited.retain(|(_, readiness)| *readiness != Readiness::Ready);
    awaited
}

/// `requests` is how many of `waiting` are requests, and not children.
fn ready_condition(context: &Context<'_>, failures: &[String], waiting: &[String], requests: usize) -> Value {
    let waiting_message = || format!("waiting for {}", text::first_few(waiting, ", "));
    if context.response().is_none() {
        conditions::new(READY, false, "SyncFailed", "the Synced condition has the cause")
    } else if !failures.is_empty() {
        conditions::new(READY, false, "ChildFailed", &text::first_few(failures, "; "))
    } else if context.is_finalizing() {
        conditions::new(READY, false, "Finalizing", &waiting_message())
    } else if waiting.len() > requests {
        conditions::new(READY, false, "WaitingForChildren", &waiting_message())
    } else if requests > 0 {
        conditions::new(READY, false, "WaitingForRequests", &waiting_message())
    } else {
        conditions::new(READY, true, "ChildrenReady", "")
    }
}

fn synced_condition(context: &Context<'_>, unwanted: &UnwantedChildren<'_>, problems: &[Problem]) -> Value {
    if let Some(first) = problems.first() {
        let messages: Vec<String> = problems.iter().map(|problem| problem.message.clone()).collect();
        return conditions::new(SYNCED, false, first.reason.as_str(), &text::first_few(&messages, "; "));
    }

    // Deletes are sent after the status is written. So a stored `DeleteFailed` is kept until they have been tried
    // again. Otherwise the condition would turn true and then false in every sync.
    let delete_failed = Reason::DeleteFailed.as_str();
    if (!unwanted.next_deletes(context).is_empty() || is_about_to_delete_parent(context))
        && let Some(stored) = conditions::find(json::items(&context.parent().status()["conditions"]), SYNCED)
        && stored["reason"] == delete_failed
    {
        return conditions::new(SYNCED, false, delete_failed, stored["message"].as_str().unwrap_or_default());
    }
    conditions::new(SYNCED, true, "Synced", "")
}

fn is_about_to_delete_parent(context: &Context<'_>) -> bool {
    context.response().is_some_and(|response| response.delete_parent) && !context.is_finalizing()
}
