// The diagram of routes, rules and webhooks between topics.

import { href } from "../../dom.js";
import { isTopic, kindOf } from "./activity.js";
import { Diagram } from "./diagram.js";
import { rate, subscriptionHref } from "./format.js";

/** @param {string} topic */
export function segmentsOf(topic) {
  return topic.split("/").filter(Boolean);
}

/**
 * Whether some topic is matched by both filters.
 * @param {string} one
 * @param {string} other
 */
export function overlap(one, other) {
  const [a, b] = [segmentsOf(one), segmentsOf(other)];
  for (let at = 0; at < Math.max(a.length, b.length); at++) {
    if (a[at] === "#" || b[at] === "#") return true;
    if (at >= a.length || at >= b.length || (a[at] !== b[at] && a[at] !== "+" && b[at] !== "+")) return false;
  }
  return true;
}

/** @param {string} topic */
export function normalize(topic) {
  return `/${segmentsOf(topic).join("/")}`;
}

/** @param {any} route */
function sourceOf(route) {
  return normalize(route.topic ?? "/#");
}

/**
 * The routes by which events reach a filter's topics or leave them, however many steps away.
 * @param {any[]} routes
 * @param {string} filter
 */
export function around(routes, filter) {
  /** @type {(near: (route: any) => string | false, far: (route: any) => string | false) => Set<any>} */
  const reach = (near, far) => {
    const [found, topics] = [new Set(), new Set([filter])];
    for (const topic of topics) {
      for (const route of routes) {
        const [here, there] = [near(route), far(route)];
        if (!here || !overlap(here, topic)) continue;
        found.add(route);
        if (there) topics.add(there);
      }
    }
    return found;
  };
  const targetOf = (/** @type {any} */ route) => isTopic(route.to) && route.to;
  const [onward, before] = [reach(sourceOf, targetOf), reach(targetOf, sourceOf)];
  return routes.filter((route) => onward.has(route) || before.has(route));
}

/**
 * @param {any[]} routes Subscriptions with a `to`. Another owner's has only `id`, `owner`, `topic` and `to`
 * @param {import("./activity.js").Rates} rates
 * @param {string} current The topic to mark
 */
export function drawFlows(routes, rates, current) {
  const diagram = new Diagram();
  const topicBox = (/** @type {string} */ topic) =>
    diagram.box(topic, { label: topic, href: href("topics", { topic }), style: topic === current ? "current" : "" });
  for (const route of routes) {
    const { id, owner, to, delivery } = route;
    const speed = delivery && rates.of(id);
    const state = delivery?.state === "active" ? rate(speed) : (delivery?.state ?? owner ?? "@anonymous");
    const tone = { paused: "warn", retrying: "bad" }[String(delivery?.state)] ?? "";
    const step = diagram.box(JSON.stringify([owner, id]), {
      label: id,
      note: delivery ? `${kindOf(route)} · ${state}`.padEnd(16) : `of ${state}`,
      href: subscriptionHref(id, delivery ? null : state),
      style: `step ${tone}`,
    });
    const outside = () => diagram.box(to, { label: (URL.canParse(to) && new URL(to).host) || to, style: "outside" });
    diagram.arrow(topicBox(sourceOf(route)), step, speed ? "busy" : "");
    diagram.arrow(step, isTopic(to) ? topicBox(normalize(to)) : outside(), speed && !tone ? "busy" : "");
  }
  const targets = new Set(routes.map((route) => route.to).filter(isTopic).map(normalize));
  for (const filter of new Set(routes.map(sourceOf))) {
    for (const topic of targets) if (topic !== filter && overlap(topic, filter)) diagram.arrow(topic, filter, "dashed");
  }
  return diagram.draw("Routes and rules");
}
