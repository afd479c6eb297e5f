//! Checks one child in a response, and reduces it to the content that the hook may set, from which its hash is made.

use std::{borrow::Cow, sync::Arc};

use serde_json::Value;

use super::{
    ChildSettings, drop_unknown_fields,
    string_maps::{fold_string_data, take_string_map},
};
use crate::{
    digest,
    json::{self, JsonMap},
    k8s::{
        kind::{Address, Kind},
        object::{Object, StringMap},
        path,
    },
    marks,
    rule::{ChildRule, Update, resolved::ResolvedRule},
    sync::observed::Observed,
    text,
};

/// The keys of `metadata` that are not content: the address, which is added again to each write, and what only the API
/// server sets.
const IGNORED_METADATA: [&str; 10] = [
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

/// The annotations that only the host sets on the objects that it makes.
pub(super) const HOST_ANNOTATIONS: [&str; 5] = [
    marks::PARENT_ANNOTATION,
    marks::HASH_ANNOTATION,
    marks::ORIGIN_ANNOTATION,
    marks::FINALIZING_ANNOTATION,
    marks::MEMBERS_ANNOTATION,
];

/// A child that the hook returned, after the check.
#[derive(Clone, Debug, PartialEq)]
pub struct Child {
    pub address: Address,
    /// The hook returned it exactly as it was observed, which means that it stays as it is.
    pub keep: bool,
    content: Content,
    /// The paths in `content` that are not updated after the child is created.
    pub set_once: Vec<String>,
    /// The hash of [`Self::content_without_set_once`]. It is stored on the child, to tell when the hook's output has changed.
    pub hash: String,
    pub settings: ChildSettings,
    /// With `writeStatus`, what goes to the status subresource, as JSON. A kind without one has it in `content`.
    pub status: Option<Box<str>>,
    /// For an imported rule, the first few of the fields that were dropped because the kind lacks them.
    pub(super) dropped_fields: Option<Box<str>>,
}

#[derive(Clone, Debug, PartialEq)]
enum Content {
    Parsed(JsonMap),
    /// In a large response, whose children would take too much memory if all were parsed at once.
    Text(Box<str>),
}

impl Child {
    /// What the child is created with, without its address or the host's marks.
    pub fn content(&self) -> Cow<'_, JsonMap> {
        match &self.content {
            Content::Parsed(content) => Cow::Borrowed(content),
            Content::Text(text) => Cow::Owned(serde_json::from_str(text).expect("the text was written from a map")),
        }
    }

    /// The memory that [`Self::content`] takes, if the child is kept as text. Otherwise it is small.
    pub fn parsed_bytes(&self) -> usize {
        match &self.content {
            Content::Parsed(_) => 0,
            Content::Text(text) => json::Size::of(text).parsed_bytes(),
        }
    }

    /// Frees the parsed content, and returns the size of the text that takes its place.
    pub(crate) fn keep_as_text(&mut self) -> usize {
        let text = match &self.content {
            Content::Text(text) => return text.len(),
            Content::Parsed(content) => serde_json::to_string(content).expect("a JSON map can be written as JSON"),
        };
        let bytes = text.len();
        self.content = Content::Text(text.into());
        bytes
    }

    /// The content without the `set_once` fields. This is the part that the host keeps up to date.
    pub fn content_without_set_once(&self) -> Cow<'_, JsonMap> {
        let mut content = self.content();
        for field in &self.set_once {
            path::remove(field, content.to_mut());
        }
        content
    }
}

/// What becomes of a returned object that does not make the response invalid.
pub enum Checked {
    Child(Box<Child>),
    /// The rule declares its kind, but the cluster does not serve it.
    NotServed,
    /// It is the host's namespace or is in it, and its parent is not. A hook that makes something for every namespace
    /// cannot know which that is, so its other children go ahead.
    InHostNamespace(Address),
}

/// Checks one returned object.
pub fn check(rule: &ResolvedRule, observed: &Observed, mut object: JsonMap) -> Result<Checked, String> {
    let Some((kind, spec)) = declared_kind(rule, &object)? else { return Ok(Checked::NotServed) };
    let parent = &observed.parent;
    let address = parse_address(&parent.address, kind, &object)?;
    check_placement(&parent.address, spec, &address)?;
    if reaches_into_host_namespace(rule, &parent.address, &address) {
        return Ok(Checked::InHostNamespace(address));
    }
    let with_address = |cause: String| format!("{address}: {cause}");

    let mut metadata = json::into_map(object.remove("metadata").unwrap_or_default());
    // Objects are cached without managedFields, so the comparison must leave them out.
    metadata.remove("managedFields");
    let stored = observed.objects.get(&address).map(Arc::as_ref);
    let keep = stored.is_some_and(|stored| is_exact_copy(&metadata, &object, stored));

    let annotations = clean_metadata(kind, parent, stored, &mut metadata).map_err(with_address)?;
    let mut status = take_status(spec, &mut object).map_err(with_address)?;
    let mut content = into_content(kind, spec, metadata, object).map_err(with_address)?;
    let settings = ChildSettings::parse(kind, spec, &annotations).map_err(with_address)?;
    if status.is_some() && !rule.has_status_subresource(kind) {
        // Such a status is content like any other, whose every change would replace the child, or wait.
        if settings.update != Update::InPlace {
            return Err(with_address(
                "its kind has no status subresource, so `writeStatus` needs `update: InPlace`".into(),
            ));
        }
        content.extend(status.take().map(|status| ("status".to_owned(), status)));
    }
    let (content, status) = (Content::Parsed(content), status.map(|status| status.to_string().into()));

    let mut child = Child {
        address,
        keep,
        content,
        set_once: set_once_paths(kind, spec),
        hash: String::new(),
        settings,
        status,
        dropped_fields: None,
    };
    child.hash = digest::hash_annotation(child.content_without_set_once().into_owned().into());
    // The hash is of all that the hook returned, so that a change of the kind's schema never replaces a child.
    if let (Some(_), Content::Parsed(content), false) = (&rule.spec.metacontroller, &mut child.content, keep) {
        let dropped = drop_unknown_fields(rule.schema_of(kind), content);
        child.dropped_fields = (!dropped.is_empty()).then(|| text::clip(&text::first_few(&dropped, ", "), 300).into());
    }
    Ok(Checked::Child(Box::new(child)))
}

/// The object's kind, and its entry in the rule's `children`. Returns `None` if that kind is not served.
fn declared_kind<'a>(
    rule: &'a ResolvedRule,
    object: &JsonMap,
) -> Result<Option<(&'a Arc<Kind>, &'a ChildRule)>, String> {
    let required = |key| object.get(key).and_then(Value::as_str).ok_or_else(|| format!("it has no {key}"));
    let api_version = required("apiVersion")?;
    let name = required("kind")?;

    if let Some(served) = rule.child_kinds().find(|(kind, _)| kind.api_version == api_version && kind.kind == name) {
        return Ok(Some(served));
    }
    // An entry that is named by `resource` and not served could be any kind of its apiVersion.
    let may_be_this_kind =
        |spec: &ChildRule| spec.api_version == api_version && spec.kind.as_deref().is_none_or(|kind| kind == name);
    if rule.children.iter().any(|declared| declared.kind.is_none() && may_be_this_kind(&declared.spec)) {
        return Ok(None);
    }
    Err(match rule.child_kinds().find(|(kind, _)| kind.kind == name) {
        Some((declared, _)) => format!("{name}.{api_version} is not declared: the rule's `children` have {declared}"),
        None => format!("{name}.{api_version} is not declared: add it to the rule's `children`"),
    })
}

/// The object's address. One with no namespace gets the parent's, and one of a cluster-scoped kind has none.
fn parse_address(parent: &Address, kind: &Arc<Kind>, object: &JsonMap) -> Result<Address, String> {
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
    if !kind.namespaced {
        return Ok(Address::new(kind, None, name));
    }
    let namespace = match &metadata["namespace"] {
        unset if unset.is_null() || unset == "" => parent.namespace.as_deref(),
        Value::String(namespace) if text::is_dns_label(namespace) => Some(namespace.as_str()),
        other => return Err(format!("{} {name}: {other} cannot be a namespace", kind.kind)),
    };
    Ok(Address::new(kind, namespace, name))
}

/// Checks that this parent may have a child at this address.
fn check_placement(parent: &Address, spec: &ChildRule, child: &Address) -> Result<(), String> {
    if child.kind.namespaced && child.namespace.is_none() {
        return Err(format!("{child} needs a metadata.namespace, as its parent has none"));
    }
    if parent.namespace.is_some() && child.namespace != parent.namespace && !spec.any_namespace {
        return Err(format!("{child} is outside its parent's namespace, which needs `anyNamespace: true` on its kind"));
    }

    // The API version is not compared: another version of the parent's kind is still the same object.
    let is_the_parent = child.kind.group_kind() == parent.kind.group_kind()
        && child.namespace == parent.namespace
        && child.name == parent.name;
    if is_the_parent {
        return Err(format!("{child} is the parent itself; use `patch` to change it"));
    }
    Ok(())
}

/// Only a parent that lives in the host's namespace may have children there, and none may own the namespace itself.
fn reaches_into_host_namespace(rule: &ResolvedRule, parent: &Address, child: &Address) -> bool {
    let is_in_host_namespace = |address: &Address| address.namespace.as_ref() == Some(&rule.host_namespace);
    let is_the_host_namespace = child.kind.group_kind() == ("", "Namespace") && child.name == rule.host_namespace;
    is_the_host_namespace || (is_in_host_namespace(child) && !is_in_host_namespace(parent))
}

/// Whether a returned object, given as its `metadata` and the `rest`, is the stored one with nothing changed.
fn is_exact_copy(metadata: &JsonMap, rest: &JsonMap, stored: &Object) -> bool {
    // An object that the hook built has no uid, so the stored one need not be parsed.
    if !metadata.contains_key("uid") {
        return false;
    }
    let mut stored_rest = json::into_map(stored.value());
    let stored_metadata = stored_rest.remove("metadata").unwrap_or_default();
    stored_metadata.as_object() == Some(metadata) && stored_rest == *rest
}

/// Removes from `metadata` whatever the hook may not set, and checks the rest. Returns the annotations that remain.
fn clean_metadata(
    kind: &Kind,
    parent: &Object,
    stored: Option<&Object>,
    metadata: &mut JsonMap,
) -> Result<StringMap, String> {
    json::drop_nulls(metadata);
    metadata.retain(|key, _| !IGNORED_METADATA.contains(&key.as_str()));
    let mut labels = take_string_map(metadata, "labels")?;
    let mut annotations = take_string_map(metadata, "annotations")?;
    if marks::is_part_of_a_rule(kind, &StringMap::from(&labels)) {
        return Err("no child may be a rule, a rule's status or its accepted copy".into());
    }
    let owners = take_other_owners(metadata, parent, stored)?;

    // A hook that copies an observed object copies the host's marks too.
    labels.remove(marks::MANAGED_BY_LABEL);
    labels.remove(marks::BUCKET_LABEL);
    for key in HOST_ANNOTATIONS {
        annotations.remove(key);
    }

    // Empty maps and lists are left out, so that they make no difference to the hash.
    let remaining_annotations = StringMap::from(&annotations);
    if !labels.is_empty() {
        metadata.insert("labels".into(), labels.into_iter().collect());
    }
    if !annotations.is_empty() {
        metadata.insert("annotations".into(), annotations.into_iter().collect());
    }
    if !owners.is_empty() {
        metadata.insert("ownerReferences".into(), Value::Array(owners));
    }
    Ok(remaining_annotations)
}

/// Removes the owner references from `metadata`, and returns those that are the hook's to set.
///
/// The parent's is for the host to set. That of another controller which the `stored` child already has is its own.
fn take_other_owners(metadata: &mut JsonMap, parent: &Object, stored: Option<&Object>) -> Result<Vec<Value>, String> {
    let mut owners = match metadata.remove("ownerReferences") {
        Some(Value::Array(owners)) => owners,
        Some(_) => return Err("metadata.ownerReferences must be a list".into()),
        None => Vec::new(),
    };
    owners.retain(|owner| owner["uid"] != parent.meta.uid.as_str());
    if let Some(controller) = stored.and_then(Object::controller) {
        owners.retain(|owner| owner["uid"] != controller.uid.as_str());
    }
    if owners.iter().any(|owner| owner["controller"] == true) {
        return Err("metadata.ownerReferences names another controller".into());
    }
    Ok(owners)
}

/// Removes the object's status, and returns it if the rule writes it.
fn take_status(spec: &ChildRule, object: &mut JsonMap) -> Result<Option<Value>, String> {
    match object.remove("status").filter(|_| spec.write_status) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::Object(mut status)) => {
            json::drop_nulls(&mut status);
            Ok(Some(status.into()))
        }
        Some(_) => Err("status must be an object".into()),
    }
}

/// Joins the cleaned `metadata` to the `rest` of the object, without its type, or any null that the rule does not keep.
fn into_content(kind: &Kind, spec: &ChildRule, metadata: JsonMap, rest: JsonMap) -> Result<JsonMap, String> {
    let mut content = rest;
    let kept_nulls: Vec<&str> = spec.keep_nulls.iter().map(String::as_str).collect();
    path::drop_nulls_outside(&kept_nulls, &mut content);
    content.retain(|key, _| !["apiVersion", "kind"].contains(&key.as_str()));
    if !metadata.is_empty() {
        content.insert("metadata".into(), Value::Object(metadata));
    }
    match kind.group_kind() {
        ("", "Secret") => fold_string_data(&mut content)?,
        // The aggregation controller fills in these rules, and applying the hook's would empty them again.
        ("rbac.authorization.k8s.io", "ClusterRole") if content.contains_key("aggregationRule") => {
            content.remove("rules");
        }
        _ => {}
    }
    Ok(content)
}

/// The kind's `setOnce` paths. A Secret's `stringData` is sent as `data`, so paths into it are changed to match.
fn set_once_paths(kind: &Kind, spec: &ChildRule) -> Vec<String> {
    if kind.group_kind() == ("", "Secret") {
        return spec.set_once.iter().map(|field| field.replacen("stringData", "data", 1)).collect();
    }
    spec.set_once.clone()
}
