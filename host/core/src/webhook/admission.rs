//! Asks `validate` or `mutate` about one request, and decides what the API server is told.

use json_patch::Patch;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Answered, Failure, Invocation, User, numbers, without_managed_fields};
use crate::{
    hook::call::{HookName, LogLine},
    json::JsonMap,
    k8s::{
        kind::Address,
        object::{Object, StringMap},
        selector::Labels,
    },
    limits,
    rule::{
        Rule,
        admission::{FailurePolicy, Operation},
        resolved::ResolvedRule,
    },
    text,
};

/// Without these the cluster could not be repaired, so no rule is asked about them. Neither is one about the host's own.
pub const EXEMPT_NAMESPACE: &str = "kube-system";
/// The users as whom Kubernetes empties a namespace. A rule must not keep that from ending.
pub const NAMESPACE_CONTROLLERS: [&str; 2] =
    ["system:serviceaccount:kube-system:namespace-controller", "system:kube-controller-manager"];
/// An update that changes none of these, and nothing outside `metadata`, is not reviewed.
pub const REVIEWED_METADATA: [&str; 3] = ["labels", "annotations", "ownerReferences"];
const MAX_MESSAGE_BYTES: usize = 1 << 10;

/// A request that the API server is about to carry out.
#[derive(Clone, Debug)]
pub struct Review {
    pub operation: Operation,
    /// Its name is empty while `generateName` has yet to give one.
    pub address: Address,
    /// Null for a DELETE.
    pub object: Value,
    /// Null for a CREATE.
    pub old_object: Value,
    pub user: User,
    pub dry_run: bool,
}

/// What `validate` and `mutate` are given.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AdmissionRequest")]
pub struct AdmissionRequest<'a> {
    operation: Operation,
    /// The object as it would be stored. Null for a DELETE.
    object: &'a Value,
    /// The object as it is stored. Null for a CREATE.
    old_object: Value,
    user: &'a User,
    dry_run: bool,
    /// The rule's `config`.
    config: &'a JsonMap,
}

/// What `validate` returns.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ValidateResponse {
    /// The request is refused if there is any.
    errors: Option<Vec<FieldError>>,
    /// Shown to the user, whether or not the request is refused.
    warnings: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FieldError {
    /// Such as `spec.size`.
    pub field: Option<String>,
    pub message: String,
}

/// What `mutate` returns.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MutateResponse {
    /// The whole object, as it should be stored. Without it, nothing changes.
    object: Option<JsonMap>,
    /// Shown to the user.
    warnings: Option<Vec<String>>,
}

/// What the API server is told.
#[derive(Debug, Default)]
pub struct Decision {
    /// The hook's reasons to refuse the request.
    pub errors: Vec<FieldError>,
    pub patch: Patch,
    pub warnings: Vec<String>,
    /// Why the hook gave no answer, with its rule's name. The `failurePolicy` then decides.
    pub failure: Option<String>,
    pub ignores_failure: bool,
    pub logs: Vec<LogLine>,
}

impl Review {
    /// The write of a stored object as it is: an UPDATE if `validate` is asked about those, and else a CREATE.
    pub fn of_stored(rule: &ResolvedRule, object: &Object) -> Option<Self> {
        let as_operation = |operation| Self {
            operation,
            address: object.address.clone(),
            object: object.value(),
            old_object: if operation == Operation::Update { object.value() } else { Value::Null },
            user: User::default(),
            dry_run: true,
        };
        let mut reviews = [Operation::Update, Operation::Create].into_iter().map(as_operation);
        reviews.find(|review| review.is_covered_by(rule, HookName::Validate)).filter(|_| !object.is_terminating())
    }

    /// Whether this hook of the rule is asked. The registration tells the API server as much of this as it can.
    pub fn is_for(&self, rule: &ResolvedRule, hook: HookName) -> bool {
        self.is_covered_by(rule, hook) && !self.is_clean_up()
    }

    /// Whether the hook is for this operation on this object, whatever it changes.
    pub fn is_covered_by(&self, rule: &ResolvedRule, hook: HookName) -> bool {
        let Some(settings) = rule.spec.admission_settings(hook) else { return false };
        let is_namespace = self.address.kind.group_kind() == ("", "Namespace");
        let namespace = if is_namespace { Some(self.address.name.as_str()) } else { self.address.namespace.as_deref() };
        settings.operations.contains(&self.operation)
            && self.address.kind.group_kind() == rule.parent.group_kind()
            && namespace.is_none_or(|namespace| namespace != EXEMPT_NAMESPACE && namespace != rule.host_namespace)
            && [&self.object, &self.old_object].into_iter().any(|object| self.selects(rule, object))
    }

    /// Whether it only carries on a deletion, sets finalizers or stores the object again.
    fn is_clean_up(&self) -> bool {
        let is_terminating = !self.old_object["metadata"]["deletionTimestamp"].is_null();
        match self.operation {
            Operation::Create => false,
            Operation::Update => is_terminating || !self.changes_content(),
            Operation::Delete => is_terminating || NAMESPACE_CONTROLLERS.contains(&self.user.username.as_str()),
        }
    }

    fn changes_content(&self) -> bool {
        let (new, old) = (&self.object, &self.old_object);
        let mut keys = [new, old].into_iter().filter_map(Value::as_object).flat_map(JsonMap::keys);
        keys.any(|key| key != "metadata" && new[key] != old[key])
            || REVIEWED_METADATA.iter().any(|key| new["metadata"][key] != old["metadata"][key])
    }

    fn selects(&self, rule: &ResolvedRule, object: &Value) -> bool {
        let map = |key: &str| StringMap::from(&Labels::deserialize(&object["metadata"][key]).unwrap_or_default());
        object.is_object() && rule.selects_metadata(&self.address, &map("labels"), &map("annotations"))
    }
}

impl Invocation<'_> {
    /// `hook` is `validate` or `mutate`. The caller has checked [`Review::is_for`].
    pub async fn admit(&self, hook: HookName, review: &Review) -> Decision {
        let shown = without_managed_fields(review.object.clone());
        let request = AdmissionRequest {
            operation: review.operation,
            object: &shown,
            old_object: without_managed_fields(review.old_object.clone()),
            user: &review.user,
            dry_run: review.dry_run,
            config: &self.rule.config,
        };
        let request = serde_json::to_string(&request).expect("a request has only text keys");
        let Answered { result, logs } = match hook {
            HookName::Mutate => self.call(hook, request, |response| Decision::of_mutate(&shown, response)).await,
            _ => self.call(hook, request, |response| Ok(Decision::of_validate(response))).await,
        };
        Decision { logs, ..result.unwrap_or_else(|failure| Decision::after(failure, self.rule, hook)) }
    }
}

impl Decision {
    fn of_validate(ValidateResponse { errors, warnings }: ValidateResponse) -> Self {
        let clipped = |FieldError { field, message }| FieldError {
            field: field.filter(|field| !field.is_empty()).map(|field| printable(&field)),
            message: printable(&message),
        };
        let errors = errors.into_iter().flatten().take(limits::ADMISSION_MESSAGES).map(clipped).collect();
        Self { errors, ..Self::warning_of(warnings) }
    }

    fn of_mutate(shown: &Value, MutateResponse { object, warnings }: MutateResponse) -> Result<Self, String> {
        let Some(mut object) = object.map(Value::Object) else { return Ok(Self::warning_of(warnings)) };
        // Otherwise a hook that returns only its additions would remove everything else.
        if let Some(key) = ["apiVersion", "kind"].into_iter().find(|key| object[key] != shown[key]) {
            return Err(format!("`object` has lost or changed its {key}: return the whole object"));
        }
        numbers::restore(shown, &mut object)?;
        Ok(Self { patch: json_patch::diff(shown, &object), ..Self::warning_of(warnings) })
    }

    fn warning_of(warnings: Option<Vec<String>>) -> Self {
        let warnings = warnings.iter().flatten().take(limits::ADMISSION_MESSAGES).map(|warning| printable(warning));
        Self { warnings: warnings.collect(), ..Self::default() }
    }

    /// For a hook that gave no response.
    pub fn after(failure: Failure, rule: &Rule, hook: HookName) -> Self {
        match failure {
            Failure::Rejected(message) => {
                Self { errors: vec![FieldError { field: None, message: printable(&message) }], ..Self::default() }
            }
            Failure::Failed(message) => {
                let ignores_failure =
                    rule.admission_settings(hook).is_some_and(|it| it.failure_policy == FailurePolicy::Ignore);
                let warnings = Vec::from_iter(ignores_failure.then(|| printable(&message)));
                Self { warnings, failure: Some(message), ignores_failure, ..Self::default() }
            }
        }
    }

    /// Why the request is refused, if it is.
    pub fn refusal(&self) -> Option<String> {
        let describe = |FieldError { field, message }: &FieldError| match field {
            Some(field) => format!("{field}: {message}"),
            None => message.clone(),
        };
        let errors: Vec<String> = self.errors.iter().map(describe).collect();
        let failure = self.failure.clone().filter(|_| !self.ignores_failure);
        failure.or((!errors.is_empty()).then(|| errors.join("; ")))
    }
}

/// The API server drops a warning that has a control character.
fn printable(message: &str) -> String {
    text::clip(&text::one_line(message), MAX_MESSAGE_BYTES)
}
