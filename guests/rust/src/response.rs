//! What a hook returns.

use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use crate::HttpRequest;

/// What should exist. A part that is not set leaves things as they are.
///
/// The methods panic on a value that JSON cannot hold, such as a map whose keys are lists.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[must_use]
#[allow(missing_docs)] // Each field is described on the method that sets it.
pub struct Response {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub children: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<Event>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<HttpRequest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resync_after_seconds: Option<f64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub finalized: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub delete_parent: bool,
}

impl Response {
    /// A response that changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds to the complete set of children; call it again for those of another type.
    /// Once it is called, even with nothing, every child that was not added is deleted.
    #[track_caller]
    pub fn children(mut self, children: impl IntoIterator<Item = impl Serialize>) -> Self {
        let all = self.children.get_or_insert_default();
        for child in children {
            all.push(to_json(child));
        }
        self
    }

    /// Every field of the parent's status that this rule owns.
    #[track_caller]
    pub fn status(self, status: impl Serialize) -> Self {
        Self { status: Some(to_json(status)), ..self }
    }

    /// Every other field of the parent that this rule owns, as a partial object.
    #[track_caller]
    pub fn patch(self, patch: impl Serialize) -> Self {
        Self { patch: Some(to_json(patch)), ..self }
    }

    /// Adds an event on the parent.
    pub fn event(mut self, event: Event) -> Self {
        self.events.push(event);
        self
    }

    /// Adds a write to one of the rule's endpoints. The host sends them in this order.
    pub fn request(mut self, request: HttpRequest) -> Self {
        self.requests.push(request);
        self
    }

    /// Syncs again after this long, even if nothing changes.
    pub fn resync_after(self, delay: Duration) -> Self {
        Self { resync_after_seconds: Some(delay.as_secs_f64()), ..self }
    }

    /// From `finalize`, true means: delete what is left, then release the parent.
    pub fn finalized(self, finalized: bool) -> Self {
        Self { finalized, ..self }
    }

    /// True deletes the parent, after the other writes. The rule must have `parent.delete: true`.
    pub fn delete_parent(self, delete_parent: bool) -> Self {
        Self { delete_parent, ..self }
    }
}

#[track_caller]
pub(crate) fn to_json(value: impl Serialize) -> Value {
    serde_json::to_value(value).expect("the response must be JSON")
}

/// An event on the parent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Event {
    r#type: &'static str,
    reason: String,
    message: String,
}

impl Event {
    /// Reports progress. `reason` is one word, such as "Provisioned".
    pub fn normal(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { r#type: "Normal", reason: reason.into(), message: message.into() }
    }

    /// Reports trouble.
    pub fn warning(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { r#type: "Warning", ..Self::normal(reason, message) }
    }
}
