"""A client's options, checked once."""

from __future__ import annotations

import base64
import logging
import math
import re
from collections.abc import Callable
from ssl import SSLContext
from typing import TypedDict
from urllib.parse import urlsplit

from ._errors import TriplewireError

MIB = 1 << 20
LONGEST_TIMEOUT = 86_400

log = logging.getLogger("triplewire")


class ClientOptions(TypedDict, total=False):
    token: str | None
    user: str | None
    password: str | None
    ssl: SSLContext | None
    heartbeat: float
    queue_bytes: int
    buffer_bytes: int
    on_error: Callable[[TriplewireError], object] | None


class Settings:
    def __init__(
        self,
        url: str,
        *,
        token: str | None = None,
        user: str | None = None,
        password: str | None = None,
        ssl: SSLContext | None = None,
        heartbeat: float = 15,
        queue_bytes: int = 16 * MIB,
        buffer_bytes: int = 16 * MIB,
        on_error: Callable[[TriplewireError], object] | None = None,
    ) -> None:
        self.base = _base_of(url)
        if ssl is not None and not self.base.startswith("https:"):
            raise ValueError("`ssl` needs a URL that starts with https://")
        self.authorization = _authorization(token, user, password)
        self.ssl = ssl
        self.heartbeat = positive("heartbeat", heartbeat, LONGEST_TIMEOUT)
        self.queue_bytes = positive("queue_bytes", queue_bytes)
        self.buffer_bytes = positive("buffer_bytes", buffer_bytes)
        self.on_error = on_error or _log_error


def positive(name: str, value: float, most: float = math.inf) -> float:
    if not 0 < value <= most:
        raise ValueError(f"`{name}` must be over 0" + (f", and at most {most}" if most < math.inf else ""))
    return value


def _log_error(error: TriplewireError) -> None:
    log.warning("%s: %s", error.code, error, exc_info=error.__cause__ if error.code == "handler_failed" else None)


def _base_of(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("the broker's URL must start with http:// or https://, and name a host")
    if "@" in parts.netloc or parts.query:
        raise ValueError("the broker's URL takes no credentials or query: use the options")
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}/"


def _authorization(token: str | None, user: str | None, password: str | None) -> str | None:
    if (user is None) != (password is None) or (token is not None and user is not None):
        raise TypeError("give either `token`, or `user` and `password`")
    if user is not None:
        return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
    if token is None:
        return None
    # The HTTP library's own error would show the token.
    if not re.fullmatch("[!-~]+", token.strip()):
        raise ValueError("`token` must be printable ASCII with no spaces")
    return f"Bearer {token.strip()}"
