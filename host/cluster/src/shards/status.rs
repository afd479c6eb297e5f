//! Reads and writes the annotations on a rule's status through which the leader and the shards tell each other things.

use std::sync::Arc;

use serde_json::json;
use tokio::sync::Notify;
use wasmcontroller_core::{
    k8s::{
        kind::{Address, Kind},
        object::Object,
    },
    lifecycle::status::config_map_name,
    marks::{self, SHARD_INSTRUCTION_ANNOTATION, SHARD_REPORT_ANNOTATION_PREFIX},
    shard::{Shard, instruction::Instruction, report::ShardReport},
};

use crate::{
    cache::{Listening, Store, View},
    client::{self, ApiError, Patch, Url},
    shared::Shared,
};

/// What the API server answers when a `test` of a JSON patch fails.
const FAILED_TEST: u16 = 422;

pub struct StatusAnnotations {
    shared: Arc<Shared>,
    rule: String,
    address: Address,
    /// The metadata of the namespace's ConfigMaps.
    cache: Arc<Store>,
    changed: Arc<Notify>,
    _listener: Listening,
}

impl StatusAnnotations {
    pub fn new(shared: &Arc<Shared>, rule: &str) -> Self {
        let (kind, namespace) = (Kind::config_map(), Some(shared.namespace()));
        let address = Address::new(&kind, namespace, &config_map_name(rule));
        let cache = shared.watches.open(&shared.api, &kind, namespace, View::Metadata);
        let changed = Arc::new(Notify::new());
        let (watched, notify) = (address.clone(), changed.clone());
        let listener = cache.listen(move |update| {
            let [old, new] = [update.old, update.new].map(|status| status.map(|status| &status.meta.annotations));
            if update.objects().any(|object| object.address == watched) && old != new {
                notify.notify_one();
            }
        });
        Self { shared: shared.clone(), rule: rule.to_owned(), address, cache, changed, _listener: listener }
    }

    /// The metadata of the status, which is never older than this replica's own reads and writes of it.
    pub fn cached(&self) -> Option<Arc<Object>> {
        self.cache.get(&self.address).filter(|status| status.label(marks::STATUS_LABEL) == Some(&self.rule))
    }

    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// Brings the cache up to date, however far its watch lags.
    pub async fn refresh(&self) -> Result<(), ApiError> {
        let request = self.shared.watches.before_request(&self.shared.api, &self.address);
        request.record_reply(self.shared.api.get(&self.address).await?.as_ref());
        Ok(())
    }

    pub async fn write_instruction(&self, instruction: &Instruction) -> Result<(), ApiError> {
        self.patch(&[(SHARD_INSTRUCTION_ANNOTATION.to_owned(), Some(json!(instruction).to_string()))]).await
    }

    pub async fn write_report(&self, shard: Shard, report: &ShardReport) -> Result<(), ApiError> {
        self.patch(&[(ShardReport::annotation(shard), Some(json!(report).to_string()))]).await
    }

    /// Removes the instruction and the reports, if the status has any.
    pub async fn remove_all(&self) -> Result<(), ApiError> {
        let Some(status) = self.cached() else { return Ok(()) };
        let is_of_shards =
            |key: &&str| *key == SHARD_INSTRUCTION_ANNOTATION || key.starts_with(SHARD_REPORT_ANNOTATION_PREFIX);
        let keys = status.meta.annotations.iter().map(|(key, _)| key).filter(is_of_shards);
        let removals: Vec<_> = keys.map(|key| (key.to_owned(), None)).collect();
        if removals.is_empty() { Ok(()) } else { self.patch(&removals).await }
    }

    /// It never creates the status. A value of `None` removes the annotation.
    async fn patch(&self, annotations: &[(String, Option<String>)]) -> Result<(), ApiError> {
        match self.patch_if_unchanged(annotations).await {
            Err(error) if error.code() == Some(FAILED_TEST) => {
                self.refresh().await?;
                self.patch_if_unchanged(annotations).await
            }
            result => result,
        }
    }

    /// A write that arrives late must not undo one of the next holder or leader. The precondition is each annotation's
    /// own value, because with the resourceVersion every shard's report would conflict with the others'.
    async fn patch_if_unchanged(&self, annotations: &[(String, Option<String>)]) -> Result<(), ApiError> {
        const ALL: &str = "/metadata/annotations";
        let status = self.cached().filter(|status| status.meta.annotations.iter().next().is_some());
        // The API server tests a missing value as null.
        let mut operations = Vec::new();
        if status.is_none() {
            operations.push(json!({"op": "test", "path": ALL, "value": null}));
            operations.push(json!({"op": "add", "path": ALL, "value": {}}));
        }
        for (key, value) in annotations {
            let path = format!("{ALL}/{}", key.replace('/', "~1"));
            let stored = status.as_ref().and_then(|status| status.annotation(key));
            operations.push(json!({"op": "test", "path": path, "value": stored}));
            match value {
                Some(value) => operations.push(json!({"op": "add", "path": path, "value": value})),
                None if stored.is_some() => operations.push(json!({"op": "remove", "path": path})),
                None => {}
            }
        }

        let Shared { api, watches, .. } = &*self.shared;
        let (request, patch) = (watches.before_request(api, &self.address), operations.into());
        let reply = api.patch(Url::object(&self.address), marks::HOST_FIELD_MANAGER, Patch::Json(&patch)).await?;
        request.record_reply(Some(&client::parse(&self.address.kind, &reply)?));
        Ok(())
    }
}
