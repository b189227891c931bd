// Failures: deliveries that are held up now, and the error reports of those that were given up.

import { call } from "../api.js";
import { badge, errorNotice, field, fill, h, href, notice, stylesheet, table } from "../dom.js";
import { stateBadge } from "./parts/activity.js";
import { bodyOf, eventItem, feed } from "./parts/feed.js";
import { clip, count, subscriptionHref, time, topicLink } from "./parts/format.js";
import { Freezer, poll, refresh } from "./parts/live.js";

await stylesheet(new URL("parts/parts.css", import.meta.url));

const ERRORS = "/errors/#";
const SHOWN = 100;
/** Their reports are about no event in a journal. */
const FINAL_STAGES = ["gap", "invalid", "timer"];

/** @type {import("../main.js").Render} */
export function render(root, params, signal) {
  const [topic, freezer] = [params.get("topic") || ERRORS, new Freezer()];
  const [status, outcome, held] = [h("div", { class: "status" }), h("div", { class: "outcome" }), h("div", { class: "status" })];
  const onchange = (/** @type {any} */ event) => (location.hash = href("failures", { topic: event.target.value }));
  const reports = feed({ topic, length: SHOWN, label: "Error reports", empty: "No error report is kept here.", item: reportItem, freezer, signal });
  root.append(
    h("div", { class: "row spread" }, h("h1", {}, "Failures"), freezer.button),
    status,
    outcome,
    held,
    h("section", { class: "card" }, h("div", { class: "row spread" }, h("h2", {}, "Error reports"), field("Topic", h("input", { value: topic, class: "mono", onchange }))), reports),
  );

  /** @param {string} id */
  const resume = (id) =>
    call(`/v1/subscriptions/${encodeURIComponent(id)}/resume`, { method: "POST" })
      .then(() => fill(outcome), (error) => fill(outcome, errorNotice(error)))
      .then(update);
  const update = poll(async (signal) => {
    const { subscriptions } = await call("/v1/subscriptions", { query: { order: "error", routes: true, limit: SHOWN }, signal });
    const failing = subscriptions.filter((/** @type {any} */ it) => it.delivery?.state === "retrying" || it.delivery?.reason === "gone");
    const rows = failing.map((/** @type {any} */ it) => [
      h("div", { class: "row" }, h("a", { href: subscriptionHref(it.id) }, it.id), stateBadge(it)),
      count(it.backlog),
      clip(it.last_error?.detail ?? "", 200),
      it.delivery.next_try && time(it.delivery.next_try),
      h("button", { type: "button", "data-key": it.id, onclick: () => resume(it.id) }, "Try now"),
    ]);
    const headings = ["Subscription", "Waiting", "Last error", "Next try", h("span", { class: "unseen" }, "Action")];
    refresh(held, rows.length > 0 && h("section", { class: "card" }, h("h2", {}, "Held up now"), table("Held up now", headings, rows)));
  }, { signal, status, freezer });
}

/**
 * Null for an event that somebody published to the topic, and that is no report.
 * @param {string} [body]
 */
function parseReport(body = "") {
  try {
    const report = JSON.parse(body);
    return typeof report.stage === "string" && typeof report.detail === "string" ? report : null;
  } catch {
    return null;
  }
}

/** @param {any} notification */
function reportItem(notification) {
  const report = parseReport(notification.body);
  if (!report) return eventItem(notification);
  const { stage, subscription, owner, detail, event } = report;
  const outcome = h("div", { role: "status", class: "outcome" });
  const retry = h("button", { type: "button" }, "Retry");
  retry.addEventListener("click", async () => {
    // Each call sends one more copy, so a double click must make only one.
    retry.disabled = true;
    try {
      const { uid } = await call(`/v1/events/${notification.uid}/retry`, { method: "POST" });
      const link = h("a", { href: href("trace", { uid }) }, "See how it fares");
      fill(outcome, notice("good", "It is in the subscription's journal again. ", link));
      link.focus();
    } catch (error) {
      fill(outcome, errorNotice(error));
      retry.disabled = false;
      retry.focus();
    }
  });
  return h(
    "div",
    { class: "stack report" },
    h(
      "div",
      { class: "row" },
      badge("bad", stage),
      subscription && h("a", { href: subscriptionHref(subscription, owner) }, String(subscription)),
      h("span", { class: "muted grow" }, time(notification.time)),
      notification.cause && h("a", { href: href("trace", { uid: notification.cause }) }, "Trace"),
      event && subscription && !FINAL_STAGES.includes(stage) && retry,
    ),
    h("p", {}, clip(detail, 2000)),
    event && h("details", {}, h("summary", {}, `The event ${event.id ?? ""}`), h("div", { class: "stack" }, event.topic && h("p", {}, "In ", topicLink(String(event.topic))), bodyOf(event))),
    outcome,
  );
}
