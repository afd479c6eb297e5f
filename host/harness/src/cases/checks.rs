//! What a step expects. Each check gives what is wrong, as text.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use wasmcontroller_core::{hook::response::Event, json::Comparison, text, yaml};

use super::{format::ExpectedEvent, load::Step, subset};
use crate::{World, diff};

pub fn errors(expected: &[String], failures: &[String]) -> Vec<String> {
    let unexpected = failures.iter().filter(|failure| !expected.iter().any(|part| failure.contains(part)));
    let missing = expected.iter().filter(|part| !failures.iter().any(|failure| failure.contains(*part)));
    let missing = missing.map(|part| format!("expected a failure that says {part:?}"));
    missing.chain(unexpected.map(|failure| text::one_line(failure))).collect()
}

pub fn events(expected: &[ExpectedEvent], actual: &[Event]) -> Option<String> {
    let is_met = |wanted: &&ExpectedEvent| {
        actual.iter().any(|event| {
            event.reason == wanted.reason
                && event.message.contains(&wanted.message)
                && wanted.r#type.is_none_or(|r#type| r#type == event.r#type)
        })
    };
    let wish = match expected.iter().find(|wanted| !is_met(wanted)) {
        Some(ExpectedEvent { r#type, reason, message }) => {
            let r#type = r#type.map(|r#type| format!("{type:?} ", type = r#type)).unwrap_or_default();
            let message = if message.is_empty() { String::new() } else { format!(" that says {message:?}") };
            format!("the {type}event {reason}{message}", type = r#type)
        }
        None if expected.is_empty() && !actual.is_empty() => "no event".into(),
        None => return None,
    };
    let seen = actual.iter().map(|event| format!("{:?} {}: {}", event.r#type, event.reason, event.message));
    let seen: String = seen.map(|line| format!("\n  {}", text::one_line(&line))).collect();
    Some(format!(
        "expected {}, and the step caused{}",
        text::one_line(&wish),
        if seen.is_empty() { " none" } else { &seen }
    ))
}

pub async fn objects(step: &Step, world: &dyn World) -> Result<Vec<String>, String> {
    let mut faults = Vec::new();
    for (address, expected) in &step.expect {
        let name = text::one_line(&address.to_string());
        let Some(object) = world.get(address).await? else {
            faults.push(format!("{name} does not exist"));
            continue;
        };
        let mut actual = object.value();
        if address.kind.group_kind() == ("", "Secret") {
            actual["stringData"] = decoded(&actual["data"]);
        }
        let leaves = Comparison { normalised: world.normalises() && address.kind.is_built_in(), allow_extra: false };
        let found = subset::project(expected, &actual, leaves);
        if found != *expected {
            faults.push(format!(
                "{name} differs (- expected, + actual)\n{}",
                diff(&yaml::write(expected), &yaml::write(&found))
            ));
        }
    }
    for address in &step.absent {
        if let Some(object) = world.get(address).await? {
            let held = format!(", held by {}", object.meta.finalizers.join(", "));
            faults
                .push(text::one_line(&format!("{address} exists{}", if object.is_terminating() { &held } else { "" })));
        }
    }
    Ok(faults)
}

fn decoded(data: &Value) -> Value {
    let text =
        |value: &Value| Some(String::from_utf8_lossy(&BASE64_STANDARD.decode(value.as_str()?).ok()?).into_owned());
    data.as_object().into_iter().flatten().map(|(key, value)| (key, text(value))).collect()
}
