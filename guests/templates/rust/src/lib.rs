use serde::Deserialize;
use wasmcontroller_sdk::{Context, Request, Response, Result, Value, json};

#[derive(Deserialize)]
struct Parent {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
}

#[derive(Deserialize)]
struct Spec {
    image: String,
    replicas: u32,
}

wasmcontroller_sdk::export!(sync);

/// Given a parent and what exists, returns what should exist.
fn sync(request: Request<Parent>, _context: &Context) -> Result<Response> {
    let Parent { metadata: Metadata { name }, spec } = &request.parent;
    let labels = json!({"app": name});
    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {
            "replicas": spec.replicas,
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {"containers": [{"name": "app", "image": spec.image}]},
            },
        },
    });
    let observed: Value = request.find_child("Deployment", name)?.unwrap_or_default();
    let ready = observed["status"]["readyReplicas"].as_u64().unwrap_or(0);
    Ok(Response::new().children([deployment]).status(json!({"readyReplicas": ready})))
}

#[cfg(test)]
mod tests {
    use wasmcontroller_sdk::testing::FakeHost;

    use super::*;

    #[test]
    fn the_deployment_follows_the_spec() -> Result<()> {
        let spec = Spec { image: "nginx".into(), replicas: 3 };
        let parent = Parent { metadata: Metadata { name: "sample".into() }, spec };
        let response = sync(Request::new(parent, json!({})), &FakeHost::new().context())?;
        assert_eq!(json!(response.children)[0]["spec"]["replicas"], 3);
        assert_eq!(response.status, Some(json!({"readyReplicas": 0})));
        Ok(())
    }
}
