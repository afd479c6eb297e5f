//! What the leader tells the shards to do about one rule. It is an annotation on the rule's status.

use serde::{Deserialize, Serialize};

use super::layout::Layout;
use crate::{k8s::object::Object, marks::SHARD_INSTRUCTION_ANNOTATION};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instruction {
    /// The id of the layout that it is for.
    pub layout: String,
    /// No two instructions have the same, so a shard's report shows which one it has carried out.
    pub id: String,
    /// `None` stops the rule.
    pub run: Option<Run>,
    /// The revision was already running when this leader started.
    pub resumed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// The digest of the revision, which the leader has accepted.
    pub revision: String,
    /// The rule is being removed, so its parents are finalized or released.
    pub retiring: bool,
}

impl Instruction {
    /// It needs only the metadata of the rule's status.
    pub fn of(status: &Object) -> Option<Self> {
        serde_json::from_str(status.annotation(SHARD_INSTRUCTION_ANNOTATION)?).ok()
    }

    pub fn is_for(&self, layout: &Layout) -> bool {
        self.layout == layout.id
    }

    /// Whether the leader waits for the syncs that began before it. Those could put a finalizer back on a parent.
    pub fn ends_syncs(&self) -> bool {
        self.run.as_ref().is_none_or(|run| run.retiring)
    }
}
