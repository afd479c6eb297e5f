"""Joins the SDK to the bindings that componentize-py generates. Importable only inside a component."""

import contextlib
import random
import sys

from componentize_py_types import Err
from wit_world.imports import cluster, host, http

from ._context import ClusterError, InvalidLookupError, Level, UndeclaredLookupError

# A component holds only the modules imported while it is built. The standard library imports these on first use.
IMPORTED_LATE = (
    "_colorize",
    "_strptime",
    "annotationlib",
    "ast",
    "encodings.ascii",
    "encodings.idna",
    "encodings.latin_1",
    "encodings.punycode",
    "encodings.raw_unicode_escape",
    "encodings.unicode_escape",
    "encodings.utf_16",
    "encodings.utf_16_be",
    "encodings.utf_16_le",
    "encodings.utf_8_sig",
    "inspect",
    "linecache",
    "locale",
    "pyexpat",
    "tokenize",
)


class ComponentHost:
    """The real host."""

    def log(self, level: Level, message: str) -> None:
        flush()  # Keeps what was printed in order with what is logged.
        host.log(host.Level[level.upper()], message)

    def get(self, api_version: str, kind: str, name: str, namespace: str | None) -> str | None:
        try:
            found: str | None = cluster.get(api_version, kind, name, namespace)
        except Err as error:
            raise _cluster_error(error.value) from None
        return found

    def list(self, api_version: str, kind: str, options: str) -> str:
        try:
            found: str = cluster.list(api_version, kind, options)
        except Err as error:
            raise _cluster_error(error.value) from None
        return found

    def read(self, endpoint: str, path: str, options: str) -> str:
        try:
            answer: str = http.read(endpoint, path, options)
        except Err as error:
            raise _cluster_error(error.value) from None
        return answer


def _cluster_error(error: cluster.LookupError) -> ClusterError:
    if isinstance(error, cluster.LookupError_Undeclared):
        return UndeclaredLookupError(error.value)
    return InvalidLookupError(error.value)


def reseed() -> None:
    """Call before any user code: the generator's state was frozen into the component when it was built."""
    random.seed(host.random_bytes(32))


def flush() -> None:
    """Call after user code: the instance is dropped without Python's shutdown."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()
