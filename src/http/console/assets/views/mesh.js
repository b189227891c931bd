// The mesh, as this broker sees it: its ranges, its peers, and what it holds for those who are away.

import { call } from "../api.js";
import { badge, errorNotice, field, fill, h, notice, stylesheet, table } from "../dom.js";
import { count, facts, topicLink } from "./parts/format.js";
import { Freezer, poll, refresh } from "./parts/live.js";
import { drawRing, rangeName, shortId, TONES } from "./parts/ring.js";

await stylesheet(new URL("parts/parts.css", import.meta.url));

const FIRST = `head -c 32 /dev/urandom | base64 > mesh.key
triplewire serve --mesh-listen /ip4/0.0.0.0/tcp/7421 --mesh-key mesh.key --mesh-share '/shared/#'`;
const NEXT = `triplewire serve --mesh-listen /ip4/0.0.0.0/tcp/7421 --mesh-key mesh.key --mesh-share '/shared/#' \\
  --mesh-join ADDRESS`;

/** @type {import("../main.js").Render} */
export function render(root, _params, signal) {
  const [freezer, status, shown, finder] = [new Freezer(), h("div", { class: "status" }), h("div", { class: "view" }), discovery(signal)];
  finder.hidden = true;
  root.append(h("div", { class: "row spread" }, h("h1", {}, "Mesh"), freezer.button), status, shown, finder);
  poll(async (signal) => {
    const mesh = await call("/v1/mesh", { signal });
    refresh(shown, mesh.id ? describe(mesh) : invitation());
    finder.hidden = !mesh.id;
  }, { signal, status, freezer });
}

function invitation() {
  return h(
    "section",
    { class: "card" },
    h("h2", {}, "This broker is in no mesh"),
    h("p", {}, "In a mesh, a subscriber at any broker gets the matching events of shared topics from all the others. Start one with a key:"),
    h("pre", {}, FIRST),
    h("p", {}, "This page then shows its address. Give that and a copy of the key to each further broker:"),
    h("pre", {}, NEXT),
  );
}

/** @param {string[]} addresses */
function addressList(addresses) {
  return addresses.map((address) => h("div", {}, h("code", {}, address)));
}

/** @param {string} id */
function peerName(id) {
  return h("code", { title: id }, shortId(id));
}

/** @param {string} bits */
function rangeCell(bits) {
  return h("code", { title: bits }, rangeName(bits));
}

/** @param {string} state */
function stateBadge(state) {
  return badge(TONES[state] ?? "", state);
}

/**
 * @param {string} title
 * @param {string[]} headings
 * @param {import("../dom.js").Child[][]} rows
 */
function listing(title, headings, rows) {
  return rows.length > 0 && h("section", { class: "card" }, h("h2", {}, `${title} (${count(rows.length)})`), table(title, headings, rows));
}

/** @param {any} mesh */
function describe(mesh) {
  /** @type {any[][]} */
  const [peers, ranges, held] = [mesh.peers, mesh.ranges, mesh.held];
  const own = facts([
    ["Id", h("code", {}, mesh.id)],
    ["Organisation", mesh.organisation],
    ["Join it at", addressList(mesh.addresses)],
    ["Yet to leave", mesh.waiting > 0 && `${count(mesh.waiting)} of its events`],
    ["Shares", mesh.shares.map((/** @type {string} */ filter) => h("div", {}, topicLink(filter)))],
  ]);
  const summary = (/** @type {any} */ it) => `${count(it.summary_entries)} in ${count(it.summary_bytes)} bytes`;
  const rangeRows = ranges.map((it) => [rangeCell(it.range), stateBadge(it.state), it.via && peerName(it.via), summary(it)]);
  const peerRows = peers.map((it) => [peerName(it.id), it.organisation, stateBadge(it.state), rangeCell(it.range), addressList(it.addresses)]);
  return [
    !mesh.current && notice("warn", "This broker's picture of the mesh is not current. Its events wait until it is."),
    peers.length === 0 && notice("info", "It knows no other broker yet. Start one with ", h("code", {}, "--mesh-join"), " and its address."),
    h(
      "div",
      { class: "columns" },
      h(
        "section",
        { class: "card" },
        drawRing(mesh),
        h("p", { class: "muted" }, "Each arc is a range of ids, and each dot a broker in it. A line leads to the one through which events enter that range."),
      ),
      h(
        "div",
        { class: "view" },
        h("section", { class: "card" }, h("h2", {}, "This broker"), own),
        listing("Ranges", ["Range", "State", "Through", "Summary's entries"], rangeRows),
        listing("Held", ["For the range", "Events"], held.map((it) => [rangeCell(it.range), count(it.events)])),
      ),
    ),
    listing("Peers", ["Peer", "Organisation", "State", "Range", "Addresses"], peerRows),
  ];
}

/** @param {AbortSignal} signal */
function discovery(signal) {
  const [input, outcome] = [h("input", { class: "mono", required: true, spellcheck: "false" }), h("div", { role: "status", class: "outcome" })];
  let asked = 0;
  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    const own = ++asked;
    const row = (/** @type {any} */ it) => [[peerName(it.id), it.local && [" ", badge("info", "this broker")]], it.organisation, addressList(it.addresses)];
    const found = await call("/v1/discovery", { query: { topic: input.value.trim() }, signal }).then(
      ({ brokers }) => (brokers.length ? table("Handlers", ["Broker", "Organisation", "Addresses"], brokers.map(row)) : notice("", "No broker handles it now.")),
      errorNotice,
    );
    if (own === asked) fill(outcome, found);
  }
  const form = h("form", { class: "row fields", onsubmit }, field("Topic", input), h("button", {}, "Find"));
  return h("section", { class: "card" }, h("h2", {}, "Who handles a topic"), form, outcome);
}
