// A broker's picture of its mesh: the ids as a ring, cut into this broker's own part and its ranges.

import { svg } from "../../dom.js";
import { clip, count } from "./format.js";

const [WIDTH, HEIGHT, RADIUS] = [560, 440, 150];
/** Of the ring. Each range is half as wide as the one before, so the near ones would be too small to see. */
const LEAST_SHARE = 0.07;
const GAP = 0.003;
/** For each whole ring. The tables have all peers. */
const MOST_DOTS = 48;

/** @type {Record<string, import("../../dom.js").Tone>} */
export const TONES = { connected: "good", reached: "good", checking: "warn", away: "bad" };

/** Peer ids all start alike. @param {string} id */
export function shortId(id) {
  return `…${id.slice(-6)}`;
}

/** @param {string} bits */
export function rangeName(bits) {
  return `${clip(bits, 16).replace("…", "")}…`;
}

/**
 * @param {number} turn Clockwise from the top, from 0 to 1
 * @param {number} radius
 */
function point(turn, radius) {
  const [angle, rounded] = [2 * Math.PI * turn, (/** @type {number} */ it) => Math.round(it * 10) / 10];
  return { x: rounded(WIDTH / 2 + radius * Math.sin(angle)), y: rounded(HEIGHT / 2 - radius * Math.cos(angle)) };
}

/**
 * Lines of text outside the ring, which grow away from it.
 * @param {number} turn
 * @param {[string, string][]} lines Each with its class
 */
function label(turn, lines) {
  const { x, y } = point(turn, RADIUS + 24);
  const [side, up] = [Math.sin(2 * Math.PI * turn), Math.cos(2 * Math.PI * turn)];
  const anchor = Math.abs(side) < 0.2 ? "middle" : side > 0 ? "start" : "end";
  const top = y + 4 - Math.round(7 * (lines.length - 1) * (1 + up));
  return lines.map(([text, style], at) => svg("text", { x, y: top + 14 * at, "text-anchor": anchor, class: style }, text));
}

/**
 * The ranges in the order of their ids, and among them this broker's part: the ids that no range has.
 * @param {any[]} ranges
 */
function sectors(ranges) {
  const nearest = ranges.reduce((longest, { range }) => (range.length > longest.length ? range : longest), "");
  const own = { range: nearest && nearest.slice(0, -1) + (nearest.endsWith("0") ? "1" : "0"), isOwn: true };
  const all = [...ranges, own].sort((a, b) => (a.range < b.range ? -1 : 1));
  const shares = all.map(({ range }) => Math.max(2 ** -range.length, LEAST_SHARE));
  const whole = shares.reduce((sum, share) => sum + share);
  let end = 0;
  return all.map((sector, at) => ({ ...sector, start: end, end: (end += shares[at] / whole) }));
}

/** @param {any} mesh The answer of `GET /v1/mesh` */
export function drawRing({ id, organisation, ranges, peers, held }) {
  const parts = sectors(ranges);
  const own = parts.find((it) => it.isOwn);
  const home = point((own.start + own.end) / 2, RADIUS);
  const [arcs, links, dots] = /** @type {SVGElement[][]} */ ([[], [], []]);
  for (const { range, state, via, isOwn, start, end } of parts) {
    const [from, to, middle] = [point(start + GAP, RADIUS), point(end - GAP, RADIUS), (start + end) / 2];
    const d = `M${from.x} ${from.y}A${RADIUS} ${RADIUS} 0 ${Number(end - start - 2 * GAP > 0.5)} 1 ${to.x} ${to.y}`;
    const events = held.reduce((/** @type {number} */ sum, /** @type {any} */ it) => sum + (it.range.startsWith(range) ? it.events : 0), 0);
    /** @type {[string, string][]} */
    const lines = [isOwn ? ["this broker", "own"] : [rangeName(range), ""]];
    if (!isOwn && state !== "reached") lines.push([state, TONES[state]]);
    if (events > 0) lines.push([`${count(events)} held`, "warn"]);
    arcs.push(svg("g", {}, svg("path", { d, class: `range ${isOwn ? "own" : TONES[state]}` }), label(middle, lines)));

    // Where there is no room for all, the contact and those who are away matter most.
    const weight = (/** @type {any} */ peer) => 2 * Number(peer.id === via) + Number(peer.state === "away");
    const inside = peers.filter((/** @type {any} */ peer) => !isOwn && peer.range.startsWith(range));
    const drawn = inside.toSorted((/** @type {any} */ a, /** @type {any} */ b) => weight(b) - weight(a)).slice(0, Math.ceil((end - start) * MOST_DOTS));
    inside.filter((/** @type {any} */ peer) => drawn.includes(peer)).forEach((/** @type {any} */ peer, /** @type {number} */ at) => {
      const { x, y } = point(start + ((end - start) * (at + 0.5)) / drawn.length, RADIUS);
      const name = [shortId(peer.id), peer.organisation, peer.state].filter(Boolean).join(", ");
      dots.push(svg("circle", { cx: x, cy: y, r: 7, class: `peer ${TONES[peer.state] ?? ""}`, role: "img" }, svg("title", {}, name)));
      if (peer.id === via) links.push(svg("path", { d: `M${home.x} ${home.y}Q${WIDTH / 2} ${HEIGHT / 2} ${x} ${y}`, class: "link" }));
    });
  }
  const name = [shortId(id), organisation, "this broker"].filter(Boolean).join(", ");
  const self = svg("circle", { cx: home.x, cy: home.y, r: 10, class: "peer own", role: "img" }, svg("title", {}, name));
  return svg("svg", { class: "ring", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "group", "aria-label": "The ring of ids" }, arcs, links, dots, self);
}
