//! Reads and writes the annotations on a rule's status through which the leader and the shards tell each other things.

use std::sync::Arc;

use serde_json::json;
use tokio::sync::Notify;
use wasmcontroller_core::{
    json::JsonMap,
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
        self.patch([(SHARD_INSTRUCTION_ANNOTATION.to_owned(), Some(json!(instruction).to_string()))]).await
    }

    pub async fn write_report(&self, shard: Shard, report: &ShardReport) -> Result<(), ApiError> {
        self.patch([(ShardReport::annotation(shard), Some(json!(report).to_string()))]).await
    }

    /// Removes the instruction and the reports, if the status has any.
    pub async fn remove_all(&self) -> Result<(), ApiError> {
        let Some(status) = self.cached() else { return Ok(()) };
        let is_of_shards =
            |key: &&str| *key == SHARD_INSTRUCTION_ANNOTATION || key.starts_with(SHARD_REPORT_ANNOTATION_PREFIX);
        let keys = status.meta.annotations.iter().map(|(key, _)| key).filter(is_of_shards);
        let removals: Vec<_> = keys.map(|key| (key.to_owned(), None)).collect();
        if removals.is_empty() { Ok(()) } else { self.patch(removals).await }
    }

    /// A merge patch needs no precondition, since each annotation has one writer. It never creates the status.
    async fn patch(&self, annotations: impl IntoIterator<Item = (String, Option<String>)>) -> Result<(), ApiError> {
        let annotations: JsonMap = annotations.into_iter().map(|(key, value)| (key, json!(value))).collect();
        let patch = json!({"metadata": {"annotations": annotations}});
        let Shared { api, watches, .. } = &*self.shared;
        let request = watches.before_request(api, &self.address);
        let reply = api.patch(Url::object(&self.address), marks::HOST_FIELD_MANAGER, Patch::Merge(&patch)).await?;
        request.record_reply(Some(&client::parse(&self.address.kind, &reply)?));
        Ok(())
    }
}
