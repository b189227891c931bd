// A list of a topic filter's latest events, newest first.

import { fill, h, href } from "../../dom.js";
import { clip, facts, signerOf, time, topicLink } from "./format.js";
import { follow } from "./live.js";

const DRAW_MS = 150;
const MOST_BODY_SHOWN = 20_000;

/**
 * @typedef {object} Options
 * @property {string} topic
 * @property {number} length How many it keeps
 * @property {string} label
 * @property {string} empty What it says until there is an event
 * @property {(notification: any) => HTMLElement} item
 * @property {import("./live.js").Freezer} freezer
 * @property {AbortSignal} signal
 */

/** @param {Options} options */
export function feed({ topic, length, label, empty, item, freezer, signal }) {
  const [status, placeholder] = [h("div", { class: "status" }), h("p", { class: "empty" }, empty)];
  const list = h("ul", { class: "feed", "aria-label": label });
  /** @type {Map<string, any>} */
  const waiting = new Map();
  let isDue = false;

  function draw() {
    isDue = false;
    if (freezer.isFrozen) return;
    const shown = new Set([...list.children].map((it) => it.getAttribute("data-uid")));
    for (const [uid, notification] of waiting) {
      if (!shown.has(uid)) list.prepend(h("li", { "data-uid": uid }, item(notification)));
    }
    waiting.clear();
    for (const old of [...list.children].slice(length)) if (!old.contains(document.activeElement)) old.remove();
    placeholder.hidden = list.children.length > 0;
  }

  // What the visitor has opened would otherwise slide away.
  list.addEventListener("toggle", () => freezer.set(Boolean(list.querySelector("details[open]"))), true);
  freezer.changes.addEventListener("thaw", draw);
  follow({ topic, last: length, signal, status }, (notification) => {
    waiting.set(notification.uid, notification);
    if (waiting.size > length) waiting.delete(waiting.keys().next().value ?? "");
    if (!isDue) setTimeout(draw, DRAW_MS);
    isDue = true;
  }).then(() => placeholder.remove());
  return h("div", { class: "stack" }, status, list, placeholder);
}

/** @param {{body?: string, body_base64?: string}} event */
export function bodyOf({ body, body_base64 }) {
  if (typeof body === "string") return h("pre", { class: "body", tabindex: 0 }, clip(body, MOST_BODY_SHOWN));
  return h("p", { class: "muted" }, body_base64 ? "Its body is not text." : "Its body is left out.");
}

/** @param {any} event A notification */
export function eventItem(event) {
  const preview = clip((event.body ?? "").slice(0, 1000).replace(/^<\?xml.*?\?>/, "").replace(/\s+/g, " ").trim(), 200);
  const summary = h("summary", {}, time(event.time), h("code", { class: "topic" }, event.topic), h("code", { class: "preview" }, preview));
  const details = h("details", { class: "grow" }, summary);
  const describe = () => fill(
    details.appendChild(h("div", { class: "stack" })),
    facts([["Id", event.id], ["Topic", topicLink(event.topic)], ["Type", event.content_type], ["Signed by", signerOf(event.signer)], ...Object.entries(event.headers)]),
    bodyOf(event),
    event.body && h("p", {}, h("a", { href: href("playground", { uid: event.uid, topic: event.topic }) }, "Build a subscription on it")),
  );
  details.addEventListener("toggle", describe, { once: true });
  return h("div", { class: "event" }, details, h("a", { href: href("trace", { uid: event.uid }) }, "Trace"));
}
