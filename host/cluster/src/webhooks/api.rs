//! Answers the requests that the aggregation layer passes on for a served kind.

use http::{Method, StatusCode, header, request::Parts};
use rustls::pki_types::CertificateDer;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};
use wasmcontroller_core::{
    hook::call::HookName,
    k8s::kind::Address,
    rule::api::Column,
    webhook::{
        Answered, Failure, User,
        api::{
            ListFilter,
            discovery::{Route, route},
            list_of,
            table::table_of,
        },
    },
};

use super::{
    Webhooks,
    report::{NOT_LOADED, Report, TOO_SLOW},
    server::{Refusal, Reply, json_reply, parameter},
};

pub async fn answer(
    webhooks: &Webhooks,
    client_chain: &[CertificateDer<'_>],
    request: &Parts,
    deadline: Instant,
) -> Result<Reply, Refusal> {
    let user = webhooks.front_proxy.authenticate(client_chain, &request.headers).await?;
    let parameter = |name| parameter(&request.uri, name).unwrap_or_default();
    if request.method != Method::GET || ["true", "1"].contains(&parameter("watch").as_str()) {
        return Err(Refusal(StatusCode::METHOD_NOT_ALLOWED, "a computed kind has only the verbs get and list".into()));
    }
    let (rules, kinds): (Vec<_>, Vec<_>) = webhooks.table.served_kinds().into_iter().unzip();
    let asked = match route(&kinds, request.uri.path()) {
        None => return Err(Refusal(StatusCode::NOT_FOUND, "the server could not find the requested resource".into())),
        Some(Route::Document(document)) => return Ok(json_reply(&document)),
        Some(Route::Objects(asked)) => asked,
    };
    let rule = &rules[kinds.iter().position(|kind| *kind == asked.kind).expect("the route is for one of these")];
    let is_list = asked.name.is_empty();
    let filter = ListFilter::parse(&parameter("labelSelector"), &parameter("fieldSelector"));
    let filter = filter.map_err(|cause| Refusal(StatusCode::BAD_REQUEST, cause))?;
    webhooks.front_proxy.authorize(&user, &asked, if is_list { "list" } else { "get" }).await?;

    let (mut items, columns) = query_and_report(webhooks, rule, &asked, &user, deadline).await?;
    items.retain(|item| filter.matches(item));
    if !is_list && items.is_empty() {
        return Err(Refusal(StatusCode::NOT_FOUND, format!("{} {:?} not found", asked.kind.resource(), asked.name)));
    }
    let accept = request.headers.get(header::ACCEPT).and_then(|accept| accept.to_str().ok()).unwrap_or_default();
    Ok(json_reply(&match accept.contains("as=Table") {
        true => table_of(&columns, items, &parameter("includeObject")),
        false if is_list => list_of(&asked, items),
        false => items.swap_remove(0),
    }))
}

async fn query_and_report(
    webhooks: &Webhooks,
    rule: &str,
    asked: &Address,
    user: &User,
    deadline: Instant,
) -> Result<(Vec<Value>, Vec<Column>), Refusal> {
    let report = Report::begin(webhooks, rule, HookName::Query);
    let queried =
        timeout_at(deadline, query(webhooks, rule, asked, user)).await.unwrap_or_else(|_| Err(TOO_SLOW.into()));
    let failed = |cause| Answered { result: Err(Failure::of(rule, HookName::Query, cause)), logs: Vec::new() };
    let (Answered { result, logs }, columns) = queried.unwrap_or_else(|cause| (failed(cause), Vec::new()));
    let (failure, result) = match result {
        Ok(items) => (None, Ok((items, columns))),
        Err(Failure::Rejected(message)) => (None, Err(Refusal(StatusCode::FORBIDDEN, message))),
        Err(Failure::Failed(message)) => {
            (Some(message.clone()), Err(Refusal(StatusCode::INTERNAL_SERVER_ERROR, message)))
        }
    };
    report.end(asked, &logs, failure.as_deref(), result.is_err());
    result
}

async fn query(
    webhooks: &Webhooks,
    rule: &str,
    asked: &Address,
    user: &User,
) -> Result<(Answered<Vec<Value>>, Vec<Column>), String> {
    let served = webhooks.table.answering(rule, HookName::Query).await.ok_or(NOT_LOADED)?;
    let rule = served.resolved().await.map_err(|error| error.to_string())?;
    let columns = rule.spec.api.iter().flat_map(|api| api.columns.clone()).collect();
    let mut worker = webhooks.workers.take(&served, HookName::Query).await;
    loop {
        let invocation = worker.invocation_for(&rule, asked).await;
        let answered = invocation.query(asked, user).await;
        if worker.has_finished(invocation) {
            return Ok((answered, columns));
        }
    }
}
