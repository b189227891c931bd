// Draws a graph from left to right: a box for each vertex, with its classes and values, and curves between boxes.

import { fill, h, svg } from "../../dom.js";
import { TYPE, label, localName } from "./terms.js";
import { caption, children, pathTo } from "./tree.js";

/** @typedef {import("./tree.js").Arc} Arc */
/** @typedef {import("./tree.js").Vertex} Vertex */

/**
 * @param {import("./tree.js").Forest} forest
 * @param {import("./terms.js").Prefixes} prefixes
 * @param {(arc: Arc, text: string) => HTMLElement} button
 * @param {AbortSignal} signal Aborted when the drawing is no longer shown
 */
export function draw(forest, prefixes, button, signal) {
  /** @type {Map<Vertex | Arc, HTMLElement>} */
  const anchors = new Map();

  /** @param {Arc} arc */
  function row(arc) {
    const property = label(arc.property, prefixes);
    const name = h("span", { title: property }, property.startsWith("<") ? `…${localName(arc.property)}` : property);
    const element = h("div", { class: arc.entailed ? "arc entailed" : "arc" }, name, button(arc, caption(arc.value, arc.to, prefixes)));
    anchors.set(arc, element);
    return element;
  }

  /**
   * @param {Vertex} vertex
   * @returns {HTMLElement}
   */
  function branch(vertex) {
    const classes = vertex.arcs.filter((arc) => arc.property === TYPE).map((arc) => button(arc, label(arc.value, prefixes)));
    const name = h("strong", { title: label(vertex.term, prefixes) }, caption(vertex.term, vertex, prefixes));
    const head = h("header", {}, name, classes);
    anchors.set(vertex, head);
    const box = h("div", { class: "vertex" }, head, vertex.arcs.filter((arc) => arc.property !== TYPE).map(row));
    const below = children(vertex).map(branch);
    return h("div", { class: "branch" }, box, below.length > 0 && h("div", { class: "branches" }, below));
  }

  const curves = svg("svg", { "aria-hidden": true });
  const drawing = h("div", { class: "drawing branches" }, curves, forest.roots.map(branch));
  const depths = forest.vertices.map(({ parent }) => (parent ? pathTo(parent).length : 0));
  drawing.style.setProperty("--columns", String(Math.max(...depths) + 1));

  /** @param {Arc} arc */
  function curve(arc) {
    const [from, to] = [arc, arc.to].map((it) => it && anchors.get(it)?.getBoundingClientRect());
    if (!from || !to) return null;
    const { left, top } = drawing.getBoundingClientRect();
    // An arc back to an earlier column leaves on the left, and comes in on the right.
    const way = to.right < from.left ? -1 : 1;
    const side = to.left > from.right ? 1 : -1;
    const [x1, y1] = [(way > 0 ? from.right : from.left) - left, from.top + from.height / 2 - top];
    const [x2, y2] = [(side > 0 ? to.left : to.right) - left, to.top + 15 - top];
    const line = `M${x1} ${y1}C${x1 + 30 * way} ${y1} ${x2 - 34 * side} ${y2} ${x2 - 6 * side} ${y2}`;
    const tip = `M${x2} ${y2}l${-7 * side} -3.5v7z`;
    return svg("g", { class: arc.entailed ? "entailed" : null }, svg("path", { d: line }), svg("path", { class: "tip", d: tip }));
  }

  const sizes = new ResizeObserver(() => fill(curves, forest.arcs.map(curve)));
  sizes.observe(drawing);
  signal.addEventListener("abort", () => sizes.disconnect());
  return drawing;
}
