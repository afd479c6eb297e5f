//! From our request to Metacontroller's.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};

use super::{Original, original::Endpoint, related::Related};
use crate::{json::JsonMap, k8s::kind::Kind};

/// Our request. Objects pass through unparsed.
#[derive(Deserialize)]
pub struct Native<'a> {
    #[serde(borrow)]
    pub parent: &'a RawValue,
    #[serde(borrow)]
    children: BTreeMap<String, BTreeMap<String, &'a RawValue>>,
    pub config: JsonMap,
    finalizing: bool,
    #[serde(default)]
    pub readable: Vec<Kind>,
}

#[derive(Deserialize)]
pub struct Identity {
    pub name: String,
    pub namespace: Option<String>,
}

impl Identity {
    pub fn of(object: &RawValue) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Identity,
        }
        serde_json::from_str(object.get()).map(|Object { metadata }| metadata)
    }

    /// An object's key in a request.
    pub fn key(self, qualified: bool) -> String {
        match self.namespace.filter(|_| qualified) {
            Some(namespace) => format!("{namespace}/{}", self.name),
            None => self.name,
        }
    }
}

impl Native<'_> {
    pub fn to_customize(&self, original: &Original) -> String {
        format!(r#"{{"controller":{},"parent":{}}}"#, original.document, self.parent)
    }

    pub fn to_sync(&self, original: &Original, to: &Endpoint, related: &Related) -> serde_json::Result<String> {
        // The keys of v1 are ours.
        let mut children = self.children.clone();
        for objects in children.values_mut().filter(|_| to.is_v2()) {
            let keyed = objects.values().map(|object| Ok((Identity::of(object)?.key(true), *object)));
            *objects = keyed.collect::<serde_json::Result<_>>()?;
        }
        let (parent_key, children_key) = original.nouns();
        serde_json::to_string(&BTreeMap::from([
            ("controller", to_raw_value(original)?),
            (parent_key, self.parent.to_owned()),
            (children_key, to_raw_value(&children)?),
            ("related", to_raw_value(related)?),
            ("finalizing", to_raw_value(&self.finalizing)?),
        ]))
    }
}
