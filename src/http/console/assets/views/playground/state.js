// What the visitor has made so far. It outlasts a visit to another view, and is never stored.

import { writeQuery } from "./query.js";
import { xmlNames } from "./xml.js";

/** @typedef {{mapping: string | null, content_type: string, arcs: import("./tree.js").Statement[]}} LiftedEvent */
/** @typedef {{count: number, events: LiftedEvent[], warnings: string[], prefixes: Record<string, string>}} Lifted */
/** @typedef {ReturnType<typeof newState>} State */

export function newState() {
  return {
    text: "",
    /** A media type, or nothing if the content is to decide. */
    format: "",
    /** Whether the format came with a file or an event, and so says nothing of the next document. */
    isFormatLent: false,
    topic: "",
    lifted: /** @type {Lifted | null} */ (null),
    /** The document's own structure, if a mapping took it. */
    source: /** @type {Lifted | null} */ (null),
    prefixes: /** @type {Record<string, string>} */ ({}),
    /** Which of the document's events is shown. */
    event: 0,
    graph: "default",
    layout: matchMedia("(max-width: 40rem)").matches ? "list" : "drawing",
    conditions: /** @type {import("./query.js").Condition[]} */ ([]),
    /** `build`, or a key of a subscription. */
    dialect: "build",
    written: /** @type {Record<string, string>} */ ({}),
    /** The prefixes that the page has filled in for an XPath. */
    bound: /** @type {Record<string, string>} */ ({}),
    /** Those that the visitor has written in their place, as JSON. */
    namespaces: /** @type {string | null} */ (null),
    filter: "/#",
    id: "",
  };
}

/**
 * The page has decoded the text, so the charset overrules an XML declaration.
 * @param {State} state
 */
export function contentType({ format }) {
  return `${format || "application/octet-stream"}; charset=utf-8`;
}

/**
 * Takes the document's prefixes. Those that the XPath uses stay, so that trying another document does not change it.
 * @param {State} state
 */
export function bindPrefixes(state) {
  const used = new Set(state.written.xpath?.match(/[\p{L}_][\p{L}\p{N}_.-]*(?=:)/gu));
  state.bound = xmlNames(state.text, Object.fromEntries(Object.entries(state.bound).filter(([prefix]) => used.has(prefix)))).prefixes;
}

/**
 * The subscription, or null if it tests nothing yet. Throws if it cannot be written.
 * @param {State} state
 * @returns {{topic: string} & Record<string, unknown> | null}
 */
export function subscriptionOf(state) {
  const { dialect, conditions, written } = state;
  const topic = state.filter.trim() || "/#";
  if (dialect === "build") return conditions.length > 0 ? { topic, sparql: writeQuery(conditions, state.prefixes) } : null;
  if (!written[dialect]?.trim()) return null;
  if (dialect !== "xpath") return { topic, [dialect]: written[dialect] };
  try {
    const namespaces = state.namespaces === null ? state.bound : JSON.parse(state.namespaces || "{}");
    return { topic, xpath: written.xpath, namespaces };
  } catch {
    throw new Error('The prefixes must be a JSON object, such as {"o": "urn:example:orders"}.');
  }
}
