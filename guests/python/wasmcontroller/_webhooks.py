"""What the hooks that answer the API server are given and return. At run time these are plain dicts."""

from typing import Any, Literal, NotRequired, TypedDict

from ._documents import Object


class User(TypedDict):
    """Who made a request, as the API server has authenticated them."""

    username: str
    uid: str
    groups: list[str]
    extra: dict[str, list[str]]


class AdmissionRequest(TypedDict):
    """What `validate` and `mutate` are given."""

    operation: Literal["CREATE", "UPDATE", "DELETE"]
    object: Any
    """The `Object` as it would be stored. None for a DELETE, which a hook sees only if its rule asks."""
    oldObject: Object | None
    """The object as it is stored. None for a CREATE."""
    user: User
    dryRun: bool
    config: dict[str, Any]


class FieldError(TypedDict):
    """A reason to refuse a request."""

    field: NotRequired[str]
    """Such as "spec.size"."""
    message: str


class ValidateResponse(TypedDict, total=False):
    """What `validate` returns. None allows the request too."""

    errors: list[FieldError]
    """The request is refused if there is any."""
    warnings: list[str]
    """Shown to the user, whether or not the request is refused."""


class MutateResponse(TypedDict, total=False):
    """What `mutate` returns. None changes nothing, even if the request's object was edited in place."""

    object: Object
    """The whole object, as it should be stored. Without it, nothing changes."""
    warnings: list[str]


class ConvertRequest(TypedDict):
    """What `convert` is given. It may not look up or read anything."""

    object: Object
    """Any field but `apiVersion`, `kind` and `metadata` may be missing, even a required one or the name."""
    apiVersion: str
    """The version that is wanted."""
    config: dict[str, Any]


class ConvertResponse(TypedDict):
    """What `convert` returns."""

    object: Object
    """The host sets its `apiVersion` and `kind`, and all of its metadata but the labels and annotations."""


class QueryRequest(TypedDict):
    """What `query` is given."""

    name: NotRequired[str]
    """Absent for a list."""
    namespace: NotRequired[str]
    """Absent for a cluster-scoped kind, and for a list of all namespaces."""
    user: User
    config: dict[str, Any]


class QueryResponse(TypedDict):
    """What `query` returns."""

    items: list[Object]
    """The host sets each one's `apiVersion` and `kind`, and leaves out those that were not asked for."""
