"""Daemon threads for what blocks.

Those of `concurrent.futures` will not do: they refuse work once the main thread has ended, though the queue is still to
be sent, and one that is stuck keeps the program from ending.
"""

from __future__ import annotations

import asyncio
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class Worker:
    """Runs calls in order, on a thread that starts with the first."""

    def __init__(self, name: str) -> None:
        self._calls: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self.thread = threading.Thread(target=self._work, name=name, daemon=True)

    def submit(self, call: Callable[[], T]) -> Future[T]:
        if self.thread.ident is None:
            self.thread.start()
        outcome: Future[T] = Future()
        self._calls.put(partial(_settle, outcome, call))
        return outcome

    def stop(self) -> None:
        """The calls that it has been given still run."""
        self._calls.put(None)

    def _work(self) -> None:
        while call := self._calls.get():
            call()


class Loop(asyncio.SelectorEventLoop):
    """Looks names up without an executor."""

    async def getaddrinfo(self, host: Any, port: Any, **options: Any) -> Any:
        return await in_thread(partial(socket.getaddrinfo, host, port, **options))


async def in_thread(call: Callable[[], T]) -> T:
    outcome: Future[T] = Future()
    try:
        threading.Thread(target=_settle, args=(outcome, call), name="triplewire-connect", daemon=True).start()
    except RuntimeError:
        # Python 3.12 starts no thread while it exits.
        return call()
    return await asyncio.wrap_future(outcome)


def _settle(outcome: Future[T], call: Callable[[], T]) -> None:
    if outcome.set_running_or_notify_cancel():
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)
