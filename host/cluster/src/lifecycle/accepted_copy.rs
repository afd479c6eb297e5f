//! Keeps the ConfigMap `RULE.accepted` equal to the revision that the delete guard last accepted.

use std::sync::Arc;

use tokio::{sync::Notify, task::spawn_blocking};
use wasmcontroller_bundle::{Source, pack_pinned};
use wasmcontroller_core::{
    json::JsonMap,
    k8s::{kind::Kind, object::Object},
    lifecycle::accepted,
    text::one_line,
};

use super::own_config_map::{IfMissing, OwnConfigMap, WriteError};
use crate::{
    cache::{Listening, Store, View},
    rules::Revision,
    shared::Shared,
};

/// A larger module would not compress to the 1 MiB of a ConfigMap, so no time is spent on trying.
const MAX_MODULE_BYTES: usize = 5 << 20;

pub struct AcceptedCopy {
    config_map: OwnConfigMap,
    /// The metadata of the namespace's ConfigMaps, which shows when somebody else changes or deletes the copy.
    cache: Arc<Store>,
    changed: Arc<Notify>,
    _listener: Listening,
    last_check: Option<Check>,
}

/// Everything that the last comparison with the stored copy depended on.
#[derive(PartialEq)]
struct Check {
    files: Source,
    oci_digest: Option<String>,
    origin: String,
    cached_version: Option<String>,
}

impl AcceptedCopy {
    pub fn new(shared: &Shared, rule: &str) -> Self {
        let namespace = shared.namespace();
        let config_map = OwnConfigMap::accepted_copy(&shared.api, namespace, rule);
        let cache = shared.watches.open(&shared.api, &Kind::config_map(), Some(namespace), View::Metadata);
        let changed = Arc::new(Notify::new());
        let (address, notify) = (config_map.address.clone(), changed.clone());
        let listener = cache.listen(move |update| {
            if update.objects().any(|object| object.address == address) {
                notify.notify_one();
            }
        });
        Self { config_map, cache, changed, _listener: listener, last_check: None }
    }

    /// Waits until the stored copy has changed.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// `origin` names the source that defines the rule now. Returns false if this should be retried soon.
    ///
    /// A failure is only logged, because the rule runs just as well without its copy.
    pub async fn update(&mut self, revision: &Revision, origin: &str) -> bool {
        let mut check = Check {
            files: revision.definition.source().clone(),
            oci_digest: revision.oci_digest.clone(),
            origin: origin.to_owned(),
            cached_version: self.cache.get(&self.config_map.address).map(|copy| copy.meta.resource_version.clone()),
        };
        if self.last_check.as_ref() == Some(&check) {
            return true;
        }
        let rule = &self.config_map.rule;
        match self.store(pack(revision, origin).await).await {
            Ok(None) => {}
            Ok(Some(written)) => check.cached_version = Some(written.meta.resource_version.clone()),
            Err(error) => {
                tracing::warn!(%rule, "could not store the accepted revision: {}", one_line(&error.to_string()));
                if error.is_transient() {
                    return false;
                }
            }
        }
        self.last_check = Some(check);
        true
    }

    /// Returns the ConfigMap if it was written.
    async fn store(&self, copy: Option<JsonMap>) -> Result<Option<Arc<Object>>, WriteError> {
        let Some(copy) = copy else {
            tracing::info!(rule = %self.config_map.rule, "the accepted revision is too large to keep in a ConfigMap");
            self.config_map.delete().await?;
            return Ok(None);
        };
        self.config_map
            .write(copy.clone(), IfMissing::Create, |stored| accepted::is_up_to_date(&stored.value(), &copy))
            .await
    }
}

/// None if the files do not fit in a ConfigMap.
async fn pack(revision: &Revision, origin: &str) -> Option<JsonMap> {
    let (definition, oci_digest) = (revision.definition.clone(), revision.oci_digest.clone());
    if definition.stored_module_bytes() > MAX_MODULE_BYTES {
        return None;
    }
    let packed = spawn_blocking(move || pack_pinned(&definition, oci_digest.as_deref())).await.ok()?.ok()?;
    Some(accepted::to_config_map(&revision.definition.name, origin, packed.config_map))
}
