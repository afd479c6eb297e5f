//! A ConfigMap that the host keeps for a rule. One of that name without the host's label is never read or changed.

use std::sync::Arc;

use wasmcontroller_core::{
    json::JsonMap,
    k8s::{
        kind::{Address, Kind},
        object::Object,
    },
    lifecycle::{accepted, status},
    marks,
    sync::action::Precondition,
};

use crate::client::{self, Api, ApiError, Patch, Url, writer};

pub struct OwnConfigMap {
    api: Api,
    pub rule: String,
    pub address: Address,
    /// The label that has the rule's name.
    label: &'static str,
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("{0} exists and is not the host's own, so it is left alone")]
    NameTaken(Address),
    #[error(transparent)]
    Request(#[from] ApiError),
}

/// What a write does if the ConfigMap does not exist.
#[derive(Clone, Copy, PartialEq)]
pub enum IfMissing {
    Create,
    Skip,
}

impl WriteError {
    /// Whether the same write may work in a moment. It will not if it is forbidden, or the namespace is gone.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::NameTaken(_) => false,
            Self::Request(error) => !matches!(error.code(), Some(403 | 404)),
        }
    }
}

impl OwnConfigMap {
    pub fn status(api: &Api, namespace: &str, rule: &str) -> Self {
        Self::new(api, namespace, rule, &status::config_map_name(rule), marks::STATUS_LABEL)
    }

    pub fn accepted_copy(api: &Api, namespace: &str, rule: &str) -> Self {
        Self::new(api, namespace, rule, &accepted::config_map_name(rule), marks::ACCEPTED_LABEL)
    }

    fn new(api: &Api, namespace: &str, rule: &str, name: &str, label: &'static str) -> Self {
        let address = Address::new(&Kind::config_map(), Some(namespace), name);
        Self { api: api.clone(), rule: rule.to_owned(), address, label }
    }

    pub async fn read(&self) -> Result<Option<Arc<Object>>, ApiError> {
        let stored = self.api.get(&self.address).await?;
        Ok(stored.filter(|stored| self.is_ours(stored)))
    }

    /// Returns the ConfigMap as it was written, or None if nothing was.
    pub async fn write(
        &self,
        content: JsonMap,
        if_missing: IfMissing,
        is_up_to_date: impl FnOnce(&Object) -> bool,
    ) -> Result<Option<Arc<Object>>, WriteError> {
        let url = Url::object(&self.address);
        let mut body = self.address.object_with(content);
        let reply = match self.api.get(&self.address).await? {
            None if if_missing == IfMissing::Skip => return Ok(None),
            None => self.api.create(url, marks::HOST_FIELD_MANAGER, &body).await?,
            Some(stored) => {
                if !self.is_ours(&stored) {
                    return Err(WriteError::NameTaken(self.address.clone()));
                }
                if is_up_to_date(&stored) {
                    return Ok(None);
                }
                Precondition::of(&stored).add_to(&mut body);
                self.api.patch(url, marks::HOST_FIELD_MANAGER, Patch::Apply(&body)).await?
            }
        };
        Ok(Some(client::parse(&self.address.kind, &reply)?))
    }

    pub async fn delete(&self) -> Result<(), ApiError> {
        if let Some(stored) = self.read().await? {
            writer::delete(&self.api, &self.address, &Precondition::of(&stored)).await?;
        }
        Ok(())
    }

    fn is_ours(&self, config_map: &Object) -> bool {
        config_map.label(self.label) == Some(&self.rule)
    }
}
