import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { openConsole, startBroker } from "./harness.js";

const click = (page, name) => page.getByRole("button", { name, exact: true }).click();
const see = (page, text) => page.getByText(text).first().waitFor();
const give = (page, text) => page.getByRole("textbox", { name: "Document" }).fill(text);

/** Does something, and gives the verdict that the broker then sends. */
async function verdictAfter(page, action) {
  const [response] = await Promise.all([page.waitForResponse((it) => it.url().endsWith("/v1/explain")), action()]);
  assert.ok(response.ok(), await response.text());
  return (await response.json()).events[0].verdict;
}

test("clicks make a subscription that can be saved and read", async (t) => {
  const broker = await startBroker(t);
  const page = await openConsole(t, broker);
  await click(page, "JSON order");
  await see(page, "with no mapping");
  await click(page, "f:total 268.5");
  await click(page, 'f:country "DE"');
  await page.getByLabel("Value of total").fill("300");
  await see(page, "This document does not match.");
  await see(page, "below 300");
  await page.getByLabel("Value of total").fill("1) } #");
  await see(page, "is not a number");
  await page.getByLabel("Value of total").fill("100");
  await page.getByRole("table", { name: "Bindings" }).getByText("268.5").waitFor();

  const id = "it's $(big) / orders";
  await page.getByLabel("Name", { exact: true }).fill(id);
  await click(page, "Save");
  await click(page, "Publish the document");
  await see(page, "A reader gets this");
  await broker.call("POST", "/v1/topics/shop", { total: 50, customer: { country: "DE" } });
  await broker.call("POST", "/v1/topics/shop", { total: 500, customer: { country: "DE" } });
  await click(page, "curl");
  const [command] = (await page.getByLabel("How to read it").textContent()).split("\n");
  const [, address] = execFileSync("sh", ["-c", `printf '%s\\n' ${command}`], { encoding: "utf8" }).split("\n");
  const { events } = await (await fetch(address)).json();
  assert.deepEqual(events.map((event) => JSON.parse(event.body).total), [268.5, 500]);

  await page.getByLabel("Value of total").fill("7");
  await click(page, "Save");
  await click(page, "Replace it");
  await see(page, "Saved as");
  assert.match((await broker.call("GET", `/v1/subscriptions/${encodeURIComponent(id)}`)).sparql, />= 7/);
});

test("a mapping is named, and an entailed class is marked and can be picked by keyboard", async (t) => {
  const page = await openConsole(t, await startBroker(t));
  await click(page, "CAP alert");
  await see(page, "by the mapping cap");
  await page.locator(".drawing path").first().waitFor({ state: "attached" });
  await page.getByRole("button", { name: "a hz:Alert", exact: true }).focus();
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await page.getByRole("button", { name: "a hz:Report, entailed", pressed: true }).waitFor();
  await see(page, "This document matches.");
  await page.getByLabel("Graph", { exact: true }).selectOption("source");
  assert.equal(await verdictAfter(page, () => page.getByRole("button", { name: '"Severe"' }).click()), "match");
  await click(page, "JSON order");
  await see(page, "This document does not match.");
  await click(page, "Clear");
  await click(page, "CSV readings");
  await page.getByRole("button", { name: 'f:celsius "31.5"' }).waitFor();
  await click(page, "RSS feed");
  await page.getByRole("button", { name: "River ferry" }).waitFor();
});

test("conditions on one vertex hold together, and outlast an edit of the document", async (t) => {
  const page = await openConsole(t, await startBroker(t));
  await give(page, '{"line": [{"item": "a", "n": 1}, {"item": "b", "n": 9}]}');
  await click(page, 'f:item "b"');
  await click(page, "f:n 9");
  await see(page, "This document matches.");
  await give(page, '{"new": 0, "line": [{"item": "a", "n": 9}, {"item": "b", "n": 1}]}');
  await see(page, "This document does not match.");
  await page.getByRole("button", { name: 'f:item "b"', pressed: true }).waitFor();
});

test("every comparison has the verdict that its words say", async (t) => {
  const broker = await startBroker(t);
  const page = await openConsole(t, broker);
  const body = `@prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
    <> a <urn:x:Kind> ; <urn:x:n> 2.50, -3, 1e3, "INF"^^xsd:double, "12", "1e2", true, "Grüße"@de, "", <urn:x:a/b.>, [] ;
      <urn:x:t> "2026-03-14"^^xsd:date, "2026-03-14T09:00:00Z"^^xsd:dateTime, "2026-03-15", "2026-03-15T09:00:00", "x"^^<urn:x:T> ;
      <urn:triplewire:field:a%20b> "\\" } #\\n\\\\u0022 \\\\ \\u0001 😀" .`;
  const cases = await page.evaluate(async (body) => {
    const { call } = await import("/console/api.js");
    const { arrange } = await import("/console/views/playground/tree.js");
    const { comparisons, conditionOn, writeQuery } = await import("/console/views/playground/query.js");
    const { events, prefixes } = await call("/v1/lift", { query: { format: "json" }, body, headers: { "content-type": "text/turtle" } });
    return arrange(events[0].arcs, "default").arcs.flatMap((arc) =>
      Object.keys(comparisons(arc)).map((comparison) => ({
        comparison,
        event: `<> ${arc.property} ${arc.value} .`,
        sparql: writeQuery([{ ...conditionOn(arc, prefixes), comparison }], prefixes),
      })),
    );
  }, body);
  assert.ok(cases.length > 100);
  for (const { comparison, event, sparql } of cases) {
    const { events } = await broker.call("POST", "/v1/explain", { subscription: { sparql }, event: { body: event, content_type: "text/turtle" } });
    assert.equal(events[0].verdict, ["!=", "<", ">", "absent"].includes(comparison) ? "miss" : "match", `${sparql} on ${event}`);
  }
});

test("an event's text stays text", async (t) => {
  const page = await openConsole(t, await startBroker(t));
  const text = '<img src=x onerror=alert(1)>" } UNION { \n';
  await give(page, JSON.stringify({ [text]: text }));
  await page.locator(".arc button").click();
  await see(page, "This document matches.");
  assert.equal(await page.locator(".conditions textarea").inputValue(), text);
  await give(page, JSON.stringify({ [text]: "other" }));
  await see(page, "This document does not match.");
  assert.equal(await page.locator("main img").count(), 0);
});

test("each dialect is completed and tried", async (t) => {
  const page = await openConsole(t, await startBroker(t));
  for (const [sample, word, dialect, before, completed, after] of [
    ["JSON order", "f:total 268.5", "Selector", "tot", "total", " > 100"],
    ["JSON order", "f:total 268.5", "Pattern", '{"expr', '{"express', '": [true]}'],
    ["JSON order", "f:total 268.5", "Regex", "Kett", "Kettle", '"'],
    ["CAP alert", "hz:magnitude 6.8", "XPath", "//sever", "//d:severity", " = 'Severe'"],
    ["CAP alert", "hz:magnitude 6.8", "SPARQL", "ASK { ?h magn", "ASK { ?h hz:magnitude", " 6.8 }"],
  ]) {
    await click(page, sample);
    await page.getByRole("button", { name: word }).waitFor();
    await click(page, dialect);
    await page.getByText("This document").waitFor({ state: "hidden" });
    const area = page.getByRole("textbox", { name: dialect });
    await area.fill(before);
    await area.press("Tab");
    assert.equal(await area.inputValue(), completed);
    await area.pressSequentially(after);
    await see(page, "This document matches.");
  }
  const area = page.getByRole("textbox", { name: "SPARQL" });
  await area.fill("ASK { ?h a ");
  await page.getByRole("alert").waitFor();
  await area.pressSequentially("hz:Tsun");
  await page.getByRole("option", { name: "hz:Tsunami" }).click();
  await area.pressSequentially(" }");
  await see(page, "This document does not match.");
});

test("a dropped table has an event for each row, and its texts compare as numbers", async (t) => {
  const page = await openConsole(t, await startBroker(t));
  await page.getByRole("textbox", { name: "Document" }).evaluate((area) => {
    const dataTransfer = new DataTransfer();
    const bytes = Uint8Array.from("town;size\nMalm\xf6;30\nLund;9\n", (letter) => letter.charCodeAt(0));
    dataTransfer.items.add(new File([bytes], "towns.csv"));
    area.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
  });
  await page.getByRole("button", { name: 'f:town "Malmö"' }).waitFor();
  await click(page, 'f:size "30"');
  await page.getByLabel("Comparison of size").selectOption("is at least");
  await see(page, "Event 1 matches. Matches: 1 of 2.");
  await page.getByLabel("Event", { exact: true }).selectOption("1");
  await see(page, "Event 2 does not match.");
});

test("retained events are tried, and one can become the document", async (t) => {
  const broker = await startBroker(t);
  for (let n = 0; n < 13; n++) await broker.call("POST", "/v1/topics/counts", { n });
  const page = await openConsole(t, broker);
  await click(page, "Selector");
  await page.getByRole("textbox", { name: "Selector" }).fill("n < 5");
  await click(page, "Newest 10");
  await see(page, "Matches: 2 of 10");
  await click(page, "Find matches");
  await see(page, "Matches: 5 of 5");
  await page.locator(".retained summary").first().click();
  await click(page, "Use as the document");
  await page.getByRole("button", { name: "f:n 4" }).waitFor();
  await see(page, "This document matches.");
});

test("a bad document says where, and a large graph is listed within a narrow screen", async (t) => {
  const page = await openConsole(t, await startBroker(t), "", { viewport: { width: 360, height: 700 } });
  await give(page, '{"a": 1,\n "b": }');
  await page.getByRole("alert").getByText("line 2").waitFor();
  await give(page, JSON.stringify(Object.fromEntries(Array.from({ length: 2000 }, (_, n) => [`key${n}`, "long".repeat(30)]))));
  await click(page, "Drawing");
  await see(page, "too large to draw");
  await page.getByRole("searchbox").fill("key1999");
  await page.getByRole("button", { name: "f:key1999" }).click();
  await see(page, "This document matches.");
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
});

test("a routed event is tried in the topic that is asked for, and a live one can be built on", async (t) => {
  const broker = await startBroker(t);
  await broker.call("POST", "/v1/subscriptions", { id: "gather", topic: "/shop", to: "/orders" });
  await broker.call("POST", "/v1/topics/shop", { total: 70 });
  const page = await openConsole(t, broker, "#/topics?topic=/orders");
  await page.getByText('{"total":70}').click();
  await page.getByRole("link", { name: "Build a subscription on it" }).click();
  await click(page, "f:total 70");
  assert.equal(await page.getByLabel("Its topic").inputValue(), "/orders");
  await page.getByLabel("In topics").fill("/orders");
  await click(page, "Find matches");
  await see(page, "Matches: 1 of 1");

  await give(page, "<order><total>80</total></order>");
  await page.getByRole("button", { name: 'f:total "80"' }).waitFor();
  await page.goto(`${broker.url}/#/playground?uid=none`);
  await page.getByRole("alert").getByText("no event with the uid").waitFor();
});

test("an XPath is completed in the right namespace, and keeps its meaning on another document", async (t) => {
  const broker = await startBroker(t);
  const page = await openConsole(t, broker);
  await give(page, '<!-- <size xmlns="urn:no"> --><list xmlns="urn:a" xmlns:d="urn:b"><d:size/><part xmlns="urn:c"><inner>1</inner></part><outer/></list>');
  await page.getByRole("button", { name: '"1"' }).waitFor();
  await click(page, "XPath");
  const area = page.getByRole("textbox", { name: "XPath" });
  for (const word of ["//siz", " and //inne", " and //oute"]) {
    await area.pressSequentially(word);
    await area.press("Tab");
  }
  assert.equal(await area.inputValue(), "//d:size and //d3:inner and //d2:outer");
  await see(page, "This document matches.");
  await give(page, '<list xmlns="urn:x" xmlns:d="urn:b"><d:size/><part xmlns="urn:c"><inner>1</inner></part><outer/></list>');
  await see(page, "This document does not match.");
  await page.getByLabel("Name", { exact: true }).fill("parts");
  await click(page, "Save");
  await see(page, "Saved as");
  const { d, d2, d3 } = (await broker.call("GET", "/v1/subscriptions/parts")).namespaces;
  assert.deepEqual([d, d2, d3], ["urn:b", "urn:a", "urn:c"]);
});

test("a day bounds a time, and the events that match are marked", async (t) => {
  const page = await openConsole(t, await startBroker(t));
  await give(page, ["01T23:59:59.5", "02T00:00:00", "02T23:59:59.5", "03T00:00:00"].map((time) => `{"at": "2026-03-${time}+02:00"}\n`).join(""));
  await page.getByRole("button", { name: "f:at" }).click();
  await page.getByLabel("Value of at").fill("2026-03-02");
  for (const [comparison, matches] of [["is from", [2, 3, 4]], ["is after", [4]], ["is up to", [1, 2, 3]], ["is before", [1]]]) {
    await page.getByLabel("Comparison of at").selectOption(comparison);
    await see(page, `Event 1 ${matches.includes(1) ? "matches" : "does not match"}. Matches: ${matches.length} of 4.`);
    const marked = await page.locator("option[label$='a match']").evaluateAll((all) => all.map((it) => it.index + 1));
    assert.deepEqual(marked, matches, comparison);
  }
});
