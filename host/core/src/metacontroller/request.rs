//! Converts the host's request to the requests that Metacontroller would send.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};

use super::{Original, original::Endpoint, related::Related};
use crate::{json::JsonMap, k8s::kind::Kind};

/// The host's own request. The objects in it stay as JSON text.
#[derive(Deserialize)]
pub struct HostRequest<'a> {
    #[serde(borrow)]
    pub parent: &'a RawValue,
    /// By kind, and then by each child's key.
    #[serde(borrow)]
    children: BTreeMap<String, BTreeMap<String, &'a RawValue>>,
    pub config: JsonMap,
    finalizing: bool,
    /// The kinds that the rule may look up.
    #[serde(default)]
    pub readable: Vec<Kind>,
}

/// An object's name and namespace.
#[derive(Deserialize)]
pub struct ObjectName {
    pub name: String,
    pub namespace: Option<String>,
}

impl ObjectName {
    pub fn of(object: &RawValue) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct OnlyMetadata {
            metadata: ObjectName,
        }
        Ok(serde_json::from_str::<OnlyMetadata>(object.get())?.metadata)
    }

    /// The object's key in a request: `NAMESPACE/NAME` if it has a namespace and that is asked for, or else `NAME`.
    pub fn into_key(self, with_namespace: bool) -> String {
        match self.namespace {
            Some(namespace) if with_namespace => format!("{namespace}/{}", self.name),
            _ => self.name,
        }
    }
}

impl HostRequest<'_> {
    /// The request for the customize hook.
    pub fn to_customize(&self, original: &Original) -> String {
        format!(r#"{{"controller":{},"parent":{}}}"#, original.document, self.parent)
    }

    /// The request for the sync or the finalize hook.
    pub fn to_sync(&self, original: &Original, endpoint: &Endpoint, related: &Related) -> serde_json::Result<String> {
        let mut children = self.children.clone();
        // v1 keys children as the host does. In v2, the key of every namespaced child includes its namespace.
        if endpoint.is_v2() {
            for children_of_kind in children.values_mut() {
                for child in std::mem::take(children_of_kind).into_values() {
                    children_of_kind.insert(ObjectName::of(child)?.into_key(true), child);
                }
            }
        }
        serde_json::to_string(&BTreeMap::from([
            ("controller", to_raw_value(original)?),
            (original.parent_key(), self.parent.to_owned()),
            (original.children_key(), to_raw_value(&children)?),
            ("related", to_raw_value(related)?),
            ("finalizing", to_raw_value(&self.finalizing)?),
        ]))
    }
}
