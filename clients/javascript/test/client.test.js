import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";

import { Client } from "../triplewire.js";
import { Broker, gate, range, startRelay, until } from "./harness.js";

const orders = { id: "orders", topic: "/orders" };
const order = (client, n, more) => client.publish("/orders", { n, ...more });

async function collect(client, subscription) {
  const got = [];
  await client.subscribe(subscription, (event) => got.push(event.json().n));
  return got;
}

test("an event from a mesh names its signer", async (t) => {
  const [near, far] = [await Broker.prepare(t), await Broker.prepare(t)];
  const key = join(near.folder, "key");
  await writeFile(key, "a key that only the brokers of this test have\n");
  near.flags = ["--mesh-listen", "/ip4/127.0.0.1/tcp/0", "--mesh-key", key, "--mesh-share", "/orders"];
  await near.start();
  far.flags = [...near.flags, "--mesh-join", (await near.http("GET", "mesh")).addresses[0]];
  await far.start();
  const [events, publisher] = [[], far.client()];
  await near.client().subscribe(orders, (event) => events.push(event));
  await until(async () => (await order(publisher, 1)) && events.length > 0);
  assert.deepEqual(events[0].signer, { broker: (await far.http("GET", "mesh")).id });
});

test("bodies, headers and bindings arrive as they were sent", async (t) => {
  const client = (await Broker.start(t)).client();
  const [events, rows] = [[], []];
  await client.subscribe({ topic: "/a" }, (event) => events.push(event));
  await client.subscribe({ sparql: "SELECT ?n { tw:this f:n ?n }" }, (event) => rows.push(...event.bindings));
  const published = await client.publish("/a", { n: 7, word: 'é"😀' }, { id: "k", headers: { source: "till" } });
  await client.publish("/a", "<a/>", { contentType: "application/xml" });
  await client.publish("/a", new Uint8Array([1, 255, 0, 2]).subarray(1, 3), {
    contentType: "application/octet-stream",
  });
  await until(() => events.length === 3 && rows.length === 1);
  assert.deepEqual(events[0].json(), { n: 7, word: 'é"😀' });
  assert.deepEqual(
    [events[0].id, events[0].uid, events[0].headers],
    ["k", published.events[0].uid, { source: "till" }],
  );
  assert.deepEqual([events[1].body, events[1].contentType], ["<a/>", "application/xml"]);
  assert.deepEqual(events[2].body, new Uint8Array([255, 0]));
  assert.equal(rows[0].n.value, "7");
  assert.deepEqual(client.errors, []);
});

test("bad input fails its own call and no other", async (t) => {
  const broker = await Broker.start(t, { TRIPLEWIRE_LIMITS_REQUEST_BYTES: "100000" });
  const client = broker.client();
  await assert.rejects(
    client.publish("/a", "{", { contentType: "application/json" }),
    (error) => error.problem.status === 400,
  );
  await assert.rejects(
    client.subscribe({ sparql: "ASK {" }, () => {}),
    { code: "refused" },
  );
  await assert.rejects(
    client.subscribe("nobody", () => {}),
    (error) => error.problem.status === 404,
  );
  await assert.rejects(
    client.subscribe("/a", () => {}),
    /for a topic/,
  );
  await assert.rejects(client.publish("/a", {}, { content_type: "x" }), /no option `content_type`/);
  for (const body of [new Map(), new Blob(["a"]), new FormData(), new URLSearchParams("a=1"), new Error("a")]) {
    await assert.rejects(client.publish("/a", body), new RegExp(`type ${body.constructor.name}`));
  }
  await assert.rejects(client.publish("/a", {}, { headers: new Headers({ a: "1" }) }), /type Headers/);
  await assert.rejects(client.reply({ uid: "a" }, {}, { headers: new Map() }), /type Map/);
  await assert.rejects(client.subscribe(undefined, Boolean), /an id or an object/);
  await assert.rejects(client.publish("/a", "\ud800"), { code: "refused" });
  await assert.rejects(client.publish("/a", "x".repeat(25 << 20)), /24 MiB/);
  assert.throws(() => new Client("localhost:7420"), /http:/);
  assert.throws(() => new Client(broker.url, { heartbeat: 0 }), /heartbeat/);
  assert.throws(() => new Client(broker.url, { user: "ada" }), /password/);
  await broker.http("POST", "subscriptions", orders);
  const outcomes = await Promise.allSettled([
    order(client, 0),
    order(client, 1, { pad: "x".repeat(3e6) }),
    order(client, 2),
  ]);
  assert.deepEqual(
    outcomes.map(({ reason }) => reason?.code),
    [undefined, "refused", undefined],
  );
  assert.deepEqual(await broker.journal("orders"), [0, 2]);
});

test("the message that is refused for its size is the largest in bytes", async (t) => {
  const broker = await Broker.start(t, { TRIPLEWIRE_LIMITS_REQUEST_BYTES: "100000" });
  await broker.http("POST", "subscriptions", orders);
  const client = broker.client();
  const [wide, long] = [order(client, 0, { pad: "語".repeat(40_000) }), order(client, 1, { pad: "x".repeat(60_000) })];
  await Promise.all([assert.rejects(wide, { code: "refused" }), long]);
  assert.deepEqual(await broker.journal("orders"), [1]);
});

test("a handler can wait for the close of its client, which sends the queue and acknowledges", async (t) => {
  const broker = await Broker.start(t);
  const client = broker.client();
  const steps = [];
  await client.subscribe(orders, async () => {
    client.publish("/a", {}).then(() => steps.push("sent"));
    await client.close(600);
    steps.push("closed");
  });
  await order(client, 0);
  await until(() => steps.length === 2);
  await client.close();
  assert.deepEqual([steps, await broker.journal("orders"), client.errors], [["sent", "closed"], [], []]);
});

test("each event is stored and handled once and in order, though the broker is killed", async (t) => {
  const broker = await Broker.start(t);
  await broker.http("POST", "subscriptions", { ...orders, id: "witness" });
  const client = broker.client();
  const got = await collect(client, orders);
  const sent = [];
  for (const signal of ["SIGKILL", "SIGTERM", "SIGKILL"]) {
    const send = (count) => range(count).forEach(() => sent.push(order(client, sent.length)));
    send(400);
    await sent.at(-350);
    await broker.kill(signal);
    send(50);
    await broker.start();
  }
  await Promise.all(sent);
  await until(() => got.length >= 1350);
  await client.close();
  assert.deepEqual(got, range(1350));
  assert.deepEqual(await broker.journal("witness"), range(1350));
  assert.deepEqual(await broker.journal("orders"), []);
  assert.deepEqual(new Set(client.errors.map((error) => error.code)), new Set(["disconnected"]));
});

test("a publish whose answer was lost is not stored again", async (t) => {
  const broker = await Broker.start(t);
  const relay = await startRelay(t, broker);
  await broker.http("POST", "subscriptions", orders);
  const client = broker.client({}, relay.url);
  await order(client, 0);
  relay.isDeaf = true;
  const sent = [order(client, 1), order(client, 2)];
  await until(async () => (await broker.journal("orders")).length === 3);
  await broker.kill();
  relay.isDeaf = false;
  await broker.start();
  await Promise.all(sent);
  assert.deepEqual(await broker.journal("orders"), [0, 1, 2]);
});

test("heartbeats keep an idle connection, and give up a paused broker", async (t) => {
  const broker = await Broker.start(t);
  const relay = await startRelay(t, broker);
  const client = broker.client({ heartbeat: 0.5 }, relay.url);
  const got = await collect(client, orders);
  let [probes, down] = [0, relay.bytesDown];
  await until(() => {
    if (relay.bytesDown > down) [probes, down] = [probes + 1, relay.bytesDown];
    return probes === 3;
  });
  assert.deepEqual(client.errors, []);
  broker.signal("SIGSTOP");
  const sent = order(client, 0);
  await until(() => client.errors.length > 0);
  assert.match(client.errors[0].message, /silent/);
  broker.signal("SIGCONT");
  await Promise.all([sent, order(client, 1)]);
  await until(() => got.length >= 2);
  assert.deepEqual(got, [0, 1]);
});

test("the queue is bounded, and closing rejects what it holds", async (t) => {
  const broker = await Broker.start(t);
  await broker.kill();
  const client = broker.client({ queueBytes: 2500 });
  const held = Promise.allSettled(range(2).map((n) => order(client, n, { pad: "x".repeat(1000) })));
  await assert.rejects(order(client, 2, { pad: "x".repeat(1000) }), { code: "queue_full" });
  await assert.rejects(client.request("/quotes", {}, { timeout: 0.05 }), { code: "timeout" });
  const subscribing = assert.rejects(
    client.subscribe(orders, () => {}),
    { code: "closed" },
  );
  await client.close(0.05);
  assert.deepEqual(
    (await held).map(({ reason }) => reason.code),
    ["closed", "closed"],
  );
  await subscribing;
  await assert.rejects(order(client, 3), { code: "closed" });
});

test("only what the handler has finished is acknowledged", async (t) => {
  const broker = await Broker.start(t);
  const client = broker.client();
  const [got, release] = [[], gate()];
  let isBroken = true;
  const subscription = await client.subscribe(orders, async (event) => {
    const { n } = event.json();
    if (n === 1 && isBroken) throw new Error("no database");
    got.push(n);
    if (n === 2) await release;
  });
  await Promise.all(range(4).map((n) => order(client, n)));
  await until(async () => client.errors.length >= 2 && (await broker.journal("orders")).length < 4);
  assert.deepEqual(await broker.journal("orders"), [1, 2, 3]);
  const [{ code, cause, subscription: about }] = client.errors;
  assert.deepEqual([code, cause.message, about], ["handler_failed", "no database", subscription]);
  isBroken = false;
  await until(() => got.length === 3);
  await subscription.unsubscribe();
  assert.deepEqual(await broker.journal("orders"), [2, 3]);
  const closing = client.close();
  release.open();
  await closing;
  assert.deepEqual([got, await broker.journal("orders")], [[0, 1, 2], [3]]);
});

test("a stalled handler stops its own stream, and nothing else", async (t) => {
  const broker = await Broker.start(t);
  const relay = await startRelay(t, broker);
  const client = broker.client({ bufferBytes: 30_000 }, relay.url);
  const [kept, live, release] = [[], [], gate()];
  await client.subscribe(orders, (event) => release.then(() => kept.push(event.json().n)));
  await client.subscribe({ topic: "/orders" }, (event) => release.then(() => live.push(event.json().n)));
  const others = await collect(client, { topic: "/others" });
  for (const n of range(100)) await order(client, n, { pad: "x".repeat(10_000) });
  await client.publish("/others", { n: 0 });
  await until(() => others.length === 1);
  assert.ok(relay.bytesDown < 500_000, `${relay.bytesDown} of 2 MB came`);
  release.open();
  await until(() => kept.length >= 100 && client.errors.length > 0);
  assert.deepEqual([kept, live], [range(100), range(3)]);
  assert.deepEqual(
    client.errors.map((error) => [error.code, error.subscription.id]),
    [["gap", undefined]],
  );
});

test("a restored broker's repeats are dropped, and its gap is told", async (t) => {
  const broker = await Broker.start(t);
  await broker.http("POST", "subscriptions", orders);
  const client = broker.client();
  await Promise.all(range(3).map((n) => order(client, n)));
  const backup = join(broker.folder, "backup");
  await broker.command("backup", backup);
  const got = await collect(client, "orders");
  await until(async () => (await broker.journal("orders")).length === 0);
  await broker.kill();
  broker.data = backup;
  await broker.start();
  await order(client, 3);
  await until(() => got.includes(3));
  assert.deepEqual(got, range(4));
  assert.deepEqual(
    client.reported("gap").map((error) => error.problem.reason),
    ["foreign_cursor"],
  );
});

test("a live stream outlives its handler's error, and a deleted subscription ends", async (t) => {
  const broker = await Broker.start(t);
  const client = broker.client();
  await client.subscribe({ topic: "/orders" }, (event) => Promise.reject(new Error(event.body)));
  const subscription = await client.subscribe(orders, () => {});
  await Promise.all(range(2).map((n) => order(client, n)));
  await until(() => client.errors.length === 2);
  assert.deepEqual(
    client.errors.map((error) => error.cause.message),
    ['{"n":0}', '{"n":1}'],
  );
  await broker.http("DELETE", "subscriptions/orders");
  await until(() => client.reported("ended").length === 1);
  assert.equal(client.reported("ended")[0].subscription, subscription);
});

test("requests get their replies and their errors", async (t) => {
  const broker = await Broker.start(t);
  await broker.http("PUT", "topics/quotes", { kind: "request" });
  const client = broker.client();
  await assert.rejects(client.request("/quotes", {}), { code: "no_handler" });
  const taken = [];
  await client.subscribe({ topic: "/quotes" }, async (event) => {
    const { n } = event.json();
    if (n < 0) await client.reply(event, undefined, { error: "out of stock" });
    if (n >= 0) taken.push([await client.reply(event, { n }, { headers: { rate: "list" } }), event]);
  });
  const replies = await Promise.all(range(300).map((n) => client.request("/quotes", { n })));
  assert.deepEqual(
    replies.map((reply) => [reply.json().n, reply.headers.rate]),
    range(300).map((n) => [n, "list"]),
  );
  assert.deepEqual([taken[0][0], await client.reply(taken[0][1], "again")], [true, false]);
  await assert.rejects(client.request("/quotes", { n: -1 }), { code: "handler_failed", message: /out of stock/ });
  await assert.rejects(client.request("/quotes", {}, { timeout: 0.1 }), { code: "timeout" });
});

test("a request is handled once, and answered, though the broker is killed under it", async (t) => {
  const broker = await Broker.start(t);
  await broker.http("PUT", "topics/quotes", { kind: "request" });
  const [asker, worker, release] = [broker.client(), broker.client(), gate()];
  let calls = 0;
  await worker.subscribe({ id: "price", topic: "/quotes" }, async (event) => {
    calls++;
    await release;
    await worker.reply(event, "12");
  });
  const reply = asker.request("/quotes", {}, { timeout: 60 });
  await until(() => calls === 1);
  await broker.kill();
  release.open();
  await broker.start();
  assert.deepEqual([(await reply).body, calls], ["12", 1]);
});

test("credentials sign in, a quota keeps the order, and a revocation closes the client", async (t) => {
  const broker = await Broker.prepare(t);
  await broker.command("user", "add", "root", "--admin", "--no-password");
  const admin = await broker.command("token", "add", "root", "test");
  await broker.start();
  const permissions = { administer: ["/orders"] };
  await broker.http(
    "POST",
    "users",
    { name: "shop", password: "pässword", permissions, quotas: { event_rate: 20 } },
    admin,
  );
  await broker.http("POST", "subscriptions", orders, admin);
  const shop = broker.client({ user: "shop", password: "pässword" });
  await Promise.all(range(45).map((n) => order(shop, n)));
  assert.deepEqual(await broker.journal("orders", admin), range(45));
  await assert.rejects(shop.publish("/payroll", {}), (error) => error.problem.status === 403);
  for (const options of [{}, { token: "tw_wrong" }]) {
    await assert.rejects(order(broker.client(options), 0), (error) => error.problem.status === 401);
  }
  const relay = await startRelay(t, broker);
  await order(broker.client({ token: admin }, relay.url), 45);
  assert.match(relay.sent, /access_token=twt_/);
  await broker.http("DELETE", "users/shop", undefined, admin);
  await until(() => shop.reported("refused").length === 1);
  await assert.rejects(order(shop, 0), (error) => error.problem.status === 401);
});

test("an event on which the pattern cannot be decided is reported", async (t) => {
  const client = (await Broker.start(t, { TRIPLEWIRE_LIMITS_STEPS: "1000" })).client();
  const sparql = "ASK { tw:this f:n ?a, ?b, ?c, ?d FILTER(?a + ?b + ?c + ?d < 0) }";
  await client.subscribe({ ...orders, sparql }, () => {});
  const { events } = await order(client, range(100));
  await until(() => client.errors.length > 0);
  assert.deepEqual([client.errors[0].code, client.errors[0].problem.uid], ["undecided", events[0].uid]);
});
