"""What outlives a connection: the queues, the readers, and the loop that connects."""

from __future__ import annotations

import asyncio
import contextlib
import copy
from collections.abc import Callable

from ._errors import TriplewireError, closed, describe
from ._lane import Job, Lane
from ._link import PROBE, Link
from ._messages import Event, Reply, ReplyOptions, RequestOptions, reply_message, reply_of, request_message
from ._reader import Reader, handling
from ._settings import LONGEST_TIMEOUT, Settings, positive
from ._waiting import back_off


class Session:
    def __init__(self, settings: Settings, report: Callable[[TriplewireError], object]) -> None:
        """`report` has `on_error` called: in order, and not before it returns."""
        self.settings = settings
        self.report = report
        self.loop = asyncio.get_running_loop()
        self.readers: set[Reader] = set()
        self.jobs: set[Job] = set()
        self.queued_bytes = 0
        self.publishes = Lane(self, is_ordered=True)
        # These have lanes of their own, so that a reply never waits behind what waits for it.
        self._requests = Lane(self, is_ordered=False)
        self._replies = Lane(self, is_ordered=False)
        self.changed = asyncio.Event()
        """Set when a job or a reader ends."""
        self.ending: TriplewireError | None = None
        """What ended a subscription or the client, until `wait` raises it."""
        self.closed = asyncio.Event()
        self._finishing: asyncio.Task[None] | None = None
        self._link: Link | None = None
        self._is_closing = False
        self._ended_by: TriplewireError | None = None
        self._task = asyncio.create_task(self._run())

    def open_link(self) -> Link | None:
        return self._link if self._link and self._link.is_open else None

    def check_open(self, *, is_for_handlers: bool = True) -> None:
        """While it closes, the handlers that still run may go on publishing."""
        if self._ended_by:
            raise copy.copy(self._ended_by)
        if self._is_closing and not is_for_handlers:
            raise closed()

    def is_called_by_handler(self) -> bool:
        return handling.get() is self

    async def request(self, topic: str, body: object, timeout: float, options: RequestOptions) -> Reply:
        positive("timeout", timeout, LONGEST_TIMEOUT)
        return reply_of(await self._requests.add(request_message(topic, body, options), timeout))

    async def reply(self, request: Event, body: object, options: ReplyOptions) -> bool:
        try:
            await self._replies.add(reply_message(request, body, options))
        except TriplewireError as error:
            if error.problem and error.problem["status"] == 409:
                return False
            raise
        return True

    async def catch_up(self) -> None:
        """Returns once the broker has answered what was sent, or is away."""
        if link := self.open_link():
            answered = asyncio.Event()
            link.call(PROBE, lambda _: answered.set())
            await answered.wait()

    async def wait(self) -> None:
        await self._until(lambda: bool(self.ending) or not self.readers)
        ending, self.ending = self.ending, None
        if ending:
            raise ending

    async def close(self, timeout: float) -> None:
        if timeout != 0:
            positive("timeout", timeout, LONGEST_TIMEOUT)
        self._is_closing = True
        for reader in list(self.readers):
            reader.stop()
        if self.is_called_by_handler():
            # The rest waits for the handler.
            self._finishing = asyncio.create_task(self._finish(timeout))
            await self._until(lambda: not self.jobs)
        else:
            await self._finish(timeout)

    async def _finish(self, timeout: float) -> None:
        try:
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._until(lambda: not self.jobs and not self.readers), timeout)
        finally:
            self._end(closed())
            self._task.cancel()
            self.closed.set()
        await asyncio.wait([self._task])

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self.changed.clear()
            await self.changed.wait()

    async def _run(self) -> None:
        failures, reported = 0, None
        while not self._ended_by:
            cause: BaseException
            try:
                link = await Link.open(self.settings)
            except TriplewireError as error:
                self.ending = error
                self._end(error)
                self.report(error)
                return
            except Exception as error:
                cause = error
            else:
                since, reported = self.loop.time(), None
                cause = await self._use(link)
                if self.loop.time() - since > 1:
                    failures = 0
            message = f"no connection to {self.settings.base}: {describe(cause)}"
            if message != reported:
                disconnected = TriplewireError("disconnected", message)
                disconnected.__cause__, reported = cause, message
                self.report(disconnected)
            await asyncio.sleep(back_off(failures))
            failures += 1

    async def _use(self, link: Link) -> BaseException:
        self._link = link
        # Streams come first, so that they see what was queued.
        for reader in self.readers:
            reader.resume()
        for lane in (self._replies, self.publishes, self._requests):
            lane.send()
        return await link.run()

    def _end(self, error: TriplewireError) -> None:
        if self._ended_by:
            return
        self._ended_by, self._link = error, None
        for job in list(self.jobs):
            job.fail(copy.copy(error))
        for reader in list(self.readers):
            reader.abandon(copy.copy(error))
        self.changed.set()
