//! Answers a customize response through ordinary lookups, so that the parent is subscribed to what it names.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::request::Identity;
use crate::{
    hook::call::{HookError, Lookup, LookupError},
    json::{self, JsonMap},
    k8s::kind::Kind,
    text, yaml,
};

/// The most lookups for one customize response.
const MOST_LOOKUPS: usize = 10_000;
const EVERYWHERE: &str = "*";

/// By kind, then by key.
pub type Related = BTreeMap<String, BTreeMap<String, Box<RawValue>>>;

pub struct Scope<'a> {
    /// What the rule may read.
    pub kinds: &'a [Kind],
    /// The parent's namespace.
    pub home: Option<&'a str>,
    /// A namespaced parent sees beyond its namespace.
    pub anywhere: bool,
    /// Its keys have namespaces in them.
    pub qualified: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply {
    #[serde(default)]
    related_resources: Vec<Option<Wish>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Wish {
    api_version: String,
    resource: String,
    label_selector: Option<JsonMap>,
    namespace_selector: Option<JsonMap>,
    #[serde(default)]
    namespace: String,
    #[serde(default)]
    names: Vec<String>,
}

pub async fn find(scope: &Scope<'_>, mut reply: JsonMap, lookup: &dyn Lookup) -> Result<Related, HookError> {
    json::drop_nulls(&mut reply);
    let reply: Reply = serde_path_to_error::deserialize(Value::Object(reply)).map_err(|error| {
        HookError::Retry(text::clip(&format!("{}: {}", error.path(), yaml::explain(&error.inner().to_string())), 400))
    })?;
    let mut search = Search { scope, lookup, lookups: 0 };
    let mut related = Related::new();
    for wish in reply.related_resources.into_iter().flatten() {
        let kind = scope.kind(&wish.api_version, &wish.resource)?;
        let objects = related.entry(kind.to_string()).or_default();
        for object in search.fulfil(kind, &wish).await? {
            let identity = Identity::of(&object).map_err(unreadable)?;
            if wish.names.is_empty() || wish.names.contains(&identity.name) {
                objects.insert(identity.key(scope.qualified || scope.home.is_none()), object);
            }
        }
    }
    Ok(related)
}

impl<'a> Scope<'a> {
    fn kind(&self, api_version: &str, resource: &str) -> Result<&'a Kind, HookError> {
        let found = self.kinds.iter().find(|kind| kind.api_version == api_version && kind.plural == resource);
        found.ok_or_else(|| {
            let (api_version, resource) = (text::clip(api_version, 100), text::clip(resource, 100));
            let reach = if self.anywhere && self.home.is_some() { ", anyNamespace: true" } else { "" };
            HookError::Retry(format!(
                "the rule may not read {resource}: add {{apiVersion: {api_version}, resource: {resource}{reach}}} to \
                 its `reads`"
            ))
        })
    }
}

struct Search<'a> {
    scope: &'a Scope<'a>,
    lookup: &'a dyn Lookup,
    lookups: usize,
}

impl Search<'_> {
    /// At least the objects that are wished for. Names are yet to be checked.
    async fn fulfil(&mut self, kind: &Kind, wish: &Wish) -> Result<Vec<Box<RawValue>>, HookError> {
        let mut found = Vec::new();
        for namespace in self.namespaces(kind, wish).await? {
            let is_one_place = namespace != EVERYWHERE || !kind.namespaced;
            if wish.names.is_empty() || !is_one_place || wish.label_selector.as_ref().is_some_and(|it| !it.is_empty()) {
                found.extend(self.list(kind, &namespace, wish.label_selector.as_ref()).await?);
                continue;
            }
            for name in wish.names.iter().filter(|name| text::is_object_name(name)) {
                self.count()?;
                let object = self.lookup.get(&kind.api_version, &kind.kind, name, Some(&namespace)).await;
                found.extend(object.map_err(refused)?.map(RawValue::from_string).transpose().map_err(unreadable)?);
            }
        }
        Ok(found)
    }

    async fn namespaces(&mut self, kind: &Kind, wish: &Wish) -> Result<Vec<String>, HookError> {
        let named = Some(wish.namespace.as_str()).filter(|name| !name.is_empty());
        let confined = self.scope.home.filter(|_| !self.scope.anywhere);
        if !kind.namespaced {
            return Ok(confined.is_none().then(|| EVERYWHERE.to_owned()).into_iter().collect());
        }
        if let Some((other, _)) = named.zip(confined).filter(|(named, home)| named != home) {
            let (resource, other) = (&kind.plural, text::clip(other, 100));
            return Err(HookError::Retry(format!(
                "it asks for {resource} in {other}, but only v2 hooks see outside their parent's namespace"
            )));
        }
        let only = named.or(confined);
        let Some(selector) = &wish.namespace_selector else { return Ok(vec![only.unwrap_or(EVERYWHERE).to_owned()]) };
        let matches = self.list(self.scope.kind("v1", "namespaces")?, EVERYWHERE, Some(selector)).await?;
        let names = matches.iter().map(|namespace| Identity::of(namespace).map(|identity| identity.name));
        let mut names: Vec<String> = names.collect::<Result<_, _>>().map_err(unreadable)?;
        names.retain(|name| only.is_none_or(|only| only == name));
        Ok(names)
    }

    async fn list(
        &mut self,
        kind: &Kind,
        namespace: &str,
        selector: Option<&JsonMap>,
    ) -> Result<Vec<Box<RawValue>>, HookError> {
        self.count()?;
        let options = json!({"labelSelector": selector, "namespace": namespace}).to_string();
        let listed = self.lookup.list(&kind.api_version, &kind.kind, &options).await.map_err(refused)?;
        serde_json::from_str(&listed).map_err(unreadable)
    }

    fn count(&mut self) -> Result<(), HookError> {
        self.lookups += 1;
        if self.lookups > MOST_LOOKUPS {
            return Err(HookError::Retry(format!("its resources take more than the limit of {MOST_LOOKUPS} lookups")));
        }
        Ok(())
    }
}

fn refused(error: LookupError) -> HookError {
    match error {
        LookupError::Unavailable(cause) => HookError::Aborted(cause),
        LookupError::Undeclared(cause) | LookupError::Invalid(cause) => HookError::Retry(cause),
    }
}

fn unreadable(error: serde_json::Error) -> HookError {
    HookError::Aborted(format!("a related object is unreadable: {error}"))
}
