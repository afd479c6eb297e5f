//! Core's model of the API server, set up for objects that come from a live cluster.
//!
//! A preview needs it for every write of the delete guard's rehearsal, which sends none. `diff` needs it because a dry
//! run cannot build on an earlier dry run.

use serde_json::Value;
use wasmcontroller_core::{
    k8s::{
        kind::{Address, Kind},
        object::Part,
    },
    model::{Admission, Model, StoredObject, WriteError},
    sync::action::{Action, Verb},
};

struct LiveCluster;

impl Admission for LiveCluster {
    /// No status needs dropping here, because the planner never puts one in a write that would drop it.
    fn has_status(&self, _: &Kind) -> bool {
        false
    }

    fn normalises_quantities(&self, kind: &Kind) -> bool {
        kind.is_built_in()
    }
}

fn model() -> Model<'static> {
    let now = jiff::Timestamp::now().as_millisecond().unsigned_abs();
    Model { admission: &LiveCluster, now, new_uid: &random_uid }
}

fn random_uid(_: &Address) -> String {
    format!("{:08x}-0000-4000-8000-{:012x}", rand::random::<u32>(), rand::random::<u32>())
}

/// The object that an action leaves, if it leaves one.
pub fn perform(
    action: &Action,
    stored: Option<&StoredObject>,
    manager: &str,
) -> Result<Option<StoredObject>, WriteError> {
    // A preview shows what a delete leads to, so it does not wait for the child's own finalizers.
    if matches!(action.verb, Verb::Delete { .. } | Verb::Replace { .. }) {
        return Ok(None);
    }
    let mut written = match model().perform(action, stored, manager) {
        Err(WriteError::NotFound(_)) => return Ok(None),
        written => written?,
    };
    if matches!(action.verb, Verb::Create { .. }) {
        written.value["metadata"]["resourceVersion"] = "1".into();
    }
    Ok(Some(written))
}

pub fn apply(stored: &StoredObject, manager: &str, body: &Value) -> Result<StoredObject, WriteError> {
    model().apply(&stored.address, Some(stored), manager, Part::Main, body)
}
