//! One parent's view of the cluster, with its writes laid over it instead of stored.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use futures::{StreamExt, future::BoxFuture, stream};
use parking_lot::Mutex;
use serde_json::Value;
use wasmcontroller_core::{
    json,
    k8s::{
        kind::{Address, Kind},
        object::Object,
        reader::{ObjectReader, Query, ReadError},
    },
    marks,
    sync::{
        action::{Action, Refusal, Reply, Verb},
        driver::Writer,
        observed::Observed,
    },
};

use super::{
    Stage, Writes,
    imitation::{self, Draft},
    trace::Trace,
};
use crate::client::{
    self, Patch, Url,
    writer::{ClusterWriter, has_been_removed},
};

const CONCURRENT_ACTIONS: usize = 4;

pub struct Overlay {
    stage: Arc<Stage>,
    /// Its client only dry-runs.
    server: ClusterWriter,
    manager: String,
    pub state: Mutex<State>,
}

#[derive(Clone, Default)]
pub struct State {
    pub traces: BTreeMap<Address, Trace>,
    /// Whatever is written is taken to become ready.
    pub looking_ahead: bool,
    /// Some object lacks what the server would have filled in.
    pub imitated: bool,
    pub secrets_read: BTreeMap<Address, Arc<Object>>,
    writes: usize,
}

/// What a write leaves, or the reply that says why it does not go through.
type Written = Result<Option<Draft>, Reply>;

#[async_trait]
impl Writer for Overlay {
    async fn send(&self, actions: &[Action]) -> Vec<Reply> {
        let first = {
            let mut state = self.state.lock();
            state.writes += actions.len();
            state.writes - actions.len()
        };
        let replies: Vec<BoxFuture<'_, Reply>> =
            actions.iter().zip(first..).map(|(action, position)| Box::pin(self.reply(action, position)) as _).collect();
        stream::iter(replies).buffered(CONCURRENT_ACTIONS).collect().await
    }
}

impl Overlay {
    pub fn new(stage: Arc<Stage>, observed: &Observed) -> Self {
        let known = observed.objects.values().chain([&observed.parent]);
        let traces = known.map(|object| (object.address.clone(), Trace::new(Some(object.clone())))).collect();
        let (rule, state) = (&stage.candidate.rule, Mutex::new(State { traces, ..State::default() }));
        Self { server: ClusterWriter::new(stage.api.clone(), &rule.name), manager: rule.field_manager(), state, stage }
    }

    async fn reply(&self, action: &Action, position: usize) -> Reply {
        let address = &action.address;
        let known = self.state.lock().traces.get(address).cloned();
        if action.verb == Verb::Read {
            return self.read(action, known).await;
        }
        let mut trace = known.unwrap_or_default();
        let result = self.write(action, &mut trace).await.and_then(|draft| {
            let finished = draft.map(|draft| self.finish(&address.kind, draft)).transpose();
            finished.map_err(|error| refused(error.to_string(), true))
        });
        let reply = match result {
            Ok(object) => {
                let object = object.filter(|object| !has_been_removed(object));
                trace.record(action, object.clone(), position);
                object.map_or(Reply::Gone, Reply::Present)
            }
            Err(reply) => reply,
        };
        trace.stale = matches!(reply, Reply::Conflict);
        self.state.lock().traces.insert(address.clone(), trace);
        reply
    }

    pub fn finish(&self, kind: &Arc<Kind>, mut draft: Draft) -> serde_json::Result<Arc<Object>> {
        let generation = draft.value["metadata"]["generation"].clone();
        let seen = draft.value.pointer_mut("/status/observedGeneration").filter(|_| generation.is_number());
        if let Some(seen) = seen.filter(|_| self.state.lock().looking_ahead) {
            *seen = generation;
        }
        draft.finish(kind, &self.manager)
    }

    async fn read(&self, action: &Action, known: Option<Trace>) -> Reply {
        if let Some(trace) = known.filter(|trace| !trace.stale) {
            return trace.current.map_or(Reply::Gone, Reply::Present);
        }
        let reply = self.server.reply_to(action).await;
        let live = match &reply {
            Reply::Present(object) => Some(object.clone()),
            Reply::Gone => None,
            _ => return reply,
        };
        // Earlier writes to it are forgotten, and the next sync plans them again.
        self.state.lock().traces.insert(action.address.clone(), Trace::new(live));
        reply
    }

    async fn write(&self, action: &Action, trace: &mut Trace) -> Written {
        let imitation = Draft::after(action, trace.current.as_deref(), &self.manager);
        let reachable = match action.verb {
            // The server has checked a replacement already, as far as it can while the name is taken.
            Verb::Create { .. } => trace.live.is_none(),
            Verb::Status { .. } => !self.state.lock().looking_ahead,
            _ => trace.is_on_server(),
        };
        // Its imitation is exact, and has the earlier writes too.
        let is_plain_merge = matches!(action.verb, Verb::PatchMetadata { .. } | Verb::Claim { takeover: None, .. });
        if reachable && self.stage.writes == Writes::DryRun {
            match self.dry_run(action, trace).await {
                Ok(Some(reply)) if !is_plain_merge && imitation.is_some() => {
                    return Ok(Some(self.combine(action, trace, reply)));
                }
                Ok(_) => return Ok(imitation),
                Err(Reply::Refused(refusal)) => {
                    trace.unchecked = Some(self.excuse(&action.address, &refusal).ok_or(Reply::Refused(refusal))?);
                }
                Err(reply) => return Err(reply),
            }
        }
        self.state.lock().imitated = true;
        Ok(imitation)
    }

    async fn dry_run(&self, action: &Action, trace: &Trace) -> Written {
        let reply = match self.server.reply_to(action).await {
            Reply::Present(reply) => reply,
            Reply::Gone => return Ok(None),
            other => return Err(other),
        };
        let mut draft = Draft::of(&reply, &self.manager);
        let only_repaired = reply.has_manager(&marks::repair_manager(&self.stage.candidate.rule.name));
        if let (Verb::Update { body, .. }, Some(current), Some(live)) = (&action.verb, &trace.current, &trace.live)
            && (trace.taken_over || only_repaired)
        {
            // The apply would meet an object that the server does not hold. It can still default and check the result.
            draft.main = Draft::of(current, &self.manager).main;
            draft.apply(&action.address.kind, body);
            draft.value = self.dry_run_outcome(live, &draft.value).await?;
        }
        Ok(Some(draft))
    }

    async fn dry_run_outcome(&self, live: &Object, wanted: &Value) -> Result<Value, Reply> {
        let patch = imitation::merge_patch(&live.value(), wanted);
        let reply = self.stage.api.patch(Url::object(&live.address), &self.manager, Patch::Merge(&patch)).await;
        let object = reply.and_then(|text| client::parse(&live.address.kind, &text));
        object.map(|object| object.value()).map_err(|error| refused(error.to_string(), error.is_invalid()))
    }

    /// The server's reply shows this write alone, so the earlier ones are put back.
    fn combine(&self, action: &Action, trace: &Trace, mut reply: Draft) -> Draft {
        let Some(mut current) = trace.current.as_ref().map(|it| Draft::of(it, &self.manager)) else { return reply };
        let copy_status = |from: &Value, to: &mut Value| match (from.get("status"), to.as_object_mut()) {
            (Some(status), Some(to)) => drop(to.insert("status".into(), status.clone())),
            (None, Some(to)) => drop(to.remove("status")),
            _ => {}
        };
        if matches!(action.verb, Verb::Status { .. }) {
            copy_status(&reply.value, &mut current.value);
            return Draft { status: reply.status, ..current };
        }
        copy_status(&current.value, &mut reply.value);
        trace.edits.iter().for_each(|edit| json::merge(&mut reply.value, edit));
        Draft { status: current.status, ..reply }
    }

    /// Why a refusal may be only because the writes before this one were not stored.
    fn excuse(&self, address: &Address, refusal: &Refusal) -> Option<String> {
        let candidate = &self.stage.candidate;
        if candidate.introduces(&address.kind) {
            return Some("its CRD does not exist yet".into());
        }
        if candidate.redefines(&address.kind) && refusal.invalid {
            return Some(format!("the installed CRD, which crd.yaml changes, refuses it: {}", refusal.message));
        }
        let is_missed = |name: &str| {
            [format!("\"{name}\" not found"), format!("name {name} was found")]
                .iter()
                .any(|it| refusal.message.contains(it))
        };
        let state = self.state.lock();
        let mut made = state.traces.iter().filter(|(_, trace)| trace.live.is_none() && trace.current.is_some());
        made.find(|(made, _)| is_missed(&made.name)).map(|(made, _)| format!("{made} does not exist yet"))
    }

    fn note_secrets<'a>(&self, objects: impl IntoIterator<Item = &'a Arc<Object>>) {
        let secrets = objects.into_iter().filter(|object| object.address.kind == Kind::secret());
        self.state.lock().secrets_read.extend(secrets.map(|secret| (secret.address.clone(), secret.clone())));
    }
}

fn refused(message: String, invalid: bool) -> Reply {
    Reply::Refused(Refusal { message, invalid })
}

#[async_trait]
impl ObjectReader for Overlay {
    async fn get(&self, address: &Address) -> Result<Option<Arc<Object>>, ReadError> {
        let known = self.state.lock().traces.get(address).map(|trace| trace.current.clone());
        let found = match known {
            Some(found) => found,
            None => self.stage.lookups.get(address).await?,
        };
        self.note_secrets(&found);
        Ok(found)
    }

    async fn list(&self, query: &Query) -> Result<Vec<Arc<Object>>, ReadError> {
        let is_served = !self.stage.candidate.introduces(&query.kind);
        let mut found = if is_served { self.stage.lookups.list(query).await? } else { Vec::new() };
        self.note_secrets(&found);
        let traces = &self.state.lock().traces;
        found.retain(|object| !traces.contains_key(&object.address));
        found.extend(traces.values().filter_map(|trace| trace.current.clone()).filter(|it| query.matches(it)));
        Ok(found)
    }
}
