//! Making an earlier manager's fields ours, so that a later apply can remove them.

use serde_json::{Value, json};

use super::{FieldSet, is_leaf};
use crate::{
    json::{self, JsonMap},
    k8s::object::Part,
    marks,
};

/// These keep what they set, such as a claim's volume or a Pod's node.
const SYSTEM_MANAGERS: [&str; 4] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet"];

#[derive(Clone, Debug, PartialEq)]
pub enum Takeover {
    /// For an adopted object: all but its finalizers and owners.
    Everything,
    /// For a child restored from a backup, whose restorer also owns what the server once filled in.
    Only(FieldSet),
    /// For an inherited child: all that this manager has.
    From(&'static str),
    /// For the parent of one: what this manager has of these parts.
    OfParent(&'static str, Vec<Part>),
}

/// An object's managedFields with the chosen fields moved into the apply entry of `manager`.
pub fn take_over(entries: &[Value], takeover: &Takeover, manager: &str, api_version: &str) -> Vec<Value> {
    if let Takeover::OfParent(predecessor, parts) = takeover {
        return hand_over(entries, predecessor, parts, manager, api_version);
    }
    // The server drops an empty entry, and the entry is what proves that the object is ours.
    let mut taken = json!({"f:metadata": {"f:labels": {format!("f:{}", marks::MANAGED_BY_LABEL): {}}}});
    let mut kept = Vec::new();
    for entry in entries {
        let name = entry["manager"].as_str().unwrap_or_default();
        let exempt = SYSTEM_MANAGERS.contains(&name) || (name != manager && name.starts_with(marks::MANAGER_PREFIX));
        let is_chosen = match takeover {
            // It may have written an earlier version, whose fields seldom differ.
            Takeover::From(predecessor) => name == *predecessor || name == manager,
            _ => !exempt && entry["apiVersion"] == api_version,
        };
        if !is_chosen || entry.get("subresource").is_some() {
            kept.push(entry.clone());
            continue;
        }
        let fields = json::into_map(entry["fieldsV1"].clone());
        let (ours, theirs) = match takeover {
            _ if name == manager => (fields, JsonMap::new()),
            Takeover::From(_) | Takeover::OfParent(..) => (fields, JsonMap::new()),
            Takeover::Only(wanted) => split(fields, &wanted.0),
            Takeover::Everything => {
                let left = json::into_map(json!({"f:metadata": {"f:finalizers": {}, "f:ownerReferences": {}}}));
                let (theirs, ours) = split(fields, &left);
                (ours, theirs)
            }
        };
        json::merge(&mut taken, &Value::Object(ours));
        if !theirs.is_empty() {
            let mut rest = entry.clone();
            rest["fieldsV1"] = Value::Object(theirs);
            kept.push(rest);
        }
    }
    kept.push(json!({
        "manager": manager, "operation": "Apply", "apiVersion": api_version, "fieldsType": "FieldsV1", "fieldsV1": taken,
    }));
    kept
}

/// We apply a parent's status and patch its metadata, so each part joins the entry that our own writes make.
fn hand_over(entries: &[Value], predecessor: &str, parts: &[Part], manager: &str, api_version: &str) -> Vec<Value> {
    let mut kept = entries.to_vec();
    for part in parts {
        let operation = if *part == Part::Status { "Apply" } else { "Update" };
        let is_chosen = |entry: &mut Value| {
            let is_ours = entry["manager"] == manager && entry["operation"] == operation;
            (is_ours || entry["manager"] == predecessor)
                && entry["subresource"].as_str().unwrap_or_default() == part.subresource()
        };
        let mut fields = json!({});
        kept.extract_if(.., is_chosen).for_each(|entry| json::merge(&mut fields, &entry["fieldsV1"]));
        kept.push(json!({
            "manager": manager, "operation": operation, "subresource": part.subresource(), "apiVersion": api_version,
            "fieldsType": "FieldsV1", "fieldsV1": fields,
        }));
    }
    kept
}

/// The fields under the leaves of `mask`, and the rest.
fn split(fields: JsonMap, mask: &JsonMap) -> (JsonMap, JsonMap) {
    let (mut inside, mut outside) = (JsonMap::new(), JsonMap::new());
    for (key, inner) in fields {
        let inner = json::into_map(inner);
        match mask.get(&key).and_then(Value::as_object) {
            None => outside.extend([(key, Value::Object(inner))]),
            Some(mask) if is_leaf(mask) || is_leaf(&inner) => inside.extend([(key, Value::Object(inner))]),
            Some(mask) => {
                let (within, without) = split(inner, mask);
                for (side, part) in [(&mut inside, within), (&mut outside, without)] {
                    if !is_leaf(&part) {
                        side.insert(key.clone(), Value::Object(part));
                    }
                }
            }
        }
    }
    (inside, outside)
}
