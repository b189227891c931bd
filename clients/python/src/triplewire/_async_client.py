"""The client for asyncio."""

from __future__ import annotations

import asyncio
import inspect
from typing import TYPE_CHECKING

from ._errors import TriplewireError
from ._messages import (
    Event,
    Published,
    PublishOptions,
    Reply,
    ReplyOptions,
    RequestOptions,
    publish_message,
    published_of,
)
from ._reader import Definition, Handler, Reader
from ._session import Session
from ._settings import ClientOptions, Settings, log

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class AsyncSubscription:
    """What `AsyncClient.subscribe` returns. A live stream's `id` is None."""

    def __init__(self, reader: Reader) -> None:
        self.id = reader.id
        self.warnings = reader.warnings
        self._reader = reader

    async def unsubscribe(self) -> None:
        """Stops calling the handler. The broker keeps a subscription with an id."""
        await self._reader.unsubscribe()


class AsyncClient:
    """`Client`, with coroutines. Make it in the event loop that will use it."""

    def __init__(self, url: str, **options: Unpack[ClientOptions]) -> None:
        self._session = Session(Settings(url, **options), self._report)
        self._reports: set[asyncio.Task[None]] = set()

    async def publish(self, topic: str, body: object, **options: Unpack[PublishOptions]) -> Published:
        """Returns once the broker has synced the document. Cancelling does not take it out of the queue."""
        return published_of(await self._session.publishes.add(publish_message(topic, body, options)))

    async def request(
        self, topic: str, body: object, *, timeout: float = 30, **options: Unpack[RequestOptions]
    ) -> Reply:
        """Publishes to a request topic, and returns the reply. Time spent without a connection counts."""
        return await self._session.request(topic, body, timeout, options)

    async def reply(self, request: Event, body: object = None, **options: Unpack[ReplyOptions]) -> bool:
        """Answers a request that a handler was given. Returns False if it had timed out or been answered."""
        return await self._session.reply(request, body, options)

    async def subscribe(self, subscription: Definition, handler: Handler) -> AsyncSubscription:
        """Calls `handler` with each event, one at a time, and awaits it. Returns once the broker is matching."""
        reader = Reader(self._session, subscription, handler)
        reader.subscription = handle = AsyncSubscription(reader)
        await reader.start()
        return handle

    async def wait(self) -> None:
        """Returns when no subscription is left, or raises the error that ends one, or the client."""
        await self._session.wait()

    async def close(self, timeout: float = 10) -> None:
        """Unsubscribes, and waits for running handlers and for the broker's answers. What is left then fails."""
        await self._session.close(timeout)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _report(self, error: TriplewireError) -> None:
        async def tell() -> None:
            try:
                if inspect.isawaitable(outcome := self._session.settings.on_error(error)):
                    await outcome
            except Exception:
                log.exception("`on_error` failed")

        task = self._session.loop.create_task(tell())
        self._reports.add(task)
        task.add_done_callback(self._reports.discard)
