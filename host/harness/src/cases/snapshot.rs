//! All that the rule has written, as it sent it. That is the same whatever the server adds.

use std::{collections::BTreeMap, fs, path::Path};

use serde_json::{Value, json};
use wasmcontroller_core::{
    json,
    k8s::{kind::Address, object::Object},
    marks,
    rule::resolved::ResolvedRule,
    sync::{action::Verb, driver::Report},
    yaml::{self, SourceError},
};

use crate::{World, diff, input};

#[derive(Default)]
pub struct Written(BTreeMap<Address, Sent>);

/// The last applies to one object.
#[derive(Default)]
struct Sent {
    uid: String,
    main: Option<Value>,
    status: Option<Value>,
}

impl Written {
    pub fn note(&mut self, report: &Report) {
        let observed = &report.observed;
        for action in &report.writes {
            let is_parent = action.address == observed.parent.address;
            let Some(object) = observed.objects.get(&action.address).or(is_parent.then_some(&observed.parent)) else {
                continue;
            };
            let sent = self.0.entry(action.address.clone()).or_default();
            if sent.uid != object.meta.uid {
                *sent = Sent { uid: object.meta.uid.clone(), ..Sent::default() };
            }
            match &action.verb {
                Verb::Create { body } | Verb::Update { body, .. } | Verb::Patch { body, .. } => {
                    sent.main = Some(body.clone())
                }
                Verb::Status { body, .. } => sent.status = Some(body.clone()),
                _ => {}
            }
        }
    }

    /// What was sent to the objects that still exist, without the host's marks or anything that differs by run.
    pub async fn snapshot(&self, rule: &ResolvedRule, world: &dyn World) -> Result<String, String> {
        let mut documents = Vec::new();
        for (address, sent) in self.0.iter().filter(|(_, sent)| sent.main.is_some() || sent.status.is_some()) {
            let stored = world.get(address).await?.filter(|stored| stored.meta.uid == sent.uid);
            let Some(stored) = stored.filter(|stored| stored.annotation(marks::MEMBERS_ANNOTATION).is_none()) else {
                continue;
            };
            let mut object = sent.main.clone().unwrap_or_default();
            sent.status.iter().for_each(|status| json::merge(&mut object, status));
            drop_marks(&mut object);
            order_conditions(rule, &stored, &mut object);
            documents.push(yaml::write(&object));
        }
        let uids = self.0.values().map(|sent| &sent.uid);
        Ok(uids.fold(documents.join("---\n"), |text, uid| text.replace(&format!("\"{uid}\""), uid).replace(uid, "UID")))
    }
}

fn drop_marks(object: &mut Value) {
    input::drop_server_metadata(object);
    let annotations =
        json!({marks::PARENT_ANNOTATION: null, marks::HASH_ANNOTATION: null, marks::FINALIZING_ANNOTATION: null});
    json::merge(
        &mut object["metadata"],
        &json!({"labels": {marks::MANAGED_BY_LABEL: null}, "annotations": annotations}),
    );
    if let Value::Object(metadata) = &mut object["metadata"] {
        if let Some(Value::Array(owners)) = metadata.get_mut("ownerReferences") {
            owners.retain(|owner| owner["controller"] != true);
        }
        metadata.retain(|_, value| *value != json!({}) && *value != json!([]));
    }
}

/// Where conditions are an atomic list, other writers' are sent along with ours.
fn order_conditions(rule: &ResolvedRule, stored: &Object, object: &mut Value) {
    let foreign = stored.annotation(&marks::foreign_conditions_annotation(&rule.name)).unwrap_or_default();
    if let Some(Value::Array(conditions)) = object.pointer_mut("/status/conditions") {
        conditions.retain(|condition| foreign.split(',').all(|name| condition["type"] != name));
        conditions.sort_by_key(|condition| condition["type"].to_string());
    }
}

/// How `actual` differs from the file, if it does. The file's layout and comments make no difference.
pub fn compare(path: &Path, actual: &str) -> Option<String> {
    let file = path.display().to_string();
    if !path.exists() {
        return Some(format!("there is no {file}; `--update` writes it"));
    }
    let tidy = |bytes: &[u8]| -> Result<String, SourceError> {
        Ok(yaml::read(&file, bytes)?
            .iter()
            .map(|document| yaml::write(&document.value))
            .collect::<Vec<_>>()
            .join("---\n"))
    };
    match (input::read_file(path).and_then(|bytes| tidy(&bytes)), tidy(actual.as_bytes())) {
        (Ok(expected), Ok(actual)) if expected == actual => None,
        (Ok(expected), Ok(actual)) => {
            Some(format!("{file} differs (- expected, + actual); `--update` rewrites it\n{}", diff(&expected, &actual)))
        }
        (Err(error), _) | (_, Err(error)) => Some(error.to_string()),
    }
}

pub fn write(path: &Path, actual: &str) -> Result<(), String> {
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, actual));
    written.map_err(|error| input::file_error(path, error).to_string())
}
