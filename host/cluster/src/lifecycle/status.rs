//! Reads, writes and deletes the ConfigMap `RULE.status`.

use std::sync::Arc;

use wasmcontroller_core::{
    k8s::{
        kind::{Address, Kind},
        object::Object,
    },
    lifecycle::status::{Status, config_map_name},
    marks,
    sync::action::Precondition,
};

use super::FIELD_MANAGER;
use crate::client::{self, Api, ApiError, Patch, Url, writer};

/// The ConfigMap that stores one rule's status. One of that name without the status label is never read or changed.
pub struct StatusConfigMap {
    api: Api,
    rule: String,
    address: Address,
}

#[derive(Debug, thiserror::Error)]
pub enum WriteStatusError {
    #[error("{0} exists and is not a rule's status, so it is left alone")]
    NameTaken(Address),
    #[error(transparent)]
    Request(#[from] ApiError),
}

impl WriteStatusError {
    /// Whether the same write may work in a moment. It will not if it is forbidden, or the namespace is gone.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::NameTaken(_) => false,
            Self::Request(error) => !matches!(error.code(), Some(403 | 404)),
        }
    }
}

impl StatusConfigMap {
    pub fn new(api: &Api, namespace: &str, rule: &str) -> Self {
        let address = Address::new(&Kind::config_map(), Some(namespace), &config_map_name(rule));
        Self { api: api.clone(), rule: rule.to_owned(), address }
    }

    pub async fn read(&self) -> Result<Option<Status>, ApiError> {
        let Some(stored) = self.get_if_ours().await? else { return Ok(None) };
        Ok(Status::from_config_map(&stored))
    }

    /// Returns the ConfigMap as it was written, or None if it already had this status.
    pub async fn write(&self, status: &Status) -> Result<Option<Arc<Object>>, WriteStatusError> {
        let url = Url::object(&self.address);
        let mut body = self.address.object_with(status.to_config_map(&self.rule));
        let reply = match self.api.get(&self.address).await? {
            None => self.api.create(url, FIELD_MANAGER, &body).await?,
            Some(stored) => {
                if !self.is_ours(&stored) {
                    return Err(WriteStatusError::NameTaken(self.address.clone()));
                }
                if Status::from_config_map(&stored).as_ref() == Some(status) {
                    return Ok(None);
                }
                Precondition::of(&stored).add_to(&mut body);
                self.api.patch(url, FIELD_MANAGER, Patch::Apply(&body)).await?
            }
        };
        Ok(Some(client::parse(&self.address.kind, &reply)?))
    }

    pub async fn delete(&self) -> Result<(), ApiError> {
        if let Some(stored) = self.get_if_ours().await? {
            writer::delete(&self.api, &self.address, &Precondition::of(&stored)).await?;
        }
        Ok(())
    }

    async fn get_if_ours(&self) -> Result<Option<Arc<Object>>, ApiError> {
        let stored = self.api.get(&self.address).await?;
        Ok(stored.filter(|stored| self.is_ours(stored)))
    }

    fn is_ours(&self, config_map: &Object) -> bool {
        config_map.label(marks::STATUS_LABEL) == Some(&self.rule)
    }
}
