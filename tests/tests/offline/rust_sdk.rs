//! The Rust SDK with k8s-openapi's types. It is here because the host has built that large crate already.

use k8s_openapi::{
    api::{
        apps::v1::Deployment,
        core::v1::{ConfigMap, Secret, Service},
    },
    apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta},
};
use wasmcontroller_sdk::{
    Context, ListOptions, Request, Response, Result, Value, condition, dispatch, json, testing::FakeHost,
};

fn sync(request: Request<ConfigMap>, context: &Context) -> Result<Response> {
    let ObjectMeta { name, labels, .. } = request.parent.metadata.clone();
    let deployment: Option<Deployment> = request.find_child("Deployment", "web")?;
    let selector = LabelSelector { match_labels: labels, ..Default::default() };
    let secrets: Vec<Secret> = context.cluster.list("v1", "Secret", ListOptions::default().label_selector(selector))?;

    let metadata = ObjectMeta { name, ..Default::default() };
    Ok(Response::new()
        .children([Service { metadata: metadata.clone(), ..Default::default() }])
        .children(secrets.into_iter().map(|secret| Secret { metadata: metadata.clone(), ..secret }))
        .status(json!({"available": condition(&deployment, "Available").map(|condition| condition.status)})))
}

#[test]
fn k8s_openapi_types_serve_as_parent_children_and_lookups() {
    let secret = |app| {
        let metadata = json!({"name": app, "labels": {"app": app}});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"key": "AAE="}})
    };
    let deployment = json!({"status": {"conditions": [{"type": "Available", "status": "True"}]}});
    let request = json!({
        "parent": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "labels": {"app": "dns"}}},
        "children": {"Deployment.apps/v1": {"web": deployment}},
        "config": {},
        "finalizing": false,
    });
    let context = FakeHost::new().object(secret("dns")).object(secret("web")).context();
    let response: Value = serde_json::from_str(&dispatch(sync, &request.to_string(), &context).unwrap()).unwrap();

    let children = json!([
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "a"}},
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "data": {"key": "AAE="}},
    ]);
    assert_eq!(response, json!({"children": children, "status": {"available": "True"}}));
}
