import assert from "node:assert/strict";
import { test } from "node:test";
import { openConsole, startBroker } from "./harness.js";

test("an address that names no view says so, and keeps the navigation", async (t) => {
  const page = await openConsole(t, await startBroker(t), "#/../api");
  await page.getByText("no such view").waitFor();
  assert.equal(await page.getByRole("navigation").getByRole("link").count(), 8);
  const status = await page.evaluate(async () => (await import("/console/api.js")).call("/v1/none").catch((problem) => problem.status));
  assert.equal(status, 404);
});
