use serde_json::Value;

use crate::{Api, Ref};

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub warning: bool,
    pub reason: String,
    pub message: String,
    /// How many times it has happened.
    pub count: u64,
}

impl Api {
    /// The events about any object of this kind and name.
    #[track_caller]
    pub fn events(&self, target: impl Into<Ref>) -> Vec<Event> {
        let target = target.into();
        let namespace = target.namespace.as_ref().unwrap_or(&self.namespace);
        let scope = if self.resource(target.kind).namespaced { format!("/namespaces/{namespace}") } else { "".into() };
        let selector = format!("involvedObject.kind={},involvedObject.name={}", target.kind.kind, target.name);
        let list = self.request("GET", &format!("/api/v1{scope}/events?fieldSelector={selector}"), &[], "").ok();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let event = |event: &Value| Event {
            warning: event["type"] == "Warning",
            reason: text(&event["reason"]),
            message: text(&event["message"]),
            count: event["series"]["count"].as_u64().or(event["count"].as_u64()).unwrap_or(1),
        };
        list["items"].as_array().into_iter().flatten().map(event).collect()
    }

    #[track_caller]
    pub fn wait_for_event(&self, target: impl Into<Ref>, good: impl Fn(&Event) -> bool) -> Event {
        self.wait_for_such_event(target.into(), "an event", good)
    }

    /// Waits for a Warning whose message contains `text`.
    #[track_caller]
    pub fn wait_for_warning(&self, target: impl Into<Ref>, text: &str) -> Event {
        let text = self.expand(text);
        let good = |event: &Event| event.warning && event.message.contains(&text);
        self.wait_for_such_event(target.into(), &format!("a Warning with {text:?}"), good)
    }

    #[track_caller]
    fn wait_for_such_event(&self, target: Ref, what: &str, good: impl Fn(&Event) -> bool) -> Event {
        let any_good = |events: &Vec<Event>| events.iter().any(&good);
        let events = self.eventually(&format!("{what} on {target}"), || self.events(&target), any_good);
        events.into_iter().find(good).unwrap()
    }
}
