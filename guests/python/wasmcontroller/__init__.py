"""Write a wasmcontroller hook in Python.

A hook module defines `sync(request, context)`, and may define `finalize(request, context)`.
If its rule asks, it answers the API server with `validate`, `mutate`, `convert` or `query`, and then needs no `sync`.
"""

from ._context import Answer, Cluster, ClusterError, Context, Http, InvalidLookupError, UndeclaredLookupError
from ._documents import Event, HttpRequest, Object, Reply, Request, Response
from ._helpers import Reject, condition, find_child, reject, sha256
from ._webhooks import (
    AdmissionRequest,
    ConvertRequest,
    ConvertResponse,
    FieldError,
    MutateResponse,
    QueryRequest,
    QueryResponse,
    User,
    ValidateResponse,
)

__all__ = [
    "AdmissionRequest",
    "Answer",
    "Cluster",
    "ClusterError",
    "Context",
    "ConvertRequest",
    "ConvertResponse",
    "Event",
    "FieldError",
    "Http",
    "HttpRequest",
    "InvalidLookupError",
    "MutateResponse",
    "Object",
    "QueryRequest",
    "QueryResponse",
    "Reject",
    "Reply",
    "Request",
    "Response",
    "UndeclaredLookupError",
    "User",
    "ValidateResponse",
    "condition",
    "find_child",
    "reject",
    "sha256",
]
