//! Asks `validate` or `mutate` about one write, and finds the mistakes in them that a cluster would let pass.

use json_patch::Patch;
use serde::Deserialize;
use serde_json::Value;
use wasmcontroller_core::{
    hook::call::HookName,
    k8s::kind::Address,
    rule::admission::Operation,
    text,
    webhook::{
        admission::{Decision, Review},
        registration::entry_name,
    },
};

use super::Webhooks;
use crate::{changes, timestamp};

/// Why a write is not made.
pub struct Refused {
    pub by: Refuser,
    /// The JSON pointer of the first value that is at fault. It is empty if none is named.
    pub pointer: String,
    pub message: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Refuser {
    Schema,
    /// `validate` or `mutate`, whether it meant to or failed.
    Admission,
    Conversion,
}

impl Refused {
    fn by_admission(pointer: String, message: String) -> Self {
        Self { by: Refuser::Admission, pointer, message }
    }

    /// In the API server's words, so that a case's `error` fits in memory and on a cluster.
    pub fn as_from_server(&self, rule: &str) -> String {
        match self.by {
            Refuser::Admission => {
                format!("admission webhook \"{}\" denied the request: {}", entry_name(rule), self.message)
            }
            Refuser::Schema | Refuser::Conversion => self.message.clone(),
        }
    }
}

impl Webhooks {
    /// Answers the `request` of a real server's AdmissionReview about `address`, with a patch or a refusal.
    pub async fn answer_review(&self, hook: HookName, address: &Address, request: &Value) -> Result<Patch, String> {
        let mut review = self.review(address, request["object"].clone(), request["oldObject"].clone());
        review.operation = Operation::deserialize(&request["operation"]).map_err(|error| error.to_string())?;
        review.dry_run = request["dryRun"] == true;

        // The server's creation time is not on the case's clock, by which a hook would work out the object's age.
        let stored = self.world.get(address).await?;
        let created = stored.and_then(|stored| stored.meta.creation_timestamp.clone());
        let created = created.unwrap_or_else(|| timestamp(self.world.now()));
        for object in [&mut review.object, &mut review.old_object] {
            if object["metadata"]["creationTimestamp"].is_string() {
                object["metadata"]["creationTimestamp"] = created.as_str().into();
            }
        }

        let admitted = self.admit(hook, &review).await.map_err(|refused| refused.message)?;
        Ok(json_patch::diff(&review.object, &admitted))
    }

    /// A write by the current user. `object` is null for a delete, and `old_object` for a create.
    pub(super) fn review(&self, address: &Address, object: Value, old_object: Value) -> Review {
        let operation = match (&old_object, &object) {
            (Value::Null, _) => Operation::Create,
            (_, Value::Null) => Operation::Delete,
            _ => Operation::Update,
        };
        let user = self.turn.lock().user.clone();
        Review { operation, address: address.clone(), object, old_object, user, dry_run: false }
    }

    /// The object as the hook leaves it.
    pub(super) async fn admit(&self, hook: HookName, review: &Review) -> Result<Value, Refused> {
        if !review.is_for(&self.rule, hook) {
            return Ok(review.object.clone());
        }
        let decision = self.invocation(hook.as_str(), &review.address).admit(hook, review).await;
        self.note_logs(&review.address, &decision.logs);
        match &decision.failure {
            Some(failure) if decision.ignores_failure => self.note_fault(&review.address, failure),
            _ => self.note_warnings(decision.warnings.clone()),
        }
        if let Some(message) = decision.refusal() {
            let field = decision.errors.iter().find_map(|error| error.field.as_deref());
            return Err(Refused::by_admission(changes::pointer_to(field.unwrap_or_default()), message));
        }
        if decision.patch.is_empty() {
            return Ok(review.object.clone());
        }

        let mut mutated = patched(&review.object, &decision);
        let is_changed = |key: &&str| mutated["metadata"][key] != review.object["metadata"][key];
        if let Some(key) = ["name", "namespace", "uid"].into_iter().find(is_changed) {
            return Err(Refused::by_admission(String::new(), format!("mutate may not change metadata.{key}")));
        }
        self.check_idempotence(review, &mutated).await;
        let pruned = self.catalog.prune(&review.address.kind, &mut mutated);
        if !pruned.is_empty() {
            let fault = format!("mutate sets {}, which the CRD does not have", text::first_few(&pruned, ", "));
            self.note_fault(&review.address, &fault);
        }
        Ok(mutated)
    }

    /// The API server calls `mutate` on its own output if a later webhook changes the object, and at the next update.
    async fn check_idempotence(&self, review: &Review, mutated: &Value) {
        let again = Review { object: mutated.clone(), ..review.clone() };
        let decision = self.invocation("mutate again", &review.address).admit(HookName::Mutate, &again).await;
        let outcome = match decision.failure.clone().or_else(|| decision.refusal()) {
            Some(cause) => Some(format!("does not accept it: {cause}")),
            None => changes::first(mutated, &patched(mutated, &decision)).map(|it| format!("changes it again: {it}")),
        };
        if let Some(outcome) = outcome {
            self.note_fault(&review.address, &format!("given its own output, mutate {outcome}"));
        }
    }
}

fn patched(object: &Value, decision: &Decision) -> Value {
    let mut object = object.clone();
    // The patch was made without managedFields. It fails only if the hook has added some, which the server ignores.
    let _ = json_patch::patch(&mut object, &decision.patch);
    object
}
