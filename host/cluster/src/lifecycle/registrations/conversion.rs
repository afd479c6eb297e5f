//! A CRD's `spec.conversion`, once it is there. It first gets there together with the versions: see `crds.rs`.

use serde_json::{Value, json};
use wasmcontroller_core::{
    k8s::kind::{Address, Kind},
    marks,
    webhook::{
        conversion::Versions,
        registration::{Target, conversion_path},
    },
};

use crate::client::{Api, ApiError, Patch, Url};

/// A stored CRD whose objects a rule converts.
pub struct ConvertedCrd {
    address: Address,
    stored: Value,
    path: String,
}

impl ConvertedCrd {
    /// `None` if there is no such CRD, or none of these rules converts it.
    pub async fn read(api: &Api, name: &str, rules: &[&str]) -> Result<Option<Self>, ApiError> {
        let address = Address::new(&Kind::crd(), None, name);
        let Some(stored) = api.get(&address).await?.map(|crd| crd.value()) else { return Ok(None) };
        Ok(conversion_path(&stored, rules.iter().copied()).map(|path| Self { address, stored, path }))
    }

    pub fn stored(&self) -> &Value {
        &self.stored
    }

    /// Brings the host's address and certificate authority up to date.
    pub async fn refresh(&self, api: &Api, target: &Target) -> Result<(), ApiError> {
        self.replace_conversion(api, target.conversion_at(&self.path)).await
    }

    /// Removes the webhook, unless the CRD needs it. Then it returns the versions that stand in the way.
    pub async fn remove_webhook(&self, api: &Api) -> Result<Option<Versions>, ApiError> {
        let versions = Versions::of(&self.stored);
        if versions.need_conversion() {
            return Ok(Some(versions));
        }
        self.replace_conversion(api, json!({"strategy": "None"})).await?;
        Ok(None)
    }

    async fn replace_conversion(&self, api: &Api, conversion: Value) -> Result<(), ApiError> {
        if self.stored["spec"]["conversion"] == conversion {
            return Ok(());
        }
        let patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": self.stored["metadata"]["resourceVersion"]},
            {"op": "replace", "path": "/spec/conversion", "value": conversion},
        ]);
        api.patch(Url::object(&self.address), marks::HOST_FIELD_MANAGER, Patch::Json(&patch)).await.map(drop)
    }
}
