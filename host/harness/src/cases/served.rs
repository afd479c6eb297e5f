//! Asks `query` for the objects of the served kind that a step checks.

use std::{collections::BTreeMap, sync::Arc};

use wasmcontroller_core::{
    k8s::{kind::Address, object::Object},
    webhook::Failure,
};

use super::load::Step;
use crate::webhooks::Webhooks;

/// What a get of each served object gave.
pub type Served = BTreeMap<Address, Option<Arc<Object>>>;

/// Gets each one that the step names under `expect` or `absent`. A get that fails is added to `errors`.
pub async fn get_named(webhooks: &Webhooks, step: &Step, errors: &mut Vec<String>) -> Served {
    let named = step.expect.iter().map(|(address, _)| address).chain(&step.absent);
    let mut served = Served::new();
    for address in named.filter(|address| webhooks.catalog.served() == Some(&address.kind)) {
        let found = get(webhooks, step, address).await.unwrap_or_else(|cause| {
            errors.push(format!("could not get {address}: {cause}"));
            None
        });
        served.insert(address.clone(), found);
    }
    served
}

async fn get(webhooks: &Webhooks, step: &Step, address: &Address) -> Result<Option<Arc<Object>>, String> {
    let Some(item) = webhooks.query(address, &step.user).await.map_err(|failure| failure.to_string())?.pop() else {
        return Ok(None);
    };
    Object::from_value(&address.kind, &item).map(|object| Some(Arc::new(object))).map_err(|error| error.to_string())
}

/// No key of a step asks for a list, but Kubernetes' own controllers do. The hook may reject one, and must not fail.
pub async fn check_list(webhooks: &Webhooks, step: &Step) -> Result<(), String> {
    let Some(kind) = webhooks.catalog.served() else { return Ok(()) };
    match webhooks.query(&Address::new(kind, None, ""), &step.user).await {
        Err(Failure::Failed(cause)) => Err(format!("could not list {}: {cause}", kind.resource())),
        Ok(_) | Err(Failure::Rejected(_)) => Ok(()),
    }
}
