// The gateways of this broker: the sources that it follows, and the servers that its subscriptions send to.

import { Problem, call } from "../api.js";
import { badge, h, notice, stylesheet } from "../dom.js";
import { count, facts, time, topicLink } from "./parts/format.js";
import { Freezer, poll, refresh } from "./parts/live.js";

await stylesheet(new URL("parts/parts.css", import.meta.url));

const SOURCE = `[[source]]
from = "mqtt://127.0.0.1:1883/sensors/+"
topic = "/sensors"`;
const DESTINATION = `{"topic": "/sensors", "to": "amqps://user:password@mq.example.org/?queue=readings"}`;

/** @type {Record<string, import("../dom.js").Tone>} */
const TONES = { connected: "good", connecting: "info", retrying: "warn" };

/** @type {import("../main.js").Render} */
export function render(root, _params, signal) {
  const [freezer, status, shown] = [new Freezer(), h("div", { class: "status" }), h("div", { class: "view" })];
  root.append(h("div", { class: "row spread" }, h("h1", {}, "Gateways"), freezer.button), status, shown);
  poll(async (signal) => refresh(shown, await call("/v1/gateways", { signal }).then(describe, refusal)), { signal, status, freezer });
}

/** @param {unknown} error */
function refusal(error) {
  if (!(error instanceof Problem && [401, 403].includes(error.status))) throw error;
  return notice("info", "Only an administrator can see the gateways.");
}

/** @param {{sources: any[], destinations: any[]}} gateways */
function describe({ sources, destinations }) {
  return [
    section("Sources", sources.map(source), [
      h("p", {}, "A source brings events from MQTT, AMQP, NATS, mail, PostgreSQL, a feed or another broker. Declare one in the file that ", h("code", {}, "--config"), " names:"),
      h("pre", { tabindex: 0 }, SOURCE),
    ]),
    section("Destinations", destinations.map(destination), [
      h("p", {}, "A server is listed once this broker has tried to send to it. Give a subscription its URL:"),
      h("pre", { tabindex: 0 }, DESTINATION),
    ]),
    sources.length + destinations.length > 0 && h("p", { class: "muted" }, "The counts are this broker's, since its start. A destination's state is that of the last try."),
  ];
}

/**
 * @param {string} title
 * @param {HTMLElement[]} items
 * @param {import("../dom.js").Child} invitation For when there are none
 */
function section(title, items, invitation) {
  if (items.length === 0) return h("section", { class: "card" }, h("h2", {}, `No ${title.toLowerCase()}`), invitation);
  return h("section", { class: "stack" }, h("h2", {}, `${title} (${count(items.length)})`), h("ul", { class: "plain cards", "aria-label": title }, items));
}

/** @param {any} it */
function source(it) {
  return card(it.id, it, [
    ["Server", h("code", {}, it.server)],
    ["Follows", it.follows && h("code", {}, it.follows)],
    ["Publishes to", topicLink(it.topic)],
    ["Runs", it.state === "elsewhere" && "At another broker of the cluster"],
    ["Events", count(it.events)],
    ["Not published", it.failures > 0 && count(it.failures)],
    ["Gaps", it.gaps > 0 && count(it.gaps)],
  ]);
}

/** @param {any} it */
function destination(it) {
  return card(it.server, it, [
    ["Delivered", count(it.deliveries)],
    ["Refused", it.failures > 0 && count(it.failures)],
  ]);
}

/**
 * @param {string} name
 * @param {any} gateway
 * @param {[string, import("../dom.js").Child][]} own What only its kind has
 */
function card(name, { system, state, retries, last_error: error }, own) {
  // An error stays after a recovery, and is then no cause for alarm.
  const lastError = error && [time(error.time), h("div", { class: state === "retrying" ? null : "muted" }, error.detail)];
  return h(
    "li",
    { class: "card" },
    h("div", { class: "row" }, h("h3", { class: "grow mono" }, name), badge("", system), badge(TONES[state] ?? "", state)),
    facts([...own, ["Retries", retries > 0 && count(retries)], ["Last error", lastError]]),
  );
}
