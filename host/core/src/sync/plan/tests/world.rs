//! One parent on a server, and syncs of it by the real driver. The hook's answers are in the parent's spec.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use fastrand::Rng;
use serde_json::{Value, json};

use super::server::Server;
use crate::{
    hook::call::{Call, Hook, HookError, HookName, Lookup, Outcome},
    k8s::{
        kind::{Address, Kind},
        object::Object,
        reader::{ObjectReader, Query, ReadError},
    },
    marks::{self, ParentLink},
    rule::resolved::ResolvedRule,
    sync::{
        action::{Action, Refusal, Reply, Verb},
        driver::{Driver, Report, Writer},
        observed::Observed,
    },
    testing::at_once,
};

/// Far more than a sync of a few children needs.
const MOST_STAGES: usize = 200;

pub struct World {
    pub rule: Arc<ResolvedRule>,
    pub server: Server,
    pub rng: Rng,
    /// The uids of the objects that the rule has no right to.
    pub foreign: BTreeSet<String>,
    /// The writes that the last sync landed.
    pub writes: Vec<Landed>,
    /// The chance that a request is refused.
    pub refusals: f64,
    /// Happens before each stage, unseen by the sync.
    pub race: fn(&mut World, &[Action]),
    stages: usize,
}

pub struct Landed {
    pub action: Action,
    /// Everything as it was just before.
    pub before: BTreeMap<Address, Arc<Object>>,
}

impl Landed {
    pub fn target(&self) -> Option<&Object> {
        self.before.get(&self.action.address).map(Arc::as_ref)
    }

    pub fn deletes(&self) -> bool {
        matches!(self.action.verb, Verb::Delete { .. } | Verb::Replace { .. })
    }

    pub fn is_to_child(&self) -> bool {
        is_child_kind(&self.action.address.kind)
    }
}

fn is_child_kind(kind: &Kind) -> bool {
    !["Widget", "ControllerRevision"].contains(&kind.kind.as_str())
}

impl World {
    pub fn new(rule: ResolvedRule, rng: Rng) -> Self {
        let (server, foreign, writes) = Default::default();
        Self { rule: Arc::new(rule), server, rng, foreign, writes, refusals: 0.0, race: |_, _| {}, stages: 0 }
    }

    pub fn parent_address(&self) -> Address {
        Address::new(&self.rule.parent, Some("home"), "p")
    }

    pub fn parent(&self) -> Option<Arc<Object>> {
        self.server.objects.get(&self.parent_address()).cloned()
    }

    /// Creates the parent if need be.
    pub fn set_spec(&mut self, spec: Value) {
        let body = json!({"metadata": {"labels": {"selected": "yes"}}, "spec": spec});
        self.server.apply(&self.parent_address(), ("user", ""), &body);
    }

    /// What the host's watches show.
    pub fn observe(&self) -> Option<Observed> {
        let parent = self.parent()?;
        let watched = self.server.objects.values().filter(|object| {
            object.label(marks::MANAGED_BY_LABEL) == Some("ours")
                && ParentLink::of(object).is_some_and(|link| link.names(&parent.address))
        });
        Some(Observed::new(parent.clone(), watched.cloned()))
    }

    pub fn sync(&mut self) -> Option<Report> {
        (self.writes, self.stages) = (Vec::new(), 0);
        let (observed, rule) = (self.observe()?, self.rule.clone());
        let writer = Network(Mutex::new(self));
        let driver =
            Driver { rule: &rule, hook: &Puppet, objects: Arc::new(Puppet), writer: &writer, now: 0, seed: [0; 32] };
        Some(at_once(driver.sync(observed)))
    }

    /// Plays the part of the object's controller.
    pub fn set_ready(&mut self, address: &Address, ready: bool) {
        let generation = self.server.objects.get(address).map(|object| object.meta.generation);
        let condition = json!({"type": "Ready", "status": if ready { "True" } else { "False" }});
        self.server.patch(address, &json!({"status": {"observedGeneration": generation, "conditions": [condition]}}));
    }

    pub fn collect_garbage(&mut self) {
        let owner = self.parent().map(|parent| parent.meta.uid.clone());
        for object in self.server.objects.clone().into_values() {
            if object.controller().is_some_and(|it| it.name == "p" && Some(&it.uid) != owner.as_ref()) {
                self.server.delete(&object.address);
            }
        }
    }

    /// With nothing in the way, and every child ready as soon as it is written.
    pub fn settle(&mut self) -> Option<Report> {
        self.refusals = 0.0;
        for _ in 0..30 {
            self.collect_garbage();
            let children = self.server.objects.keys().filter(|address| is_child_kind(&address.kind));
            children.cloned().collect::<Vec<_>>().iter().for_each(|address| self.set_ready(address, true));
            let report = self.sync();
            if self.writes.is_empty() {
                return report;
            }
        }
        panic!("it does not settle: {:#?}", self.actions());
    }

    pub fn actions(&self) -> Vec<&Action> {
        self.writes.iter().map(|write| &write.action).collect()
    }

    fn reply_to(&mut self, action: &Action) -> Reply {
        if self.rng.f64() < self.refusals {
            return Reply::Refused(Refusal { message: "refused".into(), invalid: self.rng.bool() });
        }
        let before = self.server.objects.clone();
        let reply = self.server.perform(action);
        if action.verb != Verb::Read && !matches!(reply, Reply::Conflict) {
            self.writes.push(Landed { action: action.clone(), before });
        }
        reply
    }
}

struct Network<'a>(Mutex<&'a mut World>);

#[async_trait]
impl Writer for Network<'_> {
    async fn send(&self, actions: &[Action]) -> Vec<Reply> {
        let mut world = self.0.lock().unwrap();
        world.stages += 1;
        assert!(world.stages < MOST_STAGES, "the sync does not end: {actions:#?}");
        (world.race)(&mut world, actions);
        actions.iter().map(|action| world.reply_to(action)).collect()
    }
}

/// Answers with `spec.sync` or `spec.finalize`, and throws if there is none.
struct Puppet;

#[async_trait]
impl Hook for Puppet {
    fn implements(&self, _: HookName) -> bool {
        true
    }

    async fn call(&self, call: &Call, _: Arc<dyn Lookup>) -> Outcome {
        let request: Value = serde_json::from_str(&call.request).unwrap();
        let answer = request["parent"]["spec"].get(call.hook.as_str()).map(Value::to_string);
        Outcome { result: answer.ok_or(HookError::Retry("it threw".into())), logs: Vec::new() }
    }
}

#[async_trait]
impl ObjectReader for Puppet {
    async fn get(&self, _: &Address) -> Result<Option<Arc<Object>>, ReadError> {
        unreachable!("the hook looks nothing up")
    }

    async fn list(&self, _: &Query) -> Result<Vec<Arc<Object>>, ReadError> {
        unreachable!("the hook looks nothing up")
    }
}
