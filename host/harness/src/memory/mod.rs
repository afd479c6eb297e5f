//! A stand-in for the API server. It has no defaults or validation for built-in kinds, and every list is atomic.

pub mod owned;
mod state;

use std::{mem, sync::Arc};

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
pub use state::{Entry, Manager};
use wasmcontroller_core::{
    json,
    k8s::{
        kind::Address,
        managed_fields::Takeover,
        object::{Object, Part},
        reader::{ObjectReader, Query, ReadError},
    },
    marks,
    sync::{
        action::{Action, Refusal, Reply, Verb},
        driver::Writer,
    },
};

use self::state::{State, Written};
use crate::{World, catalog::Catalog};

pub struct Memory(Mutex<State>);

impl Memory {
    pub fn new(catalog: Arc<Catalog>, rule_name: &str, now: u64) -> Arc<Self> {
        Arc::new(Self(Mutex::new(State::new(catalog, marks::field_manager(rule_name), now))))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }
}

#[async_trait]
impl ObjectReader for Memory {
    async fn get(&self, address: &Address) -> Result<Option<Arc<Object>>, ReadError> {
        Ok(self.state().get(address))
    }

    async fn list(&self, query: &Query) -> Result<Vec<Arc<Object>>, ReadError> {
        let (state, first) = (self.state(), Address::new(&query.kind, query.namespace.as_deref(), ""));
        let of_kind = state.entries.range(first..).take_while(|(address, _)| address.kind == query.kind);
        Ok(of_kind.map(|(_, (_, object))| object).filter(|object| query.matches(object)).cloned().collect())
    }
}

#[async_trait]
impl Writer for Memory {
    async fn send(&self, actions: &[Action]) -> Vec<Reply> {
        let mut state = self.state();
        let replies = actions.iter().map(|Action { address, verb }| {
            if !may_proceed(verb, state.get(address).as_deref()) {
                return Reply::Conflict;
            }
            match perform(&mut state, address, verb) {
                Ok(left) => left.map_or(Reply::Gone, Reply::Present),
                Err(message) => Reply::Refused(Refusal { message, invalid: true }),
            }
        });
        replies.collect()
    }
}

fn may_proceed(verb: &Verb, stored: Option<&Object>) -> bool {
    let (uid, version) = match verb {
        Verb::Read => return true,
        Verb::Create { .. } => return stored.is_none(),
        Verb::Replace { precondition, .. } | Verb::Delete { precondition } => {
            (Some(&*precondition.uid), Some(&*precondition.resource_version))
        }
        Verb::Update { body, .. }
        | Verb::Patch { body, .. }
        | Verb::Status { body, .. }
        | Verb::Claim { patch: body, .. }
        | Verb::PatchMetadata { patch: body, .. } => {
            (body["metadata"]["uid"].as_str(), body["metadata"]["resourceVersion"].as_str())
        }
    };
    stored.is_some_and(|Object { meta, .. }| {
        uid.is_none_or(|uid| uid == meta.uid) && version.is_none_or(|version| version == meta.resource_version)
    })
}

fn perform(state: &mut State, address: &Address, verb: &Verb) -> Written {
    match verb {
        Verb::Read => Ok(state.get(address)),
        Verb::Create { body } | Verb::Update { body, .. } | Verb::Patch { body, .. } => {
            state.apply(address, Manager::Host, body)
        }
        Verb::Status { body, .. } => state.apply(address, Manager::HostStatus, body),
        Verb::Replace { body, .. } => {
            state.admit(&address.kind, &mut body.clone(), None, Part::Main)?;
            state.delete(address)
        }
        Verb::Delete { .. } => state.delete(address),
        Verb::PatchMetadata { patch, .. } | Verb::Claim { patch, takeover: None | Some(Takeover::OfParent(..)) } => {
            state.patch(address, patch, Part::Main)
        }
        Verb::Claim { patch, takeover: Some(takeover) } => {
            state.patch(address, patch, Part::Main)?;
            let mut entry = state.entry(address)?;
            let label = &entry.value["metadata"]["labels"][marks::MANAGED_BY_LABEL];
            let mut taken = json!({"metadata": {"labels": {marks::MANAGED_BY_LABEL: label}}});
            let fields = match takeover {
                Takeover::Only(fields) => fields.extract(&entry.value),
                _ => owned::content_of(&entry.value),
            };
            json::merge(&mut taken, &fields.into());
            json::merge(
                &mut taken,
                &json!({"status": null, "metadata": {"finalizers": null, "ownerReferences": null}}),
            );
            if !matches!(takeover, Takeover::Only(_)) {
                entry.owned.remove(&Manager::User);
            }
            entry.owned.insert(Manager::Host, json::into_map(taken));
            state.store(address, entry)
        }
    }
}

#[async_trait]
impl World for Memory {
    async fn apply(&self, address: &Address, object: &Value) -> Result<(), String> {
        self.state().apply(address, Manager::User, object).map(drop)
    }

    async fn patch(&self, address: &Address, patch: &Value, part: Part) -> Result<(), String> {
        self.state().patch(address, patch, part).map(drop)
    }

    async fn delete(&self, address: &Address) -> Result<(), String> {
        self.state().delete(address).map(drop)
    }

    async fn collect_garbage(&self) -> Result<(), String> {
        self.state().collect_garbage();
        Ok(())
    }

    fn set_clock(&self, now: u64) {
        self.state().now = now;
    }

    fn normalises(&self) -> bool {
        false
    }

    fn take_warnings(&self) -> Vec<String> {
        mem::take(&mut self.state().warnings).into_iter().collect()
    }
}
