//! What a write would leave, worked out without the server. A dry run cannot build on an earlier dry run.

use std::sync::Arc;

use serde_json::{Value, json};
use wasmcontroller_core::{
    json::{self, Comparison, JsonMap},
    k8s::{
        kind::Kind,
        managed_fields::{FieldSet, Takeover},
        object::{Object, Part},
    },
    marks,
    sync::action::{Action, Verb},
};

/// An object taken apart: its body, and the `fieldsV1` of the rule's two applies.
pub struct Draft {
    pub value: Value,
    pub main: Value,
    pub status: Value,
}

impl Draft {
    pub fn of(object: &Object, manager: &str) -> Self {
        let fields = |part| json!(object.applied_fields(manager, part));
        Self { value: object.value(), main: fields(Part::Main), status: fields(Part::Status) }
    }

    pub fn finish(mut self, kind: &Arc<Kind>, manager: &str) -> serde_json::Result<Arc<Object>> {
        let parts = [("", self.main), ("status", self.status)].into_iter();
        let entries = parts.filter(|(_, fields)| *fields != json!({})).map(|(subresource, fields)| {
            json!({"manager": manager, "operation": "Apply", "subresource": subresource, "fieldsV1": fields})
        });
        self.value["metadata"]["managedFields"] = entries.collect();
        Object::from_value(kind, &self.value).map(Arc::new)
    }

    /// Gives nothing if the action leaves no object.
    pub fn after(action: &Action, stored: Option<&Object>, manager: &str) -> Option<Self> {
        let (kind, existing) = (&action.address.kind, stored.map(|stored| Self::of(stored, manager)));
        let mut draft = match &action.verb {
            Verb::Create { body } => return Some(Self::created(body)),
            Verb::Delete { .. } | Verb::Replace { .. } => return None,
            _ => existing?,
        };
        match &action.verb {
            Verb::Update { body, .. } | Verb::Patch { body, .. } => draft.apply(kind, body),
            Verb::Status { body, .. } => {
                apply(kind, &mut draft.value, &draft.status, &json!({"status": body["status"]}));
                json::drop_nulls(draft.value.as_object_mut()?);
                draft.status = fields_of(&json!({"status": body["status"]}));
            }
            Verb::PatchMetadata { patch, .. } => json::merge(&mut draft.value, patch),
            Verb::Claim { patch, takeover } => {
                json::merge(&mut draft.value, patch);
                draft.take_over(takeover.as_ref());
            }
            _ => {}
        }
        Some(draft)
    }

    fn created(body: &Value) -> Self {
        let mut value = body.clone();
        let uid = format!("{:08x}-0000-4000-8000-{:012x}", rand::random::<u32>(), rand::random::<u32>());
        let created = format!("{:.0}", jiff::Timestamp::now());
        let metadata = json!({"uid": uid, "resourceVersion": "1", "generation": 1, "creationTimestamp": created});
        json::merge(&mut value["metadata"], &metadata);
        Self { value, main: fields_of(body), status: json!({}) }
    }

    pub fn apply(&mut self, kind: &Kind, body: &Value) {
        let before = self.value.clone();
        apply(kind, &mut self.value, &self.main, body);
        self.main = fields_of(body);
        if let Some(generation) = before["metadata"]["generation"].as_i64()
            && before["spec"] != self.value["spec"]
        {
            self.value["metadata"]["generation"] = generation.saturating_add(1).into();
        }
    }

    fn take_over(&mut self, takeover: Option<&Takeover>) {
        let Some(takeover) = takeover else { return };
        json::merge(&mut self.main, &fields_of(&json!({"metadata": {"labels": {marks::MANAGED_BY_LABEL: ""}}})));
        if let Takeover::Only(fields) = takeover {
            json::merge(&mut self.main, &json!(fields));
        }
    }
}

fn fields_of(body: &Value) -> Value {
    let mut content = json::into_map(body.clone());
    content.retain(|key, value| key != "apiVersion" && key != "kind" && !value.is_null());
    if let Some(Value::Object(metadata)) = content.get_mut("metadata") {
        metadata.retain(|key, _| !["name", "namespace", "uid", "resourceVersion"].contains(&key.as_str()));
    }
    json!(FieldSet::of(&content))
}

/// A server-side apply of `sent` by the owner of `fields`. Its entry is all that says which lists have keys.
pub fn apply(kind: &Kind, stored: &mut Value, fields: &Value, sent: &Value) {
    let keyed = fields.as_object().into_iter().flatten().filter_map(|(key, inner)| {
        let identity = key.strip_prefix("k:").or_else(|| key.strip_prefix("v:"))?;
        Some((serde_json::from_str::<Value>(identity).ok()?, inner))
    });
    let keyed: Vec<(Value, &Value)> = keyed.collect();
    match (&mut *stored, sent) {
        (Value::Object(map), Value::Object(sent)) => {
            remove_dropped(kind, map, fields, sent);
            for (key, value) in sent {
                apply(kind, map.entry(key).or_insert(Value::Null), &fields[format!("f:{key}")], value);
            }
        }
        (Value::Array(items), Value::Array(sent)) if !keyed.is_empty() => {
            let entry_of = |item: &Value| keyed.iter().position(|(identity, _)| may_be(identity, item));
            let ours = sent.iter().map(|item| {
                let entry = entry_of(item);
                let old = items.iter().find(|old| entry.is_some() && entry_of(old) == entry);
                let mut merged = old.cloned().unwrap_or_default();
                apply(kind, &mut merged, entry.map_or(&Value::Null, |entry| keyed[entry].1), item);
                merged
            });
            let is_sent = |old: &Value| {
                sent.iter().any(|item| {
                    item == old
                        || ["name", "type", "uid"].iter().any(|key| old[key].is_string() && item[key] == old[key])
                })
            };
            let theirs = items.iter().filter(|old| entry_of(old).is_none() && !is_sent(old)).cloned();
            *items = ours.chain(theirs).collect();
        }
        (stored, _) if stored.is_string() && is_respelled(kind, sent, stored) => {}
        (stored, _) => *stored = sent.clone(),
    }
}

/// `1000m` is stored as `1`. Two plain numbers, such as the versions `1.1` and `1.10`, are no quantities.
fn is_respelled(kind: &Kind, sent: &Value, stored: &Value) -> bool {
    let is_plain = |value: &Value| value.as_str().is_some_and(|text| text.parse::<f64>().is_ok());
    let comparison = Comparison { normalised: kind.is_built_in(), allow_extra: false };
    !(is_plain(sent) && is_plain(stored)) && comparison.difference(sent, stored).is_none()
}

fn remove_dropped(kind: &Kind, stored: &mut JsonMap, fields: &Value, sent: &JsonMap) {
    for (key, inner) in fields.as_object().into_iter().flatten() {
        let Some(key) = key.strip_prefix("f:").filter(|key| !sent.contains_key(*key)) else { continue };
        let has_parts = inner.as_object().is_some_and(|inner| inner.keys().any(|key| key != "."));
        if let Some(value) = stored.get_mut(key).filter(|_| has_parts) {
            let nothing = if value.is_array() { json!([]) } else { json!({}) };
            apply(kind, value, inner, &nothing);
            if *value != nothing {
                continue;
            }
        }
        stored.remove(key);
    }
}

/// A key that the server defaults, such as a port's protocol, may be missing from the item.
fn may_be(identity: &Value, item: &Value) -> bool {
    match identity {
        Value::Object(keys) => keys.iter().all(|(key, value)| item.get(key).is_none_or(|own| own == value)),
        value => value == item,
    }
}

/// The RFC 7386 patch that turns `from` into `to`.
pub fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (from, to) else { return to.clone() };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter(|(key, value)| from[key] != **value);
    Value::Object(removed.chain(changed.map(|(key, value)| (key.clone(), merge_patch(&from[key], value)))).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_apply_removes_what_it_dropped_and_keeps_defaults_and_what_others_added() {
        let fields = json!({"f:old": {"f:ours": {}}, "f:gone": {"f:ours": {}}, "f:containers": {
            r#"k:{"name":"app"}"#: {".": {}, "f:name": {}, "f:image": {}, "f:cpu": {}, "f:args": {}},
            r#"k:{"name":"dropped"}"#: {".": {}, "f:name": {}},
        }});
        let mut stored = json!({"old": {"ours": 1, "theirs": 2}, "gone": {"ours": 1}, "containers": [
            {"name": "app", "image": "1.1", "cpu": "1", "args": ["a"], "imagePullPolicy": "Always"},
            {"name": "dropped"},
            {"name": "sidecar"},
        ]});
        let sent = json!({"containers": [{"name": "app", "image": "1.10", "cpu": "1000m"}, {"name": "new"}]});
        apply(&Kind::config_map(), &mut stored, &fields, &sent);
        let expected = json!({"old": {"theirs": 2}, "containers": [
            {"name": "app", "image": "1.10", "cpu": "1", "imagePullPolicy": "Always"},
            {"name": "new"},
            {"name": "sidecar"},
        ]});
        assert_eq!(stored, expected);
    }

    #[test]
    fn a_merge_patch_has_only_what_differs() {
        let (from, to) = (json!({"a": {"b": 1, "c": 2}, "d": [1], "e": 0}), json!({"a": {"b": 1}, "d": [2], "e": 0}));
        assert_eq!(merge_patch(&from, &to), json!({"a": {"c": null}, "d": [2]}));
    }
}
