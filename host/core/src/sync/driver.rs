//! One sync of one parent: observe, call, check, plan, write. Every command runs this.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use crate::{
    hook::{
        call::{Call, Hook, HookError, LogLine, Seed},
        lookup::GrantedLookup,
        request::{self, Request},
        response::{self, Event, Response},
    },
    json,
    k8s::{managed_fields::Takeover, object::Object, reader::ObjectReader},
    limits,
    rule::resolved::{Mode, ResolvedRule},
    sync::{
        action::{Action, Reply, Step, Verb},
        observed::Observed,
        plan::{self, Plan, Responses},
        problem::Problem,
    },
};

/// How often one sync goes on after the server turns out to hold something other than what was observed.
const MAX_SURPRISES: usize = 12;

/// Where a sync's actions go.
#[async_trait]
pub trait Writer: Send + Sync {
    /// Sends actions that do not depend on one another, and gives a reply to each, in order.
    async fn send(&self, actions: &[Action]) -> Vec<Reply>;

    /// Whether the parent is known to have been deleted or replaced since it was observed.
    fn is_superseded(&self, _parent: &Object) -> bool {
        false
    }
}

pub struct Driver<'a> {
    pub rule: &'a Arc<ResolvedRule>,
    pub hook: &'a dyn Hook,
    /// Answers the hook's lookups.
    pub objects: Arc<dyn ObjectReader>,
    pub writer: &'a dyn Writer,
    /// Unix milliseconds.
    pub now: u64,
    /// Shared by all of the sync's calls, so that asking again gives the same answer.
    pub seed: Seed,
}

#[derive(Debug)]
pub struct Report {
    /// What is known after the sync's writes.
    pub observed: Observed,
    /// The writes that the server accepted, in order.
    pub writes: Vec<Action>,
    /// Whether a write conflicted, so that `observed` may hold a change that the hook has not seen.
    pub conflicted: bool,
    /// The sync failed if there is any.
    pub problems: Vec<Problem>,
    /// What must happen before the parent is ready, or released.
    pub waiting: Vec<String>,
    /// The hook's events, and the host's warnings that did not fail the sync.
    pub events: Vec<Event>,
    pub logs: Vec<LogLine>,
    pub resync_after: Option<Duration>,
    /// The hook's last answer for the parent as it is, less its events.
    pub response: Option<Response>,
}

/// What a stage's replies mean for the rest of the sync.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Next {
    Plan,
    /// The hook has not seen a child as it really is.
    Call,
    /// The parent is gone, or is no longer to be treated as it was.
    Stop,
}

impl Driver<'_> {
    pub async fn sync(&self, observed: Observed) -> Report {
        let mode = self.rule.mode(&observed.parent);
        let (writes, conflicted, problems, waiting, events, logs) = Default::default();
        let mut report = Report {
            observed,
            writes,
            conflicted,
            problems,
            waiting,
            events,
            logs,
            resync_after: None,
            response: None,
        };
        let mut responses = self.call(&mut report).await;
        let mut surprises = 0;
        while !self.writer.is_superseded(&report.observed.parent) {
            let plan = plan::plan(self.rule, &report.observed, &responses, self.now);
            if plan.actions.is_empty() {
                report.conclude(plan, responses);
                break;
            }
            let (next, surprised) = self.send(plan.actions, &mut report).await;
            surprises += usize::from(surprised);
            report.conflicted |= surprised;
            if next == Next::Stop || self.rule.mode(&report.observed.parent) != mode {
                report.conclude(Plan::default(), responses);
                break;
            }
            if surprises > MAX_SURPRISES {
                report
                    .problems
                    .push(Problem::interrupted("the parent or its children kept changing during the sync".into()));
                break;
            }
            if next == Next::Call {
                // The new answer may differ, and must then be written even where the old one was.
                report.observed.attempts.retain(|(_, step), refusal| {
                    refusal.is_some() || !matches!(step, Step::Update | Step::Patch | Step::Status)
                });
                responses = self.call(&mut report).await;
            }
        }
        report
    }

    async fn call(&self, report: &mut Report) -> Responses {
        let Report { observed, logs, .. } = report;
        let parent = &observed.parent;
        if json::depth(parent.json().get()) > limits::NESTING {
            let message = format!("{} is nested more than {} levels deep", parent.address, limits::NESTING);
            return Responses::new(parent, Err(Problem::invalid_parent(message)));
        }
        let requests = request::requests(self.rule, observed);
        let Some((latest, earlier)) = requests.split_first() else {
            // With no `finalize` hook there is nothing to wait for.
            let finalized = matches!(self.rule.mode(parent), Mode::Finalize(_));
            return Responses::new(parent, Ok(Response { finalized, ..Response::default() }));
        };
        let mut responses =
            Responses::new(parent, self.answer(observed, latest, logs).await.map_err(|(problem, _)| problem));
        let Ok(response) = &responses.latest else { return responses };

        // A finalize response cannot say which of its children are new, but `sync` can say which are not.
        let as_before = plan::may_remake_collected(self.rule, observed, response)
            .then(|| request::as_if_not_deleted(self.rule, observed));
        for request in earlier.iter().chain(&as_before) {
            match (self.answer(observed, request, &mut Vec::new()).await, &request.revision) {
                (Ok(response), Some(revision)) => responses.earlier.extend([(revision.clone(), response)]),
                (Ok(response), None) => responses.collected = plan::collectable(parent, response),
                (Err((problem, Fault::Host)), _) => return Responses::new(parent, Err(problem)),
                // That the module now refuses an earlier form of the parent must not stop it from moving on.
                (Err((_, Fault::Module)), _) => {}
            }
        }
        responses
    }

    async fn answer(
        &self,
        observed: &Observed,
        request: &Request,
        logs: &mut Vec<LogLine>,
    ) -> Result<Response, (Problem, Fault)> {
        let call = Call { hook: request.hook, request: request.document.clone(), now: self.now, seed: self.seed };
        let lookup =
            Arc::new(GrantedLookup::new(self.rule.clone(), observed.parent.address.clone(), self.objects.clone()));
        let mut checked = Err("it was not checked".to_owned());
        let mut check = |text: &str| {
            checked = response::check(self.rule, observed, text);
            checked.as_ref().err().cloned()
        };
        let outcome = self.hook.call_and_check(&call, lookup.clone(), &mut check).await;
        logs.extend(outcome.logs);
        outcome.result.map_err(|error| {
            let fault = if matches!(error, HookError::Aborted(_)) { Fault::Host } else { Fault::Module };
            (Problem::hook(request.hook, error, lookup.failure()), fault)
        })?;
        checked.map_err(|cause| (Problem::invalid_response(request.hook, &cause), Fault::Module))
    }

    /// Sends a stage and lays the replies over what is observed. Also says whether any write conflicted.
    async fn send(&self, actions: Vec<Action>, report: &mut Report) -> (Next, bool) {
        let replies = self.writer.send(&actions).await;
        let (mut next, mut conflicted) = (Next::Plan, Vec::new());
        for (action, reply) in actions.into_iter().zip(replies) {
            if matches!(reply, Reply::Conflict) {
                conflicted.push(action);
                continue;
            }
            let refusal = if let Reply::Refused(refusal) = &reply { Some(refusal.clone()) } else { None };
            next = next.max(self.observe(&action, reply, &mut report.observed));
            report.observed.attempts.insert((action.address.clone(), action.verb.step()), refusal.clone());
            if refusal.is_none() && action.verb != Verb::Read {
                report.writes.push(action);
            }
        }
        if conflicted.is_empty() {
            return (next, false);
        }
        let reads: Vec<Action> =
            conflicted.iter().map(|action| Action { address: action.address.clone(), verb: Verb::Read }).collect();
        let replies = self.writer.send(&reads).await;
        for ((action, read), reply) in conflicted.into_iter().zip(&reads).zip(replies) {
            if let Reply::Refused(refusal) = &reply {
                report.observed.attempts.insert((action.address, action.verb.step()), Some(refusal.clone()));
            }
            next = next.max(self.observe(read, reply, &mut report.observed));
        }
        (next, true)
    }

    fn observe(&self, action: &Action, reply: Reply, observed: &mut Observed) -> Next {
        let found = match reply {
            Reply::Present(object) => Some(object),
            Reply::Gone => None,
            Reply::Conflict | Reply::Refused(_) => return Next::Plan,
        };
        if action.address == observed.parent.address {
            let Some(parent) = found.filter(|parent| parent.meta.uid == observed.parent.meta.uid) else {
                return Next::Stop;
            };
            observed.parent = parent;
            return Next::Plan;
        }
        let as_child = |observed: &Observed| {
            observed.objects.get(&action.address).filter(|it| observed.is_child(self.rule, it)).cloned()
        };
        let before = as_child(observed);
        match found {
            Some(object) => observed.objects.insert(action.address.clone(), object),
            None => observed.objects.remove(&action.address),
        };
        let unseen = match (&action.verb, before, as_child(observed)) {
            // A child whose status is busy must not starve its own update. Its change brings another sync anyway.
            (Verb::Read, Some(before), Some(after)) => !before.same_apart_from_status(&after),
            // A hook that returns what it observed must not return the predecessor's marks.
            (Verb::Claim { takeover: Some(Takeover::From(_)), .. }, ..) => true,
            (Verb::Read | Verb::Claim { .. }, before, after) => before.is_some() != after.is_some(),
            _ => false,
        };
        if unseen { Next::Call } else { Next::Plan }
    }
}

enum Fault {
    Module,
    Host,
}

impl Report {
    fn conclude(&mut self, plan: Plan, responses: Responses) {
        (self.problems, self.waiting, self.events) = (plan.problems, plan.waiting, plan.warnings);
        if let Ok(mut response) = responses.latest {
            self.events.append(&mut response.events);
            self.resync_after = response.resync_after;
            self.response = Some(response);
        }
    }
}
