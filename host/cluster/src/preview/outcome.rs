//! What a candidate would do to one parent, as values.

use std::sync::Arc;

use serde_json::Value;
use wasmcontroller_core::{
    k8s::object::Object,
    model::change::ObjectChange,
    sync::{action::Action, problem::Problem},
};

#[derive(Debug)]
pub struct ParentPreview {
    /// As it was listed.
    pub parent: Arc<Object>,
    /// The writes of the syncs that would follow at once, in order.
    pub actions: Vec<Action>,
    /// The writes that wait for an earlier wave, or for their turn in a rollout.
    pub later_actions: Vec<Action>,
    /// What all those writes add up to for each object.
    pub changes: Vec<ObjectChange>,
    pub problems: Vec<Problem>,
    pub warnings: Vec<String>,
    /// The Secrets that the hook saw or made, whose values may have been copied. Empty if it is quiet.
    pub secrets: Vec<Value>,
}

impl ParentPreview {
    /// Whether nothing would change or fail.
    pub fn is_quiet(&self) -> bool {
        self.changes.is_empty() && self.problems.is_empty()
    }
}
