"""The job on Kopf. It shares the Python hook's logic, applies over one pooled session, and posts no events."""

import asyncio
import json
import os
import ssl
from pathlib import Path
from typing import Any

import aiohttp
import kopf
from hook import sync

SITES = ("bench.example.com", "v1", "sites")
ROOTS = {"ConfigMap": "api", "Deployment": "apis", "Service": "api"}


@kopf.on.startup()
async def start(settings: kopf.OperatorSettings, memo: kopf.Memo, **_: Any) -> None:
    settings.posting.enabled = False
    config = json.loads(Path(os.environ["KUBECONFIG"]).read_text(encoding="utf-8"))
    tls = ssl.create_default_context(cafile=os.environ["BENCH_AUTHORITY"])
    tls.load_cert_chain(os.environ["BENCH_IDENTITY"])
    server = config["clusters"][0]["cluster"]["server"]
    memo.session = aiohttp.ClientSession(server, connector=aiohttp.TCPConnector(ssl=tls), raise_for_status=True)
    # Kopf's own worker_limit also counts workers that idle after their object is done, which would be unfair to it.
    memo.turns = asyncio.Semaphore(int(os.environ["BENCH_CONCURRENCY"]))


@kopf.on.create(*SITES)
@kopf.on.update(*SITES)
@kopf.on.resume(*SITES)
async def reconcile(body: kopf.Body, patch: kopf.Patch, memo: kopf.Memo, **_: Any) -> None:
    async with memo.turns:
        wanted = sync({"parent": body}, None)
        config_map, *others = wanted["children"]
        await apply(memo.session, body, config_map)
        await asyncio.gather(*(apply(memo.session, body, child) for child in others))
    patch.status.update(wanted["status"], observedGeneration=body.metadata["generation"])


async def apply(session: aiohttp.ClientSession, parent: kopf.Body, child: dict[str, Any]) -> None:
    kopf.append_owner_reference(child, parent)
    collection = f"/{ROOTS[child['kind']]}/{child['apiVersion']}/namespaces/{parent.metadata.namespace}"
    path = f"{collection}/{child['kind'].lower()}s/{child['metadata']['name']}?fieldManager=bench&force=true"
    headers = {"Content-Type": "application/apply-patch+yaml"}
    async with session.patch(path, data=json.dumps(child), headers=headers) as reply:
        await reply.read()
