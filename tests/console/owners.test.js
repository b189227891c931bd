import assert from "node:assert/strict";
import { test } from "node:test";
import { openConsole, startBroker } from "./harness.js";

const PASSWORD = "a long password";
const as = (name) => ({ authorization: `Basic ${btoa(`${name}:${PASSWORD}`)}` });

test("a user watches only what is theirs, and an administrator can manage it", async (t) => {
  const broker = await startBroker(t);
  await broker.call("POST", "/v1/users", { name: "root", password: PASSWORD, permissions: { administer: ["/#"] } });
  const permissions = { subscribe: ["/open/#"], publish: ["/open/#"], create: ["/open/#"] };
  await broker.call("POST", "/v1/users", { name: "ada", password: PASSWORD, permissions }, as("root"));
  await broker.call("PUT", "/v1/subscriptions/hers", { topic: "/open/a", to: "/open/b" }, as("ada"));
  await broker.call("PUT", "/v1/subscriptions/hidden-route", { topic: "/open/a", to: "/hidden" }, as("root"));
  await broker.call("POST", "/v1/topics/hidden", { note: "hidden" }, as("root"));
  await broker.call("POST", "/v1/topics/open/a", { note: "for all" }, as("root"));
  async function signIn(name, hash) {
    const page = await openConsole(t, broker, hash);
    await page.getByLabel("User").fill(name);
    await page.getByLabel("Password").fill(PASSWORD);
    await page.keyboard.press("Enter");
    return page;
  }

  const ada = await signIn("ada", "#/topics");
  await ada.getByText("for all").waitFor();
  await ada.getByRole("link", { name: "hers" }).waitFor();
  assert.doesNotMatch(await ada.locator("main").textContent(), /hidden/);
  await ada.goto(`${broker.url}/#/topics?topic=/hidden`);
  await ada.getByRole("alert").waitFor();
  await ada.getByText("No event is kept here").waitFor({ state: "detached" });

  const root = await signIn("root", "#/topics?topic=/open/a");
  await root.getByRole("link", { name: "hers, of ada" }).click();
  await root.getByRole("button", { name: "Pause" }).click();
  await root.getByRole("button", { name: "Resume" }).waitFor();
  assert.equal((await broker.call("GET", "/v1/subscriptions/hers", undefined, as("ada"))).delivery.state, "paused");
});
