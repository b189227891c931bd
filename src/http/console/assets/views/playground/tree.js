// Arranges an event's arcs as trees, so that each value has one path by which a query can reach it.

import { THIS, TYPE, label, localName } from "./terms.js";

/** @typedef {{triple: string[], entailed: boolean}} Statement */
/**
 * @typedef {object} Vertex
 * @property {string} term
 * @property {string} key Its place, which unlike a blank node's label outlasts an edit of the document
 * @property {string} name After the property that leads to it, such as "line 2"
 * @property {string} graph
 * @property {Arc | null} parent
 * @property {Arc[]} arcs
 */
/**
 * @typedef {object} Arc
 * @property {string} key
 * @property {Vertex} from
 * @property {string} property
 * @property {string} value
 * @property {Vertex | undefined} to The value, if it has arcs of its own
 * @property {boolean} entailed
 */
/** @typedef {{roots: Vertex[], vertices: Vertex[], arcs: Arc[]}} Forest */

/** More arcs to other vertices than this come after a vertex's own values, which they would push out of sight. */
const MOST_LEADING_LINKS = 6;

/**
 * @param {Statement[]} statements
 * @param {string} graph
 * @returns {Forest}
 */
export function arrange(statements, graph) {
  /** @type {Map<string, Vertex>} */
  const subjects = new Map();
  for (const { triple } of statements) {
    subjects.set(triple[0], { term: triple[0], key: "", name: "", graph, parent: null, arcs: [] });
  }
  for (const { triple: [subject, property, value], entailed } of statements) {
    const from = /** @type {Vertex} */ (subjects.get(subject));
    from.arcs.push({ key: "", from, property, value, to: property === TYPE ? undefined : subjects.get(value), entailed });
  }
  const pointedAt = new Set(statements.filter((it) => !it.entailed).map((it) => it.triple[2]));
  /** @param {Vertex} vertex */
  const rank = ({ term }) => (term === THIS ? 0 : pointedAt.has(term) ? 2 : 1);
  /** @type {Forest} */
  const forest = { roots: [], vertices: [], arcs: [] };
  for (const root of [...subjects.values()].sort((a, b) => rank(a) - rank(b))) {
    if (root.key) continue;
    root.key = `${graph} ${forest.roots.push(root)}`;
    root.name = root.term === THIS ? "This event" : `Thing ${forest.roots.length}`;
    const queue = [root];
    for (const vertex of queue) for (const child of adopt(vertex)) queue.push(child);
    for (const stack = [root]; stack.length > 0; ) {
      const vertex = /** @type {Vertex} */ (stack.pop());
      forest.vertices.push(vertex);
      for (const arc of vertex.arcs) forest.arcs.push(arc);
      for (const child of children(vertex).reverse()) stack.push(child);
    }
  }
  return forest;
}

/**
 * Orders and names a vertex's arcs, and gives the vertices that are first reached by them.
 * @param {Vertex} vertex
 */
function adopt(vertex) {
  const linkRank = vertex.arcs.filter((arc) => arc.to).length > MOST_LEADING_LINKS ? 6 : 2;
  /** @param {Arc} arc */
  const rank = (arc) => (arc.property === TYPE ? 0 : arc.to ? linkRank : 4) + Number(arc.entailed);
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const arc of vertex.arcs.sort((a, b) => rank(a) - rank(b))) {
    counts.set(arc.property, (counts.get(arc.property) ?? 0) + 1);
    arc.key = `${vertex.key} ${arc.property} ${arc.property === TYPE ? arc.value : counts.get(arc.property)}`;
    if (arc.to && !arc.to.key) Object.assign(arc.to, { key: arc.key, parent: arc, name: ` ${counts.get(arc.property)}` });
  }
  for (const { to, property } of vertex.arcs.filter((arc) => arc.to?.parent === arc)) {
    if (to) to.name = localName(property) + (counts.get(property) === 1 ? "" : to.name);
  }
  return children(vertex);
}

/** @param {Vertex} vertex */
export function children(vertex) {
  return vertex.arcs.flatMap((arc) => (arc.to?.parent === arc ? [arc.to] : []));
}

/**
 * The arcs from a root, ending in this one; or the last `most` of them.
 * @param {Arc} arc
 */
export function pathTo(arc, most = Infinity) {
  const path = [arc];
  while (path[0].from.parent && path.length < most) path.unshift(path[0].from.parent);
  return path;
}

/**
 * A blank node's label means nothing to a reader, so it goes by its name.
 * @param {string} term
 * @param {Vertex | undefined} vertex
 * @param {import("./terms.js").Prefixes} prefixes
 */
export function caption(term, vertex, prefixes) {
  if (vertex && (term === THIS || term.startsWith("_:"))) return vertex.name;
  return term.startsWith("_:") ? "(empty)" : label(term, prefixes);
}
