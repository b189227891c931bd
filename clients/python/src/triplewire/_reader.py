"""One subscription: its stream, the events that wait for its handler, and its acknowledgements.

When its buffer is full it ends the stream, and later opens another from the same place. To stop reading the socket
would hold up the answers that a handler may be waiting for.
"""

from __future__ import annotations

import asyncio
import inspect
import json
from collections import OrderedDict, deque
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any

from ._errors import Code, Json, TriplewireError, closed, describe, is_passing, refusal
from ._link import Link
from ._messages import Event, encode, event_of
from ._waiting import back_off, sleep_unless

if TYPE_CHECKING:
    from ._async_client import AsyncSubscription
    from ._client import Subscription
    from ._session import Session

REMEMBERED_UIDS = 10_000

Definition = str | Mapping[str, Any]
Handler = Callable[[Event], object]

handling: ContextVar[Session | None] = ContextVar("handling", default=None)
"""The session whose handler is running."""


class Interrupted(BaseException):
    """A handler's thread was told to exit."""


class Reader:
    def __init__(self, session: Session, definition: Definition, handler: Handler) -> None:
        if isinstance(definition, str) and definition.startswith("/"):
            raise ValueError(f"a string is a subscription's id; for a topic, pass {{'topic': {definition!r}}}")
        if not callable(handler):
            raise TypeError("the handler must be callable")
        self._definition = definition if isinstance(definition, str) else json.loads(encode(dict(definition)))
        self.id: str | None = definition if isinstance(definition, str) else definition.get("id")
        self.warnings: list[str] = []
        self.subscription: Subscription | AsyncSubscription | None = None
        """What the caller knows it by."""
        self.on_retired: Callable[[], None] = lambda: None
        self._session = session
        self._handler = handler
        self._opened: asyncio.Future[None] = session.loop.create_future()
        self._stopped = asyncio.Event()
        self._link: Link | None = None
        """The one on which a stream was asked for."""
        self._stream: int | None = None
        self._buffer: deque[tuple[Json, int]] = deque()
        self._buffered_bytes = 0
        self._is_full = False
        self._has_ended = False
        self._worker: asyncio.Task[None] | None = None
        self._seen: OrderedDict[str, None] = OrderedDict()
        self._received: str | None = None
        """The cursor of the last frame that was buffered."""
        self._finished: str | None = None
        """The cursor up to which the handler has finished."""
        self._acknowledged: str | None = None
        self._acks_under_way = 0

    async def start(self) -> None:
        self._session.check_open(is_for_handlers=False)
        self._session.readers.add(self)
        self._open()
        try:
            await self._opened
        except asyncio.CancelledError:
            self.stop()
            raise

    def resume(self) -> None:
        """Goes on over a new link."""
        self._link = self._stream = None
        self._acknowledge()
        self._open()

    def stop(self) -> None:
        """It does not wait for the handler, which may be its caller."""
        self._halt(closed())
        self._close_stream()
        self._acknowledge(at_once=True)
        self._retire()

    async def unsubscribe(self) -> None:
        self.stop()
        await self._session.catch_up()

    def abandon(self, error: TriplewireError) -> None:
        self._halt(error)
        self._session.readers.discard(self)
        self.on_retired()
        if self._worker or self._is_owing():
            self._report("closed", "the client closed with an event unfinished or unacknowledged")

    def _halt(self, error: TriplewireError) -> None:
        """`error` is for a `subscribe` that still waits."""
        self._stopped.set()
        self._buffer.clear()
        if not self._opened.done():
            self._opened.set_exception(error)

    def _retire(self) -> None:
        if self._stopped.is_set() and not self._worker and not self._is_owing():
            self._session.readers.discard(self)
            self.on_retired()
            self._session.changed.set()

    def _open(self) -> None:
        link = self._session.open_link()
        if link is None or self._link or self._is_full or self._has_ended or self._stopped.is_set():
            return
        self._link = link
        message = {"type": "subscribe", "subscription": self._definition, "after": self._received}
        link.call(encode(message), partial(self._subscribed, link))

    def _subscribed(self, link: Link, answer: Json | None) -> None:
        if answer is None:
            return
        if answer["type"] == "error":
            return self._refused(answer["problem"])
        self._stream = answer["stream"]
        if self._stopped.is_set():
            return self._close_stream()
        link.streams[answer["stream"]] = partial(self._receive, link)
        self.warnings[:] = answer.get("warnings", self.warnings)
        if self.id is not None:
            # To save it again would undo a change, or a deletion, that was made since.
            self._definition = self.id

    def _close_stream(self) -> None:
        if self._link and self._link.is_open and self._stream is not None:
            self._link.streams.pop(self._stream, None)
            self._link.call(encode({"type": "unsubscribe", "stream": self._stream}), lambda _: None)
            self._link = self._stream = None

    def _refused(self, problem: Json) -> None:
        self._link = self._stream = None
        if is_passing(problem):
            self._report("refused", problem["detail"], problem)
            self._session.loop.call_later(problem.get("retry_after", 1), self._open)
        elif self._opened.done():
            # It takes its turn, so that the handler gets what came before.
            self._has_ended = True
            self._enqueue({"type": "closed", "problem": problem}, 0)
        else:
            self._halt(refusal(problem))
            self._retire()

    def _receive(self, link: Link, frame: Json, size: int) -> None:
        if frame["type"] == "closed":
            del link.streams[frame["stream"]]
            return self._refused(frame["problem"])
        self._received = frame.get("cursor", self._received)
        # Only with a cursor can a live stream be told later what it missed.
        if self._received is not None and not self._opened.done():
            self._opened.set_result(None)
        self._enqueue(frame, size)
        if frame["type"] not in ("cursor", "gap") and self._buffered_bytes >= self._session.settings.buffer_bytes:
            self._is_full = True
            self._close_stream()

    def _enqueue(self, frame: Json, size: int) -> None:
        if not self._stopped.is_set():
            self._buffer.append((frame, size))
            self._buffered_bytes += size
            self._worker = self._worker or asyncio.create_task(self._work())

    async def _work(self) -> None:
        handling.set(self._session)
        try:
            while self._buffer:
                frame, size = self._buffer.popleft()
                if not await self._process(frame):
                    break
                self._finished = frame.get("cursor", self._finished)
                self._acknowledge()
                self._buffered_bytes -= size
                if self._is_full and self._buffered_bytes <= self._session.settings.buffer_bytes / 2:
                    self._is_full = False
                    self._open()
                # A handler that never waits would keep the link from being served.
                await asyncio.sleep(0)
        except BaseException as cause:
            # As by `sys.exit` or a cancellation. To go on would acknowledge the event that it left.
            if not self._stopped.is_set():
                self.stop()
                self._end(f"the handler was interrupted by {describe(cause)}", None, cause)
            if not isinstance(cause, Interrupted):
                raise
        finally:
            self._worker = None
            self._retire()

    async def _process(self, frame: Json) -> bool:
        """Returns whether the frame is dealt with."""
        kind = frame["type"]
        if kind == "event":
            return self._is_repeat(frame["uid"]) or await self._handle(frame)
        if kind in ("gap", "failure"):
            problem = {key: value for key, value in frame.items() if key not in ("type", "stream")}
            self._report("gap" if kind == "gap" else "undecided", frame["detail"], problem)
        elif kind == "closed":
            self._stopped.set()
            self._end(frame["problem"]["detail"], frame["problem"])
        return True

    def _end(self, message: str, problem: Json | None, cause: BaseException | None = None) -> None:
        self._session.ending = self._report("ended", message, problem, cause)
        self._session.changed.set()

    def _is_repeat(self, uid: str) -> bool:
        if uid in self._seen:
            return True
        self._seen[uid] = None
        if len(self._seen) > REMEMBERED_UIDS:
            self._seen.popitem(last=False)
        return False

    async def _handle(self, frame: Json) -> bool:
        failures = 0
        while not self._stopped.is_set():
            try:
                outcome = self._handler(event_of(frame))
                if inspect.isawaitable(outcome):
                    await outcome
                return True
            except Exception as cause:
                message = f"the handler failed on the event {frame['uid']}: {describe(cause)}"
                self._report("handler_failed", message, cause=cause)
            if self.id is None:
                return True
            # An acknowledgement covers all before it, so no later event can go first.
            await sleep_unless(self._stopped, back_off(failures))
            failures += 1
        return False

    def _is_owing(self) -> bool:
        return self.id is not None and not self._has_ended and self._finished != self._acknowledged

    def _acknowledge(self, *, at_once: bool = False) -> None:
        """One acknowledgement is under way at a time, and the next covers all that was finished meanwhile."""
        link = self._session.open_link()
        if link and self._is_owing() and (at_once or not self._acks_under_way):
            self._acks_under_way += 1
            message = {"type": "ack", "subscription": self.id, "cursor": self._finished}
            link.call(encode(message), partial(self._ack_answered, self._finished))

    def _ack_answered(self, cursor: str | None, answer: Json | None) -> None:
        if answer and (problem := answer.get("problem")):
            self._report("refused", f"an acknowledgement was refused: {problem['detail']}", problem)
            if is_passing(problem):
                self._session.loop.call_later(problem.get("retry_after", 1), self._ack_answered, cursor, None)
                return
        if answer:
            self._acknowledged = cursor
        self._acks_under_way -= 1
        self._acknowledge()
        self._retire()

    def _report(
        self, code: Code, message: str, problem: Json | None = None, cause: BaseException | None = None
    ) -> TriplewireError:
        error = TriplewireError(code, message, problem)
        error.subscription, error.__cause__ = self.subscription, cause
        self._session.report(error)
        return error
