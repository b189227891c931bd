import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { openConsole, startBroker } from "./harness.js";

async function startMesh(t, size) {
  const folder = mkdtempSync(join(tmpdir(), "triplewire-mesh-"));
  t.after(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "key"), "a key that only the brokers of this test have\n");
  const flags = ["--mesh-listen", "/ip4/127.0.0.1/tcp/0", "--mesh-key", join(folder, "key"), "--mesh-share", "/shared/#"];
  const brokers = [];
  while (brokers.length < size) {
    const broker = await startBroker(t, brokers.length ? [...flags, "--mesh-join", brokers[0].addresses[0]] : flags);
    const { id, addresses } = await broker.call("GET", "/v1/mesh");
    brokers.push({ ...broker, id, addresses });
  }
  return brokers;
}

test("a broker with no mesh says how to start one", async (t) => {
  const page = await openConsole(t, await startBroker(t), "#/mesh");
  await page.getByText("This broker is in no mesh").waitFor();
  await page.getByText("--mesh-join").waitFor();
});

test("the mesh is drawn with who is away and what is held, and an event names its signer", async (t) => {
  const [leaver, home, other] = await startMesh(t, 3);
  await leaver.call("PUT", "/v1/subscriptions/s", { topic: "/shared/t" });
  await other.call("PUT", "/v1/subscriptions/copy", { topic: "/shared/t", to: "/copies" });
  const backlog = async () => (await leaver.call("GET", "/v1/subscriptions/s")).backlog;
  for (const end = Date.now() + 60_000; (await backlog()) === 0; await sleep(200)) {
    assert.ok(Date.now() < end, "the subscription never took effect");
    await home.call("POST", "/v1/topics/shared/t", { n: 1 });
  }

  const events = await openConsole(t, leaver, "#/topics?topic=/shared/t");
  await events.locator(".event summary").first().click();
  await events.getByText(home.id).waitFor();
  await events.getByRole("listitem").getByRole("link", { name: "Trace" }).first().click();
  await events.getByRole("group", { name: "The event's trace" }).waitFor();
  await events.getByText(home.id).waitFor();
  await events.close();

  const page = await openConsole(t, home, "#/mesh");
  const ring = page.getByRole("group", { name: "The ring of ids" });
  const dot = (broker, state) => ring.getByRole("img", { name: `…${broker.id.slice(-6)}, ${state}` });
  await dot(home, "this broker").waitFor();
  await dot(leaver, "connected").waitFor();
  await page.getByText(home.addresses[0]).waitFor();
  await page.getByLabel("Topic").fill("/shared/t");
  await page.keyboard.press("Enter");
  await page.getByRole("table", { name: "Handlers" }).getByTitle(other.id).waitFor();

  await leaver.stop();
  await dot(leaver, "away").waitFor();
  await page.getByRole("table", { name: "Peers" }).getByRole("row", { name: leaver.id.slice(-6) }).getByText("away").waitFor();
  // With all others gone, no relay can hold the event in this broker's place.
  await other.stop();
  await dot(other, "away").waitFor();
  await home.call("POST", "/v1/topics/shared/t", { n: 2 });
  await ring.getByText(/\d held/).first().waitFor();
  await page.getByRole("table", { name: "Held" }).waitFor();
});
