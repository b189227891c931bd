// An event's trace: its causes, the subscriptions that matched it, and what they made of it.

import { call } from "../api.js";
import { badge, field, h, href, notice, stylesheet, table } from "../dom.js";
import { isTopic } from "./parts/activity.js";
import { Diagram } from "./parts/diagram.js";
import { eventItem, feed } from "./parts/feed.js";
import { count, facts, signerOf, subscriptionHref, time, topicLink } from "./parts/format.js";
import { Freezer, poll, refresh } from "./parts/live.js";

await stylesheet(new URL("parts/parts.css", import.meta.url));

/** Of matches, and of each other kind. The table has all matches. */
const MOST_DRAWN = 40;

/** @type {Record<string, import("../dom.js").Tone>} */
const TONES = { delivered: "good", acknowledged: "good", failed: "bad" };

/** @type {import("../main.js").Render} */
export function render(root, params, signal) {
  const [uid, freezer] = [params.get("uid")?.trim(), new Freezer()];
  const input = h("input", { value: uid, class: "mono", size: 42, required: true, spellcheck: "false" });
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    location.hash = href("trace", { uid: input.value.trim() });
  }
  root.append(
    h("div", { class: "row spread" }, h("h1", {}, "Trace"), freezer.button),
    h("form", { class: "row fields", onsubmit }, field("The event's uid", input), h("button", {}, "Show")),
  );
  if (!uid) {
    const events = feed({ topic: "/#", length: 20, label: "Events", empty: "No event is kept.", item: eventItem, freezer, signal });
    return void root.append(h("section", { class: "card" }, h("h2", {}, "Or take a recent event"), events));
  }
  const [status, shown] = [h("div", { class: "status" }), h("div", { class: "view" })];
  root.append(status, shown);
  poll(async (signal) => {
    const isFirst = !shown.hasChildNodes();
    refresh(shown, describe(await call(`/v1/events/${encodeURIComponent(uid)}/trace`, { signal })));
    if (isFirst) shown.querySelector(".current")?.scrollIntoView({ block: "nearest", inline: "center" });
  }, { signal, status, freezer });
}

/** @param {any} trace */
function describe(trace) {
  const { matches, copies, outputs, reports } = trace;
  const isCut = trace.truncated || [matches, copies, outputs, reports].some((list) => list.length > MOST_DRAWN);
  const rows = matches.map((/** @type {any} */ match) => [
    h("a", { href: subscriptionHref(match.subscription, match.owner) }, match.subscription),
    [badge(toneOf(match), stateOf(match)), match.error && h("div", {}, match.error)],
    topicLink(match.topic),
    match.to && (isTopic(match.to) ? topicLink(match.to) : h("code", {}, match.to)),
  ]);
  return [
    h(
      "section",
      { class: "card" },
      facts([
        ["Id", trace.id],
        ["Topic", trace.topic && topicLink(trace.topic)],
        ["Published", trace.time && time(trace.time)],
        ["Signed by", signerOf(trace.signer)],
        ["Due", trace.due && time(trace.due)],
        ["State", trace.state === "unknown" && "It is no longer kept, or is not yours to see."],
        ["Chain", trace.root && trace.root !== trace.uid && h("a", { href: href("trace", { uid: trace.root }) }, "Go to its first event")],
      ]),
      draw(trace),
      isCut && notice("info", `Only the first ${MOST_DRAWN} of each kind are drawn.`),
    ),
    h(
      "section",
      { class: "card" },
      h("h2", {}, `Matches (${count(matches.length)}${trace.truncated ? " or more" : ""})`),
      rows.length ? table("Matches", ["Subscription", "State", "In topic", "To"], rows) : h("p", { class: "muted" }, "No subscription that you may see matched it."),
    ),
  ];
}

/** @param {any} match */
function toneOf(match) {
  return TONES[match.state] ?? (match.error ? "warn" : "");
}

/** @param {any} match */
function stateOf(match) {
  return match.state.replace("_", " ");
}

/** @param {any} trace */
function draw(trace) {
  const diagram = new Diagram();
  /** @type {(event: any, style?: string) => string} */
  const eventBox = ({ uid, state, topic, id, stage }, style = "") => {
    if (state === "unknown") return diagram.box(uid, { label: "not kept, or hidden", style: `outside ${style}` });
    const note = state === "waiting" ? "a timer" : stage ? `${stage} report` : id === uid ? `…${uid.slice(-8)}` : id;
    return diagram.box(uid, { label: topic, note, href: href("trace", { uid }), style });
  };
  /** @type {(key: string, maker: any, note: string, tone?: string) => string} */
  const stepBox = (key, { subscription, owner }, note, tone = "") =>
    diagram.box(key, { label: subscription, note, href: subscriptionHref(subscription, owner), style: `step ${tone}` });

  const self = eventBox(trace, "current");
  let effect = trace;
  for (const cause of trace.causes) {
    const step = effect.subscription && stepBox(`maker ${effect.uid}`, effect, "made");
    diagram.arrow(eventBox(cause), step || effect.uid);
    if (step) diagram.arrow(step, effect.uid);
    effect = cause;
  }

  /** @type {any[][]} */
  const [copies, matches, outputs, reports] = [trace.copies, trace.matches, trace.outputs, trace.reports].map((list) => list.slice(0, MOST_DRAWN));
  for (const { topic } of copies) diagram.box(topic, { label: topic, note: "a copy", href: href("topics", { topic }) });
  const place = (/** @type {string} */ topic) => (diagram.has(topic) ? topic : self);
  const steps = matches.map((match, at) => stepBox(`match ${at}`, match, stateOf(match), toneOf(match)));
  matches.forEach((match, at) => diagram.arrow(place(match.topic), steps[at]));
  for (const { topic, from, subscription, owner } of copies) {
    const at = matches.findIndex((match) => match.subscription === subscription && match.owner === owner && match.topic === from);
    diagram.arrow(steps[at] ?? place(from ?? ""), topic);
  }
  for (const made of [...outputs, ...reports]) {
    const at = matches.findIndex((match) => match.outputs.includes(made.uid) || match.reports.includes(made.uid));
    diagram.arrow(steps[at] ?? self, eventBox(made, reports.includes(made) ? "bad" : ""));
  }
  return diagram.draw("The event's trace");
}
