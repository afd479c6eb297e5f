//! Reads, writes and deletes the ConfigMap `RULE.status`.

use std::sync::Arc;

use wasmcontroller_core::{k8s::object::Object, lifecycle::status::Status, marks::TENANT_LABEL, tenant::RuleNamespace};

use super::own_config_map::{IfMissing, OwnConfigMap, WriteError};
use crate::client::{Api, ApiError};

pub struct StatusConfigMap {
    status: OwnConfigMap,
    accepted_copy: OwnConfigMap,
    is_tenants: bool,
}

impl StatusConfigMap {
    pub fn new(api: &Api, namespace: RuleNamespace<'_>, rule: &str) -> Self {
        Self {
            status: OwnConfigMap::status(api, namespace.name, rule),
            accepted_copy: OwnConfigMap::accepted_copy(api, namespace.name, rule),
            is_tenants: namespace.is_tenant,
        }
    }

    pub async fn read(&self) -> Result<Option<Status>, ApiError> {
        let stored = self.status.read().await?.and_then(|stored| Status::from_config_map(&stored));
        let name = self.status.address.namespace.as_deref().unwrap_or_default();
        Ok(stored.map(|status| RuleNamespace { name, is_tenant: self.is_tenants }.trusted_part_of(status)))
    }

    /// Returns the ConfigMap as it was written, or None if nothing was.
    pub async fn write(
        &self,
        status: &Status,
        host_namespace: &str,
        if_missing: IfMissing,
    ) -> Result<Option<Arc<Object>>, WriteError> {
        let tenant_of = self.is_tenants.then_some(host_namespace);
        let mut config_map = status.to_config_map(&self.status.rule);
        if let Some(host_namespace) = tenant_of {
            config_map["metadata"]["labels"][TENANT_LABEL] = host_namespace.into();
        }
        let is_up_to_date = |stored: &Object| {
            stored.label(TENANT_LABEL) == tenant_of && Status::from_config_map(stored).as_ref() == Some(status)
        };
        self.status.write(config_map, if_missing, is_up_to_date).await
    }

    /// Deletes the rule's accepted copy first, so that it never outlives the status.
    pub async fn delete(&self) -> Result<(), ApiError> {
        self.accepted_copy.delete().await?;
        self.status.delete().await
    }
}
