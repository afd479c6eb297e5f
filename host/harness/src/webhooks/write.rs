//! Takes a write through the API server's steps where there is no server: `mutate`, the CRD's schema, then `validate`.
//!
//! The schema is that of the version in which the object was sent. The hooks are shown the rule's version.

use serde_json::Value;
use wasmcontroller_core::{
    hook::{call::HookName, response::fold_string_data},
    k8s::{kind::Address, object::Part},
};

use super::{Refused, Refuser, Webhooks};
use crate::{catalog::Validation, changes, input};

/// An object that only `validate` can still refuse.
pub struct Checked {
    /// In the rule's version.
    pub object: Value,
    /// The fields that `mutate` changed.
    pub mutated: Vec<String>,
}

impl Webhooks {
    /// `sent` is the whole object, in the version of `address`. `old` is the stored one in the rule's version, or null.
    pub(crate) async fn mutate_and_check(
        &self,
        address: &Address,
        mut sent: Value,
        old: &Value,
        part: Part,
    ) -> Result<Checked, Refused> {
        let (version, schema) = (&address.kind.api_version, self.catalog.schema(&address.kind));
        if let Some(schema) = schema {
            enforce(schema.decode(&mut sent), part)?;
        }

        let mut mutated = Vec::new();
        if part == Part::Main {
            let shown = self.convert(&sent, &self.rule.parent.api_version).await.map_err(unconverted)?;
            let review = self.review(&self.catalog.address_in_rules_version(address), shown, old.clone());
            let mut object = self.admit(HookName::Mutate, &review).await?;
            self.undo_what_is_not_stored(&review.object, &mut object)?;
            mutated = changes::fields(&review.object, &object);
            if !mutated.is_empty() {
                sent = self.convert(&object, version).await.map_err(unconverted)?;
            }
        }

        if let Some(schema) = schema {
            let old = self.convert(old, version).await.map_err(unconverted)?;
            enforce(schema.admit(&mut sent, Some(&old).filter(|old| !old.is_null())), part)?;
        }
        Ok(Checked { object: self.as_stored(&sent).await.map_err(unconverted)?, mutated })
    }

    /// All in the rule's version. `object` is null for a delete, and `old` for a create.
    pub(crate) async fn validate(&self, address: &Address, object: Value, old: Value) -> Result<(), Refused> {
        self.admit(HookName::Validate, &self.review(address, object, old)).await.map(drop)
    }

    /// The server takes no status from a write to the main resource, and stores no `stringData`.
    fn undo_what_is_not_stored(&self, shown: &Value, mutated: &mut Value) -> Result<(), Refused> {
        if self.catalog.has_status(&self.rule.parent) {
            input::take(mutated, "status");
            if let Some(status) = shown.get("status") {
                mutated["status"] = status.clone();
            }
        }
        if let (("", "Secret"), Value::Object(secret)) = (self.rule.parent.group_kind(), mutated) {
            let invalid = |message| Refused { by: Refuser::Schema, pointer: "/stringData".into(), message };
            fold_string_data(secret).map_err(invalid)?;
        }
        Ok(())
    }
}

fn enforce(mut validation: Validation, part: Part) -> Result<(), Refused> {
    validation.keep_faults_of(part);
    let Some(message) = validation.refusal() else { return Ok(()) };
    let pointer = validation.faults.into_iter().next().map(|(pointer, _)| pointer).unwrap_or_default();
    Err(Refused { by: Refuser::Schema, pointer, message })
}

fn unconverted(message: String) -> Refused {
    Refused { by: Refuser::Conversion, pointer: String::new(), message }
}
