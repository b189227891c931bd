import asyncio

import pytest
from harness import ORDERS, Broker, until

from triplewire import AsyncClient, Event, TriplewireError


def test_requests_get_their_replies_and_their_errors(broker: Broker) -> None:
    broker.http("PUT", "topics/quotes", {"kind": "request"})

    async def main() -> None:
        async with AsyncClient(broker.url) as client:
            taken: list[tuple[bool, Event]] = []

            async def quote(event: Event) -> None:
                if (n := event.json().get("n")) == -1:
                    await client.reply(event, error="out of stock")
                elif n is not None:
                    taken.append((await client.reply(event, {"n": n}, headers={"rate": "list"}), event))

            async def code_of(body: object, timeout: float = 30) -> str:
                with pytest.raises(TriplewireError) as caught:
                    await client.request("/quotes", body, timeout=timeout)
                return caught.value.code

            assert await code_of({}) == "no_handler"
            await client.subscribe({"topic": "/quotes"}, quote)
            replies = await asyncio.gather(*[client.request("/quotes", {"n": n}) for n in range(300)])
            assert [(reply.json()["n"], reply.headers["rate"]) for reply in replies] == [
                (n, "list") for n in range(300)
            ]
            assert (taken[0][0], await client.reply(taken[0][1], "again")) == (True, False)
            assert await code_of({"n": -1}) == "handler_failed"
            assert await code_of({}, 0.1) == "timeout"

    asyncio.run(main())


def test_publishes_keep_their_order_across_a_kill_and_closing_leaves_no_task(broker: Broker) -> None:
    async def main() -> None:
        got: list[int] = []
        async with AsyncClient(broker.url, on_error=broker.errors.append) as client:
            await client.subscribe(ORDERS, lambda event: got.append(event.json()["n"]))
            sent = [asyncio.create_task(client.publish("/orders", {"n": n})) for n in range(600)]
            await sent[50]
            broker.kill()
            await asyncio.to_thread(broker.start)
            await asyncio.gather(*sent)
            await asyncio.to_thread(until, lambda: len(got) >= 600)
        assert got == list(range(600))
        loop = asyncio.get_running_loop()
        await asyncio.to_thread(until, lambda: len(asyncio.all_tasks(loop)) == 1)

    asyncio.run(main())
    assert broker.journal("orders") == []


def test_a_cancelled_publish_reports_its_error_and_a_cancelled_subscribe_ends(broker: Broker) -> None:
    async def main() -> None:
        async with AsyncClient(broker.url, on_error=broker.errors.append) as client:
            publishing = asyncio.create_task(client.publish("/a", "{", content_type="application/json"))
            subscribing = asyncio.create_task(client.subscribe(ORDERS, print))
            await asyncio.sleep(0)
            publishing.cancel()
            subscribing.cancel()
            await asyncio.wait_for(client.wait(), 60)

    asyncio.run(main())
    assert [error.code for error in broker.errors] == ["refused"]


def test_on_error_may_be_a_coroutine_and_a_handler_can_close_its_client(broker: Broker) -> None:
    async def main() -> None:
        errors: asyncio.Queue[TriplewireError] = asyncio.Queue()
        client = AsyncClient(broker.url, on_error=errors.put)
        await client.subscribe({"topic": "/a"}, lambda _: 1 / 0)
        await client.publish("/a", {})
        assert (await asyncio.wait_for(errors.get(), 60)).code == "handler_failed"
        await client.subscribe(ORDERS, lambda _: client.close(600))
        await client.publish("/orders", {"n": 0})
        await asyncio.wait_for(client.wait(), 60)
        await client.close()
        assert errors.empty()

    asyncio.run(main())
    assert broker.journal("orders") == []
