//! Dry runs of a preview's writes. The server stores none, so each reply is combined with the writes before it.

use serde_json::{Value, json};
use wasmcontroller_core::{
    json,
    k8s::object::{Object, Part},
    marks,
    model::StoredObject,
    sync::action::{Action, Refusal, Reply, Verb},
};

use super::{model, overlay::Written, tracked::TrackedObject};
use crate::client::{self, Api, Patch, Url, writer::ClusterWriter};

pub struct DryRunner {
    api: Api,
    writer: ClusterWriter,
    manager: String,
    repair_manager: String,
}

impl DryRunner {
    pub fn new(api: Api, rule: &str) -> Self {
        let api = api.for_dry_runs();
        Self {
            writer: ClusterWriter::new(api.clone(), rule),
            api,
            manager: marks::field_manager(rule),
            repair_manager: marks::repair_manager(rule),
        }
    }

    pub async fn read(&self, action: &Action) -> Reply {
        self.writer.reply_to(action).await
    }

    pub async fn write(&self, action: &Action, tracked: &TrackedObject) -> Written {
        let reply = match self.writer.reply_to(action).await {
            Reply::Present(reply) => reply,
            Reply::Gone => return Ok(None),
            other => return Err(other),
        };
        let mut written = StoredObject::from_object(&reply, &self.manager);
        let Some(current) = &tracked.current else { return Ok(Some(written)) };
        let mut current = StoredObject::from_object(current, &self.manager);

        if matches!(action.verb, Verb::Status { .. }) {
            current.copy_status(&written);
            return Ok(Some(current));
        }

        // After a takeover or a repair, the real apply would meet an object that the server does not have. So the
        // model does the apply, and the server only defaults and checks the result.
        let needs_model = tracked.is_taken_over || reply.has_manager(&self.repair_manager);
        if needs_model
            && let Verb::Update { body, .. } = &action.verb
            && let Some(live) = &tracked.live
        {
            written.copy_managers(&current, Part::Main);
            written = model::apply(&written, &self.manager, body).map_err(refused_as_invalid)?;
            written.value = self.default_and_check(live, &written.value).await?;
        }

        written.copy_status(&current);
        for patch in &tracked.merge_patches {
            json::merge(&mut written.value, patch);
        }
        Ok(Some(written))
    }

    /// What the server would store if `live` were patched to be `wanted`.
    async fn default_and_check(&self, live: &Object, wanted: &Value) -> Result<Value, Reply> {
        let mut operations = json!(json_patch::diff(&live.value(), wanted));
        // The operations name list items by index, which is safe only in the version that they were made from.
        let precondition =
            json!({"op": "replace", "path": "/metadata/resourceVersion", "value": live.meta.resource_version});
        if let Value::Array(operations) = &mut operations {
            operations.push(precondition);
        }
        let reply = self.api.patch(Url::object(&live.address), &self.manager, Patch::Json(&operations)).await;
        match reply.and_then(|text| client::parse(&live.address.kind, &text)) {
            Ok(object) => Ok(object.value()),
            Err(error) if error.code() == Some(409) => Err(Reply::Conflict),
            Err(error) => Err(Reply::Refused(Refusal { message: error.to_string(), invalid: error.is_invalid() })),
        }
    }
}

pub fn refused_as_invalid(cause: impl ToString) -> Reply {
    Reply::Refused(Refusal { message: cause.to_string(), invalid: true })
}
