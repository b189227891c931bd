"""The client for plain scripts, which runs a session on a thread of its own."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import inspect
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from ._errors import Json, TriplewireError, closed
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
from ._reader import Definition, Handler, Interrupted, Reader
from ._session import Session
from ._settings import ClientOptions, Settings, log
from ._threads import Loop, Worker

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

T = TypeVar("T")


class Subscription:
    """What `Client.subscribe` returns. A live stream's `id` is None."""

    def __init__(self, client: Client, reader: Reader) -> None:
        self.id = reader.id
        self.warnings = reader.warnings
        self._client = client
        self._reader = reader

    def unsubscribe(self) -> None:
        """Stops calling the handler. The broker keeps a subscription with an id."""
        self._client._call_if_open(self._reader.unsubscribe())


class Client:
    """One connection to a broker, which is made at once, and made again whenever it is lost. Any thread may use it.

    Options:
        token, or user and password: What to sign in with.
        ssl: The context for HTTPS, with authorities to trust or a client certificate.
        heartbeat: Seconds of silence before the broker is probed, and again before it is given up: 15.
        queue_bytes: Room for the messages that the broker has not answered yet: 16 MiB.
        buffer_bytes: Room for the events that wait for one subscription's handler: 16 MiB.
        on_error: Gets gaps, and the errors that no call can. By default they are logged.
    """

    def __init__(self, url: str, **options: Unpack[ClientOptions]) -> None:
        settings = Settings(url, **options)
        _check_plain("`on_error`", settings.on_error)
        self._on_error = settings.on_error
        self._lock = threading.Lock()
        self._is_closed = False
        # `on_error` has a thread of its own, so that it can use the client.
        self._reporter = Worker("triplewire-errors")
        self._reporter.thread.start()
        started: Future[Session] = Future()
        self._loop_thread = threading.Thread(target=self._run, args=(settings, started), name="triplewire", daemon=True)
        self._loop_thread.start()
        self._session = started.result()
        atexit.register(self.close)

    def publish(self, topic: str, body: object, **options: Unpack[PublishOptions]) -> Published:
        """Returns once the broker has synced the document, which is text, bytes, or any other value as JSON.

        The options are content_type, headers, id, expires, delay, mapping and idempotency_key.
        """

        async def publish() -> Published:
            return published_of(await self._session.publishes.add(publish_message(topic, body, options)))

        return self._call(publish())

    def publish_nowait(self, topic: str, body: object, **options: Unpack[PublishOptions]) -> Future[Published]:
        """Returns once the document is in the queue. A later error goes to the future, and to `on_error`."""
        outcome: Future[Published] = Future()
        outcome.set_running_or_notify_cancel()

        def settle(answer: asyncio.Future[Json]) -> None:
            try:
                outcome.set_result(published_of(answer.result()))
            except TriplewireError as error:
                self._session.report(error)
                outcome.set_exception(error)

        async def enqueue() -> None:
            self._session.publishes.add(publish_message(topic, body, options)).add_done_callback(settle)

        self._call(enqueue())
        return outcome

    def request(self, topic: str, body: object, *, timeout: float = 30, **options: Unpack[RequestOptions]) -> Reply:
        """Publishes to a request topic, and returns the reply. Time spent without a connection counts."""
        return self._call(self._session.request(topic, body, timeout, options))

    def reply(self, request: Event, body: object = None, **options: Unpack[ReplyOptions]) -> bool:
        """Answers a request, or fails it with `error`. Returns False if it had timed out or been answered."""
        return self._call(self._session.reply(request, body, options))

    def subscribe(self, subscription: Definition, handler: Handler) -> Subscription:
        """Calls `handler` with each event, one at a time, on a thread of its own. Returns once the broker is matching.

        `subscription` is the id of one that exists; a dict with an `id`, which is created or replaced; or a dict with
        none, for a live stream.
        """
        _check_plain("the handler", handler)
        worker = Worker("triplewire-handler")

        def handle(event: Event) -> None:
            try:
                outcome = handler(event)
            except StopIteration as cause:
                # asyncio cannot carry it.
                raise RuntimeError("it raised StopIteration") from cause
            except (SystemExit, KeyboardInterrupt) as cause:
                # These would stop the event loop.
                raise Interrupted(repr(cause)) from cause
            if inspect.iscoroutine(outcome):
                outcome.close()
                raise TypeError("a handler that is `async` needs an AsyncClient")

        def hand_over(event: Event) -> asyncio.Future[None]:
            return asyncio.wrap_future(worker.submit(partial(copy_context().run, handle, event)))

        async def subscribe() -> Subscription:
            reader = Reader(self._session, subscription, hand_over)
            reader.on_retired = worker.stop
            reader.subscription = opened = Subscription(self, reader)
            await reader.start()
            return opened

        return self._call(subscribe())

    def wait(self) -> None:
        """Returns when no subscription is left, or raises the error that ends one, or the client."""
        self._call_if_open(self._session.wait())

    def close(self, timeout: float = 10) -> None:
        """Unsubscribes, and waits for running handlers and for the broker's answers. What is left then fails."""
        self._call_if_open(self._session.close(timeout))
        if not self._session.is_called_by_handler():
            self._loop_thread.join()
            if threading.current_thread() is not self._reporter.thread:
                self._reporter.thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, settings: Settings, started: Future[Session]) -> None:
        try:
            with contextlib.closing(Loop()) as loop:
                loop.run_until_complete(self._serve(settings, started))
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)
        finally:
            self._reporter.submit(partial(atexit.unregister, self.close))
            self._reporter.stop()

    async def _serve(self, settings: Settings, started: Future[Session]) -> None:
        session = Session(settings, lambda error: self._reporter.submit(partial(self._tell, error)))
        started.set_result(session)
        await session.closed.wait()
        with self._lock:
            self._is_closed = True
        # The last calls need a turn to start, and those that the close has failed a few more to say so.
        await asyncio.sleep(0)
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            for stuck in (await asyncio.wait(others, timeout=0.25))[1]:
                stuck.cancel()

    def _tell(self, error: TriplewireError) -> None:
        try:
            self._on_error(error)
        except Exception:
            log.exception("`on_error` failed")

    def _submit(self, call: Coroutine[Any, Any, T]) -> Future[T] | None:
        if threading.current_thread() is self._loop_thread:
            call.close()
            raise RuntimeError("a future's callback cannot use the client, which waits for it")
        with self._lock:
            if not self._is_closed:
                return asyncio.run_coroutine_threadsafe(call, self._session.loop)
        call.close()
        return None

    def _call(self, call: Coroutine[Any, Any, T]) -> T:
        if future := self._submit(call):
            return _result(future)
        raise closed()

    def _call_if_open(self, call: Coroutine[Any, Any, None]) -> None:
        if future := self._submit(call):
            _result(future)


def _result(future: Future[T]) -> T:
    try:
        return future.result()
    except KeyboardInterrupt:
        future.cancel()
        raise


def _check_plain(name: str, function: Callable[..., object]) -> None:
    if not callable(function):
        raise TypeError(f"{name} must be callable")
    if inspect.iscoroutinefunction(function):
        raise TypeError(f"{name} is `async`, which needs an AsyncClient")
