// Turns conditions on a document's values into SPARQL. A value reaches the query only as an escaped string, or
// after a check of its whole text.

import { THIS, TYPE, XSD, expand, localName, parse, shorten, writeIri, writeString } from "./terms.js";
import { pathTo } from "./tree.js";

/** @typedef {import("./tree.js").Arc} Arc */
/** @typedef {import("./terms.js").Prefixes} Prefixes */
/** @typedef {{arc: Arc, comparison: string, value: string}} Condition */

const NUMBER = /^[+-]?(\d+|\d*\.\d+)(e[+-]?\d+)?$/i;
const DATE = /^\d{4}-\d\d-\d\d(Z|[+-]\d\d:\d\d)?$/;
const DATE_TIME = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?$/;
const NUMERIC_TYPE = /^(decimal|double|float|int|long|short|byte|unsigned\w+|\w*[iI]nteger)$/;

const EQUALITY = { "=": "is", "!=": "is not" };
const AMOUNT = { ">=": "is at least", ">": "is over", "<=": "is at most", "<": "is under" };
const TIME = { ">=": "is from", ">": "is after", "<=": "is up to", "<": "is before" };
const SEARCH = { CONTAINS: "contains", STRSTARTS: "starts with", STRENDS: "ends with" };
const PRESENCE = { present: "is present", absent: "is missing" };

/** @param {Arc} arc */
function kindOf(arc) {
  const { kind, datatype, text } = parse(arc.value);
  if (kind !== "literal") return kind === "iri" && arc.property === TYPE ? "class" : kind;
  const type = datatype?.startsWith(XSD) ? datatype.slice(XSD.length) : "";
  if (NUMERIC_TYPE.test(type) && NUMBER.test(text)) return "number";
  if (type === "boolean" && /^(true|false)$/.test(text)) return "truth";
  return (type === "date" && DATE.test(text)) || (type === "dateTime" && DATE_TIME.test(text)) ? "time" : "text";
}

/**
 * The comparisons that suit an arc's value, with their words. The first is the likeliest.
 * @param {Arc} arc
 * @returns {Record<string, string>}
 */
export function comparisons(arc) {
  const { text } = parse(arc.value);
  const spelled = NUMBER.test(text) ? AMOUNT : DATE.test(text) || DATE_TIME.test(text) ? TIME : {};
  return {
    class: { "=": "is a", "!=": "is not a" },
    blank: PRESENCE,
    iri: { ...EQUALITY, ...SEARCH, ...PRESENCE },
    truth: { ...EQUALITY, ...PRESENCE },
    number: { ...AMOUNT, ...EQUALITY, ...PRESENCE },
    time: { ...TIME, ...EQUALITY, ...PRESENCE },
    text: { ...EQUALITY, ...spelled, ...SEARCH, ...PRESENCE },
  }[kindOf(arc)];
}

/** @param {string} comparison */
export const takesValue = (comparison) => !(comparison in PRESENCE);

/** @param {string} comparison */
export const isBound = (comparison) => comparison in AMOUNT;

/**
 * A condition that the arc meets.
 * @param {Arc} arc
 * @param {Prefixes} prefixes
 * @returns {Condition}
 */
export function conditionOn(arc, prefixes) {
  const { kind, text } = parse(arc.value);
  return { arc, comparison: Object.keys(comparisons(arc))[0], value: kind === "iri" ? shorten(text, prefixes) : text };
}

/**
 * @param {string} text
 * @param {RegExp} form
 * @param {string} what
 */
function checked(text, form, what) {
  if (!form.test(text.trim())) throw new Error(`“${text}” is not ${what}.`);
  return text.trim();
}

/**
 * @param {Condition} condition
 * @param {string} variable
 * @param {Prefixes} prefixes
 */
function test({ arc, comparison, value }, variable, prefixes) {
  const [kind, { text, datatype, language }] = [kindOf(arc), parse(arc.value)];
  if (kind === "iri" && comparison in SEARCH) {
    return `${comparison}(LCASE(STR(${variable})), ${writeString(expand(value.trim(), prefixes).toLowerCase())})`;
  }
  if (kind === "iri") return `${variable} ${comparison} ${writeIri(expand(value.trim(), prefixes), prefixes)}`;
  if (kind === "truth") return `${variable} ${comparison} ${checked(value, /^(true|false)$/, "true or false")}`;
  if (kind === "text" && !isBound(comparison)) {
    const string = datatype || language ? `STR(${variable})` : variable;
    if (comparison in EQUALITY) return `${string} ${comparison} ${writeString(value)}`;
    return `${comparison}(LCASE(${string}), ${writeString(value.toLowerCase())})`;
  }
  // Forms, tables and XML have only text, which has to be cast to have an order.
  const cast = (/** @type {string} */ type) => (kind === "text" ? `xsd:${type}(${variable})` : variable);
  if (NUMBER.test(text)) return `${cast(/e/i.test(text) ? "double" : "decimal")} ${comparison} ${checked(value, NUMBER, "a number")}`;
  const [type, form] = DATE.test(text) ? ["date", DATE] : ["dateTime", DATE_TIME];
  const instant = type === "dateTime" && isBound(comparison) ? edgeOfDay(value, comparison, text) : value;
  return `${cast(type)} ${comparison} "${checked(instant, form, `written like ${text}`)}"^^xsd:${type}`;
}

/**
 * A day that is given as a bound on a time stands for its start or its end, in the time zone of the picked value.
 * @param {string} value
 * @param {string} comparison
 * @param {string} picked
 */
function edgeOfDay(value, comparison, picked) {
  if (!/^\d{4}-\d\d-\d\d$/.test(value.trim())) return value;
  const time = comparison === ">=" || comparison === "<" ? "00:00:00" : "23:59:59.999999999";
  return `${value.trim()}T${time}${DATE_TIME.exec(picked)?.[2] ?? ""}`;
}

/**
 * Conditions on one vertex share its variable, so they must hold together: on one line of an invoice, say.
 * Throws if a value is not of its kind.
 * @param {Condition[]} conditions
 * @param {Prefixes} prefixes
 */
export function writeQuery(conditions, prefixes) {
  /** @type {Map<string, string>} */
  const variables = new Map();
  /** @type {(key: string, name: string) => string} */
  const variable = (key, name) => {
    const stem = `?${name.replace(/\W+/g, "_").replace(/^_+|_+$/g, "") || "value"}`;
    const taken = new Set(variables.values());
    for (let number = 1; !variables.has(key); number++) {
      const candidate = number === 1 ? stem : `${stem}${number}`;
      if (!taken.has(candidate)) variables.set(key, candidate);
    }
    return /** @type {string} */ (variables.get(key));
  };
  /** @param {Arc} arc */
  const object = (arc) => variable(arc.key, localName(arc.property));
  /** @type {(arc: Arc, value: string) => string} */
  const triple = ({ from, property }, value) => {
    const subject = from.parent ? object(from.parent) : from.term === THIS ? "tw:this" : variable(from.key, "thing");
    const text = `${subject} ${property === TYPE ? "a" : writeIri(parse(property).text, prefixes)} ${value}`;
    return from.graph === "source" ? `GRAPH tw:source { ${text} }` : text;
  };
  const [triples, filters, selected] = [new Set(), new Set(), new Set()];
  for (const condition of conditions) {
    const { arc, comparison, value } = condition;
    for (const step of pathTo(arc).slice(0, -1)) triples.add(triple(step, object(step)));
    if (kindOf(arc) === "class") {
      const isA = triple(arc, writeIri(expand(value.trim(), prefixes), prefixes));
      if (comparison === "=") triples.add(isA);
      else filters.add(`NOT EXISTS { ${isA} }`);
    } else if (comparison === "absent") {
      filters.add(`NOT EXISTS { ${triple(arc, "[]")} }`);
    } else {
      triples.add(triple(arc, object(arc)));
      if (kindOf(arc) !== "blank") selected.add(object(arc));
      if (takesValue(comparison)) filters.add(`(${test(condition, object(arc), prefixes)})`);
    }
  }
  const lines = [...[...triples].map((it) => `  ${it} .\n`), ...[...filters].map((it) => `  FILTER ${it}\n`)];
  return `${selected.size > 0 ? `SELECT ${[...selected].join(" ")}` : "ASK"} {\n${lines.join("")}}`;
}
