//! Labels the children that were written without a bucket, or with the wrong one, before the shards are told to run their rule.

use std::sync::Arc;

use futures::{TryStreamExt, stream};
use serde_json::json;
use wasmcontroller_core::{
    k8s::{
        kind::{Address, Kind},
        object::Object,
    },
    marks::{BUCKET_LABEL, HOST_FIELD_MANAGER, MANAGED_BY_LABEL},
    rule::resolved::ResolvedRule,
    shard::Bucket,
};

use crate::client::{Api, ApiError, Detail, Patch, Url};

const CONCURRENT_WRITES: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum LabelError {
    #[error("cannot list {resource}: {cause}")]
    List { resource: String, cause: ApiError },
    #[error("cannot label {child} with its bucket: {cause}")]
    Write { child: Address, cause: ApiError },
}

impl LabelError {
    pub fn is_forbidden(&self) -> bool {
        let (Self::List { cause, .. } | Self::Write { cause, .. }) = self;
        cause.code() == Some(403)
    }
}

/// Where a revision's children are. One that has them in the same places as the last has nothing to label.
#[derive(PartialEq)]
pub struct ChildrenToLabel {
    parent: Arc<Kind>,
    selector: String,
    places: Vec<(Arc<Kind>, Option<String>)>,
}

impl ChildrenToLabel {
    pub fn of(rule: &ResolvedRule) -> Self {
        let names: Vec<&str> = rule.all_names().collect();
        let mut places = Vec::new();
        for (kind, scopes) in rule.observed_kinds() {
            places.extend(scopes.into_iter().map(|scope| (kind.clone(), scope.map(str::to_owned))));
        }
        let selector = format!("{MANAGED_BY_LABEL} in ({})", names.join(","));
        Self { parent: rule.parent.clone(), selector, places }
    }

    pub async fn label(&self, api: &Api, rule: &ResolvedRule) -> Result<(), LabelError> {
        for (kind, scope) in &self.places {
            let list_failed = |cause| LabelError::List { resource: kind.resource(), cause };
            let (mut pages, mut count) = (api.pages(kind, scope.as_deref(), &self.selector, Detail::Metadata), 0);
            while let Some(page) = pages.next().await.map_err(list_failed)? {
                // Somebody's copy of a child has its marks too, and is not the host's to change.
                let own = page.into_iter().filter(|child| rule.all_names().any(|name| child.was_written_by(name)));
                let with_buckets = own.filter_map(|child| Some((Bucket::of(&rule.parent_to_sync(&child)?), child)));
                let children: Vec<_> =
                    with_buckets.filter(|(bucket, child)| Bucket::in_label_of(child) != Some(*bucket)).collect();
                count += children.len();
                let write = |(bucket, child)| add_label(api, child, bucket);
                stream::iter(children.into_iter().map(Ok)).try_for_each_concurrent(CONCURRENT_WRITES, write).await?;
            }
            if count > 0 {
                tracing::info!(rule = %rule.name, "labelled {count} {} with their buckets", kind.resource());
            }
        }
        Ok(())
    }
}

async fn add_label(api: &Api, child: Arc<Object>, bucket: Bucket) -> Result<(), LabelError> {
    let patch = json!({"metadata": {"uid": child.meta.uid, "labels": {BUCKET_LABEL: bucket.to_string()}}});
    match api.patch(Url::object(&child.address), HOST_FIELD_MANAGER, Patch::Merge(&patch)).await {
        Err(cause) if !matches!(cause.code(), Some(404 | 409)) => {
            Err(LabelError::Write { child: child.address.clone(), cause })
        }
        _ => Ok(()),
    }
}
