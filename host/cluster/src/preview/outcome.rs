//! What a candidate would do to one parent, as values.

use std::sync::Arc;

use serde_json::Value;
use wasmcontroller_core::{
    k8s::{kind::Address, object::Object},
    sync::{action::Action, problem::Problem},
};

#[derive(Debug)]
pub struct Outcome {
    /// As it was listed.
    pub parent: Arc<Object>,
    /// The writes of the syncs that would follow at once, in order.
    pub actions: Vec<Action>,
    /// The writes that wait for an earlier wave, or for their turn in a rollout.
    pub later_actions: Vec<Action>,
    /// What all those writes add up to for each object.
    pub changes: Vec<Change>,
    pub problems: Vec<Problem>,
    pub warnings: Vec<String>,
    /// The Secrets that the hook saw or made, whose values may have been copied. Empty if it is quiet.
    pub secrets: Vec<Value>,
}

impl Outcome {
    /// Whether nothing would change or fail.
    pub fn is_quiet(&self) -> bool {
        self.changes.is_empty() && self.problems.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub address: Address,
    pub effect: Effect,
    /// Null where there is no object.
    pub before: Value,
    pub after: Value,
    /// It happens only once other children are ready, or gone.
    pub waits: bool,
    /// Why a dry run could not tell whether the server accepts it.
    pub unchecked: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Create,
    /// An object that was not the rule's becomes a child.
    Adopt,
    Update,
    /// A child is deleted and made again.
    Replace,
    Delete,
    /// The parent's own fields, status or finalizers change.
    Parent,
    /// The parent is being deleted, and nothing holds it any longer.
    Release,
    /// A ControllerRevision, the host's record of a rollout, is written or removed.
    Record,
}
