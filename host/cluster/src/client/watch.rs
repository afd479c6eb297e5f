//! Reads the events of a watch, each of which is a line of JSON.
//!
//! Most events only repeat the reply to one of the host's own writes. So an event is first read just far enough to tell
//! which version of which object it has.

use std::{borrow::Cow, io};

use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::io::{AsyncBufRead, AsyncBufReadExt};

pub(crate) struct WatchStream<R> {
    body: R,
    line: String,
}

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

#[derive(Deserialize)]
struct OnlyMetadata<'a> {
    #[serde(default, borrow)]
    metadata: Metadata<'a>,
}

impl<R: AsyncBufRead + Unpin> WatchStream<R> {
    pub fn new(body: R) -> Self {
        Self { body, line: String::new() }
    }

    /// `None` at the end. After an error, events may have been missed.
    pub async fn next(&mut self) -> io::Result<Option<WatchEvent<'_>>> {
        self.line.clear();
        // A proxy may send empty lines to keep the connection open.
        while self.line.trim_ascii().is_empty() {
            self.line.clear();
            match self.body.read_line(&mut self.line).await {
                Ok(0) => return Ok(None),
                Ok(_) => {}
                // A proxy may also close the connection without HTTP's mark of the end.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
                Err(error) => return Err(error),
            }
        }
        match WatchEvent::parse(&self.line) {
            Ok(event) => Ok(Some(event)),
            Err(cut_short) if cut_short.is_eof() && !self.line.ends_with('\n') => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

impl<'a> Metadata<'a> {
    pub fn of(object: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str(object).map(|OnlyMetadata { metadata }| metadata)
    }
}

impl<'a> WatchEvent<'a> {
    fn parse(line: &'a str) -> serde_json::Result<Self> {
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
    use tokio_util::io::StreamReader;

    use super::*;

    /// The names in the events of a body that has `text` and then `error`, and whether it ends without an error.
    async fn read(text: &str, error: Option<io::ErrorKind>) -> (Vec<String>, bool) {
        let chunks = [Ok(text.as_bytes())].into_iter().chain(error.map(|kind| Err(io::Error::from(kind))));
        let mut stream = WatchStream::new(StreamReader::new(futures::stream::iter(chunks)));
        let mut names = Vec::new();
        loop {
            match stream.next().await {
                Ok(Some(event)) => names.push(event.metadata.name.into_owned()),
                ending => return (names, ending.is_ok()),
            }
        }
    }

    #[tokio::test]
    async fn only_a_lost_connection_or_a_line_that_is_no_event_is_an_error() {
        let event = r#"{"type":"ADDED","object":{"metadata":{"name":"a"}}}"#;
        let cases = [
            (format!("\n{event}\r\n\n{event}"), None, 2, true),
            (format!("{event}\n{}", &event[..20]), None, 1, true),
            (format!("{event}\n"), Some(io::ErrorKind::UnexpectedEof), 1, true),
            (format!("{event}\n"), Some(io::ErrorKind::ConnectionReset), 1, false),
            (format!("{event}\n{}\n{event}\n", &event[..8]), None, 1, false),
            (format!("<html>\n{event}\n"), None, 0, false),
        ];
        for (text, error, events, ends_well) in cases {
            assert_eq!(read(&text, error).await, (vec!["a".to_owned(); events], ends_well), "{text:?} {error:?}");
        }
    }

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
