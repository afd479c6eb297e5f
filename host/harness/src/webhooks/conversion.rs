//! Asks `convert` for an object of the parent's kind in another version.

use serde_json::Value;
use wasmcontroller_core::{
    hook::call::HookName,
    k8s::kind::Kind,
    webhook::{Answered, Failure},
};

use super::Webhooks;

impl Webhooks {
    /// As the API server would have it, and so without the fields that the version's schema lacks.
    pub async fn convert(&self, object: &Value, api_version: &str) -> Result<Value, String> {
        if object.is_null() || object["apiVersion"] == api_version {
            return Ok(object.clone());
        }
        // A real server converts whenever it likes, so the seed cannot depend on the turn.
        let Answered { result, logs } = self.invocation_without_lookups("convert").convert(object, api_version).await;
        let name = object["metadata"]["name"].as_str().unwrap_or("with no name");
        self.note_logs(&format!("{} {name}", self.rule.parent.kind), &logs);
        let mut converted = result.map_err(|failure| match failure {
            Failure::Rejected(message) => Failure::of(&self.rule.name, HookName::Convert, message).to_string(),
            Failure::Failed(message) => message,
        })?;
        let kind = Kind { api_version: api_version.to_owned(), ..Kind::clone(&self.rule.parent) };
        self.catalog.prune(&kind, &mut converted);
        Ok(converted)
    }

    /// What a read in the rule's version gives once this object is stored.
    pub(super) async fn as_stored(&self, object: &Value) -> Result<Value, String> {
        let Some(versions) = self.catalog.converted() else { return Ok(object.clone()) };
        let mut stored = self.convert(object, &versions.storage.api_version).await?;
        if let Some(schema) = self.catalog.schema(&versions.storage) {
            schema.structural.apply_defaults(&mut stored);
        }
        self.convert(&stored, &self.rule.parent.api_version).await
    }
}
