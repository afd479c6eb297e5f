"""A context for unit tests, which needs no host."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from ._context import Answer, Context, Level
from ._documents import Object

__all__ = ["FakeContext"]


class FakeContext(Context):
    """Answers lookups from `objects`, as for a parent in `namespace`, and keeps what is logged in `logs`.

    A read of an endpoint gets the entry "METHOD ENDPOINT/PATH" of `answers`, and fails the test if there is none.

    It grants every kind, and selects by equal labels only. `wasmcontroller test` runs the real thing.
    """

    def __init__(
        self, objects: Iterable[Object] = (), namespace: str = "default", answers: Mapping[str, Answer] | None = None
    ) -> None:
        host = _FakeHost(list(objects), namespace, answers or {})
        super().__init__(host)
        self.logs = host.logs


class _FakeHost:
    def __init__(self, objects: list[Object], namespace: str, answers: Mapping[str, Answer]) -> None:
        self._objects = sorted(objects, key=lambda obj: (obj["metadata"].get("namespace", ""), obj["metadata"]["name"]))
        self._namespace = namespace
        self._answers = answers
        self.logs: list[tuple[Level, str]] = []

    def _visible(self, api_version: str, kind: str, namespace: str | None) -> list[Object]:
        wanted = namespace or self._namespace
        return [
            obj
            for obj in self._objects
            if (obj["apiVersion"], obj["kind"]) == (api_version, kind)
            and wanted in ("*", obj["metadata"].get("namespace", wanted))
        ]

    def log(self, level: Level, message: str) -> None:
        self.logs.append((level, message))

    def get(self, api_version: str, kind: str, name: str, namespace: str | None) -> str | None:
        visible = self._visible(api_version, kind, namespace)
        return next((json.dumps(obj) for obj in visible if obj["metadata"]["name"] == name), None)

    def list(self, api_version: str, kind: str, options: str) -> str:
        given = json.loads(options)
        labels = _equal_labels(given.get("labelSelector", ""))
        visible = self._visible(api_version, kind, given.get("namespace"))
        return json.dumps([obj for obj in visible if labels <= obj["metadata"].get("labels", {}).items()])

    def read(self, endpoint: str, path: str, options: str) -> str:
        method = json.loads(options).get("method", "GET")
        name = f"{method} {endpoint}/{path}"
        if name not in self._answers:
            raise AssertionError(f"FakeContext has no answer for {name!r}")
        return json.dumps(asdict(self._answers[name]))


def _equal_labels(selector: str | dict[str, Any]) -> set[tuple[str, str]]:
    if isinstance(selector, dict):
        if not selector.get("matchExpressions"):
            return set(selector.get("matchLabels", {}).items())
    else:
        terms = [re.fullmatch(r"\s*([\w./-]+)\s*==?\s*([\w.-]*)\s*", term) for term in selector.split(",") if term]
        if all(terms):
            return {(term[1], term[2]) for term in terms if term}
    raise NotImplementedError(f"FakeContext selects by equal labels only, not by {selector!r}")
