"""Write a wasmcontroller hook in Python.

A hook module defines `sync(request, context)`, and may define `finalize(request, context)`.
"""

from ._context import Cluster, ClusterError, Context, InvalidLookupError, UndeclaredLookupError
from ._documents import Event, Object, Request, Response
from ._helpers import Reject, condition, find_child, reject, sha256

__all__ = [
    "Cluster",
    "ClusterError",
    "Context",
    "Event",
    "InvalidLookupError",
    "Object",
    "Reject",
    "Request",
    "Response",
    "UndeclaredLookupError",
    "condition",
    "find_child",
    "reject",
    "sha256",
]
