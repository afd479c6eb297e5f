//! What the hooks that answer the API server are given and return.
//!
//! Their objects are `Value`s, because a struct would drop the fields that it does not know. The methods panic on a value
//! that JSON cannot hold.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::response::to_json;

/// Who made a request, as the API server has authenticated them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)] // These are the fields of Kubernetes' UserInfo.
pub struct User {
    pub username: String,
    pub uid: String,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

/// What a request does to its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
#[allow(missing_docs)] // These are Kubernetes' own operations.
pub enum Operation {
    Create,
    Update,
    Delete,
}

/// What `validate` and `mutate` are given. `C` is the type of the rule's `config`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AdmissionRequest<C = Value> {
    /// One of the rule's `operations`.
    pub operation: Operation,
    /// The object as it would be stored. Null for a delete.
    pub object: Value,
    /// The object as it is stored. Null for a create.
    pub old_object: Value,
    /// Who asks.
    pub user: User,
    /// Whether nothing will be stored, even if the request is allowed.
    pub dry_run: bool,
    /// The rule's `config`.
    pub config: C,
}

impl<C> AdmissionRequest<C> {
    /// For unit tests: a request to create the object.
    pub fn new(object: Value, config: C) -> Self {
        let (old_object, user) = (Value::Null, User::default());
        Self { operation: Operation::Create, object, old_object, user, dry_run: false, config }
    }
}

/// What `validate` returns. The request is refused if there is any error.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[must_use]
#[allow(missing_docs)] // Each field is described on the method that sets it.
pub struct ValidateResponse {
    pub errors: Vec<FieldError>,
    pub warnings: Vec<String>,
}

/// A reason to refuse a request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct FieldError {
    /// A path such as `spec.size`, or empty.
    pub field: String,
    /// What is wrong.
    pub message: String,
}

impl ValidateResponse {
    /// A response that allows the request.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a reason to refuse the request. `field` is a path such as `spec.size`, or empty.
    pub fn error(mut self, field: impl Into<String>, message: impl Into<String>) -> Self {
        self.errors.push(FieldError { field: field.into(), message: message.into() });
        self
    }

    /// Adds a line that the user is shown, whether or not the request is refused.
    pub fn warning(mut self, message: impl Into<String>) -> Self {
        self.warnings.push(message.into());
        self
    }
}

/// What `mutate` returns.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
#[must_use]
#[allow(missing_docs)] // Each field is described on the method that sets it.
pub struct MutateResponse {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<Value>,
    pub warnings: Vec<String>,
}

impl MutateResponse {
    /// A response that changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// The whole object, as it should be stored.
    pub fn object(self, object: Value) -> Self {
        Self { object: Some(object), ..self }
    }

    /// Adds a line that the user is shown.
    pub fn warning(mut self, message: impl Into<String>) -> Self {
        self.warnings.push(message.into());
        self
    }
}

/// What `convert` is given. It may not look up or read anything.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ConvertRequest<C = Value> {
    /// Any field but `apiVersion`, `kind` and `metadata` may be missing, even a required one or the name.
    pub object: Value,
    /// The version that is wanted.
    pub api_version: String,
    /// The rule's `config`.
    pub config: C,
}

impl<C> ConvertRequest<C> {
    /// For unit tests.
    pub fn new(object: Value, api_version: impl Into<String>, config: C) -> Self {
        Self { object, api_version: api_version.into(), config }
    }
}

/// What `convert` returns.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
#[must_use]
pub struct ConvertResponse {
    /// The object in the version that was wanted.
    pub object: Value,
}

impl ConvertResponse {
    /// The host sets the object's `apiVersion` and `kind`, and all of its metadata but the labels and annotations.
    pub fn new(object: Value) -> Self {
        Self { object }
    }
}

/// What `query` is given.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct QueryRequest<C = Value> {
    /// `None` for a list.
    pub name: Option<String>,
    /// `None` for a cluster-scoped kind, and for a list of all namespaces.
    pub namespace: Option<String>,
    /// Who asks.
    pub user: User,
    /// The rule's `config`.
    pub config: C,
}

impl<C> QueryRequest<C> {
    /// For unit tests: a list of all namespaces.
    pub fn new(config: C) -> Self {
        Self { name: None, namespace: None, user: User::default(), config }
    }
}

/// What `query` returns.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
#[must_use]
pub struct QueryResponse {
    /// The computed objects.
    pub items: Vec<Value>,
}

impl QueryResponse {
    /// The host sets each item's `apiVersion` and `kind`, and leaves out those that were not asked for.
    pub fn new(items: impl IntoIterator<Item = impl Serialize>) -> Self {
        Self { items: items.into_iter().map(to_json).collect() }
    }
}
