import contextlib
import dataclasses
import json
import random
import secrets
import time
from collections.abc import Callable

from wasmcontroller import (
    AdmissionRequest,
    Context,
    ConvertRequest,
    ConvertResponse,
    HttpRequest,
    InvalidLookupError,
    MutateResponse,
    QueryRequest,
    QueryResponse,
    Request,
    Response,
    UndeclaredLookupError,
    ValidateResponse,
)


def sync(request: Request, context: Context) -> Response:
    match request["config"]["probe"]:
        case "website":
            return website(request)
        case "echo":
            return {"status": request["parent"]["spec"]}
        case "empty":
            return {"children": [], "status": {}}
        case "helpers":
            return helpers(request, context)
        case "reject":
            context.reject("refusé")
        case "fail":
            raise ValueError("échec")
        case "crash":
            return {"status": request["parent"]["absent"]}  # crashes here
        case "lookups":
            return lookups(context)
        case "outage":
            with contextlib.suppress(BaseException):
                context.cluster.get("v1", "Unavailable", "a")
        case "reads":
            return reads(request["parent"]["spec"]["text"], context)
        case "unanswered":
            with contextlib.suppress(BaseException):
                context.http.get("unavailable", "a")
        case "replies":
            replies = request["replies"]
            created = json.loads(replies["create"]["body"]) if "create" in replies else None
            return {"status": {"replies": replies, "created": created}}
        case "requests":
            return {"requests": requests(request["parent"]["spec"]["text"])}
        case "large":
            sizes = (len(item["data"]) for _ in range(40) for item in context.cluster.list("v1", "Large"))
            return {"status": {"bytes": sum(sizes)}}
        case "log":
            context.log.debug("un")
            context.log("deux", "é")
            context.log.warn("trois")
            context.log.error("quatre")
        case "entropy":
            return {"status": {"now": time.time_ns() // 1_000_000, "random": [random.random(), secrets.token_hex()]}}
        case "late-import":
            import datetime

            return {"status": {"year": datetime.datetime.strptime("2031", "%Y").year}}
        case "spin":
            while True:
                pass
        case "hoard":
            kept = []
            while True:
                kept.append(bytearray(1 << 20))
        case "flood":
            while True:
                context.log("x" * 1000)
    return {}


def finalize(request: Request, context: Context) -> Response:
    return {"status": {"reason": request["reason"]}, "finalized": request["finalizing"], "deleteParent": True}


def validate(request: AdmissionRequest, context: Context) -> ValidateResponse | None:
    match request["config"]["probe"]:
        case "refuse":
            return {
                "errors": [{"field": "spec.size", "message": "pair"}, {"message": "refusé"}],
                "warnings": ["déconseillé"],
            }
        case "echo":
            return {"warnings": [json.dumps(request)]}
        case "reads":
            secret = context.cluster.get("v1", "Secret", "clé")
            return {"warnings": [json.dumps(secret), context.http.get("mirror", "a").body]}
        case "reject":
            context.reject("refusé")
        case "fail":
            raise ValueError("échec")
    return None


def mutate(request: AdmissionRequest, context: Context) -> MutateResponse | None:
    if request["config"]["probe"] != "label":
        return None
    request["object"]["metadata"]["labels"]["tier"] = "web"
    return {"object": request["object"], "warnings": ["étiqueté"]}


def convert(request: ConvertRequest, context: Context) -> ConvertResponse:
    note: str | None = request["apiVersion"]
    if request["config"]["probe"] == "lookup":
        note = refusal(lambda name: context.cluster.get("v1", "Secret", name), "a")
    return {"object": {**request["object"], "note": note}}


def query(request: QueryRequest, context: Context) -> QueryResponse:
    asked = {
        "name": request.get("name"),
        "namespace": request.get("namespace"),
        "user": request["user"]["username"],
        "probe": request["config"]["probe"],
    }
    return {"items": [{"metadata": {"name": name, "namespace": "team"}, "asked": asked} for name in ("b", "a")]}


def website(request: Request) -> Response:
    metadata = {"name": request["parent"]["metadata"]["name"]}
    labels = {"app": metadata["name"]}
    containers = [{"name": "git-sync", "args": ["--repo=" + request["parent"]["spec"]["gitRepo"]]}]
    template = {"metadata": {"labels": labels}, "spec": {"containers": containers}}
    return {
        "children": [
            {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"template": template}},
            {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"selector": labels}},
        ]
    }


def helpers(request: Request, context: Context) -> Response:
    found = [context.find_child(request, kind, "blog") for kind in ("Deployment", "Deployment.apps/v1", "Deploy")]
    conditions = [context.condition(child, "Available") for child in (found[0], None)]
    digest = context.sha256(request["parent"]["spec"]["text"])
    return {"status": {"found": found, "conditions": conditions, "sha256": digest}}


def lookups(context: Context) -> Response:
    cluster = context.cluster
    calls: list[Callable[[str], object]] = [
        lambda kind: cluster.get("v1", kind, "a"),
        lambda kind: cluster.list("v1", kind),
    ]
    return {
        "status": {
            "found": cluster.get("v1", "Secret", "clé"),
            "elsewhere": cluster.get("v1", "Secret", "clé", "other"),
            "absent": cluster.get("v1", "Secret", "absent"),
            "all": cluster.list("v1", "Secret"),
            "selected": cluster.list("v1", "Secret", label_selector="app=dns", namespace="*"),
            "refusals": [refusal(call, kind) for kind in ("Undeclared", "Invalid") for call in calls],
        }
    }


def reads(text: str, context: Context) -> Response:
    get = context.http.get
    query = {"name": [text, "b"]}
    full = get("mirror", "", method="POST", query=query, headers={"X-Trace": "7"}, body=text, labels={"pod": "web-0"})
    return {
        "status": {
            "plain": get("mirror", "clé/a%2Fb").json(),
            "full": full.json(),
            "json": get("mirror", "", json={text: [False, None]}).json(),
            "missing": dataclasses.asdict(get("missing", "a")),
            "number": get("number", "").json(),
            "refusals": [refusal(lambda name: get(name, "a"), endpoint) for endpoint in ("undeclared", "invalid")],
        }
    }


def requests(text: str) -> list[HttpRequest]:
    return [
        {"name": "remove", "endpoint": "dns", "method": "DELETE", "path": "a", "accept": [404, 410]},
        {"name": "create", "endpoint": "dns", "method": "PUT", "path": "clé", "json": {text: [False, None]}},
        {
            "name": "tag",
            "endpoint": "member",
            "method": "POST",
            "path": "",
            "query": {"name": [text, "b"]},
            "headers": {"X-Trace": "7"},
            "body": text,
            "labels": {"pod": "web-0"},
        },
    ]


def refusal(look_up: Callable[[str], object], argument: str) -> str | None:
    try:
        look_up(argument)
    except UndeclaredLookupError:
        return "undeclared"
    except InvalidLookupError:
        return "invalid"
    return None
