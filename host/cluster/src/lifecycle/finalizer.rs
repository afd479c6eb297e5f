//! The finalizer that keeps a rule's ConfigMap until its parents have been released.

use serde_json::json;
use wasmcontroller_core::{k8s::object::Object, sync::action::Precondition};

use crate::client::{Api, ApiError, Patch, Url};

pub const RULE_FINALIZER: &str = "rules.wasmcontroller.dev/release-parents";
const ATTEMPTS: usize = 8;

/// Adds or removes one finalizer, and leaves the others. An object that has gone needs neither.
pub async fn set_finalizer(api: &Api, object: &Object, finalizer: &str, wanted: bool) -> Result<(), ApiError> {
    let mut latest = None;
    for attempt in 1.. {
        let current: &Object = latest.as_deref().unwrap_or(object);
        if current.has_finalizer(finalizer) == wanted {
            break;
        }
        let others = current.meta.finalizers.iter().map(String::as_str).filter(|held| *held != finalizer);
        let mut patch =
            json!({"metadata": {"finalizers": others.chain(wanted.then_some(finalizer)).collect::<Vec<_>>()}});
        Precondition::of(current).add_to(&mut patch);
        match api.patch(Url::object(&object.address), "wasmcontroller", Patch::Merge(&patch)).await {
            Err(error) if matches!(error.code(), Some(404 | 409)) && attempt < ATTEMPTS => {}
            outcome => return outcome.map(drop),
        }
        latest = api.get(&object.address).await?.filter(|latest| latest.meta.uid == object.meta.uid);
        if latest.is_none() {
            break;
        }
    }
    Ok(())
}
