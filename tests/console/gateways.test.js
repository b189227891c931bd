import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { openConsole, startBroker } from "./harness.js";

const PASSWORD = "a long password";

async function closedPort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

test("a broker with no gateways says how to add them, and only to an administrator", async (t) => {
  const broker = await startBroker(t);
  const page = await openConsole(t, broker, "#/gateways");
  await page.getByText("[[source]]").waitFor();
  await page.getByRole("heading", { name: "No destinations" }).waitFor();

  await broker.call("POST", "/v1/users", { name: "root", password: PASSWORD, permissions: { administer: ["/#"] } });
  const authorization = `Basic ${btoa(`root:${PASSWORD}`)}`;
  await broker.call("POST", "/v1/users", { name: "ada", password: PASSWORD, permissions: { subscribe: ["/#"] } }, { authorization });
  await page.getByLabel("User").fill("ada");
  await page.getByLabel("Password").fill(PASSWORD);
  await page.keyboard.press("Enter");
  await page.getByText("Only an administrator can see the gateways").waitFor();
});

test("each gateway shows its state, its counts and its last error, as text", async (t) => {
  const [upstream, port, folder] = [await startBroker(t), await closedPort(), mkdtempSync(join(tmpdir(), "triplewire-gateways-"))];
  t.after(() => rmSync(folder, { recursive: true }));
  const source = (id, from) => `[[source]]\nid = "${id}"\nfrom = "${from}"\ntopic = "/${id}"\n`;
  const away = `mqtt://ada:s3cret@127.0.0.1:${port}`;
  writeFileSync(join(folder, "config.toml"), source("office", `${upstream.url}/v1/topics/orders`) + source("plant", `${away}/<b>sensors/+`));
  const broker = await startBroker(t, ["--config", join(folder, "config.toml"), "--allow-outbound", "127.0.0.1"]);
  await broker.call("PUT", "/v1/subscriptions/out", { topic: "/office", to: `${away}/orders` });

  const page = await openConsole(t, broker, "#/gateways", { viewport: { width: 360, height: 700 } });
  const item = (list, name) => page.getByRole("list", { name: list }).getByRole("listitem").filter({ hasText: name });
  await item("Sources", "office").getByText("connected", { exact: true }).waitFor();
  await item("Sources", "plant").getByText("retrying").waitFor();
  await item("Sources", "plant").getByText("Connection refused").waitFor();
  await item("Sources", "plant").getByText("<b>sensors/+").waitFor();

  // The focus outlasts the changes around it.
  await page.getByRole("link", { name: "/office" }).focus();
  await upstream.call("POST", "/v1/topics/orders", { n: 1 });
  await item("Sources", /Events1/).waitFor();
  await item("Destinations", `mqtt://127.0.0.1:${port}`).getByText("retrying").waitFor();
  assert.doesNotMatch(await page.locator("main").textContent(), /s3cret/);
  assert.ok(await page.locator("html").evaluate((it) => it.scrollWidth <= it.clientWidth), "the page scrolls sideways");
  await page.keyboard.press("Enter");
  await page.waitForURL(/#\/topics\?topic=%2Foffice/);
  await page.getByRole("link", { name: "out, gateway" }).waitFor();
});
