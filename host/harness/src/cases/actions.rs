//! Carries out a step's `apply`, `patch` and `delete`, as a user or another controller would.

use std::sync::Arc;

use serde_json::{Value, json};
use wasmcontroller_core::{
    k8s::{
        kind::Address,
        object::{Object, Part},
    },
    marks::{self, ParentLink},
    rule::resolved::ResolvedRule,
    sync::action::{Action, Reply, Verb},
};

use super::load::Step;
use crate::{
    World,
    catalog::Catalog,
    input::{self, Input},
};

/// Makes the writes that a case asks for. The rule's own writes are made by the simulation.
pub struct StepWriter {
    rule: Arc<ResolvedRule>,
    catalog: Arc<Catalog>,
    world: Arc<dyn World>,
    /// The parent that the case applied most recently.
    last_parent: Option<Address>,
}

impl StepWriter {
    pub fn new(rule: Arc<ResolvedRule>, catalog: Arc<Catalog>, world: Arc<dyn World>) -> Self {
        Self { rule, catalog, world, last_parent: None }
    }

    /// Makes the step's writes in order, and stops at the first that fails.
    pub async fn write(&mut self, step: &Step) -> Result<(), String> {
        let failed = |verb: &str, address: &Address, cause: String| format!("could not {verb} {address}: {cause}");
        for input in &step.apply {
            self.apply(input).await.map_err(|cause| failed("apply", &input.address, cause))?;
        }
        for (address, patch) in &step.patch {
            self.patch(address, patch.clone()).await.map_err(|cause| failed("patch", address, cause))?;
        }
        for address in &step.delete {
            self.delete(address).await.map_err(|cause| failed("delete", address, cause))?;
        }
        Ok(())
    }

    async fn get_existing(&self, address: &Address) -> Result<Arc<Object>, String> {
        self.world.get(address).await?.ok_or_else(|| "it does not exist".into())
    }

    async fn apply(&mut self, Input { address, value }: &Input) -> Result<(), String> {
        let mut object = value.clone();
        input::drop_server_metadata(&mut object);
        let status = self.take_status(address, &mut object);
        self.fill_in_owner_uids(address, &mut object).await?;
        if let Some(parent) = self.parent_of(address, &object)
            && self.world.get(address).await?.is_none()
        {
            self.create_as_host(address, object, &parent).await?;
        } else {
            self.world.apply(address, &object).await?;
        }
        if self.catalog.in_rules_version(&address.kind) == self.rule.parent {
            self.last_parent = Some(self.catalog.address_in_rules_version(address));
        }
        match status {
            Some(status) => self.patch_status(address, status).await,
            None => Ok(()),
        }
    }

    /// The author of a case cannot know uids, so each owner reference gets the uid of the object that it names.
    async fn fill_in_owner_uids(&self, address: &Address, object: &mut Value) -> Result<(), String> {
        let Some(Value::Array(owners)) = object.pointer_mut("/metadata/ownerReferences") else { return Ok(()) };
        for owner in owners {
            let kind = self.catalog.kind_of(owner);
            let name = owner["name"].as_str().unwrap_or_default();
            if let Some(found) = self.world.get(&Address::new(&kind, address.namespace.as_deref(), name)).await? {
                owner["uid"] = found.meta.uid.as_str().into();
            }
        }
        Ok(())
    }

    /// The parent of an object that has the host's marks. Such an object represents a child that the host made earlier.
    ///
    /// The parent annotation names the parent. With only the rule's label, the parent is the one applied last.
    fn parent_of(&self, address: &Address, object: &Value) -> Option<Address> {
        self.rule.child_rule(&address.kind)?;
        let object = Object::from_value(&address.kind, object).ok()?;
        if let Some(parent) = self.rule.parent_named_by(&object) {
            return Some(parent);
        }
        let has_rule_label = object.label(marks::MANAGED_BY_LABEL) == Some(&self.rule.name);
        if has_rule_label { self.last_parent.clone() } else { None }
    }

    /// Creates a child with the host's marks and the rule's field manager.
    async fn create_as_host(&self, address: &Address, mut body: Value, parent: &Address) -> Result<(), String> {
        let Some(stored_parent) = self.world.get(parent).await? else {
            return Err(format!("apply its parent, {parent}, first"));
        };
        body["metadata"]["labels"][marks::MANAGED_BY_LABEL] = self.rule.name.as_str().into();
        body["metadata"]["annotations"][marks::PARENT_ANNOTATION] = ParentLink::to(&stored_parent).annotation().into();
        let create = Action { address: address.clone(), verb: Verb::Create { body } };
        match self.world.send(&[create]).await.pop() {
            Some(Reply::Refused(refusal)) => Err(refusal.message),
            _ => Ok(()),
        }
    }

    async fn patch(&self, address: &Address, mut patch: Value) -> Result<(), String> {
        self.get_existing(address).await?;
        let status = self.take_status(address, &mut patch);
        if patch != json!({}) {
            self.world.patch(address, &patch, Part::Main).await?;
        }
        match status {
            Some(status) => self.patch_status(address, status).await,
            None => Ok(()),
        }
    }

    async fn delete(&self, address: &Address) -> Result<(), String> {
        self.get_existing(address).await?;
        self.world.delete(address).await
    }

    /// Removes `status` from the object if it must be written to the status subresource. Returns it unless it is empty.
    fn take_status(&self, address: &Address, object: &mut Value) -> Option<Value> {
        if !self.catalog.has_status(&address.kind) {
            return None;
        }
        input::take(object, "status").filter(|status| *status != json!({}))
    }

    async fn patch_status(&self, address: &Address, mut status: Value) -> Result<(), String> {
        // A workload's controller always sets observedGeneration, and the readiness check depends on it.
        if address.kind.group() == "apps"
            && let Value::Object(fields) = &mut status
        {
            let generation = self.get_existing(address).await?.meta.generation;
            fields.entry("observedGeneration").or_insert(generation.into());
        }
        self.world.patch(address, &json!({"status": status}), Part::Status).await
    }
}
