//! A revision that is not running, as it would be once its crd.yaml had been applied.

use std::sync::Arc;

use serde_json::Value;
use wasmcontroller_bundle::Definition;
use wasmcontroller_core::{
    hook::call::{Hook, HookName},
    k8s::{
        kind::{Address, Kind},
        object::Object,
        schema::Schema,
        status_schema::StatusSchema,
    },
    model::{
        change::{Effect, ObjectChange},
        redefined::RedefinedKinds,
    },
    rule::resolved::{ResolveError, ResolvedRule},
    sync::gather::child_queries,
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
    /// Where the CRD is written, and the refusal, if the client may not read or apply one of them.
    pub crd_refusal: Option<(&'static str, ApiError)>,
    redefined: RedefinedKinds,
}

/// How crd.yaml compares with the cluster. The fields are those of [`Candidate`].
#[derive(Default)]
struct ComparedCrds {
    crds: Vec<ObjectChange>,
    notes: Vec<String>,
    crd_refusal: Option<(&'static str, ApiError)>,
}

impl Candidate {
    /// For a revision whose CRDs are in place.
    pub fn new(rule: ResolvedRule, hook: Arc<dyn Hook>) -> Self {
        let (crds, notes, crd_refusal, redefined) = Default::default();
        Self { rule: Arc::new(rule), hook, crds, notes, crd_refusal, redefined }
    }

    /// Compares crd.yaml with the cluster by dry run, and finds the rule's kinds in either.
    pub async fn resolve(
        api: &Api,
        definition: &Definition,
        host_namespace: &str,
        hook: Arc<dyn Hook>,
    ) -> Result<Self, PreviewError> {
        let (api, Definition { name, rule, .. }) = (api.for_dry_runs(), definition);
        let ComparedCrds { crds, notes, crd_refusal } = compare_crds(&api, definition).await?;

        // The rule is resolved against the served kinds together with those that crd.yaml would add or change.
        let mut discovered = discovery::discover(&api, rule).await?;
        let mut redefined = RedefinedKinds::default();
        for ObjectChange { after: crd, effect, .. } in &crds {
            for kind in Kind::served_by(crd).filter(|kind| rule.kind_refs().any(|name| kind.is_named_by(name))) {
                if *effect == Effect::Create {
                    discovered.kinds.push(kind.clone());
                } else if discovered.kinds.contains(&kind) {
                    redefined.add(&kind, crd);
                } else {
                    return Err(PreviewError::NewVersion(kind));
                }
                let status = StatusSchema::of_crd(crd, kind.version());
                discovered.kinds_with_status.retain(|other| *other != kind);
                discovered.kinds_with_status.extend((status != StatusSchema::Missing).then(|| kind.clone()));
                if kind.is_named_by(rule.parent.kind_ref()) {
                    discovered.status = status;
                }
                discovered.schemas.extend(Schema::in_crd(crd, kind.version()).map(|schema| (kind, Arc::new(schema))));
            }
        }
        let resolved = discovered.resolve(name, rule, host_namespace, hook.implements(HookName::Finalize));
        match (resolved, crd_refusal) {
            (Ok(rule), crd_refusal) => Ok(Self { crds, notes, crd_refusal, redefined, ..Self::new(rule, hook) }),
            (Err(missing @ ResolveError::ParentMissing(_)), Some((file, cause))) => {
                Err(PreviewError::CrdForbidden { file, missing: missing.to_string(), cause })
            }
            (Err(error), _) => Err(DiscoveryError::Rule(error).into()),
        }
    }

    /// Whether the rule is known to have no child. It is not if a list fails, or finds an object that could be one.
    pub(crate) async fn has_no_children(&self, api: &Api) -> bool {
        for query in child_queries(&self.rule).iter().filter(|query| !self.introduces(&query.kind)) {
            // Only an empty list fits in no bytes, so this stops at the first page that has an object.
            let is_empty = matches!(api.pages_of(query).all_within(0).await, Ok(Some(_)));
            if !is_empty {
                return false;
            }
        }
        true
    }

    /// The object as the API server would return it once crd.yaml had been applied.
    pub(super) fn as_read_afterwards(&self, object: Arc<Object>) -> Arc<Object> {
        self.redefined.as_read(object)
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

async fn compare_crds(api: &Api, definition: &Definition) -> Result<ComparedCrds, PreviewError> {
    let mut compared = ComparedCrds::default();
    for crd in &definition.crds {
        let name = crd["metadata"]["name"].as_str().unwrap_or_default();
        let address = Address::new(&Kind::crd(), None, name);
        match compare_crd(api, definition, &address, crd, &mut compared.notes).await {
            Ok(change) => compared.crds.extend(change),
            Err(cause) if cause.code() == Some(403) => {
                compared.notes.push(format!("the CRD {name} is not compared: {cause}"));
                compared.crd_refusal = Some((definition.source_of(crd), cause));
            }
            Err(cause) => {
                return Err(PreviewError::Crd { file: definition.source_of(crd), name: name.to_owned(), cause });
            }
        }
    }
    Ok(compared)
}

async fn compare_crd(
    api: &Api,
    definition: &Definition,
    address: &Address,
    crd: &Value,
    notes: &mut Vec<String>,
) -> Result<Option<ObjectChange>, ApiError> {
    let before = api.get(address).await?.map(|stored| stored.value());
    let after = match crds::install(api, definition, address, crd, None).await? {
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
