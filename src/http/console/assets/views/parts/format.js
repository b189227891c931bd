// Numbers, times and names, as the views show them.

import { h, href } from "../../dom.js";

const ROUNDED = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 2 });

/** @param {number} number */
export function count(number) {
  return number.toLocaleString();
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds === 0) return "0";
  if (seconds < 1) return `${ROUNDED.format(seconds * 1000)} ms`;
  return `${seconds < 10 ? ROUNDED.format(seconds) : count(Math.round(seconds))} s`;
}

/** @param {number | undefined} perSecond Undefined until it is known */
export function rate(perSecond) {
  if (perSecond === undefined) return "…";
  return `${perSecond < 10 ? ROUNDED.format(perSecond) : count(Math.round(perSecond))}/s`;
}

/** @param {string} instant In RFC 3339 */
export function time(instant) {
  const date = new Date(instant);
  const isToday = date.toDateString() === new Date().toDateString();
  return h("time", { datetime: instant, title: instant }, isToday ? date.toLocaleTimeString() : date.toLocaleString());
}

/**
 * @param {string} text
 * @param {number} length
 */
export function clip(text, length) {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}

/**
 * @param {string} id
 * @param {string | null} [owner]
 */
export function subscriptionHref(id, owner) {
  return href("subscriptions", owner ? { id, owner } : { id });
}

/** @param {string} topic Or a filter */
export function topicLink(topic) {
  return h("a", { href: href("topics", { topic }), class: "mono" }, topic);
}

/** @param {{broker: string, organisation?: string | null}} [signer] Of an event that came through a mesh */
export function signerOf(signer) {
  return signer && [signer.organisation && `${signer.organisation}, `, h("code", {}, signer.broker)];
}

/**
 * A list of names and values. Those with no value are left out.
 * @param {[string, import("../../dom.js").Child][]} pairs
 */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => (Array.isArray(value) ? value.length : value || value === 0));
  return h("dl", { class: "facts" }, given.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
}
