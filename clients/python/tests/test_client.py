import asyncio
import signal
import ssl
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest
from harness import ORDERS, Broker, Relay, run, until

from triplewire import Client, Event, Published, Signer, TriplewireError


@contextmanager
def fails(code: str, status: int | None = None) -> Iterator[None]:
    with pytest.raises(TriplewireError) as caught:
        yield
    assert caught.value.code == code
    assert status is None or (caught.value.problem or {})["status"] == status


def order(client: Client, n: int, padding: int = 0) -> Future[Published]:
    return client.publish_nowait("/orders", {"n": n, "pad": "x" * padding})


def stored(*futures: Future[Published]) -> None:
    assert all(future.result(60).events for future in futures)


def collect(client: Client, subscription: Any, release: threading.Event | None = None) -> list[int]:
    got: list[int] = []

    def handle(event: Event) -> None:
        assert release is None or release.wait(60)
        got.append(event.json()["n"])

    client.subscribe(subscription, handle)
    return got


def test_an_event_from_a_mesh_names_its_signer(unstarted: Broker, tmp_path: Path) -> None:
    near, far, key = unstarted, Broker(tmp_path / "far"), tmp_path / "key"
    key.write_text("a key that only the brokers of this test have\n")
    near.flags = ["--mesh-listen", "/ip4/127.0.0.1/tcp/0", "--mesh-key", key, "--mesh-share", "/orders"]
    near.start()
    far.flags = [*near.flags, "--mesh-join", near.http("GET", "mesh")["addresses"][0]]
    try:
        far.start()
        events: list[Event] = []
        near.client().subscribe(ORDERS, events.append)
        until(lambda: far.http("POST", "topics/orders", {"n": 1}) and events)
        assert events[0].signer == Signer(broker=far.http("GET", "mesh")["id"])
    finally:
        far.clear_away()


def test_bodies_headers_and_bindings_arrive_as_they_were_sent(broker: Broker) -> None:
    client = broker.client()
    events: list[Event] = []
    rows: list[Any] = []
    client.subscribe({"topic": "/a"}, events.append)
    client.subscribe({"sparql": "SELECT ?n { tw:this f:n ?n }"}, lambda event: rows.extend(event.bindings or []))
    published = client.publish("/a", {"n": 7, "word": 'é"😀'}, id="k", headers={"source": "till"})
    client.publish("/a", "<a/>", content_type="application/xml")
    client.publish("/a", b"\xff\x00" * 1_000_000, content_type="application/octet-stream")
    until(lambda: len(events) == 3 and rows)
    assert events[0].json() == {"n": 7, "word": 'é"😀'}
    assert (events[0].id, events[0].uid, events[0].headers) == ("k", published.events[0].uid, {"source": "till"})
    assert (events[1].body, events[1].content_type) == ("<a/>", "application/xml")
    assert events[2].body == b"\xff\x00" * 1_000_000
    assert rows[0]["n"]["value"] == "7"
    assert broker.errors == []


def test_bad_input_fails_its_own_call_and_no_other(unstarted: Broker) -> None:
    broker = unstarted
    broker.flags = ["--request-bytes", "100000"]
    broker.start()
    client = broker.client()
    with fails("refused", 400):
        client.publish("/a", "{", content_type="application/json")
    with fails("refused", 400):
        client.subscribe({"sparql": "ASK {"}, print)
    with fails("refused", 404):
        client.subscribe("nobody", print)
    with fails("refused", 413):
        client.publish("/a", "x" * (25 << 20))
    with pytest.raises(ValueError, match="for a topic"):
        client.subscribe("/a", print)
    with pytest.raises(TypeError, match="no option `contentType`"):
        client.publish("/a", {}, contentType="x")  # type: ignore[call-arg]
    with pytest.raises(ValueError, match="JSON"):
        client.publish("/a", {"n": float("nan")})
    with pytest.raises(TypeError, match="AsyncClient"):
        client.subscribe(ORDERS, asyncio.sleep)  # type: ignore[arg-type]
    with pytest.raises(TypeError, match="AsyncClient"):
        Client(broker.url, on_error=asyncio.sleep)  # type: ignore[arg-type]
    with pytest.raises(ValueError, match="http:"):
        Client("localhost:7420")
    with pytest.raises(ValueError, match="heartbeat"):
        Client(broker.url, heartbeat=0)
    with pytest.raises(TypeError, match="password"):
        Client(broker.url, user="ada")
    broker.http("POST", "subscriptions", ORDERS)
    before, large, after = order(client, 0), order(client, 1, 3_000_000), order(client, 2)
    stored(before, after)
    until(lambda: broker.reported("refused") == [large.exception()])
    assert broker.journal("orders") == [0, 2]


def test_each_event_is_stored_and_handled_once_and_in_order_though_the_broker_is_killed(broker: Broker) -> None:
    broker.http("POST", "subscriptions", {**ORDERS, "id": "witness"})
    client = broker.client()
    got = collect(client, ORDERS)
    sent: list[Future[Published]] = []
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL):
        sent += [order(client, len(sent) + n) for n in range(400)]
        stored(sent[-350])
        broker.kill(number)
        sent += [order(client, len(sent) + n) for n in range(50)]
        broker.start()
    stored(*sent)
    until(lambda: len(got) >= 1350)
    client.close()
    assert got == broker.journal("witness") == list(range(1350))
    assert broker.journal("orders") == []
    assert {error.code for error in broker.errors} == {"disconnected"}


def test_a_publish_whose_answer_was_lost_is_not_stored_again(broker: Broker, relay: Relay) -> None:
    broker.http("POST", "subscriptions", ORDERS)
    client = broker.client(relay.url)
    stored(order(client, 0))
    relay.is_deaf = True
    sent = order(client, 1), order(client, 2)
    until(lambda: len(broker.journal("orders")) == 3)
    broker.kill()
    relay.is_deaf = False
    broker.start()
    stored(*sent)
    assert broker.journal("orders") == [0, 1, 2]


def test_heartbeats_keep_an_idle_connection_and_give_up_a_paused_broker(broker: Broker, relay: Relay) -> None:
    client = broker.client(relay.url, heartbeat=0.5)
    got = collect(client, ORDERS)
    relay.sizes_down.clear()
    until(lambda: len(relay.sizes_down) >= 4)
    assert not broker.errors
    broker.signal(signal.SIGSTOP)
    first = order(client, 0)
    until(lambda: broker.errors)
    assert "silent" in str(broker.errors[0])
    broker.signal(signal.SIGCONT)
    stored(first, order(client, 1))
    until(lambda: len(got) >= 2)
    assert got == [0, 1]


def test_the_queue_is_bounded_and_closing_fails_what_it_holds(broker: Broker) -> None:
    broker.kill()
    client = broker.client(queue_bytes=2500)
    held = [order(client, n, 1000) for n in range(2)]
    with fails("queue_full"):
        order(client, 2, 1000)
    with fails("timeout"):
        client.request("/quotes", {}, timeout=0.05)
    with ThreadPoolExecutor() as other:
        subscribing = other.submit(client.subscribe, ORDERS, print)
        client.close(0.05)
    with fails("closed"):
        subscribing.result(0)
    for future in held:
        with fails("closed"):
            future.result(0)
    assert len(broker.reported("closed")) == 2
    with fails("closed"):
        order(client, 3)


def test_only_what_the_handler_has_finished_is_acknowledged(broker: Broker) -> None:
    client = broker.client()
    got: list[int] = []
    mended, release = threading.Event(), threading.Event()

    def handle(event: Event) -> None:
        n = event.json()["n"]
        if n == 1 and not mended.is_set():
            raise OSError("no database")
        got.append(n)
        assert n != 2 or release.wait(60)

    subscription = client.subscribe(ORDERS, handle)
    stored(*[order(client, n) for n in range(4)])
    until(lambda: len(broker.errors) >= 2 and len(broker.journal("orders")) < 4)
    assert broker.journal("orders") == [1, 2, 3]
    error = broker.errors[0]
    assert (error.code, str(error.__cause__), error.subscription) == ("handler_failed", "no database", subscription)
    mended.set()
    until(lambda: len(got) == 3)
    subscription.unsubscribe()
    assert broker.journal("orders") == [2, 3]
    release.set()
    client.close()
    assert (got, broker.journal("orders")) == ([0, 1, 2], [3])


def test_a_stalled_handler_stops_its_own_stream_and_nothing_else(broker: Broker, relay: Relay) -> None:
    client = broker.client(relay.url, buffer_bytes=30_000)
    release = threading.Event()
    kept, live = collect(client, ORDERS, release), collect(client, {"topic": "/orders"}, release)
    others = collect(client, {"topic": "/others"})
    for n in range(100):
        stored(order(client, n, 10_000))
    client.publish("/others", {"n": 0})
    until(lambda: others)
    assert sum(relay.sizes_down) < 500_000
    release.set()
    until(lambda: len(kept) >= 100 and broker.errors)
    assert (kept, live) == (list(range(100)), [0, 1, 2])
    assert [(error.code, error.subscription and error.subscription.id) for error in broker.errors] == [("gap", None)]


def test_a_restored_brokers_repeats_are_dropped_and_its_gap_is_told(broker: Broker, tmp_path: Path) -> None:
    broker.http("POST", "subscriptions", ORDERS)
    client = broker.client()
    stored(*[order(client, n) for n in range(3)])
    broker.command("backup", tmp_path / "backup")
    got = collect(client, "orders")
    until(lambda: not broker.journal("orders"))
    broker.kill()
    broker.data = tmp_path / "backup"
    broker.start()
    order(client, 3)
    until(lambda: 3 in got and broker.reported("gap"))
    assert got == [0, 1, 2, 3]
    assert [(gap.problem or {})["reason"] for gap in broker.reported("gap")] == ["foreign_cursor"]


def test_a_live_stream_outlives_its_handlers_error_and_a_deleted_subscription_ends(broker: Broker) -> None:
    client = broker.client()
    client.subscribe({"topic": "/orders"}, lambda event: {}[event.json()["n"]])
    collect(client, ORDERS)
    stored(order(client, 0), order(client, 1))
    until(lambda: len(broker.errors) == 2)
    assert [repr(error.__cause__) for error in broker.errors] == ["KeyError(0)", "KeyError(1)"]
    broker.http("DELETE", "subscriptions/orders")
    with fails("ended", 404):
        client.wait()
    until(lambda: broker.reported("ended"))


def test_a_handler_that_exits_ends_its_subscription_and_acknowledges_nothing(broker: Broker) -> None:
    client = broker.client()
    client.subscribe(ORDERS, lambda _: sys.exit(3))
    stored(order(client, 0))
    with fails("ended"):
        client.wait()
    client.close()
    assert broker.journal("orders") == [0]


def test_a_callback_can_use_the_client(broker: Broker) -> None:
    broker.http("POST", "subscriptions", ORDERS)
    with Client(broker.url, on_error=lambda _: client.publish("/orders", {"n": 0})) as client:
        client.publish_nowait("/a", "{", content_type="application/json")
        until(lambda: broker.journal("orders") == [0])


def run_script(broker: Broker, script: str) -> str:
    # A host's name has to be looked up, which an address does not.
    start = f"import threading, triplewire\nclient = triplewire.Client('http://localhost:{broker.port}')\n"
    return run(sys.executable, "-c", start + script, cwd=Path(__file__).parents[1] / "src")


def test_a_script_that_does_not_close_still_sends_its_queue(broker: Broker) -> None:
    broker.http("POST", "subscriptions", ORDERS)
    run_script(broker, "for n in range(20): client.publish_nowait('/orders', dict(n=n))")
    assert broker.journal("orders") == list(range(20))


def test_handlers_outlive_the_main_thread_and_a_stuck_one_does_not_keep_the_program(broker: Broker) -> None:
    script = """
def work():
    threading.main_thread().join()
    called = threading.Event()
    client.subscribe(dict(id="orders", topic="/orders"), lambda _: called.set() or threading.Event().wait())
    client.publish("/orders", dict(n=0))
    print(called.wait(60))
    client.close(0)

threading.Thread(target=work).start()
"""
    assert (run_script(broker, script), broker.journal("orders")) == ("True", [0])


def test_a_handler_can_close_its_client_which_leaves_no_thread(broker: Broker) -> None:
    before = set(threading.enumerate())
    client = broker.client()
    client.subscribe(ORDERS, lambda _: client.close(600))
    stored(order(client, 0))
    until(lambda: set(threading.enumerate()) <= before)
    assert (broker.journal("orders"), broker.errors) == ([], [])
    with fails("closed"):
        order(client, 1)


def test_an_interrupted_subscribe_is_withdrawn(broker: Broker) -> None:
    broker.kill()
    script = """
import signal
signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    client.subscribe(dict(topic="/orders"), print)
except KeyboardInterrupt:
    print(client.wait())
"""
    assert run_script(broker, script) == "None"


def test_a_request_is_handled_once_and_answered_though_the_broker_is_killed_under_it(broker: Broker) -> None:
    broker.http("PUT", "topics/quotes", {"kind": "request"})
    asker, worker, release = broker.client(), broker.client(), threading.Event()
    calls: list[Event] = []

    def quote(event: Event) -> None:
        calls.append(event)
        assert release.wait(60)
        worker.reply(event, "12")

    worker.subscribe({"id": "price", "topic": "/quotes"}, quote)
    with ThreadPoolExecutor() as other:
        reply = other.submit(asker.request, "/quotes", {}, timeout=60)
        until(lambda: calls)
        broker.kill()
        release.set()
        broker.start()
    assert (reply.result().body, len(calls)) == ("12", 1)


def test_credentials_sign_in_a_quota_keeps_the_order_and_a_revocation_closes_the_client(unstarted: Broker) -> None:
    broker = unstarted
    broker.command("user", "add", "root", "--admin", "--no-password")
    admin = broker.command("token", "add", "root", "test")
    broker.start()
    rights = {"permissions": {"administer": ["/orders"]}, "quotas": {"event_rate": 20}}
    broker.http("POST", "users", {"name": "shop", "password": "pässword", **rights}, admin)
    broker.http("POST", "subscriptions", ORDERS, admin)
    shop = broker.client(user="shop", password="pässword")
    stored(*[order(shop, n) for n in range(45)])
    stored(order(broker.client(token=admin), 45))
    assert broker.journal("orders", admin) == list(range(46))
    with fails("refused", 403):
        shop.publish("/payroll", {})
    for token in (None, "tw_wrong"):
        with fails("refused", 401):
            broker.client(token=token).publish("/orders", {})
    collect(shop, {"topic": "/orders"})
    broker.http("DELETE", "users/shop", token=admin)
    with pytest.raises(TriplewireError):
        shop.wait()
    with fails("refused", 401):
        shop.publish("/orders", {})


def test_https_needs_the_brokers_authority(unstarted: Broker, tmp_path: Path) -> None:
    broker, key, chain = unstarted, tmp_path / "key.pem", tmp_path / "chain.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1"
    run("openssl", *request.split(), "-addext", "basicConstraints=CA:FALSE", "-keyout", key, "-out", chain)
    broker.flags = ["--tls-cert", chain, "--tls-key", key]
    broker.start()
    stored(order(broker.client(ssl=ssl.create_default_context(cafile=chain)), 0))
    broker.client()
    until(lambda: broker.errors)
    assert "CERTIFICATE_VERIFY_FAILED" in str(broker.errors[0])


def test_an_event_on_which_the_pattern_cannot_be_decided_is_reported(
    unstarted: Broker, monkeypatch: pytest.MonkeyPatch
) -> None:
    broker = unstarted
    monkeypatch.setenv("TRIPLEWIRE_LIMITS_STEPS", "1000")
    broker.start()
    client = broker.client()
    collect(client, {**ORDERS, "sparql": "ASK { tw:this f:n ?a, ?b, ?c, ?d FILTER(?a + ?b + ?c + ?d < 0) }"})
    published = client.publish("/orders", {"n": list(range(100))})
    until(lambda: broker.errors)
    assert (broker.errors[0].code, (broker.errors[0].problem or {})["uid"]) == ("undecided", published.events[0].uid)
