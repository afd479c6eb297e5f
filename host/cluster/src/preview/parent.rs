//! Previews one parent: syncs it until nothing changes, and then again as if its children had become ready.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;
use wasmcontroller_core::{
    budget::{Need, Reservation},
    endpoint::transport::{Caller, ReadOnly},
    hook::{
        call::Seed,
        response::{Child, ChildSettings, EventType, requests::Request},
    },
    k8s::{kind::Kind, object::Object},
    marks,
    model::change::{Effect, ObjectChange},
    rule::{Deletion, ReadyWhen, resolved::ResolvedRule},
    sync::{
        action::Verb,
        driver::{Driver, Report},
        observed::Observed,
        problem::Problem,
    },
};

use super::{PreviewContext, Writes, count_children, fallback::FallbackHook, overlay::Overlay};
use crate::heavy;

/// Each write brings another sync. A hook that still wants more after this many is taken never to settle.
const MAX_SYNCS: usize = 12;

/// What a candidate would do to one parent.
#[derive(Debug)]
pub struct ParentPreview {
    /// As it was listed.
    pub parent: Arc<Object>,
    /// How many children it has now.
    pub children: usize,
    /// What the writes add up to for each object. With [`Writes::Assumed`], these lack the objects' content.
    pub changes: Vec<ObjectChange>,
    /// What would be sent to endpoints, as far as can be told without their replies.
    pub requests: Vec<Request>,
    pub problems: Vec<Problem>,
    pub warnings: Vec<String>,
    /// The Secrets that the hook saw or made, whose values may have been copied. Empty if nothing changes or fails.
    pub secrets: Vec<Value>,
}

impl ParentPreview {
    /// Whether nothing would change or fail.
    pub fn is_quiet(&self) -> bool {
        self.changes.is_empty() && self.requests.is_empty() && self.problems.is_empty()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The syncs that would follow at once.
    Now,
    /// The syncs that would follow once children are ready, or gone.
    Later,
}

struct Previewer {
    context: Arc<PreviewContext>,
    overlay: Arc<Overlay>,
    now: u64,
    seed: Seed,
    memory: Reservation,
    last_response: Option<String>,
    result: ParentPreview,
}

pub(super) async fn preview(context: Arc<PreviewContext>, observed: Observed) -> ParentPreview {
    let mut need = Need::default();
    loop {
        let memory = context.memory.reserve(&context.candidate.rule.name, need).await;
        let preview = heavy::run(&memory, attempt(Previewer::new(context.clone(), &observed, memory.clone()))).await;
        match memory.postponed_for() {
            Some(more) => need = more,
            None => return preview,
        }
    }
}

async fn attempt(mut previewer: Previewer) -> ParentPreview {
    let rule = previewer.context.candidate.rule.clone();
    let settled = previewer.settle(&rule, Phase::Now).await;
    if settled.is_some_and(|report| has_work_left(&rule, &report)) {
        previewer.overlay.assume_ready(&previewer.result.parent.address);
        previewer.settle(&with_every_child_ready(&rule), Phase::Later).await;
    }
    previewer.finish()
}

impl Previewer {
    fn new(context: Arc<PreviewContext>, observed: &Observed, memory: Reservation) -> Self {
        Self {
            overlay: Arc::new(Overlay::new(context.clone(), observed)),
            now: jiff::Timestamp::now().as_millisecond().unsigned_abs(),
            seed: rand::random(),
            memory,
            last_response: None,
            result: ParentPreview {
                parent: observed.parent.clone(),
                children: count_children(&context.candidate.rule, observed),
                changes: Vec::new(),
                requests: Vec::new(),
                problems: Vec::new(),
                warnings: Vec::new(),
                secrets: Vec::new(),
            },
            context,
        }
    }

    /// Syncs until a sync writes nothing, and gives that one's report.
    async fn settle(&mut self, rule: &Arc<ResolvedRule>, phase: Phase) -> Option<Report> {
        let mut settled = None;
        for count in 1..=MAX_SYNCS {
            let Some(mut report) = self.sync(rule).await else { break };
            self.note_problems(&report, phase);
            self.note_requests(std::mem::take(&mut report.requests));
            let mut writes = std::mem::take(&mut report.writes);
            if phase == Phase::Later {
                // Nobody can tell what the status would be by then.
                writes.retain(|write| !matches!(write.verb, Verb::Status { .. }));
            }
            if writes.is_empty() {
                settled = Some(report);
                break;
            }
            if count == MAX_SYNCS {
                self.result.warnings.push(format!("the hook still wants changes after {MAX_SYNCS} syncs"));
            }
        }
        self.collect_changes(phase);
        settled
    }

    /// Gives nothing once the parent has gone, or the preview has been postponed.
    async fn sync(&mut self, rule: &Arc<ResolvedRule>) -> Option<Report> {
        if self.memory.postponed_for().is_some() {
            return None;
        }
        let before = self.overlay.state.lock().clone();
        let parent = before.objects.get(&self.result.parent.address)?.current.clone()?;
        let objects = before.objects.values().filter_map(|tracked| tracked.current.clone());
        let observed = Observed::new(parent.clone(), objects.filter(|object| object.address != parent.address));

        let (report, response) = self.run_driver(rule, observed.clone(), None).await;
        if report.response.is_some() {
            self.last_response = response;
        } else if before.has_modelled_objects && self.last_response.is_some() {
            // The hook may have failed for lack of something that the server would have filled in.
            *self.overlay.state.lock() = before;
            let (report, _) = self.run_driver(rule, observed, self.last_response.clone()).await;
            return Some(report);
        }
        Some(report)
    }

    /// Also gives the hook's response, as text.
    async fn run_driver(
        &self,
        rule: &Arc<ResolvedRule>,
        observed: Observed,
        fallback: Option<String>,
    ) -> (Report, Option<String>) {
        let hook = FallbackHook::new(&*self.context.candidate.hook, fallback);
        let Self { context, overlay, now, seed, memory, .. } = self;
        let caller =
            Caller { rule: rule.clone(), parent: observed.parent.address.clone(), objects: context.secrets.clone() };
        let driver = Driver {
            rule,
            hook: &hook,
            objects: overlay.clone(),
            endpoints: Some(Arc::new(ReadOnly { transport: context.endpoint_client.clone(), caller })),
            writer: &**overlay,
            now: *now,
            seed: *seed,
            memory: memory.clone(),
        };
        let report = driver.sync(observed).await;
        (report, hook.into_first_response())
    }

    /// No request takes effect, so each sync returns the same ones again.
    fn note_requests(&mut self, mut requests: Vec<Request>) {
        requests.retain(|request| self.result.requests.iter().all(|earlier| earlier.name != request.name));
        self.result.requests.append(&mut requests);
    }

    /// In the first phase only the last sync counts: a problem that the next sync no longer has would pass by itself.
    fn note_problems(&mut self, report: &Report, phase: Phase) {
        let ParentPreview { problems, warnings, .. } = &mut self.result;
        if phase == Phase::Now {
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

    /// Adds what this phase did to each object, in the order of the writes and with the parent last.
    fn collect_changes(&mut self, phase: Phase) {
        let (rule, parent) = (&self.context.candidate.rule, &self.result.parent.address);
        let mut state = self.overlay.state.lock();
        let mut objects: Vec<_> = state.objects.iter_mut().collect();
        objects.sort_by_key(|(address, tracked)| (*address == parent, tracked.first_write));
        for (address, tracked) in objects {
            let change = match self.context.writes {
                Writes::DryRun => tracked.take_change(address, address == parent, rule, phase == Phase::Later),
                Writes::Assumed => tracked.take_effect(address, address == parent, rule, phase == Phase::Later),
            };
            self.result.changes.extend(match phase {
                Phase::Now => change,
                Phase::Later => change.and_then(without_status_and_controller_revisions),
            });
        }
    }

    /// If the hook deletes the parent, adds the children that go with it.
    fn collect_cascade(&mut self) {
        let (rule, parent) = (&self.context.candidate.rule, &self.result.parent);
        let deletion =
            self.result.changes.iter().find(|it| it.address == parent.address && it.effect == Effect::Delete);
        let Some(deletion) = deletion.cloned() else { return };
        let state = self.overlay.state.lock();
        let left = Observed::new(parent.clone(), state.objects.values().filter_map(|tracked| tracked.current.clone()));
        for child in left.children(rule).filter(|child| ChildSettings::of(rule, child).deletion != Deletion::Never) {
            let address = child.address.clone();
            self.result.changes.push(ObjectChange { address, before: Value::Null, ..deletion.clone() });
        }
    }

    fn finish(mut self) -> ParentPreview {
        self.collect_cascade();
        if !self.result.is_quiet() && self.context.writes == Writes::DryRun {
            let state = self.overlay.state.lock();
            let tracked = state.objects.iter().filter(|(address, _)| address.kind == Kind::secret());
            let versions = tracked.flat_map(|(_, tracked)| tracked.live.iter().chain(&tracked.current));
            self.result.secrets = versions.chain(state.secrets_read.values()).map(|secret| secret.value()).collect();
        }
        self.result
    }
}

/// A later change, less the parent's status and the ControllerRevisions, which depend on how the rollout really goes.
fn without_status_and_controller_revisions(mut change: ObjectChange) -> Option<ObjectChange> {
    match change.effect {
        Effect::ControllerRevision => None,
        Effect::Parent => {
            // Both sides are set, so that a missing status is null on each.
            let status = change.before["status"].clone();
            change.before["status"] = status.clone();
            change.after["status"] = status;
            (change.before != change.after).then_some(change)
        }
        _ => Some(change),
    }
}

/// Whether the children differ from those that the hook wants, although the sync wrote nothing.
fn has_work_left(rule: &ResolvedRule, report: &Report) -> bool {
    let Report { observed, response: Some(response), .. } = report else { return false };
    if response.finalized || response.delete_parent {
        return true;
    }
    let Some(wanted) = &response.children else { return false };

    let wanted_addresses: BTreeSet<_> = wanted.iter().map(|child| &child.address).collect();
    let is_leaving = |child: &Arc<Object>| child.is_terminating() || !wanted_addresses.contains(&child.address);
    let is_missing_or_outdated = |child: &Child| {
        let stored = observed.objects.get(&child.address);
        !child.keep && stored.and_then(|stored| stored.annotation(marks::HASH_ANNOTATION)) != Some(child.hash.as_str())
    };
    observed.children(rule).any(is_leaving) || wanted.iter().any(is_missing_or_outdated)
}

fn with_every_child_ready(rule: &ResolvedRule) -> Arc<ResolvedRule> {
    let mut rule = rule.clone();
    for child in &mut rule.children {
        child.spec.ready_when = Some(ReadyWhen::Conditions(Vec::new()));
    }
    Arc::new(rule)
}
