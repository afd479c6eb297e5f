//! Checks a step's `error`, `requests`, `events`, `warnings`, `expect` and `absent`.
//!
//! Each check returns a message for each mismatch.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use wasmcontroller_core::{
    endpoint::request::HttpRequest,
    hook::response::Event,
    json::{Comparison, JsonMap},
    k8s::{kind::Address, object::Object},
    text, yaml,
};

use super::{format::ExpectedEvent, load::Step, served::Served, subset};
use crate::{World, answers::RequestPattern, diff};

/// Each expected text must be part of some error, and each error must contain some expected text.
pub fn errors(expected: &[String], actual: &[String]) -> Vec<String> {
    let mut mismatches = Vec::new();
    for part in expected {
        if !actual.iter().any(|error| error.contains(part)) {
            mismatches.push(format!("expected a failure that says {part:?}"));
        }
    }
    for error in actual {
        if !expected.iter().any(|part| error.contains(part)) {
            mismatches.push(text::one_line(error));
        }
    }
    mismatches
}

/// Exactly these must have been sent, in this order.
pub fn requests(expected: &[RequestPattern], actual: &[HttpRequest]) -> Option<String> {
    let wanted: Value = expected.iter().map(RequestPattern::to_value).collect();
    let show = |(index, request)| RequestPattern::show(expected.get(index), request);
    let found: Value = actual.iter().enumerate().map(show).collect();
    let lines = (found != wanted).then(|| diff(&yaml::write(&wanted), &yaml::write(&found)))?;
    Some(format!("the requests differ (- expected, + actual)\n{lines}"))
}

/// Each expected event must have happened, and others are allowed. An empty list allows no event at all.
pub fn events(expected: &[ExpectedEvent], actual: &[Event]) -> Option<String> {
    let missing = expected.iter().find(|wanted| !actual.iter().any(|event| wanted.matches(event)));
    let expectation = match missing {
        Some(event) => event.describe(),
        None if expected.is_empty() && !actual.is_empty() => "no event".to_owned(),
        None => return None,
    };
    let mut mismatch = format!("expected {}, and the step caused", text::one_line(&expectation));
    if actual.is_empty() {
        mismatch += " none";
    }
    for event in actual {
        mismatch += "\n  ";
        mismatch += &text::one_line(&format!("{:?} {}: {}", event.r#type, event.reason, event.message));
    }
    Some(mismatch)
}

/// Each expected text must be part of some warning, and other warnings are allowed. An empty list allows none at all.
pub fn warnings(expected: &[String], actual: &[String]) -> Option<String> {
    let expectation = match expected.iter().find(|part| !actual.iter().any(|warning| warning.contains(*part))) {
        Some(part) => format!("a warning that says {part:?}"),
        None if expected.is_empty() && !actual.is_empty() => "no warning".to_owned(),
        None => return None,
    };
    let mut mismatch = format!("expected {expectation}, and the hooks gave");
    if actual.is_empty() {
        mismatch += " none";
    }
    for warning in actual {
        mismatch += &format!("\n  {warning}");
    }
    Some(mismatch)
}

impl ExpectedEvent {
    fn matches(&self, event: &Event) -> bool {
        event.reason == self.reason
            && event.message.contains(&self.message)
            && self.r#type.is_none_or(|event_type| event_type == event.r#type)
    }

    /// Such as `the Warning event Rejected that says "too big"`.
    fn describe(&self) -> String {
        let mut description = match self.r#type {
            Some(event_type) => format!("the {event_type:?} event {}", self.reason),
            None => format!("the event {}", self.reason),
        };
        if !self.message.is_empty() {
            description += &format!(" that says {:?}", self.message);
        }
        description
    }
}

/// Checks `expect` and `absent`. An error means that an object could not be read.
pub async fn objects(step: &Step, world: &dyn World, served: &Served) -> Result<Vec<String>, String> {
    let mut mismatches = Vec::new();
    for (address, expected) in &step.expect {
        let name = text::one_line(&address.to_string());
        let Some(object) = find(address, world, served).await? else {
            mismatches.push(format!("{name} does not exist"));
            continue;
        };
        if let Some(lines) = field_differences(expected, &object, world) {
            mismatches.push(format!("{name} differs (- expected, + actual)\n{lines}"));
        }
    }
    for address in &step.absent {
        let Some(object) = find(address, world, served).await? else { continue };
        let mut mismatch = format!("{address} exists");
        if object.is_terminating() {
            mismatch += &format!(", held by {}", object.meta.finalizers.join(", "));
        }
        mismatches.push(text::one_line(&mismatch));
    }
    Ok(mismatches)
}

async fn find(address: &Address, world: &dyn World, served: &Served) -> Result<Option<Arc<Object>>, String> {
    match served.get(address) {
        Some(found) => Ok(found.clone()),
        None => Ok(world.get(address).await?),
    }
}

/// A diff of the expected fields against the same fields of the object, if they differ.
fn field_differences(expected: &Value, object: &Object, world: &dyn World) -> Option<String> {
    let kind = &object.address.kind;
    let mut actual = object.value();
    // The API server never returns `stringData`, but a case may expect it in order to avoid base64.
    if kind.group_kind() == ("", "Secret") {
        actual["stringData"] = decode_secret_data(&actual["data"]).into();
    }
    let comparison = Comparison { normalised: world.normalises() && kind.is_built_in(), allow_extra: false };
    let found = subset::project(expected, &actual, comparison);
    (found != *expected).then(|| diff(&yaml::write(expected), &yaml::write(&found)))
}

/// A value that is not base64 becomes null.
fn decode_secret_data(data: &Value) -> JsonMap {
    let mut decoded = JsonMap::new();
    for (key, value) in data.as_object().into_iter().flatten() {
        let bytes = value.as_str().and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
        let text = bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        decoded.insert(key.clone(), text.into());
    }
    decoded
}
