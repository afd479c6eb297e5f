//! One returned child: where it may be, and what of it is the hook's to set.

use std::{borrow::Cow, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    digest,
    json::{self, JsonMap},
    k8s::{
        kind::{Address, Kind},
        object::{Object, StringMap},
        path,
        selector::Labels,
    },
    marks,
    rule::{ChildRule, Deletion, Update, resolved::ResolvedRule},
    sync::observed::Observed,
    text, yaml,
};

/// The address, which is put back when the child is sent, and what only the server sets.
const NOT_CONTENT: [&str; 10] = [
    "name",
    "namespace",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Child {
    pub address: Address,
    /// It was returned exactly as observed, so it stays as it is.
    pub keep: bool,
    /// What the child is created with, without its address or the host's marks.
    pub content: JsonMap,
    /// The paths in `content` that are left alone after creation.
    pub set_once: Vec<String>,
    /// Of the content outside `set_once`.
    pub hash: String,
    pub settings: ChildSettings,
}

/// A child's own annotations laid over its kind's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChildSettings {
    pub wave: i32,
    pub update: Update,
    pub deletion: Deletion,
}

impl ChildSettings {
    fn read(kind: &Kind, spec: &ChildRule, annotations: &StringMap) -> Result<Self, String> {
        fn choice<T: DeserializeOwned>(annotations: &StringMap, key: &str) -> Result<Option<T>, String> {
            let parse = |value| serde_json::from_value(json!(value));
            let explain =
                |error: serde_json::Error| format!("the annotation {key}: {}", yaml::explain(&error.to_string()));
            annotations.get(key).map(parse).transpose().map_err(explain)
        }
        let wave = annotations.get(marks::WAVE_ANNOTATION).map_or(Ok(0), |wave| wave.parse());
        let default_deletion = if kind.contains_other_objects() { Deletion::Never } else { Deletion::WithParent };
        Ok(Self {
            wave: wave.map_err(|_| format!("the annotation {} must be a whole number", marks::WAVE_ANNOTATION))?,
            update: choice(annotations, marks::UPDATE_ANNOTATION)?.unwrap_or(spec.update),
            deletion: choice(annotations, marks::DELETION_ANNOTATION)?.or(spec.deletion).unwrap_or(default_deletion),
        })
    }

    /// Whether a change deletes the child and makes it again. One that is never to be deleted is changed in place.
    pub(crate) fn replaces(self) -> bool {
        self.update.recreates() && self.deletion != Deletion::Never
    }

    /// A child whose annotations someone has made unreadable is never deleted on a guess.
    pub fn of(rule: &ResolvedRule, child: &Object) -> Self {
        let kind = &child.address.kind;
        let settings = rule.child_rule(kind).and_then(|spec| Self::read(kind, spec, &child.meta.annotations).ok());
        settings.unwrap_or(Self { wave: 0, update: Update::InPlace, deletion: Deletion::Never })
    }
}

impl Child {
    /// The content that is kept up to date.
    pub fn steady_content(&self) -> Cow<'_, JsonMap> {
        let mut content = Cow::Borrowed(&self.content);
        self.set_once.iter().for_each(|field| path::remove(field, content.to_mut()));
        content
    }
}

/// Gives nothing for a child whose kind is declared and not served.
pub fn check(rule: &ResolvedRule, observed: &Observed, mut object: JsonMap) -> Result<Option<Child>, String> {
    let Some((kind, spec)) = declared_kind(rule, &object)? else { return Ok(None) };
    let address = address(rule, &observed.parent.address, kind, spec, &object)?;
    let named = |cause: String| format!("{address}: {cause}");

    let mut metadata = json::into_map(object.remove("metadata").unwrap_or_default());
    metadata.remove("managedFields");
    let keep = metadata.contains_key("uid")
        && observed.objects.get(&address).is_some_and(|stored| {
            let mut stored = json::into_map(stored.value());
            stored.remove("metadata").is_some_and(|own| own.as_object() == Some(&metadata)) && stored == object
        });

    json::drop_nulls(&mut metadata);
    let annotations = clean_metadata(kind, &observed.parent, &mut metadata).map_err(named)?;
    json::drop_nulls(&mut object);
    object.retain(|key, _| !["apiVersion", "kind", "status"].contains(&key.as_str()));
    if !metadata.is_empty() {
        object.insert("metadata".into(), Value::Object(metadata));
    }

    let mut set_once = spec.set_once.clone();
    match kind.group_kind() {
        ("", "Secret") => {
            fold_string_data(&mut object).map_err(named)?;
            set_once = set_once.iter().map(|field| field.replacen("stringData", "data", 1)).collect();
        }
        // The aggregation controller fills these in, and applying them would empty them again.
        ("rbac.authorization.k8s.io", "ClusterRole") if object.contains_key("aggregationRule") => {
            object.remove("rules");
        }
        _ => {}
    }

    let settings = ChildSettings::read(kind, spec, &annotations).map_err(named)?;
    let mut child = Child { address, keep, content: object, set_once, hash: String::new(), settings };
    child.hash = digest::hash_annotation(child.steady_content().into_owned().into());
    Ok(Some(child))
}

fn declared_kind<'a>(
    rule: &'a ResolvedRule,
    object: &JsonMap,
) -> Result<Option<(&'a Arc<Kind>, &'a ChildRule)>, String> {
    let field = |key| object.get(key).and_then(Value::as_str).ok_or_else(|| format!("it has no {key}"));
    let (api_version, name) = (field("apiVersion")?, field("kind")?);
    if let Some(found) = rule.child_kinds().find(|(kind, _)| kind.api_version == api_version && kind.kind == name) {
        return Ok(Some(found));
    }
    let mut unserved = rule.children.iter().filter(|child| child.kind.is_none()).map(|child| &child.spec);
    if unserved.any(|spec| spec.api_version == api_version && spec.kind.as_deref().is_none_or(|kind| kind == name)) {
        return Ok(None);
    }
    Err(match rule.child_kinds().find(|(kind, _)| kind.kind == name) {
        Some((declared, _)) => format!("{name}.{api_version} is not declared: the rule's `children` have {declared}"),
        None => format!("{name}.{api_version} is not declared: add it to the rule's `children`"),
    })
}

fn address(
    rule: &ResolvedRule,
    parent: &Address,
    kind: &Arc<Kind>,
    spec: &ChildRule,
    object: &JsonMap,
) -> Result<Address, String> {
    let metadata = object.get("metadata").unwrap_or(&Value::Null);
    let name = match &metadata["name"] {
        Value::String(name) if text::is_object_name(name) => name,
        Value::Null if metadata["generateName"].is_string() => {
            return Err(format!(
                "this {} has generateName, but a child needs a metadata.name that is the same in every sync",
                kind.kind
            ));
        }
        Value::Null => return Err(format!("this {} has no metadata.name", kind.kind)),
        other => return Err(format!("{other} cannot be the name of a {}", kind.kind)),
    };
    let namespace = match &metadata["namespace"] {
        own if !kind.namespaced || own.is_null() || own == "" => parent.namespace.as_deref(),
        Value::String(namespace) if text::is_dns_label(namespace) => Some(namespace.as_str()),
        other => return Err(format!("{} {name}: {other} cannot be a namespace", kind.kind)),
    };
    let address = Address::new(kind, namespace, name);

    let host = Some(rule.host_namespace.as_str());
    let is_host_namespace = kind.group_kind() == ("", "Namespace") && *name == rule.host_namespace;
    let is_parent = kind.group_kind() == parent.kind.group_kind()
        && (&address.namespace, name) == (&parent.namespace, &parent.name);
    let cause = if kind.namespaced && address.namespace.is_none() {
        "needs a metadata.namespace, as its parent has none"
    } else if parent.namespace.is_some() && address.namespace != parent.namespace && !spec.any_namespace {
        "is outside its parent's namespace, which needs `anyNamespace: true` on its kind"
    } else if is_host_namespace || (address.namespace.as_deref() == host && parent.namespace.as_deref() != host) {
        "is in the host's namespace, where only a parent that lives there may have children"
    } else if is_parent {
        "is the parent itself; use `patch` to change it"
    } else {
        return Ok(address);
    };
    Err(format!("{address} {cause}"))
}

/// Leaves only what the hook may set, and returns the annotations.
fn clean_metadata(kind: &Kind, parent: &Object, metadata: &mut JsonMap) -> Result<StringMap, String> {
    metadata.retain(|key, _| !NOT_CONTENT.contains(&key.as_str()));
    let mut labels = take_texts(metadata, "labels")?;
    let mut annotations = take_texts(metadata, "annotations")?;
    if marks::is_rule_or_status(kind, &(&labels).into()) {
        return Err("no child may be a rule, or a rule's status".into());
    }
    // A hook that copies an observed object copies these too.
    labels.remove(marks::MANAGED_BY_LABEL);
    for mark in
        [marks::PARENT_ANNOTATION, marks::HASH_ANNOTATION, marks::FINALIZING_ANNOTATION, marks::MEMBERS_ANNOTATION]
    {
        annotations.remove(mark);
    }
    let mut owners = match metadata.remove("ownerReferences") {
        Some(Value::Array(owners)) => owners,
        Some(_) => return Err("metadata.ownerReferences must be a list".into()),
        None => Vec::new(),
    };
    owners.retain(|owner| owner["uid"] != parent.meta.uid.as_str());
    if owners.iter().any(|owner| owner["controller"] == true) {
        return Err("metadata.ownerReferences names another controller".into());
    }
    let packed = StringMap::from(&annotations);
    for (key, texts) in [("labels", labels), ("annotations", annotations)] {
        metadata.extend((!texts.is_empty()).then(|| (key.to_owned(), texts.into_iter().collect())));
    }
    metadata.extend((!owners.is_empty()).then(|| ("ownerReferences".to_owned(), owners.into())));
    Ok(packed)
}

/// Removes a map of text from `object`. The error never quotes a value, which may be secret.
pub(super) fn take_texts(object: &mut JsonMap, key: &str) -> Result<Labels, String> {
    match object.remove(key) {
        None => Ok(Labels::new()),
        Some(Value::Object(map)) => map
            .into_iter()
            .map(|(name, value)| match value {
                Value::String(text) => Ok((name, text)),
                _ => Err(format!("{key}.{name} must be a string")),
            })
            .collect(),
        Some(_) => Err(format!("{key} must be a map of strings")),
    }
}

/// The server would turn `stringData` into `data` that nobody owns, which no later apply could remove.
pub fn fold_string_data(secret: &mut JsonMap) -> Result<(), String> {
    let mut data = take_texts(secret, "data")?;
    for (key, encoded) in &mut data {
        // The server accepts line breaks, and stores the value without them.
        encoded.retain(|character| character != '\n' && character != '\r');
        BASE64_STANDARD
            .decode(&encoded)
            .map_err(|_| format!("data.{key} is not base64; plain text goes in stringData"))?;
    }
    data.extend(take_texts(secret, "stringData")?.into_iter().map(|(key, text)| (key, BASE64_STANDARD.encode(text))));
    if !data.is_empty() {
        secret.insert("data".into(), json!(data));
    }
    Ok(())
}
