// Topics: the routes and rules between them, their settings, and their events as they come.

import { Problem, call, topicPath } from "../api.js";
import { h, href, stylesheet } from "../dom.js";
import { Rates } from "./parts/activity.js";
import { eventItem, feed } from "./parts/feed.js";
import { around, drawFlows, normalize, segmentsOf } from "./parts/flows.js";
import { count, facts, topicLink } from "./parts/format.js";
import { Freezer, poll, refresh } from "./parts/live.js";

await stylesheet(new URL("parts/parts.css", import.meta.url));

const MOST_ROUTES = 200;
const MOST_SUBTOPICS = 100;

/** @type {import("../main.js").Render} */
export function render(root, params, signal) {
  const topic = normalize(params.get("topic") ?? "/");
  const isFilter = /[+#]/.test(topic);
  const filter = isFilter ? topic : normalize(`${topic}/#`);
  const [freezer, rates, status] = [new Freezer(), new Rates(), h("div", { class: "status" })];
  const [flows, about] = [h("div", { class: "stack" }), h("div", { class: "stack" })];
  const empty = "No event is kept here. New ones appear as they are published.";
  const events = feed({ topic: filter, length: 30, label: "Events", empty, item: eventItem, freezer, signal });
  root.append(
    h("div", { class: "row spread" }, h("h1", {}, trail(topic)), freezer.button),
    status,
    h("section", { class: "card" }, h("h2", {}, "Routes and rules"), flows),
    h(
      "div",
      { class: "aside-first" },
      h("section", { class: "card" }, about),
      h("section", { class: "card" }, h("h2", {}, "Events in ", h("code", {}, filter)), events),
    ),
  );

  poll(async (signal) => {
    const [own, description] = await Promise.all([
      call("/v1/subscriptions", { query: { order: "id", routes: true, limit: MOST_ROUTES }, signal }),
      isFilter ? null : describe(topic, params.get("after"), signal),
    ]);
    rates.note(own.subscriptions);
    const isOwn = (/** @type {any} */ route) => own.subscriptions.some((/** @type {any} */ it) => it.id === route.id && it.to === route.to);
    const listed = (description?.routes ?? []).filter((/** @type {any} */ route) => !isOwn(route));
    const routes = around([...own.subscriptions, ...listed.map((/** @type {any} */ route) => ({ ...route, topic }))], filter);
    refresh(
      flows,
      routes.length ? drawFlows(routes, rates, topic) : h("p", { class: "muted" }, "None of your subscriptions sends events to here or from here."),
      own.total > MOST_ROUTES && h("p", { class: "muted" }, `This is drawn from the first ${MOST_ROUTES} of your ${count(own.total)} routes, and those that leave this topic.`),
    );
    refresh(about, description ? showTopic(description) : h("p", { class: "muted" }, isFilter ? "This is a filter, which covers many topics." : "There is no such topic, or it is not yours to see."));
  }, { signal, status, freezer });
}

/**
 * Null if there is no such topic.
 * @param {string} topic
 * @param {string | null} after
 * @param {AbortSignal} signal
 */
function describe(topic, after, signal) {
  return call(topicPath(topic), { query: { after, limit: MOST_SUBTOPICS }, signal }).catch((error) => {
    if (error instanceof Problem && error.status === 404) return null;
    throw error;
  });
}

/** @param {string} topic */
function trail(topic) {
  const segments = segmentsOf(topic);
  return ["Topics", ...segments].map((name, depth) => [
    depth > 0 && h("span", { class: "muted" }, " / "),
    depth === segments.length ? name : h("a", { href: href("topics", { topic: `/${segments.slice(0, depth).join("/")}` }) }, name),
  ]);
}

/** @param {any} description */
function showTopic({ topic, subtopics, next, settings }) {
  return [
    h("h2", {}, "Subtopics"),
    subtopics.length
      ? h("ul", { class: "plain", "aria-label": "Subtopics" }, subtopics.map((/** @type {string} */ it) => h("li", {}, topicLink(it))))
      : h("p", { class: "muted" }, "None."),
    next && h("a", { href: href("topics", { topic, after: next }) }, "Next page"),
    settings && [
      h("h2", {}, "Settings"),
      facts([
        ["Retention", `${count(settings.retention)} s`],
        ["Durability", settings.durability],
        ["Kind", settings.kind],
        ["Mapping", settings.mapping],
        ["Filters", settings.filters?.length],
        ["Invalid to", settings.invalid && topicLink(settings.invalid === true ? "/errors" : settings.invalid)],
      ]),
    ],
  ];
}
