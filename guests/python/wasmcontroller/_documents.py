"""What a hook is given and what it returns. At run time these are plain dicts."""

from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

Object: TypeAlias = dict[str, Any]
"""A Kubernetes object, as its JSON."""


class Reply(TypedDict, total=False):
    """What came of an `HttpRequest`: `status`, `headers` and `body`, or else `error`."""

    status: int
    headers: dict[str, str]
    """The names are in lower case."""
    body: str
    error: str
    """Why there was no answer. The request may or may not have taken effect."""
    generation: int
    """The parent's `metadata.generation` when the hook returned the request. It may have been edited since."""


class Request(TypedDict):
    """A parent and what exists. Later hosts may add keys."""

    parent: Object
    children: dict[str, dict[str, Object]]
    """By kind, such as "Deployment.apps/v1", then by name."""
    config: dict[str, Any]
    finalizing: bool
    reason: NotRequired[str]
    """While finalizing: "Deleted" or "Unselected"."""
    replies: NotRequired[dict[str, Reply]]
    """What came of the `requests` that the host has just sent, by name. Only a unit test can leave this key out."""


class Event(TypedDict):
    """An event on the parent."""

    type: Literal["Normal", "Warning"]
    reason: str
    message: str


class HttpRequest(TypedDict):
    """A write to an endpoint, which the host sends after the call. It must be safe to repeat."""

    name: str
    """The key of its reply."""
    endpoint: str
    method: str
    path: str
    """Relative to the endpoint's `url`."""
    query: NotRequired[dict[str, str | list[str]]]
    headers: NotRequired[dict[str, str]]
    body: NotRequired[str]
    json: NotRequired[Any]
    """In place of `body`: a value that is sent as application/json."""
    labels: NotRequired[dict[str, str]]
    """A DNS label for each of the hook's placeholders in the endpoint's `url`."""
    accept: NotRequired[list[int]]
    """Statuses that count as success besides 2xx."""


class Response(TypedDict, total=False):
    """What should exist. A key that is absent leaves things as they are."""

    children: list[Object]
    """The complete set: an empty list deletes every child."""
    status: dict[str, Any]
    patch: Object
    events: list[Event]
    requests: list[HttpRequest]
    """Writes to the rule's `endpoints`, which the host sends in order."""
    resyncAfterSeconds: float
    finalized: bool
    deleteParent: bool
    """Deletes the parent, after the other writes. The rule must have `parent.delete: true`."""
