//! Reads one rule's parents, and one parent's children and events.

use std::sync::Arc;

use serde_json::Value;
use wasmcontroller_bundle::Source;
use wasmcontroller_core::{
    explain::{
        host::HostStatus,
        parent::{Evidence, Explanation, explain},
        parent_state::{FailingParents, ParentCounts},
    },
    json,
    k8s::{
        kind::{Address, Kind},
        object::Object,
    },
    lifecycle::accepted,
    marks,
    rule::{Rule, resolved::ResolvedRule},
    tenant::{self, RuleNamespace},
};

use super::ListedRule;
use crate::{
    client::{
        Api, ApiError, Detail, Url,
        discovery::{self, DiscoveryError},
    },
    lifecycle::status::StatusConfigMap,
};

#[derive(Debug, thiserror::Error)]
pub enum InspectError {
    #[error("no revision of the rule has loaded, so its parent kind is not known")]
    NoRevision,
    #[error(transparent)]
    Discovery(#[from] DiscoveryError),
    #[error(transparent)]
    Read(#[from] ApiError),
}

impl InspectError {
    pub fn is_forbidden(&self) -> bool {
        matches!(self, Self::Read(cause) | Self::Discovery(DiscoveryError::Unavailable { cause, .. }) if cause.code() == Some(403))
    }
}

pub struct RuleInspector<'a> {
    api: &'a Api,
    pub rule: ResolvedRule,
    failing: Option<FailingParents>,
}

impl<'a> RuleInspector<'a> {
    pub async fn open(api: &'a Api, rules_in: RuleNamespace<'_>, name: &str) -> Result<Self, InspectError> {
        let namespace = rules_in.name;
        let status = StatusConfigMap::new(api, rules_in, name).read().await?;
        let as_recorded = || status.as_ref()?.managed.as_ref()?.as_rule().map(Arc::new);
        let spec = find_rule(api, namespace, name).await?.or_else(as_recorded).ok_or(InspectError::NoRevision)?;
        let spec = if rules_in.is_tenant { Arc::new(tenant::confine(&spec, namespace)) } else { spec };
        Ok(Self {
            api,
            failing: status.and_then(|status| status.failing_parents),
            rule: discovery::resolve(api, name, &spec, namespace, false).await?,
        })
    }

    /// Only one page of parents is in memory at a time.
    pub async fn count_parents(&self) -> Result<ParentCounts, InspectError> {
        let mut counts = ParentCounts::default();
        for scope in self.rule.parent_scopes() {
            let mut pages = self.api.pages(&self.rule.parent, scope, "", Detail::Whole);
            while let Some(page) = pages.next().await? {
                page.iter().for_each(|parent| counts.add(&self.rule, parent));
            }
        }
        self.failing.iter().for_each(|failing| counts.add_reported_failures(failing));
        counts.not_ready.sort();
        Ok(counts)
    }

    /// `None` if there is no such object.
    pub async fn explain_parent(
        &self,
        address: &Address,
        host: &HostStatus,
        listed: &ListedRule,
    ) -> Result<Option<Explanation>, ApiError> {
        let Some(parent) = self.api.get(address).await? else { return Ok(None) };
        let (children, events) = (self.children_of(address).await.ok(), self.events_of(&parent).await.ok());
        let evidence = Evidence {
            host,
            rule_state: &listed.state,
            rule_message: &listed.message,
            parent,
            failing: self.failing.as_ref(),
            children,
            events,
        };
        Ok(Some(explain(&self.rule, evidence)))
    }

    async fn children_of(&self, parent: &Address) -> Result<Vec<Arc<Object>>, ApiError> {
        let selector = format!("{}={}", marks::MANAGED_BY_LABEL, self.rule.name);
        let mut children = Vec::new();
        for (kind, spec) in self.rule.child_kinds() {
            let is_beside_parent = kind.namespaced && !spec.any_namespace;
            let namespace = parent.namespace.as_deref().filter(|_| is_beside_parent);
            let mut pages = self.api.pages(kind, namespace, &selector, Detail::Whole);
            while let Some(page) = pages.next().await? {
                children.extend(page.into_iter().filter(|it| self.rule.parent_named_by(it).as_ref() == Some(parent)));
            }
        }
        Ok(children)
    }

    async fn events_of(&self, parent: &Object) -> Result<Vec<Value>, ApiError> {
        let namespace = parent.address.namespace.as_deref().unwrap_or("default");
        let url = Url::collection(&Kind::new("v1", "Event", "events", true), Some(namespace));
        let list =
            self.api.get_value(&url.with("fieldSelector", &format!("involvedObject.uid={}", parent.meta.uid))).await?;
        Ok(json::items(&list.unwrap_or_default()["items"]).to_vec())
    }
}

/// The revision that runs, or else the one that is meant to.
async fn find_rule(api: &Api, namespace: &str, name: &str) -> Result<Option<Arc<Rule>>, ApiError> {
    let copy = Address::new(&Kind::config_map(), Some(namespace), &accepted::config_map_name(name));
    if let Some(copy) = api.get(&copy).await?
        && let Ok(definition) = Source::from_accepted_copy(name, &copy.value()).define()
    {
        return Ok(Some(definition.rule));
    }
    let selector = format!("{}=true", marks::RULE_LABEL);
    for config_map in api.list(&Kind::config_map(), Some(namespace), &selector, Detail::Whole).await? {
        if let Ok(definition) = Source::from_config_map(&config_map.value()).define()
            && definition.name == name
        {
            return Ok(Some(definition.rule));
        }
    }
    Ok(None)
}
