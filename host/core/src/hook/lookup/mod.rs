//! Holds a hook's lookups to what its rule grants.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    hook::call::{Lookup, LookupError},
    k8s::{
        kind::{Address, Kind},
        reader::{ObjectReader, Query, ReadError},
        selector::{LabelSelector, Selector},
    },
    rule::{
        ReadRule,
        resolved::{Declared, ResolvedRule},
    },
    text, yaml,
};

/// The lookups of one parent's hook.
pub struct GrantedLookup {
    rule: Arc<ResolvedRule>,
    parent: Address,
    objects: Arc<dyn ObjectReader>,
    failure: OnceLock<ReadError>,
}

const ALL_NAMESPACES: &str = "*";

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct ListOptions {
    label_selector: Value,
    namespace: Option<String>,
}

#[async_trait]
impl Lookup for GrantedLookup {
    async fn get(
        &self,
        api_version: &str,
        kind: &str,
        name: &str,
        namespace: Option<&str>,
    ) -> Result<Option<String>, LookupError> {
        let read = self.declared(api_version, kind)?;
        if !text::is_object_name(name) {
            return Err(LookupError::Invalid(format!("{:?} cannot be the name of a {kind}", text::clip(name, 100))));
        }
        let Some(kind) = &read.kind else { return Ok(None) };
        let namespace = self.namespace(kind, &read.spec, namespace)?;
        if kind.namespaced && namespace.is_none() {
            return Err(LookupError::Invalid(format!("say which namespace the {} {name} is in", kind.kind)));
        }
        let found = self.objects.get(&Address::new(kind, namespace, name)).await.map_err(|error| self.fail(error))?;
        Ok(found.map(|object| object.json().get().to_owned()))
    }

    async fn list(&self, api_version: &str, kind: &str, options: &str) -> Result<String, LookupError> {
        let read = self.declared(api_version, kind)?;
        let (selector, namespace) = parse_options(options)
            .map_err(|cause| LookupError::Invalid(format!("list options: {}", text::clip(&cause, 300))))?;
        let Some(kind) = &read.kind else { return Ok("[]".into()) };
        let namespace = self.namespace(kind, &read.spec, namespace.as_deref())?.map(str::to_owned);
        let query = Query { kind: kind.clone(), namespace, selector };
        let mut found = self.objects.list(&query).await.map_err(|error| self.fail(error))?;
        found.sort_by(|a, b| a.address.cmp(&b.address));
        Ok(format!("[{}]", found.iter().map(|object| object.json().get()).collect::<Vec<_>>().join(",")))
    }
}

impl GrantedLookup {
    pub fn new(rule: Arc<ResolvedRule>, parent: Address, objects: Arc<dyn ObjectReader>) -> Self {
        Self { rule, parent, objects, failure: OnceLock::new() }
    }

    /// The first read that the source of objects failed. Such a failure aborts the hook's call.
    pub fn failure(&self) -> Option<&ReadError> {
        self.failure.get()
    }

    fn fail(&self, error: ReadError) -> LookupError {
        let message = error.to_string();
        self.failure.get_or_init(|| error);
        LookupError::Unavailable(message)
    }

    fn declared(&self, api_version: &str, kind: &str) -> Result<&Declared<ReadRule>, LookupError> {
        let matches = self.rule.reads.iter().filter(|read| {
            let name = read.kind.as_ref().map(|served| &served.kind).or(read.spec.kind.as_ref());
            read.spec.api_version == api_version && name.is_none_or(|name| name == kind)
        });
        // An unserved entry that is named by `resource` matches any kind, and must not hide one that is served.
        matches.min_by_key(|read| read.kind.is_none()).ok_or_else(|| {
            let (api_version, kind) = (text::clip(api_version, 100), text::clip(kind, 100));
            LookupError::Undeclared(format!(
                "the rule may not read {kind}: add {{apiVersion: {api_version}, kind: {kind}}} to its `reads`"
            ))
        })
    }

    /// The namespace to look in, or none for all of them.
    fn namespace<'a>(
        &'a self,
        kind: &Kind,
        spec: &ReadRule,
        asked: Option<&'a str>,
    ) -> Result<Option<&'a str>, LookupError> {
        let home = self.parent.namespace.as_deref();
        let namespace = match asked {
            _ if !kind.namespaced => return Ok(None),
            None | Some("") => home,
            Some(ALL_NAMESPACES) => None,
            Some(name) if text::is_dns_label(name) => Some(name),
            Some(name) => {
                return Err(LookupError::Invalid(format!("{:?} cannot be a namespace", text::clip(name, 100))));
            }
        };
        if home.is_some() && namespace != home && !spec.any_namespace {
            let message = format!(
                "the rule may read {} only in the parent's namespace: set `anyNamespace: true` on it under `reads`",
                kind.kind
            );
            return Err(LookupError::Undeclared(message));
        }
        Ok(namespace)
    }
}

fn parse_options(options: &str) -> Result<(Selector, Option<String>), String> {
    let explain = |error: serde_json::Error| yaml::explain(&error.to_string());
    let options: Value =
        if options.trim().is_empty() { Value::Null } else { serde_json::from_str(options).map_err(explain)? };
    let options: ListOptions = match options {
        Value::Null => ListOptions::default(),
        Value::Object(_) => serde_json::from_value(options).map_err(explain)?,
        _ => return Err("they must be an object".into()),
    };
    let selector = match options.label_selector {
        Value::Null => Selector::default(),
        Value::String(text) => Selector::parse(&text)?,
        Value::Object(mut object) => {
            crate::json::drop_nulls(&mut object);
            serde_json::from_value::<LabelSelector>(Value::Object(object)).map_err(explain)?.compile()?
        }
        _ => return Err("labelSelector must be text or a selector object".into()),
    };
    Ok((selector, options.namespace))
}

#[cfg(test)]
mod tests;
