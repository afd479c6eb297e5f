//! Runs one sync of one parent: calls the hook, checks its response, then plans and sends stages until none is left.
//!
//! The controller, `diff`, the delete guard, `render` and `test` all run this. They differ in their [`Writer`].

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use crate::{
    budget::Reservation,
    endpoint::Endpoints,
    hook::{
        call::{Hook, LogLine, Seed},
        response::{Event, Response, requests::Request},
    },
    k8s::{kind::Address, managed_fields::Takeover, object::Object, reader::ObjectReader},
    rule::resolved::ResolvedRule,
    sync::{
        action::{Action, Reply, Step, Verb},
        observed::Observed,
        pause,
        plan::{self, Plan, Responses},
        problem::Problem,
        rename,
    },
};

/// How many stages of one sync may have a conflict. After one more, the sync fails as interrupted.
const MAX_CONFLICTS: usize = 12;

/// A sync with more stages than this, as with a wave for each child, may leave the rest to another. Planning each stage
/// compares every child, so it could otherwise keep its worker and its memory for an hour.
const MANY_STAGES: usize = 50;

/// Carries out a sync's actions, on the API server or on a model of it.
#[async_trait]
pub trait Writer: Send + Sync {
    /// Sends actions that do not depend on one another, and returns a reply to each, in the same order.
    async fn send(&self, actions: &[Action]) -> Vec<Reply>;

    /// Whether the parent is known to have been deleted or replaced since it was observed. If so, the sync stops.
    fn is_superseded(&self, _parent: &Object) -> bool {
        false
    }

    /// Whether the hook might answer differently now: the parent, a lookup or the rule itself has changed.
    ///
    /// If so, a rollout takes no further step in this sync.
    fn inputs_have_changed(&self, _parent: &Object) -> bool {
        false
    }

    /// Whether a deleted child is gone at once, whatever its finalizers and its grace period.
    fn deletes_at_once(&self) -> bool {
        false
    }

    /// Whether this sync has run for so long that other work should have a turn.
    fn is_overdue(&self) -> bool {
        false
    }

    /// Whether [`Report::writes`] must have what was sent. Keeping that takes many times the memory of the response.
    fn reports_bodies(&self) -> bool {
        true
    }
}

/// Everything that a sync needs, apart from the observed state.
pub struct Driver<'a> {
    pub rule: &'a Arc<ResolvedRule>,
    pub hook: &'a dyn Hook,
    /// Answers the hook's lookups.
    pub objects: Arc<dyn ObjectReader>,
    /// Answers the hook's reads, and sends its requests. It may be `None` only if the rule has no endpoints.
    pub endpoints: Option<Arc<dyn Endpoints>>,
    pub writer: &'a dyn Writer,
    /// Unix milliseconds.
    pub now: u64,
    /// Shared by all of the sync's hook calls, so that a repeated call generates the same random values.
    pub seed: Seed,
    /// If this is postponed, the sync stops early. The caller must then disregard its outcome, and run it again.
    pub memory: Reservation,
}

/// What a sync did, and how it ended.
#[derive(Debug)]
pub struct Report {
    /// What is known after the sync's writes.
    pub observed: Observed,
    /// The writes that the API server accepted, in order.
    pub writes: Vec<Action>,
    /// The requests that were sent to endpoints, or in a preview would have been, in order.
    pub requests: Vec<Request>,
    /// Whether a write had a conflict. If so, `observed` may contain a change that the hook has not seen.
    pub conflicted: bool,
    /// Why the sync failed. It is empty if the sync succeeded.
    pub problems: Vec<Problem>,
    /// What must happen before the parent is ready, or before its finalizer is removed.
    pub waiting: Vec<String>,
    /// The host's warnings that did not fail the sync, and then the hook's events.
    pub events: Vec<Event>,
    /// What the hook logged, in its calls for the parent as it is now.
    pub logs: Vec<LogLine>,
    /// How soon the hook, or the planner, asked for another sync.
    pub resync_after: Option<Duration>,
    /// The hook's last response for the parent as it is now. Its events have been moved to `events`.
    pub response: Option<Response>,
}

/// What the sync does after a reply. Among the replies to one stage, the variant that is listed last wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Next {
    PlanAgain,
    /// A child turned out to differ from what the hook was shown.
    CallHookAgain,
    /// The parent has gone, or another object has taken its name.
    Stop,
}

/// The result of sending one stage.
struct StageResult {
    next: Next,
    conflicted: bool,
}

impl Driver<'_> {
    pub async fn sync(&self, observed: Observed) -> Report {
        let mut report = Report::new(observed);
        report.observed.requests.begin_sync(&report.observed.parent, self.now);
        if self.take_over_former_names(&mut report).await == Next::Stop {
            return report;
        }
        let mode = |observed: &Observed| (self.rule.mode(&observed.parent), pause::is_paused(self.rule, observed));
        let initial_mode = mode(&report.observed);
        let mut responses = self.collect_responses(&report.observed, &mut report.logs).await;
        self.expect_requests(&report.observed, &responses).await;
        let (mut stages, mut conflicts) = (0, 0);

        while self.memory.postponed_for().is_none() && !self.writer.is_superseded(&report.observed.parent) {
            self.memory.yield_if_heavy().await;
            let orphans = plan::orphans_left_out(self.rule, &report.observed, &responses);
            if !orphans.is_empty() {
                report.observed.hidden.extend(orphans);
                drop(responses);
                responses = self.collect_responses(&report.observed, &mut report.logs).await;
                continue;
            }
            plan::end_hopeless_finalizing(self.rule, &report.observed, &mut responses);
            responses.has_conflicted = report.conflicted;
            responses.deletes_at_once = self.writer.deletes_at_once();
            responses.inputs_have_changed = self.writer.inputs_have_changed(&report.observed.parent);

            let plan = plan::plan(self.rule, &report.observed, &responses, self.now);
            if let (true, Ok(response)) = (plan.sends_requests, &responses.latest) {
                let outcome =
                    self.send_requests(response, responses.generation, !plan.has_written_everything, &mut report).await;
                if outcome.is_none() {
                    report.finish(plan, responses);
                    break;
                }
                responses.requests_outcome = outcome;
                continue;
            }
            if plan.actions.is_empty() {
                self.review_replies(&responses, plan.has_written_everything, &mut report.observed);
                report.finish(plan, responses);
                break;
            }

            let stage = if plan.further_steps.is_empty() {
                self.send_stage(plan.actions, &mut report).await
            } else {
                self.send_steps(plan.actions.into_iter().chain(plan.further_steps).collect(), &mut report).await
            };
            if stage.conflicted {
                report.conflicted = true;
                conflicts += 1;
            }

            // The responses no longer apply once the parent is, for example, being deleted, paused or no longer selected.
            let mode_has_changed = mode(&report.observed) != initial_mode;
            if stage.next == Next::Stop || mode_has_changed {
                report.finish(Plan::default(), responses);
                break;
            }
            if conflicts > MAX_CONFLICTS {
                let message = "the parent or its children kept changing during the sync";
                report.problems.push(Problem::interrupted(message.into()));
                break;
            }
            stages += 1;
            let may_stop_here =
                report.writes.last().is_some_and(|last| !matches!(last.verb.step(), Step::Replace | Step::MakeRoom));
            if stages > MANY_STAGES && may_stop_here && self.writer.is_overdue() {
                report.finish(Plan { resync_after: Some(Duration::ZERO), ..Plan::default() }, responses);
                break;
            }
            if stage.next == Next::CallHookAgain {
                allow_accepted_updates_again(&mut report.observed);
                drop(responses);
                responses = self.collect_responses(&report.observed, &mut report.logs).await;
            }
        }
        report
    }

    /// Whatever this cannot claim keeps the hook from being called, and so fails the sync.
    async fn take_over_former_names(&self, report: &mut Report) -> Next {
        for _ in 0..MAX_CONFLICTS {
            let mut claims = rename::claims(self.rule, &report.observed);
            claims.retain(|claim| !report.observed.attempted(&claim.address, Step::Claim));
            if claims.is_empty() || pause::is_paused(self.rule, &report.observed) {
                break;
            }
            if self.send_stage(claims, report).await.next == Next::Stop {
                return Next::Stop;
            }
        }
        Next::PlanAgain
    }

    /// Sends a rollout's steps one at a time, for as long as each leaves its child ready.
    async fn send_steps(&self, steps: Vec<Action>, report: &mut Report) -> StageResult {
        let mut result = StageResult { next: Next::PlanAgain, conflicted: false };
        for step in steps {
            let sent = step.without_body();
            result = self.send_stage(vec![step], report).await;
            let parent = &report.observed.parent;
            // A child that has just been deleted is created again, whatever has changed meanwhile.
            let must_stop = sent.verb.step() != Step::Replace && self.writer.inputs_have_changed(parent);
            let is_complete = !result.conflicted && plan::step_is_complete(self.rule, &report.observed, &sent);
            if !is_complete || must_stop || self.writer.is_superseded(parent) {
                break;
            }
        }
        result
    }

    /// Sends a stage's actions, and updates the report and its observed state from the replies.
    async fn send_stage(&self, actions: Vec<Action>, report: &mut Report) -> StageResult {
        let replies = self.writer.send(&actions).await;
        let mut next = Next::PlanAgain;
        let mut conflicting = Vec::new();
        for (action, reply) in actions.into_iter().zip(replies) {
            let refusal = match &reply {
                Reply::Present(_) | Reply::Gone => None,
                Reply::Refused(refusal) => Some(refusal.clone()),
                // A conflict is not recorded as an attempt, so the planner may ask for the same step again.
                Reply::Conflict => {
                    conflicting.push(action);
                    continue;
                }
            };
            let is_accepted_write = refusal.is_none() && action.verb != Verb::Read;
            next = next.max(self.observe_reply(&action, reply, &mut report.observed));
            report.observed.attempts.insert((action.address.clone(), action.verb.step()), refusal);
            if is_accepted_write {
                if action.verb.step() == Step::Update {
                    allow_another_claim(&action.address, &mut report.observed);
                }
                if let Verb::MakeRoom { successor, .. } = &action.verb {
                    allow_refused_writes_again(successor, &mut report.observed);
                }
                report.writes.push(if self.writer.reports_bodies() { action } else { action.without_body() });
            }
        }

        let conflicted = !conflicting.is_empty();
        if conflicted {
            next = next.max(self.read_after_conflicts(conflicting, &mut report.observed).await);
        }
        StageResult { next, conflicted }
    }

    /// Reads the live object for each write that had a conflict, so that the next plan starts from what is stored.
    async fn read_after_conflicts(&self, writes: Vec<Action>, observed: &mut Observed) -> Next {
        let reads: Vec<Action> =
            writes.iter().map(|write| Action { address: write.address.clone(), verb: Verb::Read }).collect();
        let replies = self.writer.send(&reads).await;

        let mut next = Next::PlanAgain;
        for ((write, read), reply) in writes.into_iter().zip(&reads).zip(replies) {
            // Without the live object the write would only conflict again, so it counts as refused.
            if let Reply::Refused(refusal) = &reply {
                observed.attempts.insert((write.address, write.verb.step()), Some(refusal.clone()));
            }
            next = next.max(self.observe_reply(read, reply, observed));
        }
        next
    }

    /// Puts the object from a reply into `observed`, or removes it if it has gone.
    fn observe_reply(&self, action: &Action, reply: Reply, observed: &mut Observed) -> Next {
        let live = match reply {
            Reply::Present(object) => Some(object),
            Reply::Gone => None,
            Reply::Conflict | Reply::Refused(_) => return Next::PlanAgain,
        };

        if action.address == observed.parent.address {
            return match live {
                Some(parent) if parent.meta.uid == observed.parent.meta.uid => {
                    observed.parent = parent;
                    Next::PlanAgain
                }
                _ => Next::Stop,
            };
        }

        let child_before = self.child_at(&action.address, observed);
        match live {
            Some(object) => observed.objects.insert(action.address.clone(), object),
            None => observed.objects.remove(&action.address),
        };
        let child_after = self.child_at(&action.address, observed);
        if hook_must_see(&action.verb, child_before.as_deref(), child_after.as_deref()) {
            Next::CallHookAgain
        } else {
            Next::PlanAgain
        }
    }

    /// The object at `address`, if it is a child that the hook would be shown.
    fn child_at(&self, address: &Address, observed: &Observed) -> Option<Arc<Object>> {
        observed.objects.get(address).filter(|object| observed.is_child(self.rule, object)).cloned()
    }
}

/// Whether a reply to `verb` changed a child in a way that the hook must see before the sync goes on.
fn hook_must_see(verb: &Verb, before: Option<&Object>, after: Option<&Object>) -> bool {
    let appeared_or_went = before.is_some() != after.is_some();
    match verb {
        Verb::Read => match (before, after) {
            // A change of status alone does not count, or a child whose status changes often might never be updated.
            // That change triggers another sync anyway.
            (Some(before), Some(after)) => !before.same_apart_from_status(after),
            _ => appeared_or_went,
        },
        // The claim removed the predecessor's annotation, which a hook that returns what it observed would put back.
        Verb::Claim { takeover: Some(Takeover::From(_)), .. } => true,
        Verb::Claim { .. } => appeared_or_went,
        // Any other write did what the hook asked for.
        _ => false,
    }
}

/// Forgets the updates that this sync has made, so that a different response from the hook can be written over them.
fn allow_accepted_updates_again(observed: &mut Observed) {
    observed.attempts.retain(|(_, step), refusal| {
        let is_record = matches!(step, Step::AnnotateEntries(_) | Step::AnnotateEntriesAgain(_));
        let is_update = matches!(step, Step::Update | Step::Patch | Step::Status);
        refusal.is_some() || !(is_update || is_record)
    });
}

/// What blocked this child has been deleted, so its write is worth another try.
fn allow_refused_writes_again(child: &Address, observed: &mut Observed) {
    for step in [Step::Create, Step::Update] {
        if observed.refusal(child, step).is_some() {
            observed.attempts.remove(&(child.clone(), step));
        }
    }
}

/// An apply cannot remove an owner reference that a claim's patch has added, because the server counts the patch as
/// another manager. So when an update sets `deletion: Never`, a second claim must remove the owner reference.
fn allow_another_claim(child: &Address, observed: &mut Observed) {
    if observed.succeeded(child, Step::Claim) {
        observed.attempts.remove(&(child.clone(), Step::Claim));
    }
}

impl Report {
    fn new(observed: Observed) -> Self {
        Self {
            observed,
            writes: Vec::new(),
            requests: Vec::new(),
            conflicted: false,
            problems: Vec::new(),
            waiting: Vec::new(),
            events: Vec::new(),
            logs: Vec::new(),
            resync_after: None,
            response: None,
        }
    }

    /// Fills in the outcome from the last plan and the last response.
    fn finish(&mut self, plan: Plan, responses: Responses) {
        self.problems = plan.problems;
        self.waiting = plan.waiting;
        self.events = plan.warnings;
        self.resync_after = plan.resync_after;
        if let Ok(mut response) = responses.latest {
            self.events.append(&mut response.events);
            self.resync_after = [self.resync_after, response.resync_after].into_iter().flatten().min();
            self.response = Some(response);
        }
    }
}
