//! Takes an input of the parent's kind through the rule's webhooks, as if it were being created.

use serde_json::Value;
use wasmcontroller_core::{
    k8s::object::Part,
    model::{StoredObject, WriteError},
    yaml::{Document, SourceError},
};

use super::Remarks;
use crate::{
    World,
    input::Input,
    memory::Memory,
    webhooks::{Refused, Refuser, Webhooks, default_user},
};

pub struct Admitted {
    /// In the rule's version.
    pub input: Input,
    /// The fields that `mutate` changed.
    pub mutated: Vec<String>,
}

/// `None` if a hook refuses it or is at fault, which `remarks` then says. An error means that the input is invalid.
pub async fn admit(
    webhooks: &Webhooks,
    memory: &Memory,
    document: &Document,
    input: Input,
    remarks: &mut Remarks,
) -> Result<Option<Admitted>, SourceError> {
    let address = input.address.clone();
    let outcome = through_webhooks(webhooks, memory, input).await;

    let notes = webhooks.take_notes();
    remarks.logs.extend(notes.logs);
    remarks.warnings.extend(notes.warnings.iter().map(|warning| format!("{address}: {warning}")));
    remarks.errors.extend(notes.faults.iter().map(|fault| document.error_at("", fault).to_string()));
    match outcome {
        Ok(admitted) => Ok(Some(admitted).filter(|_| notes.faults.is_empty())),
        Err(Refused { by: Refuser::Schema, pointer, message }) if notes.faults.is_empty() => {
            Err(document.error_at(&pointer, format!("{address} is invalid: {message}")))
        }
        Err(Refused { pointer, message, .. }) => {
            remarks.errors.push(document.error_at(&pointer, format!("{address} is refused: {message}")).to_string());
            Ok(None)
        }
    }
}

/// Whether `mutate` makes something else of the same input when it is given another seed.
pub async fn depends_on_seed(webhooks: &Webhooks, given: Input, admitted: &Admitted) -> bool {
    if admitted.mutated.is_empty() {
        return false;
    }
    // Each turn has its own seeds.
    webhooks.act_as(default_user());
    let again = webhooks.mutate_and_check(&given.address, given.value, &Value::Null, Part::Main).await;
    // The first call has logged and warned already.
    webhooks.take_notes();
    again.is_ok_and(|again| again.object != admitted.input.value)
}

async fn through_webhooks(webhooks: &Webhooks, memory: &Memory, given: Input) -> Result<Admitted, Refused> {
    let checked = webhooks.mutate_and_check(&given.address, given.value, &Value::Null, Part::Main).await?;
    let input = Input { address: webhooks.catalog.address_in_rules_version(&given.address), value: checked.object };
    let invalid =
        |error: WriteError| Refused { by: Refuser::Schema, pointer: "/metadata".into(), message: error.into() };
    let shown = with_server_metadata(webhooks, memory, &input).map_err(invalid)?;
    webhooks.validate(&input.address, shown, Value::Null).await?;
    Ok(Admitted { input, mutated: checked.mutated })
}

/// `validate` sees the uid, the generation and the creation time that the object is about to get.
fn with_server_metadata(webhooks: &Webhooks, memory: &Memory, input: &Input) -> Result<Value, WriteError> {
    let scratch = Memory::new(webhooks.catalog.clone(), &webhooks.rule.name, memory.now());
    let stored = scratch.store().put(StoredObject::new(input.address.clone(), input.value.clone()))?;
    Ok(stored.map_or_else(|| input.value.clone(), |stored| stored.value()))
}
