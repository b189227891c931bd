"""One WebSocket: it pairs answers with calls, hands frames to their streams, and notices silence."""

from __future__ import annotations

import asyncio
import contextlib
import json
import urllib.error
import urllib.request
from collections.abc import Callable

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed

from ._errors import Json, refusal
from ._settings import Settings
from ._threads import in_thread

Answered = Callable[[Json | None], object]

PROBE = b'{"type":"unsubscribe","stream":0}'
"""No stream has the number 0, so this does nothing but get an answer."""


class Link:
    def __init__(self, socket: ClientConnection, heartbeat: float, has_quota: bool) -> None:
        self.is_open = True
        self.has_quota = has_quota
        """Whether the user's publishes have a rate limit."""
        self.streams: dict[int, Callable[[Json, int], None]] = {}
        self._socket = socket
        self._heartbeat = heartbeat
        self._calls: dict[int, tuple[int, Answered]] = {}
        self._outgoing: asyncio.Queue[bytes] = asyncio.Queue()
        self._last_ref = 0
        self._silent_ticks = 0

    @classmethod
    async def open(cls, settings: Settings) -> Link:
        """Raises a `TriplewireError` where another try would not help."""
        me = await in_thread(lambda: _get_me(settings))
        socket = await connect(
            settings.base.replace("http", "ws", 1) + "v1/ws",
            additional_headers={"Authorization": settings.authorization} if settings.authorization else None,
            open_timeout=2 * settings.heartbeat,
            compression=None,
            ping_interval=None,
            max_size=None,
            ssl=(settings.ssl or True) if settings.base.startswith("https:") else None,
        )
        return cls(socket, settings.heartbeat, bool(me["quotas"]["event_rate"]))

    def call(self, message: bytes, answered: Answered) -> None:
        """`answered` is called before any later frame is looked at, and with None if the link is lost first."""
        self._last_ref += 1
        self._calls[self._last_ref] = (len(message), answered)
        self._outgoing.put_nowait(b'{"ref":%d,%b' % (self._last_ref, message[1:]))

    async def run(self) -> BaseException:
        """Returns the cause of the link's end."""
        tasks = [asyncio.create_task(loop) for loop in (self._read(), self._write(), self._watch())]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            causes = [task.exception() for task in tasks if task.done()]
            return causes[0] or ConnectionError()
        finally:
            self.is_open = False
            for task in tasks:
                task.cancel()
            # A polite close would wait for a silent broker.
            self._socket.transport.abort()
            for ref in list(self._calls):
                self._answer(ref, None)

    async def _read(self) -> None:
        while True:
            data = await self._socket.recv(decode=False)
            self._silent_ticks = 0
            frame = json.loads(data)
            if frame["type"] not in ("ok", "error"):
                if receive := self.streams.get(frame.get("stream")):
                    receive(frame, len(data))
            elif frame["ref"] is not None:
                self._answer(frame["ref"], frame)
            elif self._calls:
                # The broker would not read a message for its size. If any is too large, the largest is.
                self._answer(max(self._calls, key=lambda ref: self._calls[ref][0]), frame)

    async def _write(self) -> None:
        # The reader ends the link, once it has had the answers that came before the end.
        with contextlib.suppress(ConnectionClosed):
            while True:
                await self._socket.send(await self._outgoing.get(), text=True)
        await asyncio.Event().wait()

    async def _watch(self) -> None:
        """Ticks are counted rather than time, so that a program that was busy does not blame the broker."""
        while self._silent_ticks < 8:
            await asyncio.sleep(self._heartbeat / 4)
            self._silent_ticks += 1
            if self._silent_ticks == 4:
                self.call(PROBE, lambda _: None)
        raise TimeoutError("the broker is silent")

    def _answer(self, ref: int, answer: Json | None) -> None:
        if call := self._calls.pop(ref, None):
            call[1](answer)


def _get_me(settings: Settings) -> Json:
    request = urllib.request.Request(settings.base + "v1/me")
    if settings.authorization:
        request.add_unredirected_header("Authorization", settings.authorization)
    try:
        with urllib.request.urlopen(request, timeout=2 * settings.heartbeat, context=settings.ssl) as response:
            return dict(json.load(response))
    except urllib.error.HTTPError as error:
        problem: Json = {"status": error.code, "detail": f"v1/me answered {error.code}"}
        with error, contextlib.suppress(ValueError, TypeError):
            problem.update(json.load(error))
        raise (refusal(problem) if error.code in (401, 403) else ConnectionError(problem["detail"])) from None
