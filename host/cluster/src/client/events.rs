//! Publishes Kubernetes events. A failure to publish one is logged, and never fails a sync.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{self, Recorder, Reporter};
use wasmcontroller_core::{
    hook::response::{Event, EventType},
    k8s::object::Object,
    text,
};

use crate::client::Api;

/// The API server refuses an event with a longer reason or message.
const MAX_REASON_BYTES: usize = 128;
const MAX_MESSAGE_BYTES: usize = 1024;

pub async fn publish(api: &Api, rule: &str, subject: &Object, event: &Event) {
    let reference = ObjectReference {
        api_version: Some(subject.address.kind.api_version.clone()),
        kind: Some(subject.address.kind.kind.clone()),
        namespace: subject.address.namespace.clone(),
        name: Some(subject.address.name.clone()),
        uid: Some(subject.meta.uid.clone()),
        ..ObjectReference::default()
    };
    let event = events::Event {
        type_: if event.r#type == EventType::Warning { events::EventType::Warning } else { events::EventType::Normal },
        reason: text::clip(&text::one_line(&event.reason), MAX_REASON_BYTES),
        note: Some(text::clip(&text::one_line(&event.message), MAX_MESSAGE_BYTES)),
        action: "Sync".into(),
        secondary: None,
    };
    // Each event gets a new recorder. One that is reused counts an event with the same reason as a repeat of the
    // earlier one, and the new message would never be shown.
    let reporter = Reporter { controller: format!("wasmcontroller.dev/{rule}"), instance: Some(rule.to_owned()) };
    let recorder = Recorder::new(api.client.clone(), reporter);
    if let Err(error) = api.while_leading(recorder.publish(&event, &reference)).await {
        tracing::warn!(rule, "could not record an event: {}", text::one_line(&error.to_string()));
    }
}
