//! A controller as a ConfigMap: one key a file.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use wasmcontroller_core::{text, yaml};

use crate::{Error, RULE_FILE, Source, file::Blob, source::Files};

/// The label, with the value "true", that makes a ConfigMap a rule.
pub const RULE_LABEL: &str = "wasmcontroller.dev/rule";

pub fn read(origin: String, config_map: &Value) -> Source {
    let prefix = format!("{origin}, ");
    let entries = |field: &'static str| {
        config_map[field].as_object().into_iter().flatten().map(move |(name, content)| (field, name, content))
    };
    let by_name = entries("data").chain(entries("binaryData")).map(|(field, name, content)| {
        let bytes = match (field, content.as_str()) {
            (_, None) => Err("the value must be a file's text; write `|` after the key"),
            ("data", Some(content)) => Ok(content.as_bytes().to_vec()),
            // The API server, too, skips the line breaks that `base64` writes.
            (_, Some(content)) => BASE64_STANDARD
                .decode(content.replace(['\r', '\n'], ""))
                .map_err(|_| "a value under `binaryData` must be base64"),
        };
        (name.clone(), bytes.map(Blob::new).map_err(|cause| Error::invalid(format!("{prefix}{name}"), cause)))
    });
    let by_name = by_name.collect();
    let default_name = config_map["metadata"]["name"].as_str().unwrap_or_default().to_owned();
    Source(Arc::new(Files { origin, prefix, default_name, by_name, own_module: None }))
}

/// Finds the one rule in a manifest, which may hold other objects too.
pub fn read_manifest(file: &str, bytes: &[u8]) -> Result<Source, Error> {
    let objects = yaml::objects(file, bytes).map_err(|error| match yaml::read_one(file, bytes) {
        Ok(document) if document.value.get("parent").is_some() => {
            Error::invalid(file, format!("a rule must be named {RULE_FILE}, in its controller's folder"))
        }
        _ => error.into(),
    })?;
    let labelled = |object: &Value| object["metadata"]["labels"][RULE_LABEL] == "true";
    let mut rules = objects.iter().filter(|object| {
        let object = &object.value;
        object["kind"] == "ConfigMap" && (labelled(object) || object["data"].get(RULE_FILE).is_some())
    });
    match (rules.next(), rules.next()) {
        (Some(rule), None) if labelled(&rule.value) => Ok(read(file.to_owned(), &rule.value)),
        (Some(rule), None) => {
            let message = format!("the host would not see this ConfigMap: give it the label {RULE_LABEL}: \"true\"");
            Err(rule.error_at("/metadata/labels", message).into())
        }
        (_, Some(second)) => {
            let name = text::clip(second.value["metadata"]["name"].as_str().unwrap_or_default(), 253);
            Err(second.error_at("", format!("ConfigMap {name} is a second rule; give a file with only one")).into())
        }
        (None, None) if objects.is_empty() => Err(Error::invalid(file, "the file has no objects")),
        (None, None) => {
            let kinds: Vec<_> = objects.iter().map(|object| object.value["kind"].to_string()).collect();
            let kinds = text::first_few(&kinds, ", ");
            Err(Error::invalid(file, format!("there is no ConfigMap with a {RULE_FILE}; the file's kinds are {kinds}")))
        }
    }
}
