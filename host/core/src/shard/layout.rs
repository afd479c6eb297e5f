//! How many shards there are. The leader publishes that on its Lease, and a replica with another number runs none.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::BUCKETS;
use crate::{json, marks::SHARD_LAYOUT_ANNOTATION};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub shards: u8,
    /// A leader with the same number of shards keeps this. After any other leader it is new, because children may
    /// have been written without their buckets meanwhile.
    pub id: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Published {
    #[serde(flatten)]
    layout: Layout,
    /// The Lease's count when this was written. Every new leader raises that, so one that does not write this again
    /// has withdrawn it, even if it is of a release that knows no shards.
    lease_transitions: u64,
}

impl Layout {
    /// The layout that is in force, going by the leader's Lease.
    pub fn of(lease: &Value) -> Option<Self> {
        let published: Published = serde_json::from_str(annotation(lease)?).ok()?;
        let is_in_force = lease["spec"]["leaseTransitions"] == published.lease_transitions;
        Some(published.layout).filter(|layout| is_in_force && (1..=BUCKETS).contains(&layout.shards))
    }

    /// Whether a layout is in force, or has been withdrawn and its shards may not have stopped yet.
    pub fn may_have_shards(lease: &Value) -> bool {
        annotation(lease).is_some()
    }

    /// Puts `layout` in force on a Lease that is about to be written. `None` says that no shard runs.
    pub fn publish(layout: Option<&Self>, lease: &mut Value) {
        let lease_transitions = lease["spec"]["leaseTransitions"].as_u64().unwrap_or_default();
        let published = layout.map(|layout| json!(Published { layout: layout.clone(), lease_transitions }).to_string());
        json::merge(lease, &json!({"metadata": {"annotations": {SHARD_LAYOUT_ANNOTATION: published}}}));
    }
}

fn annotation(lease: &Value) -> Option<&str> {
    lease["metadata"]["annotations"][SHARD_LAYOUT_ANNOTATION].as_str()
}
