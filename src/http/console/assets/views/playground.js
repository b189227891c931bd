// The playground: from a document, by way of its graph, to a saved subscription.

import { call, request } from "../api.js";
import { errorNotice, fill, h, href, notice, stylesheet } from "../dom.js";
import { overlap } from "./parts/flows.js";
import { documentPanel } from "./playground/document.js";
import { graphPanel } from "./playground/graph.js";
import { latest } from "./playground/parts.js";
import { retainedPanel } from "./playground/retained.js";
import { savePanel } from "./playground/save.js";
import { contentType, newState, subscriptionOf } from "./playground/state.js";
import { subscriptionPanel } from "./playground/subscription.js";
import { headline, reasons } from "./playground/verdict.js";

await stylesheet(new URL("playground/playground.css", import.meta.url));

const state = newState();

/**
 * A topic that the visitor may read and publish to, or else the nearest thing to that.
 * @param {import("../session.js").Visitor} visitor
 */
function firstTopic({ permissions }) {
  const filters = ["administer", "create", "publish", "subscribe"].flatMap((name) => permissions[name] ?? []);
  const topics = filters.map((filter) => filter.replace(/[+#]/g, "playground"));
  /** @param {string} name */
  const may = (name) => (/** @type {string} */ topic) => [...permissions.administer, ...permissions[name]].some((filter) => overlap(filter, topic));
  const readable = topics.filter(may("subscribe"));
  return readable.find(may("publish")) ?? readable[0] ?? topics[0] ?? "/playground";
}

/**
 * @param {string} graph
 * @param {AbortSignal} signal
 * @returns {Promise<import("./playground/state.js").Lifted>}
 */
function lift(graph, signal) {
  const query = { graph, topic: state.topic, format: "json" };
  return call("/v1/lift", { query, body: state.text, headers: { "content-type": contentType(state) }, signal });
}

/** @type {import("../main.js").Render} */
export async function render(root, params, signal) {
  const visitor = await call("/v1/me", { signal });
  state.topic ||= firstTopic(visitor);
  const [summary, detail] = [h("div", { role: "status" }), h("div", { class: "stack" })];

  const judge = latest(async (signal) => {
    const subscription = subscriptionOf(state);
    const event = state.lifted && { body: state.text, content_type: contentType(state), topic: state.topic || "/" };
    const { events = [], warnings = [] } = subscription ? await call("/v1/explain", { json: { subscription, event }, signal }) : {};
    const explanation = events[state.event];
    fill(summary, explanation ? headline(events, state.event) : subscription && notice("", "It is valid. Give a document to see whether it matches."));
    // The document's own warnings are beside its graph.
    const own = /** @type {string[]} */ (warnings).filter((warning) => !state.lifted?.warnings.includes(warning));
    fill(detail, explanation && reasons(explanation), own.map((warning) => notice("warn", warning)));
    graph.markMatches(events);
  }, (error) => {
    fill(summary, errorNotice(error));
    fill(detail);
    graph.markMatches([]);
  }, signal);

  /** @param {unknown} [error] */
  function showDocument(error) {
    graph.show(error);
    subscription.followDocument();
    judge();
  }

  const read = latest(async (signal) => {
    const lifted = state.text.trim() ? await lift("default", signal) : null;
    const source = lifted?.events.some((event) => event.mapping) ? await lift("source", signal) : null;
    Object.assign(state, { lifted, source, prefixes: lifted?.prefixes ?? state.prefixes });
    if (!lifted?.events[state.event]) state.event = 0;
    showDocument();
  }, (error) => {
    state.lifted = state.source = null;
    showDocument(error);
  }, signal);

  /**
   * @param {string} uid
   * @param {string} topic
   */
  async function openEvent(uid, topic) {
    await input.open(await (await request(`/v1/events/${encodeURIComponent(uid)}`, { signal })).blob(), topic);
  }

  /** @param {import("./playground/tree.js").Arc} arc */
  function pick(arc) {
    subscription.pick(arc);
    subscription.element.parentElement?.scrollTo(0, 0);
  }

  const input = documentPanel(state, read);
  const graph = graphPanel(state, { pick, turn: judge }, signal);
  const retained = retainedPanel(state, openEvent, signal);
  const subscription = subscriptionPanel(state, (pause) => {
    graph.markPicked();
    retained.reset();
    judge(pause);
  }, h("div", { class: "stack verdict" }, summary, detail), signal);

  fill(
    root,
    h("h1", { class: "unseen" }, "Playground"),
    h("div", { class: "stack" }, input.element, graph.element),
    h("div", { class: "stack side" }, subscription.element, retained.element, savePanel(state, visitor.name, signal)),
  );
  /** @param {DragEvent} event */
  const takeFile = (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    if (event.type === "drop") input.open(event.dataTransfer.files[0]);
  };
  addEventListener("dragover", takeFile, { signal });
  addEventListener("drop", takeFile, { signal });
  showDocument();
  // The ontology, the mappings or the visitor may have changed since the last visit.
  read();
  const uid = params.get("uid");
  if (!uid) return;
  // Coming back to this address must not put the event over a later draft.
  history.replaceState(null, "", href("playground"));
  await openEvent(uid, params.get("topic") ?? state.topic).catch(input.fail);
}
