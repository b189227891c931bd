// The panel in which a subscription is built from picked values, or written.

import { field, fill, h } from "../../dom.js";
import { DIALECTS } from "./dialects.js";
import { editor } from "./editor.js";
import { choice, panel, switcher } from "./parts.js";
import { comparisons, conditionOn, isBound, takesValue, writeQuery } from "./query.js";
import { bindPrefixes } from "./state.js";
import { THIS, TYPE, localName } from "./terms.js";
import { pathTo } from "./tree.js";
import { ontologyWords } from "./vocabulary.js";

/** @typedef {import("./tree.js").Arc} Arc */

/** @param {Arc} arc */
function nameOf(arc) {
  const words = pathTo(arc).filter(({ property }) => property !== TYPE).map(({ property }) => localName(property));
  return words.join(" › ") || (arc.from.term === THIS ? "This event" : "Something");
}

/**
 * @param {import("./state.js").State} state
 * @param {(pause?: number) => void} changed
 * @param {HTMLElement} verdict
 * @param {AbortSignal} signal
 */
export function subscriptionPanel(state, changed, verdict, signal) {
  /** @type {Promise<import("./editor.js").Word[]> | undefined} */
  let fetched;
  const [tabs, body, query] = [h("div"), h("div", { class: "stack", tabindex: -1 }), h("pre", { "aria-label": "Query" })];
  const namespaces = h("input", { class: "mono", spellcheck: "false", oninput() {
    state.namespaces = namespaces.value;
    changed(250);
  } });

  /** The query of the conditions, or nothing while a value is wrong, which the verdict then says. */
  function built() {
    try {
      return writeQuery(state.conditions, state.prefixes);
    } catch {
      return "";
    }
  }

  /** @param {number} [pause] */
  function edited(pause) {
    query.textContent = built();
    changed(pause);
  }

  /**
   * @param {import("./query.js").Condition} condition
   * @param {number} at
   */
  function row(condition, at) {
    const name = nameOf(condition.arc);
    // An `input` would drop the line ends of a value.
    const value = h("textarea", { rows: 1, spellcheck: "false", "aria-label": `Value of ${name}`, oninput() {
      condition.value = value.value;
      edited(250);
    }, onkeydown: (event) => event.key === "Enter" && !event.shiftKey && event.preventDefault() }, condition.value);
    /** @param {import("./query.js").Condition[]} conditions In place of this one */
    const replace = (...conditions) => {
      state.conditions.splice(at, 1, ...conditions);
      show();
      (body.querySelectorAll("select")[at + conditions.length - 1] ?? body).focus();
      changed();
    };
    const other = () => ({ ...condition, comparison: condition.comparison.startsWith(">") ? "<=" : ">=" });
    const bound = h("button", { class: "quiet", "aria-label": `Add a bound on ${name}`, title: "Add a bound", onclick: () => replace(condition, other()) }, "+");
    const suit = () => {
      value.hidden = !takesValue(condition.comparison);
      bound.hidden = !isBound(condition.comparison);
    };
    suit();
    const comparison = choice(comparisons(condition.arc), condition.comparison, (chosen) => {
      condition.comparison = chosen;
      suit();
      edited();
    }, `Comparison of ${name}`);
    const remove = h("button", { class: "quiet", "aria-label": `Remove ${name}`, title: "Remove", onclick: () => replace() }, "×");
    return h("li", {}, h("span", {}, name), comparison, value, h("div", {}, bound, remove));
  }

  function builder() {
    if (state.conditions.length === 0) return h("p", { class: "empty" }, "Click a value or a class in the graph. Each becomes a condition here.");
    query.textContent = built();
    const onclick = () => {
      state.written.sparql = built();
      turnTo("sparql");
      body.querySelector("textarea")?.focus();
    };
    const edit = h("button", { class: "quiet", onclick }, "Edit as SPARQL");
    const clear = h("button", { class: "quiet", onclick() {
      state.conditions = [];
      turnTo("build");
      body.focus();
    } }, "Clear");
    return [h("ul", { class: "conditions" }, state.conditions.map(row)), h("div", { class: "query" }, query, h("div", {}, clear, edit))];
  }

  /** @param {string} dialect */
  function writer(dialect) {
    const { name, about, example, words } = DIALECTS[dialect];
    const hint = h("p", { class: "muted" }, about, " Tab completes a word.");
    /** @type {import("./editor.js").Word[]} */
    let ontology = [];
    if (dialect === "sparql") {
      (fetched ??= ontologyWords(signal)).then(
        (found) => (ontology = found),
        (error) => hint.append(` The ontology's words are missing: ${error.message}`),
      );
    }
    const text = editor({ name, example, text: state.written[dialect] ?? "", words: () => words(state, ontology), changed(written) {
      state.written[dialect] = written;
      if (dialect === "xpath") followDocument();
      changed(300);
    } });
    return [hint, text, dialect === "xpath" && field("Prefixes", namespaces)];
  }

  function show() {
    fill(body, state.dialect === "build" ? builder() : writer(state.dialect));
  }

  function showTabs() {
    const names = Object.fromEntries(Object.entries(DIALECTS).map(([key, { name }]) => [key, name]));
    fill(tabs, switcher("Dialect", { build: "Build", ...names }, state.dialect, (dialect) => {
      state.dialect = dialect;
      show();
      changed();
    }));
  }

  /** @param {string} dialect */
  function turnTo(dialect) {
    state.dialect = dialect;
    showTabs();
    show();
    changed();
  }

  /**
   * Adds a condition on an arc, or takes away those that it has.
   * @param {Arc} arc
   */
  function pick(arc) {
    const others = state.conditions.filter((condition) => condition.arc.key !== arc.key);
    state.conditions = others.length < state.conditions.length ? others : [...others, conditionOn(arc, state.prefixes)];
    turnTo("build");
  }

  function followDocument() {
    bindPrefixes(state);
    namespaces.value = state.namespaces ?? JSON.stringify(state.bound);
  }

  const filter = h("input", { value: state.filter, spellcheck: "false", oninput() {
    state.filter = filter.value;
    changed(250);
  } });
  const topics = h("label", { class: "row muted", title: "+ stands for one segment, and # for the rest" }, "In topics", filter);
  showTabs();
  show();
  return { element: panel(3, "Say what you want", topics, tabs, body, verdict), pick, followDocument };
}
