//! Syncs one parent until nothing changes, then again as if its children had become ready.

use std::{collections::BTreeSet, sync::Arc};

use wasmcontroller_core::{
    hook::{call::Seed, response::EventType},
    k8s::{kind::Kind, object::Object},
    marks,
    model::change::Effect,
    rule::resolved::ResolvedRule,
    sync::{
        action::{Action, Verb},
        driver::{Driver, Report},
        observed::Observed,
    },
};

use super::{ParentPreview, Stage, answers::Answers, imitation::Draft, overlay::Overlay};

/// Each write brings another sync. A hook that still wants more after this many is taken never to settle.
const MAX_SYNCS: usize = 12;

struct Rehearsal {
    stage: Arc<Stage>,
    overlay: Arc<Overlay>,
    now: u64,
    seed: Seed,
    last_answer: Option<String>,
    outcome: ParentPreview,
}

pub(super) async fn run(stage: Arc<Stage>, observed: Observed) -> ParentPreview {
    let (actions, later_actions, changes, problems, warnings, secrets) = Default::default();
    let mut rehearsal = Rehearsal {
        overlay: Arc::new(Overlay::new(stage.clone(), &observed)),
        stage: stage.clone(),
        now: jiff::Timestamp::now().as_millisecond().unsigned_abs(),
        seed: rand::random(),
        last_answer: None,
        outcome: ParentPreview {
            parent: observed.parent,
            actions,
            later_actions,
            changes,
            problems,
            warnings,
            secrets,
        },
    };
    let rule = &stage.candidate.rule;
    let last = rehearsal.settle(rule, false).await;
    if last.is_some_and(|report| has_work_left(rule, &report)) {
        rehearsal.look_ahead();
        rehearsal.settle(&with_every_child_ready(rule), true).await;
    }
    rehearsal.finish()
}

impl Rehearsal {
    /// Gives the report of the last sync, if that had nothing to write.
    async fn settle(&mut self, rule: &Arc<ResolvedRule>, waits: bool) -> Option<Report> {
        let mut last = None;
        for round in 1.. {
            let Some(mut report) = self.sync(rule).await else { break };
            self.note_troubles(&report, waits);
            let mut writes = std::mem::take(&mut report.writes);
            // Nobody can tell what the status would be by then.
            writes.retain(|write| !(waits && matches!(write.verb, Verb::Status { .. })));
            if writes.is_empty() {
                last = Some(report);
                break;
            }
            self.actions(waits).extend(writes);
            if round == MAX_SYNCS {
                self.outcome.warnings.push(format!("the hook still wants changes after {MAX_SYNCS} syncs"));
                break;
            }
        }
        self.gather_changes(waits);
        last
    }

    fn actions(&mut self, waits: bool) -> &mut Vec<Action> {
        if waits { &mut self.outcome.later_actions } else { &mut self.outcome.actions }
    }

    /// Gives nothing once the parent has gone.
    async fn sync(&mut self, rule: &Arc<ResolvedRule>) -> Option<Report> {
        let earlier = self.overlay.state.lock().clone();
        let parent = earlier.traces.get(&self.outcome.parent.address)?.current.clone()?;
        let others = earlier.traces.values().filter_map(|trace| trace.current.clone());
        let observed = Observed::new(parent.clone(), others.filter(|object| object.address != parent.address));
        let (report, answer) = self.drive(rule, observed.clone(), None).await;
        if report.response.is_some() {
            self.last_answer = answer;
        } else if earlier.imitated && self.last_answer.is_some() {
            // The hook may have failed for want of something that the server would have filled in.
            *self.overlay.state.lock() = earlier;
            return Some(self.drive(rule, observed, self.last_answer.clone()).await.0);
        }
        Some(report)
    }

    async fn drive(
        &self,
        rule: &Arc<ResolvedRule>,
        observed: Observed,
        repeated: Option<String>,
    ) -> (Report, Option<String>) {
        let (hook, Self { overlay, now, seed, .. }) = (Answers::new(&*self.stage.candidate.hook, repeated), self);
        let driver = Driver { rule, hook: &hook, objects: overlay.clone(), writer: &**overlay, now: *now, seed: *seed };
        let report = driver.sync(observed).await;
        (report, hook.into_first())
    }

    /// A problem that the next sync no longer has is passing, and is dropped.
    fn note_troubles(&mut self, report: &Report, waits: bool) {
        let ParentPreview { problems, warnings, .. } = &mut self.outcome;
        if !waits {
            problems.clear();
            let events = report.events.iter().filter(|event| event.r#type == EventType::Warning);
            *warnings = events.map(|event| format!("{}: {}", event.reason, event.message)).collect();
        }
        for problem in &report.problems {
            if !problems.contains(problem) {
                problems.push(problem.clone());
            }
        }
    }

    /// Lets what is being deleted go, and the children's own controllers catch up.
    fn look_ahead(&self) {
        let rule = &self.stage.candidate.rule;
        self.overlay.state.lock().looking_ahead = true;
        let mut traces = std::mem::take(&mut self.overlay.state.lock().traces);
        for (address, trace) in traces.iter_mut().filter(|(address, _)| **address != self.outcome.parent.address) {
            let Some(child) = trace.current.clone().filter(|it| it.has_manager(&rule.field_manager())) else {
                continue;
            };
            let caught_up = self.overlay.finish(&address.kind, Draft::of(&child, &rule.field_manager())).ok();
            trace.set_aside(caught_up.filter(|_| !child.is_terminating()));
        }
        self.overlay.state.lock().traces = traces;
    }

    fn gather_changes(&mut self, waits: bool) {
        let (manager, parent) = (self.stage.candidate.rule.field_manager(), &self.outcome.parent.address);
        let mut state = self.overlay.state.lock();
        let mut traces: Vec<_> = state.traces.iter_mut().collect();
        traces.sort_by_key(|(address, trace)| (*address == parent, trace.position));
        for (address, trace) in traces {
            let Some(mut change) = trace.take_change(address, address == parent, &manager, waits) else { continue };
            if waits && change.effect == Effect::Parent {
                change.after["status"] = change.before["status"].clone();
                change.before["status"] = change.after["status"].clone();
                if change.before == change.after {
                    continue;
                }
            }
            if !(waits && change.effect == Effect::ControllerRevision) {
                self.outcome.changes.push(change);
            }
        }
    }

    fn finish(mut self) -> ParentPreview {
        let state = self.overlay.state.lock();
        let traces = state.traces.iter().filter(|(address, _)| address.kind == Kind::secret());
        let written = traces.flat_map(|(_, trace)| trace.live.iter().chain(&trace.current));
        if !self.outcome.is_quiet() {
            self.outcome.secrets = written.chain(state.secrets_read.values()).map(|secret| secret.value()).collect();
        }
        self.outcome
    }
}

/// Whether the children differ from those that the hook wants, though a sync wrote nothing.
fn has_work_left(rule: &ResolvedRule, report: &Report) -> bool {
    let Report { observed, response: Some(response), .. } = report else { return false };
    let Some(wanted) = response.children.as_ref().filter(|_| !response.finalized) else { return response.finalized };
    let is_outdated = |stored: &Arc<Object>, hash: &str| stored.annotation(marks::HASH_ANNOTATION) != Some(hash);
    let addresses: BTreeSet<_> = wanted.iter().map(|child| &child.address).collect();
    observed.children(rule).any(|child| child.is_terminating() || !addresses.contains(&child.address))
        || wanted.iter().any(|child| {
            !child.keep && observed.objects.get(&child.address).is_none_or(|stored| is_outdated(stored, &child.hash))
        })
}

fn with_every_child_ready(rule: &ResolvedRule) -> Arc<ResolvedRule> {
    let mut rule = rule.clone();
    rule.children.iter_mut().for_each(|child| child.spec.ready_when = Some(Vec::new()));
    Arc::new(rule)
}
