//! A revision that is not running, as it would be once its crd.yaml had been applied.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;
use wasmcontroller_bundle::Definition;
use wasmcontroller_core::{
    hook::call::{Hook, HookName},
    json::items,
    k8s::{
        kind::{Address, Kind},
        status_schema::StatusSchema,
    },
    model::change::{Effect, ObjectChange},
    rule::{
        Rule,
        resolved::{ResolveContext, ResolvedRule},
    },
};

use super::PreviewError;
use crate::{
    client::{
        self, Api, ApiError,
        discovery::{self, DiscoveryError},
    },
    lifecycle::crds::{self, Installed},
};

pub struct Candidate {
    pub rule: Arc<ResolvedRule>,
    pub hook: Arc<dyn Hook>,
    /// What applying crd.yaml would do.
    pub crds: Vec<ObjectChange>,
    /// About the CRDs that would be left as they are.
    pub notes: Vec<String>,
}

impl Candidate {
    /// For a revision whose CRDs are in place.
    pub fn new(rule: ResolvedRule, hook: Arc<dyn Hook>) -> Self {
        Self { rule: Arc::new(rule), hook, crds: Vec::new(), notes: Vec::new() }
    }

    /// Compares crd.yaml with the cluster by dry run, and finds the rule's kinds in either.
    pub async fn resolve(
        api: &Api,
        definition: &Definition,
        host_namespace: &str,
        hook: Arc<dyn Hook>,
    ) -> Result<Self, PreviewError> {
        let (api, Definition { name, rule, .. }) = (api.for_dry_runs(), definition);
        let (crds, notes) = compare_crds(&api, definition).await?;

        let finalizes = hook.implements(HookName::Finalize);
        let installed = discovery::resolve(&api, name, rule, host_namespace, finalizes).await;
        if crds.is_empty() {
            return Ok(Self { notes, ..Self::new(installed?, hook) });
        }

        // crd.yaml would add or change kinds, so the rule is resolved against those and the served ones together.
        let mut kinds = served_kinds(&api, rule).await?;
        let mut status = None;
        for ObjectChange { after: crd, effect, .. } in &crds {
            for kind in kinds_of(crd).filter(|kind| rule.kind_refs().any(|name| kind.is_named_by(name))) {
                if *effect == Effect::Update && !kinds.contains(&kind) {
                    return Err(PreviewError::NewVersion(kind));
                }
                if kind.is_named_by(rule.parent.kind_ref()) {
                    status = Some(StatusSchema::of_crd(crd, kind.version()));
                }
                kinds.push(kind);
            }
        }
        let status = match status {
            Some(status) => status,
            None => installed?.status,
        };
        let resolved =
            ResolvedRule::new(name, rule, ResolveContext { host_namespace, kinds: &kinds, status, finalizes });
        Ok(Self { crds, notes, ..Self::new(resolved.map_err(DiscoveryError::Rule)?, hook) })
    }

    fn crd_effect(&self, kind: &Kind) -> Option<Effect> {
        self.crds.iter().find(|crd| crd.address.name == kind.resource()).map(|crd| crd.effect)
    }

    /// Whether the server does not know this kind yet.
    pub(super) fn introduces(&self, kind: &Kind) -> bool {
        self.crd_effect(kind) == Some(Effect::Create)
    }

    /// Whether the server would judge this kind by a schema other than the candidate's.
    pub(super) fn redefines(&self, kind: &Kind) -> bool {
        self.crd_effect(kind).is_some()
    }
}

/// What applying crd.yaml would change, and notes on the CRDs that cannot be compared or would be left alone.
async fn compare_crds(api: &Api, definition: &Definition) -> Result<(Vec<ObjectChange>, Vec<String>), PreviewError> {
    let (mut changes, mut notes) = (Vec::new(), Vec::new());
    for crd in &definition.crds {
        let name = crd["metadata"]["name"].as_str().unwrap_or_default();
        match compare_crd(api, &definition.name, &Address::new(&Kind::crd(), None, name), crd, &mut notes).await {
            Ok(change) => changes.extend(change),
            Err(cause) if cause.code() == Some(403) => notes.push(format!("the CRD {name} is not compared: {cause}")),
            Err(cause) => return Err(PreviewError::Crd { name: name.to_owned(), cause }),
        }
    }
    Ok((changes, notes))
}

/// Every kind that the server has in the API versions that the rule names.
async fn served_kinds(api: &Api, rule: &Rule) -> Result<Vec<Arc<Kind>>, DiscoveryError> {
    let api_versions: BTreeSet<&str> = rule.kind_refs().map(|kind| kind.api_version).collect();
    let mut kinds = Vec::new();
    for api_version in api_versions {
        let unavailable = |cause| DiscoveryError::Unavailable { api_version: api_version.to_owned(), cause };
        let served = discovery::served(api, api_version).await.map_err(unavailable)?;
        kinds.extend(served.into_iter().map(|served| served.kind));
    }
    Ok(kinds)
}

async fn compare_crd(
    api: &Api,
    rule: &str,
    address: &Address,
    crd: &Value,
    notes: &mut Vec<String>,
) -> Result<Option<ObjectChange>, ApiError> {
    let before = api.get(address).await?.map(|stored| stored.value());
    let after = match crds::install(api, rule, address, crd).await? {
        Installed::Now(reply) => client::parse(&address.kind, &reply)?.value(),
        Installed::Already => return Ok(None),
        Installed::BySomeoneElse => {
            notes.push(format!("the CRD {} was installed by someone else, and would be used as it is", address.name));
            return Ok(None);
        }
    };
    let effect = if before.is_some() { Effect::Update } else { Effect::Create };
    let before = before.unwrap_or_default();
    Ok(Some(ObjectChange { address: address.clone(), effect, before, after, waits: false, unchecked: None }))
}

/// The kind that a CRD defines, in each of its served versions.
fn kinds_of(crd: &Value) -> impl Iterator<Item = Arc<Kind>> {
    let spec = &crd["spec"];
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    items(&spec["versions"]).iter().filter(|version| version["served"] == true).map(move |version| {
        let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
        let names = &spec["names"];
        Kind::new(&api_version, &text(&names["kind"]), &text(&names["plural"]), spec["scope"] == "Namespaced")
    })
}
