//! What a revision would do to every live parent, found by running the driver with a writer that stores nothing.

mod answers;
mod candidate;
mod imitation;
mod lookups;
mod outcome;
mod overlay;
mod rehearsal;
mod trace;

use std::{collections::HashMap, sync::Arc};

pub use candidate::Candidate;
use futures::{Stream, StreamExt, stream};
pub use outcome::{Change, Effect, Outcome};
use tokio_util::task::AbortOnDropHandle;
use wasmcontroller_core::{
    k8s::{
        kind::{Address, Kind},
        object::Object,
    },
    marks::{self, ParentLink},
    rule::resolved::Mode,
    sync::observed::Observed,
};

use self::lookups::Lookups;
use crate::client::{Api, ApiError, Detail, discovery::DiscoveryError};

const CONCURRENT_PARENTS: usize = 16;

/// What becomes of the planner's writes. Neither changes the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writes {
    /// The server checks each, and says what it would store.
    DryRun,
    /// None is sent, and each is taken to succeed.
    Assumed,
}

#[derive(Debug, thiserror::Error)]
pub enum PreviewError {
    #[error(transparent)]
    Discovery(#[from] DiscoveryError),
    #[error("could not list {resource}: {cause}")]
    List { resource: String, cause: ApiError },
    #[error("crd.yaml: could not check {name}: {cause}")]
    Crd { name: String, cause: ApiError },
    #[error("{0} is served only once crd.yaml is applied, so the objects that exist cannot be read in that version")]
    NewVersion(Arc<Kind>),
}

/// A candidate, and the cluster's parents and children as they were listed.
pub struct Preview {
    stage: Arc<Stage>,
    parents: Vec<Observed>,
    children: usize,
    unselected: usize,
}

/// What the rehearsals of all parents share.
struct Stage {
    api: Api,
    candidate: Candidate,
    writes: Writes,
    lookups: Lookups,
}

impl Preview {
    /// Lists the parents, and each kind of child once.
    pub async fn load(api: &Api, candidate: Candidate, writes: Writes) -> Result<Self, PreviewError> {
        let (api, rule) = (api.for_dry_runs(), candidate.rule.clone());
        let mut parents = list(&api, &candidate, &rule.parent, false, "").await?;
        parents.sort_by(|a, b| a.address.cmp(&b.address));

        let mut kinds: Vec<_> = rule.child_kinds().map(|(kind, spec)| (kind.clone(), spec.any_namespace)).collect();
        if rule.keeps_revisions() && rule.child_rule(&Kind::controller_revision()).is_none() {
            kinds.push((Kind::controller_revision(), false));
        }
        // A predecessor's children have no label yet.
        let label = rule.predecessor().is_none().then(|| format!("{}={}", marks::MANAGED_BY_LABEL, rule.name));
        let selector = label.unwrap_or_default();
        let by_uid: HashMap<&str, &Address> = parents.iter().map(|it| (it.meta.uid.as_str(), &it.address)).collect();
        let mut families: HashMap<Address, Vec<Arc<Object>>> = HashMap::new();
        for (kind, anywhere) in kinds {
            for object in list(&api, &candidate, &kind, anywhere, &selector).await? {
                let linked = ParentLink::of(&object).and_then(|link| {
                    Some(Address::new(&rule.parent, link.namespace.as_deref(), &link.name)).filter(|it| link.names(it))
                });
                let owner = || Some((*by_uid.get(rule.predecessor().and(object.controller())?.uid.as_str())?).clone());
                if let Some(parent) = linked.or_else(owner) {
                    families.entry(parent).or_default().push(object);
                }
            }
        }

        let stage = Arc::new(Stage { lookups: Lookups::new(api.clone()), api, candidate, writes });
        let mut preview = Self { stage, parents: Vec::new(), children: 0, unselected: 0 };
        for parent in parents {
            let family = families.remove(&parent.address).unwrap_or_default();
            let observed = Observed::new(parent, family);
            let children = observed.children(&rule).filter(|child| !child.is_terminating()).count();
            preview.children += children;
            match rule.mode(&observed.parent) {
                Mode::Ignore => preview.unselected += usize::from(children > 0 && !rule.selects(&observed.parent)),
                _ => preview.parents.push(observed),
            }
        }
        Ok(preview)
    }

    /// How many parents the candidate would sync or finalize.
    pub fn parents(&self) -> usize {
        self.parents.len()
    }

    /// How many children the rule has now.
    pub fn children(&self) -> usize {
        self.children
    }

    /// How many parents have children of the rule that the candidate would no longer look after.
    pub fn unselected(&self) -> usize {
        self.unselected
    }

    /// One for each parent, in the order of their addresses. Dropping the stream stops the work.
    pub fn outcomes(self) -> impl Stream<Item = Outcome> + Send + Unpin {
        let Self { stage, parents, .. } = self;
        let start = move |observed| AbortOnDropHandle::new(tokio::spawn(rehearsal::run(stage.clone(), observed)));
        let finished = stream::iter(parents).map(start).buffered(CONCURRENT_PARENTS);
        finished.map(|outcome| outcome.expect("a rehearsal does not panic"))
    }
}

/// Looks where the host would watch, and so needs no more rights than it does.
async fn list(
    api: &Api,
    candidate: &Candidate,
    kind: &Arc<Kind>,
    anywhere: bool,
    selector: &str,
) -> Result<Vec<Arc<Object>>, PreviewError> {
    let namespaces = &candidate.rule.spec.namespaces;
    let scopes: Vec<Option<&str>> = match () {
        _ if candidate.introduces(kind) => Vec::new(),
        _ if anywhere || !kind.namespaced || namespaces.is_empty() => vec![None],
        _ => namespaces.iter().map(|namespace| Some(namespace.as_str())).collect(),
    };
    let mut objects = Vec::new();
    for scope in scopes {
        let listed = api.list(kind, scope, selector, Detail::Whole).await;
        objects.extend(listed.map_err(|cause| PreviewError::List { resource: kind.resource(), cause })?);
    }
    Ok(objects)
}
