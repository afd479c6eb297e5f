//! Answers an AdmissionReview with a rule's `validate` or `mutate`.

use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{
    Resource,
    core::{
        DynamicResourceScope, Status,
        admission::{self, AdmissionRequest, AdmissionResponse, AdmissionReview},
        response::{StatusCause, StatusDetails},
    },
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};
use wasmcontroller_core::{
    hook::call::HookName,
    k8s::kind::{Address, Kind},
    rule::admission::Operation,
    webhook::{
        Failure, User,
        admission::{Decision, FieldError, Review},
        registration::entry_name,
    },
};

use super::{
    Webhooks,
    report::{NOT_LOADED, Report, TOO_SLOW},
    server::{Refusal, Reply, json_reply},
    table::Served,
};

pub async fn answer(
    webhooks: &Webhooks,
    rule: &str,
    hook: HookName,
    review: AdmissionReview<AsSent>,
    deadline: Instant,
) -> Result<Reply, Refusal> {
    let request: AdmissionRequest<AsSent> = review.try_into().map_err(|_| Refusal::malformed("it has no request"))?;
    let response = AdmissionResponse::from(&request);
    let review = review_of(request)?;
    let report = Report::begin(webhooks, rule, hook);

    let Ok(Some(served)) = timeout_at(deadline, webhooks.table.answering(rule, hook)).await else {
        // The registration knows the `failurePolicy`, and the API server applies it to any reply that is not a review.
        let failure = Failure::of(rule, hook, NOT_LOADED);
        report.end(&review.address, &[], Some(&failure.to_string()), false);
        return Err(Refusal(http::StatusCode::INTERNAL_SERVER_ERROR, failure.to_string()));
    };
    let decided = timeout_at(deadline, decide(webhooks, &served, hook, &review)).await;
    let decision = decided.unwrap_or_else(|_| Err(TOO_SLOW.to_owned())).unwrap_or_else(|cause| {
        Decision::after(Failure::of(rule, hook, cause), &served.revision.definition.rule, hook)
    });
    report.end(&review.address, &decision.logs, decision.failure.as_deref(), !decision.errors.is_empty());
    Ok(json_reply(&respond(response, rule, &review.address, decision).into_review()))
}

async fn decide(webhooks: &Webhooks, served: &Served, hook: HookName, review: &Review) -> Result<Decision, String> {
    let rule = served.resolved().await.map_err(|error| error.to_string())?;
    if !review.is_for(&rule, hook) {
        return Ok(Decision::default());
    }
    let mut worker = webhooks.workers.take(served, hook).await;
    loop {
        let invocation = worker.invocation_for(&rule, &review.address).await;
        let decision = invocation.admit(hook, review).await;
        if worker.has_finished(invocation) {
            return Ok(decision);
        }
    }
}

fn review_of(request: AdmissionRequest<AsSent>) -> Result<Review, Refusal> {
    let operation = match request.operation {
        admission::Operation::Create => Operation::Create,
        admission::Operation::Update => Operation::Update,
        admission::Operation::Delete => Operation::Delete,
        admission::Operation::Connect => return Err(Refusal::malformed("no rule is asked about a CONNECT")),
    };
    let [object, old_object] = [request.object, request.old_object].map(|it| it.map_or(Value::Null, |it| it.json));
    // The request's own namespace is set for a Namespace too, and its name is empty for each object of a `deletecollection`.
    let metadata = if object.is_null() { &old_object["metadata"] } else { &object["metadata"] };
    let is_namespace = request.resource.group.is_empty() && request.resource.resource == "namespaces";
    let namespace = request.namespace.as_deref().filter(|namespace| !namespace.is_empty() && !is_namespace);
    let kind =
        Kind::new(&request.kind.api_version(), &request.kind.kind, &request.resource.resource, namespace.is_some());
    let address = Address::new(&kind, namespace, metadata["name"].as_str().unwrap_or_default());
    let user = request.user_info;
    let user = User {
        username: user.username.unwrap_or_default(),
        uid: user.uid.unwrap_or_default(),
        groups: user.groups.unwrap_or_default(),
        extra: user.extra.unwrap_or_default(),
    };
    Ok(Review { operation, address, object, old_object, user, dry_run: request.dry_run })
}

fn respond(mut response: AdmissionResponse, rule: &str, address: &Address, decision: Decision) -> AdmissionResponse {
    let refusal = decision.refusal();
    response.warnings = Some(decision.warnings).filter(|warnings| !warnings.is_empty());
    let Some(message) = refusal else {
        let has_patch = !decision.patch.is_empty();
        return if has_patch { response.with_patch(decision.patch).expect("a patch is JSON") } else { response };
    };
    response.allowed = false;
    if decision.failure.is_some() {
        response.result = Status::failure(&message, "InternalError").with_code(500);
        return response;
    }
    // For a 422, kubectl prints only the causes, each as FIELD: MESSAGE.
    let cause = |FieldError { field, message }| StatusCause {
        reason: "FieldValueInvalid".into(),
        field: field.unwrap_or_else(|| entry_name(rule)),
        message,
    };
    response.result = Status::failure(&message, "Invalid").with_code(422).with_details(StatusDetails {
        name: address.name.clone(),
        group: address.kind.group().to_owned(),
        kind: address.kind.kind.clone(),
        uid: String::new(),
        causes: decision.errors.into_iter().map(cause).collect(),
        retry_after_seconds: 0,
    });
    response
}

/// An object exactly as the API server sent it. kube's own `DynamicObject` drops the metadata that it does not know.
///
/// kube's review types ask for a `Resource`, and call none of its methods.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct AsSent {
    json: Value,
    #[serde(skip)]
    unused: ObjectMeta,
}

impl Resource for AsSent {
    type DynamicType = ();
    type Scope = DynamicResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        Cow::default()
    }

    fn group((): &()) -> Cow<'_, str> {
        Cow::default()
    }

    fn version((): &()) -> Cow<'_, str> {
        Cow::default()
    }

    fn plural((): &()) -> Cow<'_, str> {
        Cow::default()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.unused
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.unused
    }
}
