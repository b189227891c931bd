// The languages that a subscription can be written in, and the words that complete each.

import { THIS, TYPE, label, localName, parse } from "./terms.js";
import { xmlNames } from "./xml.js";

/** @typedef {import("./editor.js").Word} Word */
/** @typedef {import("./state.js").State} State */

const FIELD = "<urn:triplewire:field:";

/** @param {string} words */
const keywords = (words) => words.split(" ").map((text) => ({ text, note: "" }));

/** @param {string} text */
const ownWord = (text) => ({ text, note: "in this document" });

/**
 * @param {State} state
 * @param {Word[]} ontology
 */
function sparqlWords({ lifted, event, prefixes, written }, ontology) {
  const terms = (lifted?.events[event]?.arcs ?? []).flatMap(({ triple }) => triple);
  const iris = [...new Set(terms)].filter((term) => term !== TYPE && parse(term).kind === "iri");
  return [
    ...iris.map((term) => ownWord(label(term, prefixes))),
    ...keywords("ASK SELECT CONSTRUCT FILTER OPTIONAL UNION EXISTS GRAPH VALUES BIND CONTAINS STRSTARTS STRENDS REGEX LCASE"),
    ...keywords("tw:this tw:source tw:envelope tw:ontology xsd:decimal xsd:date xsd:dateTime geof:sfIntersects"),
    ...ontology,
    ...(written.sparql?.match(/\?\w+(?=\W)/g) ?? []).map((text) => ({ text, note: "variable" })),
  ];
}

/**
 * The keys of the document as it was written.
 * @param {State} state
 * @param {boolean} isTopLevel
 */
function fields({ lifted, source, event }, isTopLevel) {
  const triples = ((source ?? lifted)?.events[event]?.arcs ?? []).map(({ triple }) => triple);
  const found = triples.filter(([subject, property]) => property.startsWith(FIELD) && (subject === THIS || !isTopLevel));
  return [...new Set(found.map(([, property]) => localName(property)))];
}

/** @type {Record<string, {name: string, about: string, example: string, words: (state: State, ontology: Word[]) => Word[]}>} */
export const DIALECTS = {
  sparql: {
    name: "SPARQL",
    about: "A query on the event's graph, which starts at tw:this.",
    example: "ASK { tw:this f:total ?total FILTER (?total > 100) }",
    words: sparqlWords,
  },
  selector: {
    name: "Selector",
    about: "A JMS selector, on headers and top-level fields.",
    example: "total > 100 AND express",
    words: (state) => [
      ...fields(state, true).map((name) => ownWord(/^[\p{L}_][\p{L}\p{N}_]*$/u.test(name) ? name : `"${name.replaceAll('"', '""')}"`)),
      ...keywords("AND OR NOT BETWEEN LIKE IN IS NULL TRUE FALSE ESCAPE"),
    ],
  },
  pattern: {
    name: "Pattern",
    about: "An EventBridge event pattern, on a JSON body.",
    example: '{"customer": {"country": ["DE", "FR"]}}',
    words: (state) => [
      ...fields(state, false).map((name) => ownWord(JSON.stringify(name).slice(1, -1))),
      ...keywords("prefix suffix contains equals-ignore-case wildcard numeric cidr anything-but exists $or"),
    ],
  },
  xpath: {
    name: "XPath",
    about: "An XPath 1.0 test, on an XML body.",
    example: "/d:alert/d:info[d:severity = 'Severe']",
    words: ({ text, bound }) => [...xmlNames(text, bound).names.map(ownWord), ...keywords("contains starts-with normalize-space local-name count sum not")],
  },
  regex: {
    name: "Regex",
    about: "A regular expression, searched in the body's text.",
    example: "(?i)earthquake|flood",
    words: ({ text }) => [...new Set(text.match(/\p{L}{4,}/gu))].map(ownWord),
  },
};
