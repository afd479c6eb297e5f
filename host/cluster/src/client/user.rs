//! Applies, patches and deletes objects as a user would with kubectl, rather than on behalf of a rule.

use http::Method;
use serde_json::{Value, json};
use wasmcontroller_core::k8s::{kind::Address, object::Part};

use crate::client::{Api, ApiError, Patch, Url};

pub struct User {
    pub api: Api,
    pub field_manager: &'static str,
}

impl User {
    pub async fn apply(&self, address: &Address, object: &Value) -> Result<(), ApiError> {
        self.api.patch(Url::object(address), self.field_manager, Patch::Apply(object)).await.map(drop)
    }

    pub async fn merge_patch(&self, address: &Address, patch: &Value, part: Part) -> Result<(), ApiError> {
        let mut url = Url::object(address);
        if part == Part::Status {
            url = url.join("status");
        }
        self.api.patch(url.with("fieldValidation", "Strict"), self.field_manager, Patch::Merge(patch)).await.map(drop)
    }

    pub async fn delete(&self, address: &Address) -> Result<(), ApiError> {
        let options = json!({"propagationPolicy": "Background"});
        self.api.send(Method::DELETE, &Url::object(address), &options).await.map(drop)
    }
}
