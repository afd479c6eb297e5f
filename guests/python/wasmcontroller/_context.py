"""A hook's second argument."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeAlias

from . import _helpers
from ._documents import Object

Level: TypeAlias = Literal["debug", "info", "warn", "error"]


class ClusterError(Exception):
    """The host refused a lookup, or a read of an endpoint."""


class UndeclaredLookupError(ClusterError):
    """The rule does not grant this kind, namespace, endpoint or method."""


class InvalidLookupError(ClusterError):
    """An argument, such as a name, a selector or a path, is malformed."""


class Host(Protocol):
    """The contract's imports, which a unit test replaces."""

    def log(self, level: Level, message: str) -> None: ...

    def get(self, api_version: str, kind: str, name: str, namespace: str | None) -> str | None: ...

    def list(self, api_version: str, kind: str, options: str) -> str: ...

    def read(self, endpoint: str, path: str, options: str) -> str: ...


class Cluster:
    """Reads of the kinds under the rule's `reads`. The parent is synced again when an answer changes."""

    def __init__(self, host: Host) -> None:
        self._host = host

    def get(self, api_version: str, kind: str, name: str, namespace: str | None = None) -> Object | None:
        """One object, or None if it does not exist. The namespace defaults to the parent's."""
        _require_text(api_version=api_version, kind=kind, name=name, namespace=namespace or "")
        found = self._host.get(api_version, kind, name, namespace)
        return None if found is None else json.loads(found)

    def list(
        self,
        api_version: str,
        kind: str,
        label_selector: str | dict[str, Any] | None = None,
        namespace: str | None = None,
    ) -> list[Object]:
        """Objects sorted by namespace and name. The namespace defaults to the parent's, and "*" is all."""
        _require_text(api_version=api_version, kind=kind)
        given = {"labelSelector": label_selector, "namespace": namespace}
        options = json.dumps({key: value for key, value in given.items() if value is not None})
        found: list[Object] = json.loads(self._host.list(api_version, kind, options))
        return found


@dataclass(frozen=True)
class Answer:
    """What an endpoint said, whatever the status."""

    status: int
    headers: dict[str, str] = field(default_factory=dict)
    """The names are in lower case."""
    body: str = ""

    def json(self) -> Any:
        """Parses the body."""
        return json.loads(self.body)


class Http:
    """Reads of the services under the rule's `endpoints`. A read is not a subscription."""

    def __init__(self, host: Host) -> None:
        self._host = host

    def get(
        self,
        endpoint: str,
        path: str,
        *,
        method: str | None = None,
        query: dict[str, Any] | None = None,
        headers: dict[str, str] | None = None,
        body: str | None = None,
        json: Any = None,
        labels: dict[str, str] | None = None,
    ) -> Answer:
        """`path` is relative to the endpoint's `url`. Any status is an answer. With none, the host ends the call.

        Each value of `query` is text, or a list of text.
        """
        _require_text(endpoint=endpoint, path=path)
        options = _encode_options(method=method, query=query, headers=headers, body=body, json=json, labels=labels)
        return _decode_answer(self._host.read(endpoint, path, options))


class Log:
    """Adds a line to the host's log, joining values as `print` does. Calling it is the same as `info`."""

    def __init__(self, host: Host) -> None:
        self._host = host

    def debug(self, *values: object) -> None:
        self._write("debug", values)

    def info(self, *values: object) -> None:
        self._write("info", values)

    def warn(self, *values: object) -> None:
        self._write("warn", values)

    def error(self, *values: object) -> None:
        self._write("error", values)

    __call__ = info

    def _write(self, level: Level, values: tuple[object, ...]) -> None:
        self._host.log(level, encodable(" ".join(map(str, values))))


class Context:
    """What a hook can reach outside its request."""

    def __init__(self, host: Host) -> None:
        self.cluster = Cluster(host)
        self.http = Http(host)
        self.log = Log(host)

    reject = staticmethod(_helpers.reject)
    find_child = staticmethod(_helpers.find_child)
    condition = staticmethod(_helpers.condition)
    sha256 = staticmethod(_helpers.sha256)


def encodable(text: str) -> str:
    """Escapes lone surrogates, which would trap on their way to the host."""
    return text.encode(errors="backslashreplace").decode()


def _require_text(**arguments: object) -> None:
    # The bindings trap on anything else, which would lose the hook's line number.
    for name, value in arguments.items():
        if not isinstance(value, str) or encodable(value) != value:
            raise InvalidLookupError(f"{name} must be text, not {value!r}")


def _encode_options(**options: object) -> str:
    given = {key: value for key, value in options.items() if value is not None}
    try:
        # Escaping every character that is not ASCII would make a body count for up to three times its size.
        return encodable(json.dumps(given, allow_nan=False, ensure_ascii=False, separators=(",", ":")))
    except (TypeError, ValueError) as error:
        raise InvalidLookupError(f"a read's options are not JSON: {error}") from None


def _decode_answer(document: str) -> Answer:
    answer = json.loads(document)
    return Answer(answer["status"], answer["headers"], answer["body"])
