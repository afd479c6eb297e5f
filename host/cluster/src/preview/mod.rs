//! What a revision would do to every live parent. `diff` prints it, and the delete guard counts its deletes.
//!
//! Each parent is synced by the same driver as in the host, with a writer that stores nothing. Endpoints are read
//! for real, and are sent no request.

mod candidate;
mod dropped;
mod dry_run;
mod fallback;
mod lookups;
mod model;
mod overlay;
mod parent;
mod refusals;
mod tracked;

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use async_trait::async_trait;
pub use candidate::Candidate;
pub use dropped::dropped_fields;
use futures::{Stream, StreamExt, stream};
pub use parent::ParentPreview;
pub use refusals::{Refused, refusals};
use tokio_util::task::AbortOnDropHandle;
use wasmcontroller_core::{
    budget::Budget,
    endpoint::transport::Transport,
    k8s::{
        kind::{Address, Kind},
        object::Object,
        reader::{ObjectReader, Query, ReadError, ReadRequest},
    },
    rule::resolved::{Mode, ResolvedRule},
    sync::{gather::observe_all, observed::Observed, pause, rename},
    tenant::limits::CONCURRENT_SYNCS,
};

use self::lookups::Lookups;
use crate::{
    cache::Watches,
    client::{Api, ApiError, discovery::DiscoveryError},
    endpoints::SecretCache,
};

const CONCURRENT_PARENTS: usize = 16;

/// What becomes of the planner's writes. Neither changes the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writes {
    /// The server checks each, and says what it would store.
    DryRun,
    /// None is sent. Each is taken to succeed, and core's model says what it would store.
    Assumed,
}

#[derive(Debug, thiserror::Error)]
pub enum PreviewError {
    /// One of the rule's kinds is not served, and the client may not install the CRDs.
    #[error("{missing}; {file} cannot be applied: {cause}")]
    CrdForbidden { file: &'static str, missing: String, cause: ApiError },
    #[error(transparent)]
    Discovery(#[from] DiscoveryError),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("{file}: could not check {name}: {cause}")]
    Crd { file: &'static str, name: String, cause: ApiError },
    #[error("{0} is served only once crd.yaml is applied, so the objects that exist cannot be read in that version")]
    NewVersion(Arc<Kind>),
}

/// A candidate, and the cluster's parents and children as they were listed.
pub struct Preview {
    context: Arc<PreviewContext>,
    parents: Vec<Observed>,
    children: usize,
    unselected: usize,
}

/// What the previews of the parents are run with.
pub struct PreviewOptions {
    pub writes: Writes,
    pub memory: Budget,
    pub endpoint_client: Arc<dyn Transport>,
}

/// What the previews of all parents share.
struct PreviewContext {
    api: Api,
    candidate: Candidate,
    writes: Writes,
    lookups: Lookups,
    memory: Budget,
    endpoint_client: Arc<dyn Transport>,
    secrets: Arc<SecretCache>,
}

impl Preview {
    /// Lists the parents, and each kind of child once.
    pub async fn load(api: &Api, candidate: Candidate, options: PreviewOptions) -> Result<Self, PreviewError> {
        Self::load_beside(&Watches::default(), api, candidate, options).await
    }

    /// The same in a running host, whose watches have most of those objects in memory already.
    pub(crate) async fn load_beside(
        watches: &Watches,
        api: &Api,
        candidate: Candidate,
        PreviewOptions { writes, memory, endpoint_client }: PreviewOptions,
    ) -> Result<Self, PreviewError> {
        let (api, rule) = (api.for_dry_runs(), candidate.rule.clone());
        let listed_bytes = AtomicUsize::new(0);
        let all = match rule.spec.syncs_with(&*candidate.hook) {
            true => {
                observe_all(&rule, &ServedKinds { api: &api, candidate: &candidate, watches, listed_bytes }).await?
            }
            false => Default::default(),
        };

        let (lookups, secrets) = (Lookups::new(api.clone()), SecretCache::new(&api));
        let context = Arc::new(PreviewContext { api, candidate, writes, lookups, memory, endpoint_client, secrets });
        let mut preview = Self { context, parents: Vec::new(), children: 0, unselected: 0 };
        for observed in all.into_values() {
            let children = count_children(&rule, &observed);
            preview.children += children;
            match rule.mode(&observed.parent) {
                Mode::Ignore if children > 0 && !rule.selects(&observed.parent) => preview.unselected += 1,
                Mode::Ignore => {}
                _ => preview.parents.push(observed),
            }
        }
        Ok(preview)
    }

    /// How many parents the candidate would sync or finalize.
    pub fn parents(&self) -> usize {
        self.parents.len()
    }

    /// How many of those are paused, so that nothing changes for them.
    pub fn paused(&self) -> usize {
        self.parents.iter().filter(|observed| pause::is_paused(&self.context.candidate.rule, observed)).count()
    }

    /// Leaves out every other parent.
    pub fn keep_only(&mut self, parent: &Address) {
        self.parents.retain(|observed| observed.parent.address == *parent);
        self.unselected = 0;
    }

    /// How many children the rule has now.
    pub fn children(&self) -> usize {
        self.children
    }

    /// How many parents have children of the rule, but would no longer be selected.
    pub fn unselected(&self) -> usize {
        self.unselected
    }

    pub fn candidate(&self) -> &Candidate {
        &self.context.candidate
    }

    /// One for each parent, in the order of their addresses. Dropping the stream stops the work.
    pub fn outcomes(self) -> impl Stream<Item = ParentPreview> + Send + Unpin {
        let Self { context, parents, .. } = self;
        let concurrency = if context.api.is_for_tenant() { CONCURRENT_SYNCS } else { CONCURRENT_PARENTS };
        let start = move |observed| AbortOnDropHandle::new(tokio::spawn(parent::preview(context.clone(), observed)));
        let finished = stream::iter(parents).map(start).buffered(concurrency);
        finished.map(|outcome| outcome.expect("a preview does not panic"))
    }
}

/// How many children a parent has to lose.
fn count_children(rule: &ResolvedRule, observed: &Observed) -> usize {
    let is_child = |it: &&Arc<Object>| observed.is_child(rule, it) || rename::has_former_name(rule, it);
    observed.objects.values().filter(is_child).filter(|child| !child.is_terminating()).count()
}

/// Reads from the API server, as if the candidate's CRDs had been applied. A kind that they add has no objects.
struct ServedKinds<'a> {
    api: &'a Api,
    candidate: &'a Candidate,
    watches: &'a Watches,
    /// Of all lists so far.
    listed_bytes: AtomicUsize,
}

#[async_trait]
impl ObjectReader for ServedKinds<'_> {
    async fn get(&self, address: &Address) -> Result<Option<Arc<Object>>, ReadError> {
        Ok(ObjectReader::get(self.api, address).await?.map(|object| self.candidate.as_read_afterwards(object)))
    }

    async fn list(&self, query: &Query) -> Result<Vec<Arc<Object>>, ReadError> {
        if self.candidate.introduces(&query.kind) {
            return Ok(Vec::new());
        }
        let failed = |error: ApiError| error.into_read_error(ReadRequest::List(query.kind.clone()));
        let (mut pages, mut objects) = (self.api.pages_of(query), Vec::new());
        while let Some(mut page) = pages.next().await.map_err(failed)? {
            // A predecessor's children have no label, so everything of their kind is listed. Most of that is nobody's.
            if query.kind != self.candidate.rule.parent {
                page.retain(|object| {
                    object.controller().is_some() || self.candidate.rule.parent_to_sync(object).is_some()
                });
            }
            let bytes = page.iter().map(|object| object.memory_bytes()).sum();
            self.api
                .check_listed_size(self.listed_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes)
                .map_err(failed)?;
            self.watches.share_memory(self.api, &query.kind, &mut page);
            objects.extend(page.into_iter().map(|object| self.candidate.as_read_afterwards(object)));
        }
        Ok(objects)
    }
}
