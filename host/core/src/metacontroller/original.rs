//! A rule's `metacontroller` block: the CompositeController or DecoratorController that it was made from.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::{hook::call::HookName, text, yaml};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Original {
    /// As it was written. Every request carries it.
    pub(super) document: Value,
    pub(super) name: String,
    pub(super) decorates: bool,
    pub(super) generates_selector: bool,
    pub(super) hooks: Hooks,
}

#[derive(Deserialize)]
struct Document {
    kind: ControllerKind,
    metadata: Metadata,
    spec: Spec,
}

#[derive(PartialEq, Deserialize)]
enum ControllerKind {
    CompositeController,
    DecoratorController,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    generate_selector: Option<bool>,
    hooks: Hooks,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(super) struct Hooks {
    pub sync: Option<Endpoint>,
    pub finalize: Option<Endpoint>,
    pub customize: Option<Endpoint>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(super) struct Endpoint {
    version: Option<Version>,
    webhook: Option<Webhook>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Version {
    V1,
    V2,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Webhook {
    url: Option<String>,
    path: Option<String>,
    #[serde(rename = "responseUnMarshallMode")]
    strictness: Option<String>,
}

impl Original {
    pub(super) fn endpoint(&self, hook: HookName) -> Option<&Endpoint> {
        match hook {
            HookName::Sync => self.hooks.sync.as_ref(),
            HookName::Finalize => self.hooks.finalize.as_ref(),
        }
    }

    /// What its documents call the parent, and the children.
    pub(super) fn nouns(&self) -> (&'static str, &'static str) {
        if self.decorates { ("object", "attachments") } else { ("parent", "children") }
    }
}

impl Hooks {
    pub fn all(&self) -> impl Iterator<Item = &Endpoint> {
        [&self.sync, &self.finalize, &self.customize].into_iter().flatten()
    }
}

impl Endpoint {
    pub fn is_v2(&self) -> bool {
        self.version == Some(Version::V2)
    }

    pub fn refuses_unknown_keys(&self) -> bool {
        let mode = self.webhook.as_ref().and_then(|webhook| webhook.strictness.as_deref());
        mode.map_or(self.is_v2(), |mode| mode == "strict")
    }

    /// What follows the host in the webhook's URL.
    pub fn path(&self) -> String {
        let path = self.webhook.as_ref().and_then(|webhook| match &webhook.url {
            Some(url) => {
                let rest = url.split_once("://").map_or(url.as_str(), |(_, rest)| rest);
                rest.find(['/', '?']).and_then(|start| rest[start..].split('#').next())
            }
            None => webhook.path.as_deref(),
        });
        let path = path.unwrap_or_default();
        format!("/{}", path.strip_prefix('/').unwrap_or(path))
    }
}

impl TryFrom<Value> for Original {
    type Error = String;

    fn try_from(document: Value) -> Result<Self, String> {
        let Document { kind, metadata, spec } = serde_path_to_error::deserialize(&document).map_err(|error| {
            let cause = yaml::explain(&error.inner().to_string());
            if error.path().iter().next().is_none() { cause } else { format!("{}: {cause}", error.path()) }
        })?;
        let (decorates, hooks) = (kind == ControllerKind::DecoratorController, spec.hooks);
        if hooks.sync.is_none() && hooks.finalize.is_none() {
            return Err("spec.hooks has neither sync nor finalize".into());
        }
        if let Some(path) = hooks.all().map(Endpoint::path).find(|path| !path.chars().all(|c| c.is_ascii_graphic())) {
            return Err(format!("{:?} cannot be the path of a URL", text::clip(&path, 100)));
        }
        let generates_selector = !decorates && spec.generate_selector.unwrap_or_default();
        Ok(Self { document, name: metadata.name, decorates, generates_selector, hooks })
    }
}

impl Serialize for Original {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.document.serialize(serializer)
    }
}

impl JsonSchema for Original {
    fn schema_name() -> Cow<'static, str> {
        "Metacontroller".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "object",
            "required": ["kind", "metadata", "spec"],
            "properties": {"kind": {"enum": ["CompositeController", "DecoratorController"]}},
        })
    }
}
