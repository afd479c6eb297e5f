//! What a series of writes adds up to for one object. `diff` prints these, and the delete guard counts them.

use serde_json::Value;

use crate::k8s::kind::Address;

#[derive(Clone, Debug, PartialEq)]
pub struct ObjectChange {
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
    /// The parent is being deleted, and no finalizer is left on it.
    Release,
    /// A ControllerRevision, the host's record of a rollout, is written or removed.
    ControllerRevision,
}
