//! The response document, and the check that it passes whole before anything is written.

mod child;
mod patch;

use std::{collections::BTreeSet, time::Duration};

pub use child::{Child, ChildSettings, fold_string_data};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    json::{self, JsonMap},
    limits,
    rule::resolved::ResolvedRule,
    sync::observed::Observed,
    text, yaml,
};

/// What a hook returns. Every key is optional.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "Response")]
pub struct ResponseDocument {
    /// All the children that should exist. Absent leaves them as they are, and `[]` deletes them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Vec<JsonMap>")]
    children: Option<Vec<JsonMap>>,
    /// All the fields of the parent's status that this rule sets. Absent leaves them as they are.
    status: Option<JsonMap>,
    /// All the other fields of the parent that this rule sets. Absent leaves them as they are.
    patch: Option<JsonMap>,
    /// Events to record on the parent.
    events: Option<Vec<Event>>,
    /// Calls the hook again after this long, even if nothing changes.
    resync_after_seconds: Option<f64>,
    /// From `finalize`: delete the children that are left, then release the parent.
    finalized: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Event {
    #[serde(default)]
    pub r#type: EventType,
    /// A short word in UpperCamelCase.
    pub reason: String,
    #[serde(default)]
    pub message: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum EventType {
    #[default]
    Normal,
    Warning,
}

impl Event {
    pub fn warning(reason: &str, message: String) -> Self {
        Self { r#type: EventType::Warning, reason: reason.to_owned(), message }
    }
}

/// A response that has passed the check.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Response {
    pub children: Option<Vec<Child>>,
    pub status: Option<JsonMap>,
    pub patch: Option<JsonMap>,
    pub events: Vec<Event>,
    pub resync_after: Option<Duration>,
    pub finalized: bool,
}

/// Checks the response to a request that showed `observed`. The error names the place and the cause.
pub fn check(rule: &ResolvedRule, observed: &Observed, text: &str) -> Result<Response, String> {
    let document = parse(text)?;
    let mut status = document.status;
    status.iter_mut().for_each(json::drop_nulls);
    Ok(Response {
        children: document.children.map(|children| check_children(rule, observed, children)).transpose()?,
        status,
        patch: document.patch.map(|patch| patch::check(rule, &observed.parent, patch)).transpose()?,
        events: check_events(document.events.unwrap_or_default())?,
        resync_after: check_resync(document.resync_after_seconds.unwrap_or_default())?,
        finalized: document.finalized.unwrap_or_default(),
    })
}

fn parse(text: &str) -> Result<ResponseDocument, String> {
    if text.len() > limits::RESPONSE_BYTES {
        return Err(format!("it is over the limit of {} MiB", limits::RESPONSE_BYTES >> 20));
    }
    if json::depth(text) > limits::NESTING {
        return Err(format!("it is nested more than {} levels deep", limits::NESTING));
    }
    // The rest takes twice as long. It finds a fault's place, and tells `children: null` from no `children`.
    if text.starts_with('{')
        && let Ok(document @ ResponseDocument { children: Some(_), .. }) = serde_json::from_str(text)
    {
        return Ok(document);
    }
    let value: Value = serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
    if !value.is_object() {
        return Err("it must be an object, such as {\"children\": []}".into());
    }
    if value.get("children").is_some_and(Value::is_null) {
        return Err(
            "`children` is null: leave it out to keep the children as they are, or return [] to delete them".into()
        );
    }
    serde_path_to_error::deserialize(value).map_err(|error| {
        let cause = yaml::explain(&error.inner().to_string());
        // Text in the wrong place is not quoted back: it may be a whole Secret, as YAML.
        let cause = match cause.strip_prefix("invalid type: string \"").and_then(|rest| rest.rsplit_once("\", ")) {
            Some((_, expected)) => format!("found text, {expected}"),
            None => cause,
        };
        text::clip(&format!("{}: {cause}", error.path()), 400)
    })
}

fn check_children(rule: &ResolvedRule, observed: &Observed, returned: Vec<JsonMap>) -> Result<Vec<Child>, String> {
    if returned.len() > limits::CHILDREN {
        return Err(format!("it has {} children, and the limit is {}", returned.len(), limits::CHILDREN));
    }
    let (mut children, mut seen) = (Vec::new(), BTreeSet::new());
    for (index, object) in returned.into_iter().enumerate() {
        let at = |cause: String| format!("children[{index}]: {}", text::clip(&cause, 600));
        if let Some(child) = child::check(rule, observed, object).map_err(at)? {
            if !seen.insert(child.address.clone()) {
                return Err(at(format!("{} is returned twice", child.address)));
            }
            children.push(child);
        }
    }
    Ok(children)
}

fn check_events(events: Vec<Event>) -> Result<Vec<Event>, String> {
    if events.len() > limits::EVENTS {
        return Err(format!("it has {} events, and the limit is {}", events.len(), limits::EVENTS));
    }
    match events.iter().position(|event| !(1..=128).contains(&event.reason.len())) {
        Some(index) => Err(format!("events[{index}].reason must have 1 to 128 bytes")),
        None => Ok(events),
    }
}

fn check_resync(seconds: f64) -> Result<Option<Duration>, String> {
    const SOONEST: f64 = 0.1;
    const LATEST: f64 = 365.0 * 24.0 * 3600.0;
    if seconds < 0.0 {
        return Err("resyncAfterSeconds is negative".into());
    }
    Ok((seconds > 0.0).then(|| Duration::from_secs_f64(seconds.clamp(SOONEST, LATEST))))
}

#[cfg(test)]
mod tests;
