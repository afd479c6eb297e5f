"""A hook's second argument."""

import json
from typing import Any, Literal, Protocol, TypeAlias

from . import _helpers
from ._documents import Object

Level: TypeAlias = Literal["debug", "info", "warn", "error"]


class ClusterError(Exception):
    """The host refused a lookup."""


class UndeclaredLookupError(ClusterError):
    """The rule's `reads` does not grant this kind, or not in this namespace."""


class InvalidLookupError(ClusterError):
    """The name, namespace or selector is malformed."""


class Host(Protocol):
    """The contract's imports, which a unit test replaces."""

    def log(self, level: Level, message: str) -> None: ...

    def get(self, api_version: str, kind: str, name: str, namespace: str | None) -> str | None: ...

    def list(self, api_version: str, kind: str, options: str) -> str: ...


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
