"""What callers give and get, and its form on the wire."""

from __future__ import annotations

import base64
import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

from ._errors import Json


class _Options(TypedDict, total=False):
    content_type: str | None
    headers: Mapping[str, str] | None


class ReplyOptions(_Options, total=False):
    error: str | None


class RequestOptions(_Options, total=False):
    id: str | None
    expires: float | str | None
    mapping: str | None
    idempotency_key: str | None


class PublishOptions(RequestOptions, total=False):
    delay: float | str | None


@dataclass(frozen=True, kw_only=True)
class Receipt:
    """What became of one event."""

    id: str
    uid: str
    duplicate: bool
    mapping: str | None = None
    matched: int | None = None
    topic: str | None = None
    """Where a filter rerouted the event to."""


@dataclass(frozen=True, kw_only=True)
class Published:
    """A receipt for each event in the document."""

    events: list[Receipt]
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class _Content:
    uid: str
    content_type: str
    headers: dict[str, str]
    body: str | bytes
    """Bytes only where it is not UTF-8."""

    def json(self) -> Any:
        """Parses the body."""
        return json.loads(self.body)


@dataclass(frozen=True, kw_only=True)
class Reply(_Content):
    """The answer to a request. Its `uid` is the request's."""


@dataclass(frozen=True, kw_only=True)
class Signer:
    """The broker of a mesh at which an event was published."""

    broker: str
    """Its peer id."""
    organisation: str | None = None
    """That of its certificate, if the mesh has certificates."""


@dataclass(frozen=True, kw_only=True)
class Event(_Content):
    """A match of a subscription."""

    id: str
    topic: str
    time: str
    bindings: list[Json] | None = None
    """The rows of a `SELECT`, as in SPARQL JSON results."""
    cause: str | None = None
    """The uid of the event that this one was made of."""
    hops: int | None = None
    signer: Signer | None = None
    """Set if it came through a mesh."""
    reply_by: str | None = None
    """For a request, the time at which it times out."""
    error: str | None = None
    """Why the rows or graph of this match could not be worked out."""


def encode(message: object) -> bytes:
    return json.dumps(message, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()


def publish_message(topic: str, body: object, options: PublishOptions) -> Json:
    return _publication(topic, body, _checked(options, PublishOptions))


def request_message(topic: str, body: object, options: RequestOptions) -> Json:
    return {**_publication(topic, body, _checked(options, RequestOptions)), "response": "result"}


def reply_message(request: Event, body: object, options: ReplyOptions) -> Json:
    fields = _checked(options, ReplyOptions)
    return {"type": "reply", "uid": request.uid, **({} if body is None else _body_fields(body)), **fields}


def published_of(answer: Json) -> Published:
    return Published(events=[Receipt(**_known(one, Receipt)) for one in answer["events"]], warnings=answer["warnings"])


def reply_of(answer: Json) -> Reply:
    return Reply(**_known(answer, Reply) | _content(answer))


def event_of(frame: Json) -> Event:
    signer = Signer(**_known(frame["signer"], Signer)) if frame.get("signer") else None
    return Event(**_known(frame, Event) | _content(frame) | {"signer": signer})


def _publication(topic: str, body: object, fields: Json) -> Json:
    return {
        "type": "publish",
        "topic": topic,
        "idempotency_key": secrets.token_urlsafe(18),
        **_body_fields(body),
        **fields,
    }


def _checked(options: Mapping[str, Any], kind: type) -> Json:
    for name in options.keys() - kind.__annotations__.keys():
        raise TypeError(f"there is no option `{name}`, only {', '.join(kind.__annotations__)}")
    return {name: dict(value) if name == "headers" else value for name, value in options.items() if value is not None}


def _body_fields(body: object) -> Json:
    if isinstance(body, str):
        return {"body": body}
    if isinstance(body, bytes | bytearray | memoryview):
        return {"body_base64": base64.b64encode(bytes(body)).decode()}
    return {"body": encode(body).decode(), "content_type": "application/json"}


def _known(frame: Json, kind: type[Receipt | Signer | _Content]) -> Json:
    """Leaves out the keys that a later broker may add."""
    return {key: value for key, value in frame.items() if key in kind.__dataclass_fields__}


def _content(frame: Json) -> Json:
    body = base64.b64decode(frame["body_base64"]) if "body_base64" in frame else frame.get("body", "")
    return {"body": body, "headers": frame.get("headers", {}), "content_type": frame.get("content_type", "")}
