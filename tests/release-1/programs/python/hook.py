"""Uses every public name of the SDK, together with test_hook.py."""

import secrets
import time

from wasmcontroller import (
    Cluster,
    ClusterError,
    Context,
    Event,
    InvalidLookupError,
    Object,
    Request,
    Response,
    UndeclaredLookupError,
    condition,
    find_child,
    reject,
    sha256,
)


def sync(request: Request, context: Context) -> Response:
    mode = request["parent"]["spec"]["mode"]
    if mode == "reject":
        context.reject("told to reject")
    if mode == "fail":
        raise ValueError("told to fail")
    context.log.debug("at debug")
    context.log.info("at", "info")
    context.log.warn("at warn")
    context.log.error("at error")
    context.log("at info")

    cluster = context.cluster
    greeting = request["config"]["greeting"]
    child = find_child(request, "ConfigMap", "a")
    synced = condition(request["parent"], "Synced")
    as_methods = (
        context.find_child(request, "ConfigMap", "a"),
        context.condition(request["parent"], "Synced"),
        context.sha256(greeting),
    )
    if as_methods != (child, synced, sha256(greeting)):
        reject("the context's helpers differ from the module's")

    found = [
        cluster.get("v1", "Secret", "near"),
        cluster.get(api_version="v1", kind="Secret", name="far", namespace="other"),
        cluster.get("v1", "Secret", "far"),
    ]
    listed = [cluster.list("v1", "Secret"), cluster.list("v1", "Secret", label_selector="app=dns", namespace="*")]
    data = {"digest": sha256(greeting)}
    config_map: Object = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": data}
    return {
        "children": [config_map],
        "status": {
            "found": [secret is not None for secret in found],
            "listed": [len(items) for items in listed],
            "refusals": [refusal(cluster, "Pod", "a"), refusal(cluster, "Secret", "a/b")],
            "hasChild": child is not None,
            "synced": synced["status"] if synced else None,
            "now": time.time_ns() // 1_000_000,
            "randomBytes": len(secrets.token_bytes(16)),
        },
        "patch": {"metadata": {"labels": {"greeting": greeting}}},
        "events": [
            Event(type="Normal", reason="Greeted", message=greeting),
            Event(type="Warning", reason="Warned", message=greeting),
        ],
        "resyncAfterSeconds": 60,
    }


def finalize(request: Request, context: Context) -> Response:
    event = Event(type="Normal", reason="Finalized", message=request["reason"])
    return {"events": [event], "finalized": request["finalizing"]}


def refusal(cluster: Cluster, kind: str, name: str) -> str:
    try:
        cluster.get("v1", kind, name)
    except ClusterError as error:
        return {UndeclaredLookupError: "undeclared", InvalidLookupError: "invalid"}[type(error)]
    return "none"
