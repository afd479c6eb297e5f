//! A cluster in memory: core's model of the API server, which checks custom objects against their CRDs.

mod reviewed;

use std::{
    collections::BTreeSet,
    mem,
    sync::{Arc, Weak},
};

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use wasmcontroller_core::{
    k8s::{
        kind::{Address, Kind},
        managed_fields::Takeover,
        object::{Object, Part},
        reader::{ObjectReader, Query, ReadError, ReadRequest},
        schema::Schema,
    },
    marks,
    model::{Admission, Store},
    sync::{
        action::{Action, Reply, Verb},
        driver::Writer,
    },
};

use self::reviewed::{Reviewed, Substitution};
use crate::{Webhooks, World, catalog::Catalog};

/// The field manager of everything that the user gives: a case's steps, and the inputs of `render`.
pub const USER_MANAGER: &str = "user";

pub struct Memory {
    store: Mutex<Store<CrdAdmission>>,
    /// The rule's field manager.
    manager: String,
    /// They look objects up here, so a strong reference would be a cycle.
    webhooks: Mutex<Weak<Webhooks>>,
}

/// Defaults and validates custom objects. Built-in kinds are stored as they are sent.
pub struct CrdAdmission {
    catalog: Arc<Catalog>,
    /// The checks that could not be made.
    warnings: Mutex<BTreeSet<String>>,
    /// Set during a write that has been admitted already, with the webhooks.
    substitution: Option<Substitution>,
}

impl CrdAdmission {
    pub fn warn(&self, kind: &Kind, warnings: &[String]) {
        self.warnings.lock().extend(warnings.iter().map(|warning| format!("{}: {warning}", kind.kind)));
    }
}

impl Admission for CrdAdmission {
    fn has_status(&self, kind: &Kind) -> bool {
        self.catalog.has_status(kind)
    }

    fn schema(&self, kind: &Kind) -> &Schema {
        self.catalog.structural_schema(kind).map_or(Schema::of_unknown_kind(), Arc::as_ref)
    }

    fn admit(&self, kind: &Kind, object: &mut Value, old: Option<&Value>, part: Part) -> Result<(), String> {
        if let Some(Substitution { rehearsed, admitted }) = &self.substitution
            && object == rehearsed
        {
            *object = admitted.clone();
            return Ok(());
        }
        let Some(schema) = self.catalog.schema(kind) else { return Ok(()) };
        let mut verdict = schema.admit(object, old);
        verdict.keep_faults_of(part);
        self.warn(kind, &verdict.warnings);
        verdict.refusal().map_or(Ok(()), Err)
    }
}

impl Memory {
    pub fn new(catalog: Arc<Catalog>, rule_name: &str, now: u64) -> Arc<Self> {
        let admission = CrdAdmission { catalog, warnings: Mutex::default(), substitution: None };
        let store = Mutex::new(Store::new(admission, now));
        Arc::new(Self { store, manager: marks::field_manager(rule_name), webhooks: Mutex::default() })
    }

    pub fn store(&self) -> MutexGuard<'_, Store<CrdAdmission>> {
        self.store.lock()
    }

    /// The rule's webhooks, if they take part in the requests for this kind.
    fn webhooks_for(&self, kind: &Arc<Kind>) -> Option<Arc<Webhooks>> {
        self.webhooks.lock().upgrade().filter(|webhooks| webhooks.see_writes_to(kind))
    }

    /// The same, only for a kind whose objects are kept in another version, which is the rule's.
    fn converter_for(&self, kind: &Arc<Kind>) -> Option<Arc<Webhooks>> {
        self.webhooks_for(kind).filter(|webhooks| webhooks.rule.parent != *kind)
    }
}

async fn converted(webhooks: &Webhooks, object: &Object, kind: &Arc<Kind>) -> Result<Arc<Object>, ReadError> {
    let failed = |message| ReadError { request: ReadRequest::Get(object.address.clone()), message, forbidden: false };
    let value = webhooks.convert(&object.value(), &kind.api_version).await.map_err(failed)?;
    Object::from_value(kind, &value).map(Arc::new).map_err(|error| failed(error.to_string()))
}

#[async_trait]
impl ObjectReader for Memory {
    async fn get(&self, address: &Address) -> Result<Option<Arc<Object>>, ReadError> {
        let Some(webhooks) = self.converter_for(&address.kind) else { return Ok(self.store().get(address)) };
        let Some(stored) = self.store().get(&webhooks.catalog.address_in_rules_version(address)) else {
            return Ok(None);
        };
        converted(&webhooks, &stored, &address.kind).await.map(Some)
    }

    async fn list(&self, query: &Query) -> Result<Vec<Arc<Object>>, ReadError> {
        let Some(webhooks) = self.converter_for(&query.kind) else { return Ok(self.store().list(query)) };
        let stored = self.store().list(&Query { kind: webhooks.rule.parent.clone(), ..query.clone() });
        let mut objects = Vec::new();
        for object in stored {
            objects.push(converted(&webhooks, &object, &query.kind).await?);
        }
        Ok(objects)
    }
}

#[async_trait]
impl Writer for Memory {
    async fn send(&self, actions: &[Action]) -> Vec<Reply> {
        let mut replies = Vec::new();
        for action in actions {
            let mut action = action.clone();
            // What a predecessor would have written was given by the user here, so those are the fields to take.
            if let Verb::Claim { takeover: Some(takeover @ Takeover::From(_)), .. } = &mut action.verb {
                *takeover = Takeover::Everything;
            }
            replies.push(match self.webhooks_for(&action.address.kind) {
                Some(webhooks) => Reviewed { memory: self, webhooks: &webhooks }.perform(&action).await,
                None => self.store().perform(&action, &self.manager),
            });
        }
        replies
    }
}

#[async_trait]
impl World for Memory {
    async fn register(&self, webhooks: &Arc<Webhooks>) -> Result<(), String> {
        *self.webhooks.lock() = Arc::downgrade(webhooks);
        Ok(())
    }

    async fn apply(&self, address: &Address, object: &Value) -> Result<(), String> {
        if let Some(webhooks) = self.webhooks_for(&address.kind) {
            return Reviewed { memory: self, webhooks: &webhooks }.apply(address, object).await;
        }
        self.store().apply(address, USER_MANAGER, Part::Main, object)?;
        Ok(())
    }

    async fn patch(&self, address: &Address, patch: &Value, part: Part) -> Result<(), String> {
        if let Some(webhooks) = self.webhooks_for(&address.kind) {
            return Reviewed { memory: self, webhooks: &webhooks }.patch(address, patch, part).await;
        }
        self.store().merge_patch(address, USER_MANAGER, part, patch)?;
        Ok(())
    }

    async fn delete(&self, address: &Address) -> Result<(), String> {
        if let Some(webhooks) = self.webhooks_for(&address.kind) {
            return Reviewed { memory: self, webhooks: &webhooks }.delete(address).await;
        }
        self.store().delete(address)?;
        Ok(())
    }

    async fn collect_garbage(&self) -> Result<(), String> {
        self.store().collect_garbage();
        Ok(())
    }

    fn set_clock(&self, now: u64) {
        self.store().now = now;
    }

    fn now(&self) -> u64 {
        self.store().now
    }

    fn normalises(&self) -> bool {
        false
    }

    fn take_warnings(&self) -> Vec<String> {
        let warnings = mem::take(&mut *self.store().admission.warnings.lock());
        warnings.into_iter().collect()
    }
}
