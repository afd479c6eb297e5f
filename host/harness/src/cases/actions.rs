//! What a step does to the objects, in the place of users and other controllers.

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

pub struct Actor {
    pub rule: Arc<ResolvedRule>,
    pub catalog: Arc<Catalog>,
    pub world: Arc<dyn World>,
    /// The last one applied.
    pub parent: Option<Address>,
}

impl Actor {
    /// Stops at the first refusal.
    pub async fn act(&mut self, step: &Step) -> Result<(), String> {
        let failed = |verb: &str, address: &Address, cause: String| format!("could not {verb} {address}: {cause}");
        for input in &step.apply {
            self.apply(input).await.map_err(|cause| failed("apply", &input.address, cause))?;
        }
        for (address, patch) in &step.patch {
            self.patch(address, patch.clone()).await.map_err(|cause| failed("patch", address, cause))?;
        }
        for address in &step.delete {
            let deleted = async { self.stored(address).await.and(self.world.delete(address).await) };
            deleted.await.map_err(|cause| failed("delete", address, cause))?;
        }
        Ok(())
    }

    async fn stored(&self, address: &Address) -> Result<Arc<Object>, String> {
        self.world.get(address).await?.ok_or_else(|| "it does not exist".into())
    }

    async fn apply(&mut self, Input { address, value }: &Input) -> Result<(), String> {
        let mut object = value.clone();
        input::drop_server_metadata(&mut object);
        let status = self.take_status(address, &mut object);
        self.find_owners(address, &mut object).await?;
        match self.parent_of(address, &object) {
            Some(parent) if self.world.get(address).await?.is_none() => {
                self.create_child(address, object, &parent).await?
            }
            _ => self.world.apply(address, &object).await?,
        }
        if address.kind == self.rule.parent {
            self.parent = Some(address.clone());
        }
        self.patch_status(address, status).await
    }

    /// A case cannot know a uid, so an owner reference is given that of the object it names.
    async fn find_owners(&self, address: &Address, object: &mut Value) -> Result<(), String> {
        let Some(Value::Array(owners)) = object.pointer_mut("/metadata/ownerReferences") else { return Ok(()) };
        for owner in owners {
            let (kind, name) = (self.catalog.kind_of(owner), owner["name"].as_str().unwrap_or_default());
            if let Some(found) = self.world.get(&Address::new(&kind, address.namespace.as_deref(), name)).await? {
                owner["uid"] = found.meta.uid.as_str().into();
            }
        }
        Ok(())
    }

    /// An object with the host's marks stands for a child that the host made earlier.
    fn parent_of(&self, address: &Address, object: &Value) -> Option<Address> {
        self.rule.child_rule(&address.kind)?;
        let object = Object::from_value(&address.kind, object).ok()?;
        let is_labelled = object.label(marks::MANAGED_BY_LABEL) == Some(&self.rule.name);
        self.rule.parent_named_by(&object).or_else(|| self.parent.clone().filter(|_| is_labelled))
    }

    async fn create_child(&self, address: &Address, mut body: Value, parent: &Address) -> Result<(), String> {
        let link =
            ParentLink::to(&*self.stored(parent).await.map_err(|_| format!("apply its parent, {parent}, first"))?);
        body["metadata"]["labels"][marks::MANAGED_BY_LABEL] = self.rule.name.as_str().into();
        body["metadata"]["annotations"][marks::PARENT_ANNOTATION] = link.annotation().into();
        match self.world.send(&[Action { address: address.clone(), verb: Verb::Create { body } }]).await.pop() {
            Some(Reply::Refused(refusal)) => Err(refusal.message),
            _ => Ok(()),
        }
    }

    async fn patch(&self, address: &Address, mut patch: Value) -> Result<(), String> {
        self.stored(address).await?;
        let status = self.take_status(address, &mut patch);
        if patch != json!({}) {
            self.world.patch(address, &patch, Part::Main).await?;
        }
        self.patch_status(address, status).await
    }

    fn take_status(&self, address: &Address, object: &mut Value) -> Option<Value> {
        let status = self.catalog.has_status(&address.kind).then(|| input::take(object, "status"))?;
        status.filter(|status| *status != json!({}))
    }

    async fn patch_status(&self, address: &Address, status: Option<Value>) -> Result<(), String> {
        let Some(status) = status else { return Ok(()) };
        let mut patch = json!({});
        // A workload's controller always says which generation it means, and readiness depends on that.
        if address.kind.group() == "apps" {
            patch["status"]["observedGeneration"] = self.stored(address).await?.meta.generation.into();
        }
        match (status, patch.get_mut("status")) {
            (Value::Object(fields), Some(Value::Object(stamped))) => stamped.extend(fields),
            (status, _) => patch["status"] = status,
        }
        self.world.patch(address, &patch, Part::Status).await
    }
}
