//! Reads the events of a watch, each of which is a line of JSON.
//!
//! Most events only repeat the reply to one of the host's own writes. So an event is first read just far enough to tell
//! which version of which object it has.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

pub(crate) struct WatchEvent<'a> {
    pub r#type: EventType,
    pub metadata: Metadata<'a>,
    line: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum EventType {
    Added,
    Modified,
    Deleted,
    /// Its object has only a resourceVersion.
    Bookmark,
    /// Its object is a `Status`.
    Error,
}

/// A field that the object lacks is empty.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata<'a> {
    #[serde(borrow)]
    pub namespace: Cow<'a, str>,
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    #[serde(borrow)]
    pub uid: Cow<'a, str>,
    #[serde(borrow)]
    pub resource_version: Cow<'a, str>,
}

#[derive(Deserialize)]
struct Line<T> {
    r#type: EventType,
    object: T,
}

impl<'a> WatchEvent<'a> {
    pub fn parse(line: &'a str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct OnlyMetadata<'a> {
            #[serde(default, borrow)]
            metadata: Metadata<'a>,
        }
        let Line { r#type, object: OnlyMetadata { metadata } } = serde_json::from_str(line)?;
        Ok(Self { r#type, metadata, line })
    }

    /// The JSON of the whole object.
    pub fn object(&self) -> &'a str {
        let line: Line<&RawValue> = serde_json::from_str(self.line).expect("the line has been parsed before");
        line.object.get()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_has_its_objects_metadata_and_text() {
        let object = r#"{"metadata":{"name":"\u0061","uid":"u","resourceVersion":"7"},"spec":{"name":"b"}}"#;
        let line = format!("{{\"object\":{object},\"type\":\"MODIFIED\"}}\n");
        let event = WatchEvent::parse(&line).unwrap();
        let Metadata { namespace, name, uid, resource_version } = &event.metadata;
        assert_eq!([namespace, name, uid, resource_version], ["", "a", "u", "7"]);
        assert_eq!((event.r#type, event.object()), (EventType::Modified, object));
    }

    #[test]
    fn an_object_too_deep_to_parse_whole_still_makes_an_event() {
        let object = format!(r#"{{"metadata":{{"name":"a"}},"spec":{}{}}}"#, "[".repeat(5000), "]".repeat(5000));
        let line = format!(r#"{{"type":"ADDED","object":{object}}}"#);
        assert_eq!(WatchEvent::parse(&line).unwrap().object(), object);
    }
}
