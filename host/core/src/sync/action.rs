//! What the planner asks of the API server, and what comes back, as values.

use std::{fmt, sync::Arc};

use serde_json::Value;

use crate::k8s::{kind::Address, managed_fields::Takeover, object::Object};

#[derive(Clone, Debug, PartialEq)]
pub struct Action {
    pub address: Address,
    pub verb: Verb,
}

/// Every write carries a precondition, so none can land on an object other than the one that was observed.
#[derive(Clone, Debug, PartialEq)]
pub enum Verb {
    /// Gets the live object, where the cache is not proof enough.
    Read,
    /// Applies `body`, and conflicts if the object exists.
    Create {
        body: Value,
    },
    /// Applies `body`, which has the child's uid and resourceVersion.
    Update {
        body: Value,
        change: Change,
    },
    /// Deletes the child so that it can be made again, provided that the server finds `body` valid.
    Replace {
        body: Value,
        precondition: Precondition,
        change: Change,
    },
    /// Puts our label, annotation and owner reference in order by merge patch, leaving the content alone.
    Claim {
        patch: Value,
        takeover: Option<Takeover>,
    },
    Delete {
        precondition: Precondition,
    },
    /// Changes the parent's finalizers, labels or annotations, by a merge patch that has its resourceVersion.
    PatchMetadata {
        patch: Value,
        step: Step,
    },
    /// Applies the hook's `patch` to the parent. `body` has its uid.
    Patch {
        body: Value,
        change: Change,
    },
    /// Applies the parent's status. `body` has its resourceVersion, because the server ignores a uid here.
    Status {
        body: Value,
        change: Change,
        step: Step,
    },
}

/// A verb without its data. A sync takes each step at most once for each object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Read,
    Create,
    Update,
    Replace,
    Claim,
    Delete,
    AddFinalizer,
    Release,
    AnnotateConditions,
    Patch,
    Status,
    /// A second status write, for what went wrong with the first or after it.
    SecondStatus,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Precondition {
    pub uid: String,
    pub resource_version: String,
}

/// Why an object is written again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// The first field that differs, where it is known.
    pub field: Option<String>,
    /// Somebody else changed it.
    pub drift: bool,
}

#[derive(Clone, Debug)]
pub enum Reply {
    Present(Arc<Object>),
    Gone,
    /// The precondition failed: the object is not what was observed.
    Conflict,
    Refused(Refusal),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub message: String,
    /// The request itself is at fault, so sending it again soon is pointless.
    pub invalid: bool,
}

impl Verb {
    pub fn step(&self) -> Step {
        match self {
            Self::Read => Step::Read,
            Self::Create { .. } => Step::Create,
            Self::Update { .. } => Step::Update,
            Self::Replace { .. } => Step::Replace,
            Self::Claim { .. } => Step::Claim,
            Self::Delete { .. } => Step::Delete,
            Self::Patch { .. } => Step::Patch,
            Self::PatchMetadata { step, .. } | Self::Status { step, .. } => *step,
        }
    }

    pub fn change(&self) -> Option<&Change> {
        match self {
            Self::Update { change, .. }
            | Self::Replace { change, .. }
            | Self::Patch { change, .. }
            | Self::Status { change, .. } => Some(change),
            _ => None,
        }
    }
}

/// Reads as "could not … Deployment web".
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Create => "create",
            Self::Update => "update",
            Self::Replace => "replace",
            Self::Claim => "claim",
            Self::Delete => "delete",
            Self::AddFinalizer => "add the finalizer to",
            Self::Release => "release",
            Self::AnnotateConditions => "annotate",
            Self::Patch => "patch",
            Self::Status | Self::SecondStatus => "write the status of",
        })
    }
}

impl Precondition {
    pub fn of(object: &Object) -> Self {
        Self { uid: object.meta.uid.clone(), resource_version: object.meta.resource_version.clone() }
    }

    pub fn add_to(&self, body: &mut Value) {
        body["metadata"]["uid"] = self.uid.as_str().into();
        body["metadata"]["resourceVersion"] = self.resource_version.as_str().into();
    }
}

impl Change {
    /// `path` is as comparisons give it, with a leading dot.
    pub(crate) fn at(path: Option<String>, drift: bool) -> Self {
        Self { field: path.map(|path| path.trim_start_matches('.').to_owned()), drift }
    }
}
