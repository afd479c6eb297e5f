//! One parent in the model of the API server, and syncs of it by the real driver. The hook's answers are in the parent's spec.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use fastrand::Rng;
use serde_json::{Value, json};

use super::requests::Service;
use crate::{
    endpoint::history::RequestHistory,
    hook::call::{Call, Hook, HookError, HookName, Lookup, Outcome},
    k8s::{
        kind::{Address, Kind},
        object::{Object, Part},
        reader::{ObjectReader, Query, ReadError},
    },
    model::{AcceptAll, Store},
    rule::resolved::ResolvedRule,
    sync::{
        action::{Action, Refusal, RefusalCause, Reply, Verb},
        driver::{Driver, Report, Writer},
        gather::observe_all,
        observed::Observed,
    },
    testing::{ANY_FIELDS, at_once, pick},
};

pub const OUR_MANAGER: &str = "wasmcontroller/ours";
const USER: &str = "user";

/// Far more than a sync of a few children needs.
const MAX_STAGES: usize = 200;

pub struct World {
    pub rule: Arc<ResolvedRule>,
    pub store: Store<AcceptAll>,
    pub rng: Rng,
    /// The uids of the objects that the rule has no right to.
    pub foreign: BTreeSet<String>,
    /// The writes of the last sync that the server accepted.
    pub writes: Vec<AcceptedWrite>,
    /// The chance that a request is refused.
    pub refusals: f64,
    /// Happens before each stage, unseen by the sync.
    pub race: fn(&mut World, &[Action]),
    pub service: Arc<Service>,
    pub requests: RequestHistory,
    /// In Unix milliseconds.
    pub now: u64,
    stages: usize,
}

pub struct AcceptedWrite {
    pub action: Action,
    /// Everything as it was just before.
    pub before: BTreeMap<Address, Arc<Object>>,
}

impl AcceptedWrite {
    pub fn target(&self) -> Option<&Object> {
        self.before.get(&self.action.address).map(Arc::as_ref)
    }

    pub fn deletes(&self) -> bool {
        self.action.verb.deletes()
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
        let (store, foreign, writes) = (Store::new(AcceptAll(ANY_FIELDS.clone()), 0), BTreeSet::new(), Vec::new());
        let (rule, (service, requests, now, stages)) = (Arc::new(rule), Default::default());
        Self { rule, store, rng, foreign, writes, refusals: 0.0, race: |_, _| {}, service, requests, now, stages }
    }

    pub fn parent_address(&self) -> Address {
        Address::new(&self.rule.parent, Some("home"), "p")
    }

    pub fn parent(&self) -> Option<Arc<Object>> {
        self.store.objects().get(&self.parent_address()).cloned()
    }

    /// Creates the parent if need be.
    pub fn set_spec(&mut self, spec: Value) {
        let body = json!({"metadata": {"labels": {"selected": "yes"}}, "spec": spec});
        self.store.apply(&self.parent_address(), USER, Part::Main, &body).unwrap();
    }

    /// A user's merge patch, if there is such an object.
    pub fn patch(&mut self, address: &Address, patch: &Value) {
        let part = if patch.get("status").is_some() { Part::Status } else { Part::Main };
        if self.store.get(address).is_some() {
            self.store.merge_patch(address, USER, part, patch).unwrap();
        }
    }

    /// Deletes the object, if there is one.
    pub fn delete(&mut self, address: &Address) {
        if self.store.get(address).is_some() {
            self.store.delete(address).unwrap();
        }
    }

    /// As restoring the object from a backup does.
    pub fn forget_managers(&mut self, address: &Address) {
        let mut stored = self.store.stored(address).unwrap().clone();
        stored.forget_managers();
        self.store.put(stored).unwrap();
    }

    /// What the host's watches show.
    pub fn observe(&self) -> Option<Observed> {
        at_once(observe_all(&self.rule, &self.store)).unwrap().remove(&self.parent_address())
    }

    pub fn sync(&mut self) -> Option<Report> {
        (self.writes, self.stages) = (Vec::new(), 0);
        let (mut observed, rule, service, now) = (self.observe()?, self.rule.clone(), self.service.clone(), self.now);
        observed.requests = self.requests.clone();
        service.sent.lock().unwrap().clear();
        let writer = Network(Mutex::new(self));
        let driver = Driver {
            rule: &rule,
            hook: &SpecHook,
            objects: Arc::new(SpecHook),
            endpoints: Some(service),
            writer: &writer,
            now,
            seed: [0; 32],
            memory: Default::default(),
        };
        let report = at_once(driver.sync(observed));
        self.requests = report.observed.requests.clone();
        Some(report)
    }

    /// Plays the part of the object's controller.
    pub fn set_ready(&mut self, address: &Address, ready: bool) {
        let generation = self.store.objects().get(address).map(|object| object.meta.generation);
        let condition = json!({"type": "Ready", "status": if ready { "True" } else { "False" }});
        self.patch(address, &json!({"status": {"observedGeneration": generation, "conditions": [condition]}}));
    }

    pub fn collect_garbage(&mut self) {
        let owner = self.parent().map(|parent| parent.meta.uid.clone());
        for object in self.store.objects().clone().into_values() {
            if object.controller().is_some_and(|it| it.name == "p" && Some(&it.uid) != owner.as_ref()) {
                self.delete(&object.address);
            }
        }
    }

    /// With nothing in the way, and every child ready as soon as it is written.
    pub fn settle(&mut self) -> Option<Report> {
        self.refusals = 0.0;
        for _ in 0..30 {
            self.collect_garbage();
            let children = self.store.objects().keys().filter(|address| is_child_kind(&address.kind));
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
            let cause = pick(&mut self.rng, &[RefusalCause::Invalid, RefusalCause::Other]);
            return Reply::Refused(Refusal { message: "refused".into(), cause });
        }
        let before = self.store.objects().clone();
        let reply = self.store.perform(action, OUR_MANAGER);
        if action.verb != Verb::Read && !matches!(reply, Reply::Conflict) {
            self.writes.push(AcceptedWrite { action: action.clone(), before });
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
        assert!(world.stages < MAX_STAGES, "the sync does not end: {actions:#?}");
        (world.race)(&mut world, actions);
        actions.iter().map(|action| world.reply_to(action)).collect()
    }
}

/// Answers with `spec.sync` or `spec.finalize`, and throws if there is none. With replies, `spec.replied` goes first.
struct SpecHook;

#[async_trait]
impl Hook for SpecHook {
    fn implements(&self, _: HookName) -> bool {
        true
    }

    async fn call(&self, call: &Call, lookup: Arc<dyn Lookup>) -> Outcome {
        let request: Value = serde_json::from_str(&call.request).unwrap();
        let spec = &request["parent"]["spec"];
        if let Some(path) = spec["read"].as_str()
            && let Err(error) = lookup.read_endpoint("dns", path, "").await
        {
            return Outcome { result: Err(HookError::Aborted(error.to_string())), logs: Vec::new() };
        }
        let replied = spec.get("replied").filter(|_| request["replies"] != json!({}));
        let answer = replied.or(spec.get(call.hook.as_str())).map(Value::to_string);
        Outcome { result: answer.ok_or(HookError::Retry("it threw".into())), logs: Vec::new() }
    }
}

#[async_trait]
impl ObjectReader for SpecHook {
    async fn get(&self, _: &Address) -> Result<Option<Arc<Object>>, ReadError> {
        unreachable!("the hook looks nothing up")
    }

    async fn list(&self, _: &Query) -> Result<Vec<Arc<Object>>, ReadError> {
        unreachable!("the hook looks nothing up")
    }
}
