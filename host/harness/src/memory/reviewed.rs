//! The writes in memory that a rule's `mutate`, `validate` or `convert` takes part in.
//!
//! Core's model cannot wait for a hook in the middle of a write. So the write is rehearsed, the hooks are asked about
//! its outcome, and then it is made with their answer in place of that outcome.

use std::cell::RefCell;

use serde_json::{Value, json};
use wasmcontroller_core::{
    k8s::{
        kind::{Address, Kind},
        object::Part,
        schema::Schema,
    },
    model::{Admission, Model, Store, StoredObject, WriteError},
    sync::action::{Action, Refusal, Reply, Verb},
};

use super::{CrdAdmission, Memory, USER_MANAGER};
use crate::webhooks::{Refused, Webhooks};

#[derive(Clone, Copy)]
enum Write<'a> {
    Apply(&'a Value),
    Patch(&'a Value, Part),
    ByHost(&'a Action),
}

/// The outcome of a write before its admission, and after it.
#[derive(Clone)]
pub struct Substitution {
    pub rehearsed: Value,
    pub admitted: Value,
}

/// Refuses nothing, and keeps the last object that it was shown.
struct Rehearsal<'a> {
    admission: &'a CrdAdmission,
    shown: RefCell<Value>,
}

impl Admission for Rehearsal<'_> {
    fn has_status(&self, kind: &Kind) -> bool {
        self.admission.has_status(kind)
    }

    fn schema(&self, kind: &Kind) -> &Schema {
        self.admission.schema(kind)
    }

    fn admit(&self, kind: &Kind, object: &mut Value, old: Option<&Value>, part: Part) -> Result<(), String> {
        self.shown.replace(object.clone());
        // Some of the host's writes have two steps, and the second builds on the defaults of the first.
        let _ = self.admission.admit(kind, object, old, part);
        Ok(())
    }
}

/// The objects in memory, behind a rule's webhooks.
pub struct Reviewed<'a> {
    pub memory: &'a Memory,
    pub webhooks: &'a Webhooks,
}

impl Reviewed<'_> {
    pub async fn apply(&self, address: &Address, body: &Value) -> Result<(), String> {
        let own_address = self.webhooks.catalog.address_in_rules_version(address);
        let own_body = self.webhooks.convert(body, &own_address.kind.api_version).await?;
        let rehearsed = self.rehearse(&own_address, self.stored(&own_address).as_ref(), Write::Apply(&own_body))?;
        // The converted body has shown which fields the apply removes. The schema must see the rest as it was sent.
        let sent = self.in_sent_version(address, &rehearsed, Write::Apply(body)).await?;
        let substitution = self.admit(address, sent, rehearsed, Write::Apply(&own_body)).await?;
        self.with(substitution, |store| store.apply(&own_address, USER_MANAGER, Part::Main, &own_body))?;
        Ok(())
    }

    pub async fn patch(&self, address: &Address, patch: &Value, part: Part) -> Result<(), String> {
        let own_address = self.webhooks.catalog.address_in_rules_version(address);
        // A patch cannot be converted. Its changes arrive with the substitution.
        let own_patch = if own_address == *address { patch } else { &json!({}) };
        let write = Write::Patch(own_patch, part);
        let rehearsed = self.rehearse(&own_address, self.stored(&own_address).as_ref(), write)?;
        let sent = self.in_sent_version(address, &rehearsed, Write::Patch(patch, part)).await?;
        let substitution = self.admit(address, sent, rehearsed, write).await?;
        self.with(substitution, |store| store.merge_patch(&own_address, USER_MANAGER, part, own_patch))?;
        Ok(())
    }

    pub async fn delete(&self, address: &Address) -> Result<(), String> {
        let address = self.webhooks.catalog.address_in_rules_version(address);
        self.validate_delete(&address).await?;
        self.memory.store().delete(&address)?;
        Ok(())
    }

    /// Carries out one of the planner's actions.
    pub async fn perform(&self, action: &Action) -> Reply {
        match self.admit_action(action).await {
            Ok(Some(substitution)) => self.with(substitution, |store| store.perform(action, &self.memory.manager)),
            Ok(None) => self.memory.store().perform(action, &self.memory.manager),
            Err(message) => Reply::Refused(Refusal::invalid(message)),
        }
    }

    async fn admit_action(&self, action: &Action) -> Result<Option<Substitution>, String> {
        let (address, write) = (&action.address, Write::ByHost(action));
        let stored = self.stored(address);
        let is_conflict = stored.is_some() == matches!(action.verb, Verb::Create { .. });
        if is_conflict || matches!(action.verb, Verb::Read | Verb::Status { .. }) {
            return Ok(None);
        }
        if action.verb.deletes() {
            return self.validate_delete(address).await.map(|()| None);
        }
        let rehearsed = self.rehearse(address, stored.as_ref(), write)?;
        self.admit(address, rehearsed.clone(), rehearsed, write).await.map(Some)
    }

    async fn validate_delete(&self, address: &Address) -> Result<(), String> {
        let old = self.memory.store().stored(address)?.value.clone();
        self.webhooks.validate(address, Value::Null, old).await.map_err(|refused| self.message(&refused))
    }

    /// `address` and `sent` are in the version of the request, and the others in the rule's.
    async fn admit(
        &self,
        address: &Address,
        sent: Value,
        rehearsed: Value,
        write: Write<'_>,
    ) -> Result<Substitution, String> {
        let own_address = self.webhooks.catalog.address_in_rules_version(address);
        let stored = self.stored(&own_address);
        let old = stored.as_ref().map(|stored| stored.value.clone()).unwrap_or_default();
        let part = if let Write::Patch(_, part) = write { part } else { Part::Main };

        let checked = self.webhooks.mutate_and_check(address, sent, &old, part).await;
        let admitted = checked.map_err(|refused| self.message(&refused))?.object;
        let substitution = Substitution { rehearsed, admitted };
        if part == Part::Main {
            // Unlike `mutate`, `validate` sees the uid and the generation that the object is about to get.
            let written = self.with(substitution.clone(), |store| {
                self.outcome(store, &store.admission, &own_address, stored.as_ref(), write)
            })?;
            self.webhooks.validate(&own_address, written.value, old).await.map_err(|refused| self.message(&refused))?;
        }
        Ok(substitution)
    }

    /// The rehearsed object, or for a request in another version its conversion, with the request's `write` on top.
    async fn in_sent_version(&self, address: &Address, rehearsed: &Value, write: Write<'_>) -> Result<Value, String> {
        if address.kind == self.webhooks.rule.parent {
            return Ok(rehearsed.clone());
        }
        let converted = self.webhooks.convert(rehearsed, &address.kind.api_version).await?;
        Ok(self.rehearse(address, Some(&StoredObject::new(address.clone(), converted)), write)?)
    }

    /// The object as the write would present it for admission.
    fn rehearse(
        &self,
        address: &Address,
        stored: Option<&StoredObject>,
        write: Write<'_>,
    ) -> Result<Value, WriteError> {
        let store = self.memory.store();
        let rehearsal = Rehearsal { admission: &store.admission, shown: RefCell::default() };
        self.outcome(&store, &rehearsal, address, stored, write)?;
        Ok(rehearsal.shown.into_inner())
    }

    /// What the write would store.
    fn outcome(
        &self,
        store: &Store<CrdAdmission>,
        admission: &dyn Admission,
        address: &Address,
        stored: Option<&StoredObject>,
        write: Write<'_>,
    ) -> Result<StoredObject, WriteError> {
        let model = Model { admission, now: store.now, new_uid: &|address| store.new_uid(address) };
        match write {
            Write::Apply(body) => model.apply(address, stored, USER_MANAGER, Part::Main, body),
            Write::Patch(patch, part) => {
                let stored = stored.ok_or_else(|| WriteError::NotFound(address.clone()))?;
                model.merge_patch(stored, USER_MANAGER, part, patch)
            }
            Write::ByHost(action) => model.perform(action, stored, &self.memory.manager),
        }
    }

    fn with<T>(&self, substitution: Substitution, write: impl FnOnce(&mut Store<CrdAdmission>) -> T) -> T {
        let mut store = self.memory.store();
        store.admission.substitution = Some(substitution);
        let written = write(&mut store);
        store.admission.substitution = None;
        written
    }

    fn stored(&self, address: &Address) -> Option<StoredObject> {
        self.memory.store().stored(address).ok().cloned()
    }

    fn message(&self, refused: &Refused) -> String {
        refused.as_from_server(&self.webhooks.rule.name)
    }
}
