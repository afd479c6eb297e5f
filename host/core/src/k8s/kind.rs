//! Kinds as the API server serves them, and the addresses of their objects.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::rule::KindRef;

/// The groups compiled into kube-apiserver. A name ending in k8s.io is not enough: CRDs use such names too.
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

/// The resource that a kind most likely has, where no server or CRD says.
pub fn regular_plural(kind: &str) -> String {
    let word = kind.to_lowercase();
    match word.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
        _ if ["s", "x", "z", "ch", "sh"].iter().any(|ending| word.ends_with(ending)) => format!("{word}es"),
        _ => format!("{word}s"),
    }
}

impl Kind {
    pub fn new(api_version: &str, kind: &str, plural: &str, namespaced: bool) -> Arc<Self> {
        Arc::new(Self { api_version: api_version.into(), kind: kind.into(), plural: plural.into(), namespaced })
    }

    pub fn config_map() -> Arc<Self> {
        Self::new("v1", "ConfigMap", "configmaps", true)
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

    /// The group and the kind, which name it whatever the version.
    pub fn group_kind(&self) -> (&str, &str) {
        (self.group(), &self.kind)
    }

    /// `deployments.apps`, as RBAC messages and CRD names have it.
    pub fn resource(&self) -> String {
        if self.group().is_empty() { self.plural.clone() } else { format!("{}.{}", self.plural, self.group()) }
    }

    pub fn is_built_in(&self) -> bool {
        BUILT_IN_GROUPS.contains(&self.group())
    }

    /// Namespaces and CRDs: deleting one deletes everything in it.
    pub fn contains_other_objects(&self) -> bool {
        matches!(self.group_kind(), ("", "Namespace") | ("apiextensions.k8s.io", "CustomResourceDefinition"))
    }

    pub fn is_named_by(&self, name: KindRef<'_>) -> bool {
        self.api_version == name.api_version && (name.kind == Some(&self.kind) || name.resource == Some(&self.plural))
    }
}

/// `Deployment.apps/v1`: the kind's key in a request.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.kind, self.api_version)
    }
}

/// Where an object is, or would be.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address {
    pub kind: Arc<Kind>,
    pub namespace: Option<String>,
    pub name: String,
}

impl Address {
    /// The namespace is dropped if the kind has none.
    pub fn new(kind: &Arc<Kind>, namespace: Option<&str>, name: &str) -> Self {
        Self { kind: kind.clone(), namespace: namespace.filter(|_| kind.namespaced).map(Into::into), name: name.into() }
    }

    /// `NAME`, or `NAMESPACE/NAME` if it has a namespace other than `home`.
    pub fn name_relative_to(&self, home: Option<&str>) -> String {
        match self.namespace.as_deref() {
            Some(namespace) if Some(namespace) != home => format!("{namespace}/{}", self.name),
            _ => self.name.clone(),
        }
    }

    /// The object at this address that has `content`.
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

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.kind, self.name_relative_to(None))
    }
}
