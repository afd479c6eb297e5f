use serde::Deserialize;
use wasmcontroller_sdk::{Context, Request, Response, Result, json};

#[derive(Deserialize)]
struct Site {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
    namespace: String,
}

#[derive(Deserialize)]
struct Spec {
    image: String,
    replicas: u32,
    greeting: String,
}

fn sync(request: Request<Site>, _: &Context) -> Result<Response> {
    let Site { metadata: Metadata { name, namespace }, spec } = request.parent;
    let labels = json!({"app.kubernetes.io/name": name});
    let metadata = json!({"name": name, "labels": labels});
    let container = json!({
        "name": "web",
        "image": spec.image,
        "ports": [{"containerPort": 8080}],
        "envFrom": [{"configMapRef": {"name": name}}],
    });
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let children = [
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"GREETING": spec.greeting}}),
        json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": metadata,
            "spec": {"replicas": spec.replicas, "selector": {"matchLabels": labels}, "template": template},
        }),
        json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": metadata,
            "spec": {"clusterIP": "None", "selector": labels, "ports": [{"port": 80, "targetPort": 8080}]},
        }),
    ];
    Ok(Response::new().children(children).status(json!({"url": format!("http://{name}.{namespace}.svc")})))
}

wasmcontroller_sdk::export!(sync);
