"""Write a wasmcontroller hook in Python.

A hook module defines `sync(request, context)`, and may define `finalize(request, context)`.
"""

from ._context import Answer, Cluster, ClusterError, Context, Http, InvalidLookupError, UndeclaredLookupError
from ._documents import Event, HttpRequest, Object, Reply, Request, Response
from ._helpers import Reject, condition, find_child, reject, sha256

__all__ = [
    "Answer",
    "Cluster",
    "ClusterError",
    "Context",
    "Event",
    "Http",
    "HttpRequest",
    "InvalidLookupError",
    "Object",
    "Reject",
    "Reply",
    "Request",
    "Response",
    "UndeclaredLookupError",
    "condition",
    "find_child",
    "reject",
    "sha256",
]
