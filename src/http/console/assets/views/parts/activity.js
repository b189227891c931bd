// What a subscription's keys and counts say of it.

import { badge } from "../../dom.js";

const WINDOW_MS = 30_000;

/** @param {string} to */
export function isTopic(to) {
  return to.startsWith("/");
}

/** @param {any} subscription */
export function kindOf({ to, transform, sparql }) {
  if (to === undefined) return "reader";
  if (to !== "reply" && !isTopic(to)) return /^https?:/i.test(to) ? "webhook" : "gateway";
  return transform || /\bCONSTRUCT\s*(\{|WHERE)/i.test(sparql ?? "") ? "rule" : "route";
}

/** @param {any} subscription */
export function stateBadge({ delivery }) {
  return delivery && delivery.state !== "active" && badge(delivery.state === "paused" ? "warn" : "bad", delivery.state);
}

/**
 * A route's copies within a publish never enter its journal, so only its deliveries count them.
 * @param {any} subscription
 */
function matchesOf({ counts, backlog, undecided = 0 }) {
  const { acknowledged, lost, suppressed = 0, delivered = 0, failed = 0, denied = 0 } = counts;
  return Math.max(acknowledged, delivered + failed + denied) + lost + suppressed + backlog + undecided;
}

/** Matches per second, from how the counts have grown over the last polls. */
export class Rates {
  /** @type {Map<string, {time: number, matches: number}[]>} */
  #samples = new Map();

  /** @param {any[]} subscriptions Those that are left out are forgotten */
  note(subscriptions) {
    const time = performance.now();
    this.#samples = new Map(subscriptions.map((subscription) => {
      const earlier = this.#samples.get(subscription.id) ?? [];
      const recent = earlier.filter((sample, at) => time - sample.time < WINDOW_MS || at === earlier.length - 1);
      return [subscription.id, [...recent, { time, matches: matchesOf(subscription) }]];
    }));
  }

  /** @param {string} id */
  of(id) {
    const samples = this.#samples.get(id) ?? [];
    const [first, last] = [samples[0], samples.at(-1)];
    if (!last || last.time - first.time < 1000) return undefined;
    return (1000 * Math.max(0, last.matches - first.matches)) / (last.time - first.time);
  }
}
