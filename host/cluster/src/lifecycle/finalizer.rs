//! Adds or removes one finalizer outside a sync: on a rule's ConfigMap, or on a parent that is being released.

use serde_json::{Value, json};
use wasmcontroller_core::{k8s::object::Object, marks::HOST_FIELD_MANAGER, sync::action::Precondition};

use crate::client::{Api, ApiError, Patch, Url};

const MAX_ATTEMPTS: usize = 8;

/// Does nothing if the object has the finalizer already, or no longer exists.
pub async fn add_finalizer(api: &Api, object: &Object, finalizer: &str) -> Result<(), ApiError> {
    set_finalizer(api, object, finalizer, true).await
}

/// Does nothing if the object does not have the finalizer, or no longer exists.
pub async fn remove_finalizer(api: &Api, object: &Object, finalizer: &str) -> Result<(), ApiError> {
    set_finalizer(api, object, finalizer, false).await
}

/// After a conflict, reads the object again and retries at once.
async fn set_finalizer(api: &Api, object: &Object, finalizer: &str, present: bool) -> Result<(), ApiError> {
    let mut reread;
    let mut current = object;
    let mut attempts = 0;
    while current.has_finalizer(finalizer) != present {
        attempts += 1;
        let patch = finalizers_patch(current, finalizer, present);
        match api.patch(Url::object(&object.address), HOST_FIELD_MANAGER, Patch::Merge(&patch)).await {
            Ok(_) => break,
            Err(error) if matches!(error.code(), Some(404 | 409)) && attempts < MAX_ATTEMPTS => {}
            Err(error) => return Err(error),
        }
        reread = match api.get(&object.address).await? {
            Some(latest) if latest.meta.uid == object.meta.uid => latest,
            // It was deleted, and another object may have taken its name.
            _ => break,
        };
        current = &reread;
    }
    Ok(())
}

/// A merge patch replaces the whole list, so it has a precondition that protects other controllers' finalizers.
fn finalizers_patch(object: &Object, finalizer: &str, present: bool) -> Value {
    let mut finalizers = object.meta.finalizers.clone();
    finalizers.retain(|other| other != finalizer);
    if present {
        finalizers.push(finalizer.to_owned());
    }
    let mut patch = json!({"metadata": {"finalizers": finalizers}});
    Precondition::of(object).add_to(&mut patch);
    patch
}
