//! Kinds, as API discovery describes them, and the addresses of objects.

use std::{
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::rule::KindRef;

/// The API groups that are compiled into kube-apiserver. They are listed because CRDs use the suffix k8s.io too.
const BUILT_IN_GROUPS: [&str; 24] = [
    "",
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "apps",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "autoscaling",
    "batch",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "extensions",
    "flowcontrol.apiserver.k8s.io",
    "imagepolicy.k8s.io",
    "internal.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];

/// One version of a kind, with the name and scope of its resource.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Kind {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

/// The group of an API version, empty for the core group.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Guesses a kind's plural by the rules of English, for when there is no API server or CRD to ask.
pub fn regular_plural(kind: &str) -> String {
    let word = kind.to_lowercase();
    if let Some(stem) = word.strip_suffix('y')
        && !stem.ends_with(['a', 'e', 'o', 'u'])
    {
        return format!("{stem}ies");
    }
    if ["s", "x", "z", "ch", "sh"].iter().any(|ending| word.ends_with(ending)) {
        return format!("{word}es");
    }
    format!("{word}s")
}

impl Kind {
    pub fn new(api_version: &str, kind: &str, plural: &str, namespaced: bool) -> Arc<Self> {
        Arc::new(Self { api_version: api_version.into(), kind: kind.into(), plural: plural.into(), namespaced })
    }

    /// The kind that a CRD defines, in each of its served versions.
    pub fn served_by(crd: &Value) -> impl Iterator<Item = Arc<Self>> {
        let spec = &crd["spec"];
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let versions = crate::json::items(&spec["versions"]).iter();
        versions.filter(|version| version["served"] == true).map(move |version| {
            let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
            let names = &spec["names"];
            Self::new(&api_version, &text(&names["kind"]), &text(&names["plural"]), spec["scope"] == "Namespaced")
        })
    }

    pub fn config_map() -> Arc<Self> {
        Self::new("v1", "ConfigMap", "configmaps", true)
    }

    pub fn namespace() -> Arc<Self> {
        Self::new("v1", "Namespace", "namespaces", false)
    }

    pub fn secret() -> Arc<Self> {
        Self::new("v1", "Secret", "secrets", true)
    }

    pub fn crd() -> Arc<Self> {
        Self::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", false)
    }

    pub fn controller_revision() -> Arc<Self> {
        Self::new("apps/v1", "ControllerRevision", "controllerrevisions", true)
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    pub fn version(&self) -> &str {
        self.api_version.rsplit('/').next().unwrap_or_default()
    }

    /// The group and the kind, which are the same in every version.
    pub fn group_kind(&self) -> (&str, &str) {
        (self.group(), &self.kind)
    }

    /// The plural and the group, such as `deployments.apps`. CRD names and RBAC errors use this form.
    pub fn resource(&self) -> String {
        if self.group().is_empty() { self.plural.clone() } else { format!("{}.{}", self.plural, self.group()) }
    }

    pub fn is_built_in(&self) -> bool {
        BUILT_IN_GROUPS.contains(&self.group())
    }

    /// Whether an object can change outside its metadata and status while its generation stays the same.
    ///
    /// A Pod does when it is bound to a node.
    pub fn changes_without_a_new_generation(&self) -> bool {
        self.group_kind() == ("", "Pod")
    }

    /// True for Namespaces and CRDs, because deleting one also deletes every object in it or of its kind.
    pub fn contains_other_objects(&self) -> bool {
        matches!(self.group_kind(), ("", "Namespace") | ("apiextensions.k8s.io", "CustomResourceDefinition"))
    }

    /// Whether an entry of a rule refers to this kind, by its `kind` or by its `resource`.
    pub fn is_named_by(&self, name: KindRef<'_>) -> bool {
        self.api_version == name.api_version && (name.kind == Some(&self.kind) || name.resource == Some(&self.plural))
    }
}

/// Such as `Deployment.apps/v1`. A hook's request uses this form as the key for a kind.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.kind, self.api_version)
    }
}

/// An object's kind, namespace and name. The object need not exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub kind: Arc<Kind>,
    pub namespace: Option<String>,
    pub name: String,
}

impl Address {
    /// `namespace` is ignored if the kind is cluster-scoped.
    pub fn new(kind: &Arc<Kind>, namespace: Option<&str>, name: &str) -> Self {
        let namespace = if kind.namespaced { namespace.map(str::to_owned) } else { None };
        Self { kind: kind.clone(), namespace, name: name.into() }
    }

    /// `NAME` if the object is cluster-scoped or in `current_namespace`, and `NAMESPACE/NAME` otherwise.
    pub fn name_relative_to(&self, current_namespace: Option<&str>) -> String {
        match self.namespace.as_deref() {
            Some(namespace) if Some(namespace) != current_namespace => format!("{namespace}/{}", self.name),
            _ => self.name.clone(),
        }
    }

    /// Makes `content` a whole object by setting its `apiVersion`, `kind`, name and namespace from this address.
    pub fn object_with(&self, content: Map<String, Value>) -> Value {
        let mut object = Value::Object(content);
        object["apiVersion"] = json!(self.kind.api_version);
        object["kind"] = json!(self.kind.kind);
        object["metadata"]["name"] = json!(self.name);
        if let Some(namespace) = &self.namespace {
            object["metadata"]["namespace"] = json!(namespace);
        }
        object
    }
}

/// The kind is left out. It is most of the text, and few addresses in one map differ in nothing else.
impl Hash for Address {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.namespace, &self.name).hash(state);
    }
}

/// By kind, then namespace, then name.
impl Ord for Address {
    fn cmp(&self, other: &Self) -> Ordering {
        // Most addresses of one kind share it, and its three names then need no comparing.
        let by_kind = if Arc::ptr_eq(&self.kind, &other.kind) { Ordering::Equal } else { self.kind.cmp(&other.kind) };
        by_kind.then_with(|| self.namespace.cmp(&other.namespace)).then_with(|| self.name.cmp(&other.name))
    }
}

impl PartialOrd for Address {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.kind, self.name_relative_to(None))
    }
}
