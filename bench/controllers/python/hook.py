from typing import Any


def sync(request: dict[str, Any], _context: object) -> dict[str, Any]:
    parent = request["parent"]
    name, spec = parent["metadata"]["name"], parent["spec"]
    labels = {"app.kubernetes.io/name": name}
    container = {
        "name": "web",
        "image": spec["image"],
        "ports": [{"containerPort": 8080}],
        "envFrom": [{"configMapRef": {"name": name}}],
    }
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    deployment = {"replicas": spec["replicas"], "selector": {"matchLabels": labels}, "template": template}
    service = {"clusterIP": "None", "selector": labels, "ports": [{"port": 80, "targetPort": 8080}]}
    metadata = {"name": name, "labels": labels}
    children = [
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"GREETING": spec["greeting"]}},
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": deployment},
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service},
    ]
    return {"children": children, "status": {"url": f"http://{name}.{parent['metadata']['namespace']}.svc"}}
