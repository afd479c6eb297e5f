//! Answers a ConversionReview with a rule's `convert`, one call for each object.

use std::sync::Arc;

use kube::core::{
    Status,
    conversion::{ConversionRequest, ConversionResponse, ConversionReview},
};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};
use wasmcontroller_core::{
    hook::call::{HookName, LogLine},
    webhook::Failure,
};

use super::{
    Webhooks,
    report::{NOT_LOADED, Report, TOO_SLOW},
    server::{Refusal, Reply, json_reply},
    table::Served,
};

/// A list may have thousands of objects, whose calls each log.
const MAX_LOG_LINES: usize = 100;

pub async fn answer(
    webhooks: &Webhooks,
    rule: &str,
    hash: &str,
    review: ConversionReview,
    deadline: Instant,
) -> Result<Reply, Refusal> {
    let mut request = ConversionRequest::try_from(review).map_err(|_| Refusal::malformed("it has no request"))?;
    let report = Report::begin(webhooks, rule, HookName::Convert);
    let (objects, api_version) = (std::mem::take(&mut request.objects), request.desired_api_version.clone());
    let (subject, mut logs) = (format!("{} to {api_version}", objects.len()), Vec::new());

    let convert_all = async {
        let revisions = webhooks.table.converting(rule, hash).await;
        let mut converted = Vec::with_capacity(objects.len());
        for object in objects {
            converted.push(convert(webhooks, rule, &revisions, &object, &api_version, &mut logs).await?);
            tokio::task::yield_now().await;
        }
        Ok(converted)
    };
    let too_slow = |_| Err(Failure::of(rule, HookName::Convert, TOO_SLOW).to_string());
    let result: Result<Vec<Value>, String> = timeout_at(deadline, convert_all).await.unwrap_or_else(too_slow);
    report.end(&subject, &logs, result.as_ref().err().map(String::as_str), false);

    let response = ConversionResponse::for_request(request);
    let response = match result {
        Ok(objects) => response.success(objects),
        Err(message) => response.failure(Status::failure(&message, "InternalError")),
    };
    Ok(json_reply(&response.into_review()))
}

/// If the accepted revision fails, the latest edit is asked. It could never be accepted while the parents are unreadable.
async fn convert(
    webhooks: &Webhooks,
    rule: &str,
    revisions: &[Arc<Served>],
    object: &Value,
    api_version: &str,
    logs: &mut Vec<LogLine>,
) -> Result<Value, String> {
    let mut failure = Failure::of(rule, HookName::Convert, NOT_LOADED);
    for served in revisions {
        let mut worker = webhooks.workers.take(served, HookName::Convert).await;
        let answered = loop {
            let invocation = worker.invocation().await;
            let answered = invocation.convert(object, api_version).await;
            if worker.has_finished(invocation) {
                break answered;
            }
        };
        logs.extend(answered.logs.into_iter().take(MAX_LOG_LINES.saturating_sub(logs.len())));
        failure = match answered.result {
            Ok(converted) => return Ok(converted),
            Err(Failure::Rejected(message)) => Failure::of(rule, HookName::Convert, message),
            Err(failure) => failure,
        };
    }
    let metadata = &object["metadata"];
    let name: Vec<&str> = ["namespace", "name"].iter().filter_map(|key| metadata[key].as_str()).collect();
    Err(if name.is_empty() { failure.to_string() } else { format!("{}: {failure}", name.join("/")) })
}
