import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { openConsole, startBroker } from "./harness.js";

const PASSWORD = "pässword: long";
const ROOT = { authorization: `Basic ${Buffer.from(`root:${PASSWORD}`).toString("base64")}` };

async function closedBroker(t, flags) {
  const broker = await startBroker(t, flags);
  await broker.call("POST", "/v1/users", { name: "root", password: PASSWORD, permissions: { administer: ["/#"] } });
  return broker;
}

test("a password is traded for a token, which outlasts a reload and ends with signing out", async (t) => {
  const broker = await closedBroker(t);
  const page = await openConsole(t, broker);
  await page.getByLabel("User").fill("root");
  await page.getByLabel("Password").fill("not the password");
  await page.keyboard.press("Enter");
  await page.getByRole("alert").waitFor();
  await page.getByLabel("Password").fill(PASSWORD);
  await page.keyboard.press("Enter");
  await page.getByText("Give a document").waitFor();
  assert.match(await page.evaluate(() => JSON.parse(Object.values(sessionStorage)[0]).authorization), /^Bearer tw_/);
  await page.reload();
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.getByRole("heading", { name: "Sign in" }).waitFor();
  assert.deepEqual((await broker.call("GET", "/v1/users/root/tokens", undefined, ROOT)).tokens, []);
});

test("a user with few permissions can use the playground until their token is revoked", async (t) => {
  const broker = await closedBroker(t);
  await broker.call("POST", "/v1/users", { name: "shop", permissions: { publish: ["/audit"], subscribe: ["/orders/#"] } }, ROOT);
  const { token } = await broker.call("POST", "/v1/users/shop/tokens", { name: "till" }, ROOT);
  const page = await openConsole(t, broker);
  await page.getByText("Other ways").click();
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
  assert.equal(await page.getByLabel("Its topic").inputValue(), "/orders/playground");
  assert.equal(await page.evaluate(() => document.activeElement.tagName), "MAIN");
  await page.getByRole("button", { name: "JSON order" }).click();
  await page.getByRole("button", { name: "f:total" }).click();
  await page.getByText("This document matches.").waitFor();
  await page.getByLabel("Name", { exact: true }).fill("mine");
  await page.keyboard.press("Enter");
  await page.getByText("--user shop").waitFor();
  await broker.call("DELETE", "/v1/users/shop/tokens/till", undefined, ROOT);
  await page.getByRole("button", { name: "CAP alert" }).click();
  await page.getByRole("heading", { name: "Sign in" }).waitFor();
});

test("a guest who is refused keeps their draft, also across signing in", async (t) => {
  const folder = mkdtempSync(join(tmpdir(), "triplewire-guests-"));
  t.after(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "settings.toml"), '[access]\nguest_subscribe = ["/news/#"]\n');
  const page = await openConsole(t, await closedBroker(t, ["--allow-anonymous", "--config", join(folder, "settings.toml")]));
  await page.getByRole("button", { name: "JSON order" }).click();
  await page.getByRole("button", { name: "f:total" }).click();
  await page.getByLabel("Name", { exact: true }).fill("mine");
  await page.keyboard.press("Enter");
  await page.getByRole("button", { name: "Publish the document" }).click();
  await page.getByRole("alert").getByText("sign in").waitFor();
  await page.getByRole("banner").getByRole("button", { name: "Sign in" }).click();
  await page.getByLabel("User").fill("root");
  await page.getByLabel("Password").fill(PASSWORD);
  await page.keyboard.press("Enter");
  await page.getByText("This document matches.").waitFor();
  await page.getByRole("button", { name: "Sign out" }).waitFor();
});
