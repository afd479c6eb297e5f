//! Uses every public item of the SDK.

use std::time::{Duration, UNIX_EPOCH};

use wasmcontroller_sdk::{
    Cluster, Condition, Context, Error, Event, Level, ListOptions, LookupError, Request, Response, Result, Value,
    condition, json, reject, sha256, testing::FakeHost,
};

wasmcontroller_sdk::export!(sync, finalize);

fn sync(request: Request, context: &Context) -> Result<Response> {
    match request.parent["spec"]["mode"].as_str() {
        Some("reject") => return Err(reject("told to reject")),
        Some("fail") => return Err(Error::Retry("told to fail".into())),
        _ => {}
    }
    context.log(Level::Debug, "at debug");
    context.log(Level::Info, "at info");
    context.log(Level::Warn, "at warn");
    context.log(Level::Error, "at error");

    let cluster: &Cluster = &context.cluster;
    let exists = |name, namespace| cluster.get::<Value>("v1", "Secret", name, namespace).map(|found| found.is_some());
    let count = |options| cluster.list::<Value>("v1", "Secret", options).map(|found| found.len());
    let selected = ListOptions::default().label_selector("app=dns").namespace("*");
    let synced: Option<Condition> = condition(&request.parent, "Synced");
    let status = json!({
        "found": [exists("near", None)?, exists("far", Some("other"))?, exists("far", None)?],
        "listed": [count(ListOptions::default())?, count(selected)?],
        "refusals": [refusal(cluster.get("v1", "Pod", "a", None)), refusal(cluster.get("v1", "Secret", "a/b", None))],
        "hasChild": request.find_child::<Value>("ConfigMap", "a")?.is_some(),
        "synced": synced.map(|synced| synced.status),
        "now": context.now().duration_since(UNIX_EPOCH)?.as_millis(),
        "randomBytes": context.random_bytes(16).len(),
    });

    let greeting = request.config["greeting"].as_str().unwrap_or_default();
    let data = json!({"digest": sha256(greeting)});
    Ok(Response::new()
        .children([json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": data})])
        .status(status)
        .patch(json!({"metadata": {"labels": {"greeting": greeting}}}))
        .event(Event::normal("Greeted", greeting))
        .event(Event::warning("Warned", greeting))
        .resync_after(Duration::from_secs(60)))
}

fn finalize(request: Request, _: &Context) -> Result<Response> {
    let event = Event::normal("Finalized", request.reason.unwrap_or_default());
    Ok(Response::new().event(event).finalized(request.finalizing))
}

fn refusal(answer: Result<Option<Value>, LookupError>) -> &'static str {
    match answer {
        Err(LookupError::Undeclared(_)) => "undeclared",
        Err(LookupError::Invalid(_)) => "invalid",
        Err(LookupError::Type(_)) => "type",
        _ => "none",
    }
}

/// What only a unit test uses. This function is compiled, and never called.
pub fn unit_test() -> bool {
    let host = FakeHost::new().namespace("shop").object(json!({})).now(UNIX_EPOCH).seed(1);
    let request = Request::new(json!({}), json!({}));
    let has_children = !request.children.is_empty();
    let _ = condition(&request.parent, "Synced").map(|found| (found.r#type, found.details));
    match sync(request, &host.context()) {
        Ok(Response { children, status, patch, events, resync_after_seconds, finalized, .. }) => {
            let _ = (children, status, patch, events, resync_after_seconds);
            finalized && has_children
        }
        Err(Error::Reject(message)) => host.logs().contains(&(Level::Error, message)),
        Err(_) => false,
    }
}
