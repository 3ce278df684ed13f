"""The OpenAPI description. Bodies are read by msgspec, so their schemas come from there too."""

from typing import Any, Literal

import msgspec
from fastapi import FastAPI
from msgspec import Struct

_REFUSALS = {
    401: "The token is missing or wrong.",
    409: "The request cannot be met by this run.",
    413: "The body is too large.",
    422: "The request is malformed or out of range. Nothing was changed.",
    429: "Too much at once. Try again after Retry-After seconds.",
    507: "The batch could not be put on disk. Nothing was changed.",
}


class Error(Struct):
    detail: str


class Process(Struct):
    node: str
    pid: int


class Worker(Process):
    id: int
    epsilon: float
    steps: int


class Status(Struct):
    """Has further figures, which docs/http.md lists."""

    state: Literal["starting", "running"]
    actors: int
    steps: int
    posted: int
    episodes: int
    updates: int
    steps_per_second: float
    gap: float | None
    learner: Process | None
    workers: list[Worker]


class GreedyPolicy(Struct):
    version: int
    steps: int
    states: list[Any]
    actions: list[Any]
    q: list[list[float]] = []


class Actions(Struct):
    actions: list[Any]
    version: int


class Receipt(Struct):
    batch_id: str
    accepted: int
    duplicate: bool


class Stopping(Struct):
    stopping: bool


def route(answer: Any, body: Any = None) -> dict[str, Any]:
    """A route's description. `answer` is a type, or the media type of a text."""
    responses = {str(code): _content(Error, text) for code, text in _REFUSALS.items()}
    extra: dict[str, Any] = {"responses": {"200": _content(answer, "Done."), **responses}}
    if body is not None:
        extra["requestBody"] = _content(body, "") | {"required": True}
    return {"openapi_extra": {"x-described": extra}}


def complete(app: FastAPI) -> None:
    """Put the routes' descriptions in place of FastAPI's guesses, and add the token."""
    document = app.openapi()
    schemas: dict[str, Any] = {}
    for operations in document["paths"].values():
        for operation in operations.values():
            operation |= operation.pop("x-described")
            for part in (operation.get("requestBody", {}), *operation["responses"].values()):
                for media in part.get("content", {}).values():
                    schemas |= media["schema"].pop("x-components", {})
    bearer = {"type": "http", "scheme": "bearer"}
    document["components"] = {"schemas": schemas, "securitySchemes": {"token": bearer}}
    document["security"] = [{"token": []}]


def _content(kind: Any, description: str) -> dict[str, Any]:
    schema: dict[str, Any]
    if isinstance(kind, str):
        media, schema = kind, {"type": "string"}
    elif kind is bytes:
        media, schema = "application/octet-stream", {"type": "string", "format": "binary"}
    else:
        template = "#/components/schemas/{name}"
        (reference,), components = msgspec.json.schema_components([kind], ref_template=template)
        media, schema = "application/json", reference | {"x-components": components}
    return {"description": description, "content": {media: {"schema": schema}}}
